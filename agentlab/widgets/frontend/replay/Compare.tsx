import { useRef, useState } from "preact/hooks";
import { toggled } from "../arrays";
import { capital, count, dollars, duration, gist, spell, stepName, whole } from "../format";
import { useAnswer, useApp, useKeepInView } from "../hooks";
import { Marked } from "../text";
import type { Comparison, Pair, Run, Step } from "../types";
import { Button, Empty, isEnter, KindIcon, Light, verdictText, Waiting } from "../ui";
import { Failure, Side } from "./Detail";

const PAGE = 300;
const STATES: Record<Pair["state"], [sign: string, meaning: string]> = {
  same: ["=", "The same"],
  words: ["", "Other words"],
  arguments: ["≠", "Other arguments"],
  result: ["≈", "The same call, with another result"],
  status: ["!", "Fails in only one run"],
  extra: ["+", "Only this run calls"],
  missing: ["−", "Never called"],
  moved: ["↕", "Both make this call, in another order"],
};

export function Compare({
  run,
  against,
  goTo,
}: {
  run: Run;
  against?: string;
  goTo(id: string): void;
}) {
  const { ask, live } = useApp();
  const { trace_id } = run;
  const [picked, setPicked] = useState(against);
  const peers = useAnswer(() => ask("peers", { trace_id }), []);
  const other = picked ?? peers.value?.[0]?.trace_id;
  const answer = useAnswer(
    () => (other ? ask("compare", { trace_id, other }) : undefined),
    [other],
  );
  const listed = peers.value?.some((peer) => peer.trace_id === other);
  const why = picked
    ? ""
    : peers.value?.[0]?.verdict === "success"
      ? "Beside its nearest successful peer"
      : other && "No peer is known to have succeeded; this is the least risky";
  return (
    <div class="pane compare">
      <div class="line top">
        <span class="clip grow quiet">{why}</span>
        {live && other && (
          <select
            aria-label="Peer"
            value={listed ? other : ""}
            onChange={(event) => setPicked(event.currentTarget.value)}
          >
            <option value="" disabled>
              Peers…
            </option>
            {peers.value?.map((peer) => (
              <option value={peer.trace_id}>
                {verdictText(peer)} · {(peer.query ?? peer.trace_id).slice(0, 70)}
              </option>
            ))}
          </select>
        )}
        {live && (
          <input
            aria-label="Any trace id"
            placeholder="Any trace id, then Enter"
            onKeyDown={(event) =>
              isEnter(event) && setPicked(event.currentTarget.value.trim() || undefined)
            }
          />
        )}
      </div>
      {!other && peers.value ? (
        <Empty>
          This run has no peer that may have succeeded.
          {live && " Enter the id of any run to compare it with."}
        </Empty>
      ) : answer.value && !answer.pending ? (
        <Aligned key={other} run={run} {...answer.value} goTo={goTo} />
      ) : (
        <Waiting answer={other ? answer : peers} />
      )}
    </div>
  );
}

function Aligned({
  run,
  other,
  pairs,
  parting,
  same_request,
  goTo,
}: Comparison & { run: Run; goTo(id: string): void }) {
  const [open, setOpen] = useState(parting == null ? [] : [parting]);
  const [focus, setFocus] = useState(parting ?? 0);
  const box = useRef<HTMLDivElement>(null);
  useKeepInView(box, "[aria-current=true]", [focus]);
  const first = PAGE * Math.floor(focus / PAGE);
  const stepsOf = (pair: Pair): (Step | undefined)[] => [
    run.steps[pair.ours ?? -1],
    other.steps[pair.theirs ?? -1],
  ];
  const matters = ({ state }: Pair) =>
    ["extra", "missing", "status"].includes(state) || (state === "arguments" && same_request);
  const anyStep = (pair: Pair) => stepsOf(pair).find(Boolean)!;
  const summary = [
    ...Map.groupBy(
      pairs.filter(matters),
      (pair) => `${STATES[pair.state][1]}: ${stepName(anyStep(pair))}`,
    ),
  ];
  const changes = ([, [pair]]: (typeof summary)[0]) => +(anyStep(pair).role === "write");
  summary.sort((a, b) => changes(b) - changes(a));
  const show = (row: number) => (setFocus(row), setOpen([row]));

  const cell = (step: Step | undefined, pair: Pair, opened: boolean) => {
    const never = { missing: "Never called", extra: "Not called" }[pair.state as string];
    if (!step)
      return (
        <div class="side is-absent">
          {never && (
            <div class="line">
              <span class="clip">
                {never}: {stepName(anyStep(pair))}
              </span>
            </div>
          )}
        </div>
      );
    return (
      <div class="side">
        <div class="line">
          <KindIcon kind={step.kind} />
          {step.kind !== "llm" && step.kind !== "user" && (
            <span class="name">
              <Marked text={stepName(step)} />
            </span>
          )}
          <span class="gist">{!opened && <Marked text={gist(step)} />}</span>
          {step.role === "write" && (
            <span class="badge" title="This tool changes something">
              write
            </span>
          )}
          {step.status === "error" && <span class="badge is-bad">error</span>}
        </div>
        {opened && (
          <div class="inside" onClick={(event) => event.stopPropagation()}>
            <Failure step={step} />
            {step.kind !== "llm" && <Side step={step} side="input" differing={pair.fields} />}
            <Side step={step} side="output" />
          </div>
        )}
      </div>
    );
  };
  const more = (to: number, word: string) =>
    pairs[to] && (
      <Button look="link" onClick={() => setFocus(to)}>
        {word} steps, of {whole(pairs.length)}
      </Button>
    );
  return (
    <>
      <div class="pair runs">
        <Heading run={run} name="This run" />
        <span />
        <Heading
          run={other}
          name={same_request ? "The same request" : "Another request"}
          open={() => goTo(other.trace_id)}
        />
      </div>
      <div class="line summary">
        {summary.slice(0, 5).map(([text, alike]) => (
          <Button look={`chip is-${alike[0].state}`} onClick={() => show(pairs.indexOf(alike[0]))}>
            <span class="clip">
              {text}
              {alike.length > 1 && ` ×${alike.length}`}
            </span>
          </Button>
        ))}
        {summary.length > 5 && <span class="quiet">and {summary.length - 5} more</span>}
        {!summary.length && (
          <span class="quiet">
            Both runs call the same tools{same_request && " with the same arguments"}.
          </span>
        )}
      </div>
      <div class="scroll" ref={box}>
        {more(first - 1, "Earlier")}
        {pairs.slice(first, first + PAGE).map((pair, i) => {
          const [row, [ours, theirs]] = [first + i, stepsOf(pair)];
          return (
            <>
              {row === parting && <div class="parting">The runs part here</div>}
              <div
                class={`pair ${matters(pair) ? `is-${pair.state}` : ""}`}
                aria-current={row === focus}
                onClick={() => setOpen(toggled(open, row))}
              >
                {cell(ours, pair, open.includes(row))}
                <span class="state" title={[STATES[pair.state][1], ...pair.fields].join(" · ")}>
                  {STATES[pair.state][0]}
                </span>
                {cell(theirs, pair, open.includes(row))}
              </div>
            </>
          );
        })}
        {more(first + PAGE, "Later")}
      </div>
    </>
  );
}

function Heading({ run, name, open }: { run: Run; name: string; open?(): void }) {
  const figures = [
    capital(verdictText(run)),
    `risk ${spell("risk", run.risk)}`,
    count(run.steps.length, "step"),
    duration(run.duration_ms),
    dollars(run.cost),
  ];
  return (
    <div class="side">
      <div class="line">
        <Light run={run} />
        <b class="name">{name}</b>
        <span class="gist" title={run.query?.slice(0, 1000)}>
          {run.query?.slice(0, 200)}
        </span>
        {open && (
          <Button look="link" title={run.trace_id} onClick={open}>
            Open
          </Button>
        )}
      </div>
      <div class="clip quiet">{figures.filter(Boolean).join(" · ")}</div>
    </div>
  );
}
