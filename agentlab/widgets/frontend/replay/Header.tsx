import {
  capital,
  compact,
  count,
  dollars,
  duration,
  fullTime,
  spell,
  stepName,
  tokens,
} from "../format";
import { useApp } from "../hooks";
import { Button, Icon, Light, LineEditor, verdictText } from "../ui";
import { Verdicts, type Labels } from "./Labels";
import type { Node } from "./outline";
import type { Scene } from "./Replay";

interface Props {
  scene: Scene;
  suspects: Node[];
  labels: Labels;
  goTo(id: string): void;
}

export function Header({ scene: { run, current, select }, suspects, labels, goTo }: Props) {
  const { live, canReplay } = useApp();
  const figures = [
    count(run.steps.length, "step"),
    duration(run.duration_ms),
    tokens(run) != null && `${compact(tokens(run))} tokens`,
    dollars(run.cost),
    fullTime(run.time),
  ];
  const { agent, version, scenario, user_id: user } = run;
  const about = [...Object.entries({ agent, version, scenario, user }), ...(run.tags ?? [])];
  const known = about.filter(([, value]) => value);
  return (
    <header class="head">
      <div class="line">
        <Light run={run} />
        <span class="title" dir="auto" title={run.query?.slice(0, 1000)}>
          {run.query?.slice(0, 400) ?? "No request was recorded"}
        </span>
        {live && <Verdicts run={run} labels={labels} />}
      </div>
      <div class="line facts">
        <b class={`v-${run.verdict}`}>{capital(verdictText(run))}</b>
        <span title={run.risk_reason}>risk {spell("risk", run.risk)}</span>
        {figures.map((figure) => figure && <span>{figure}</span>)}
        <span class="id" title="trace_id">
          {run.trace_id}
        </span>
      </div>
      {known.length > 0 && (
        <div class="about" title={known.map((pair) => pair.join(": ")).join("\n")}>
          {known.map(([name, value]) => (
            <span>
              {name} <b>{value}</b>
            </span>
          ))}
        </div>
      )}
      {labels.editing ? (
        <LineEditor text={run.note ?? ""} label="Your note" onDone={labels.note} />
      ) : (
        run.note && (
          <div class="note">
            <Icon name="note" /> {run.note}
          </div>
        )
      )}
      <div class="line jumps">
        <span class="quiet">{run.brief ? "Reading the whole run…" : "Inspect"}</span>
        {suspects.slice(0, 3).map((node) => (
          <Button
            look="chip"
            on={node === current}
            title={node.suspect!.reason}
            onClick={() => select(node)}
          >
            <Rank node={node} />
            <span class="clip">{node.findings[0]?.title ?? stepName(node.step)}</span>
          </Button>
        ))}
        {run.turns.length > 0 && (
          <span class="turns">
            <span class="quiet">Turn</span>
            {run.turns.map((turn) => (
              <Button
                look="chip"
                on={turn.trace_id === run.trace_id}
                disabled={!canReplay(turn.trace_id)}
                title={`Turn ${turn.turn} of ${turn.turns}: ${turn.query ?? ""}`}
                onClick={() => goTo(turn.trace_id)}
              >
                <Light run={turn} />
                {turn.turn}
              </Button>
            ))}
          </span>
        )}
      </div>
    </header>
  );
}

/** A step's place among those to inspect. It is coloured if a finding put it there. */
export const Rank = ({ node }: { node: Node }) =>
  node.suspect ? (
    <span class={`rank ${severity(node)}`} title={`Step to inspect: ${node.suspect.reason}`}>
      {node.suspect.rank}
    </span>
  ) : null;

export const severity = ({ findings }: Node) =>
  findings.some((finding) => finding.decisive) ? "is-bad" : findings.length ? "is-odd" : "";
