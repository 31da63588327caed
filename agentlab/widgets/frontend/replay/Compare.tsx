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
  status: ["!", "Fails in one run"],
  extra: ["+", "Extra call"],
  missing: ["−", "Call never made"],
  moved: ["↕", "Both make this call, in another order"],
};

type Partner = ReturnType<typeof usePartner>;

/** The run to compare with: the one that the user picked, or else the best peer. */
export function usePartner({ trace_id }: Run, wanted: boolean, against?: string) {
  const { ask } = useApp();
  const [picked, pick] = useState(against);
  const peers = useAnswer(() => (wanted ? ask("peers", { trace_id }) : undefined), [wanted]);
  const other = picked ?? peers.value?.[0]?.trace_id;
  const answer = useAnswer(
    () => (other ? ask("compare", { trace_id, other }) : undefined),
    [other],
  );
  return { picked, pick, peers, other, answer };
}

export function Picker({ partner: { picked, pick, peers, other } }: { partner: Partner }) {
  const { live } = useApp();
  const listed = peers.value?.some((peer) => peer.trace_id === other);
  const proven = peers.value?.[0]?.verdict === "success";
  const why = proven
    ? "Beside its nearest successful peer"
    : "No peer is known to have succeeded; this is the least risky";
  return (
    <div class="line transport">
      <span class="clip grow quiet" title={why}>
        {!picked && other && why}
      </span>
      {live && !!peers.value?.length && (
        <select
          aria-label="Peer"
          value={listed ? other : ""}
          onChange={(event) => pick(event.currentTarget.value)}
        >
          <option value="" disabled>
            Peers…
          </option>
          {peers.value.map((peer) => (
            <option value={peer.trace_id}>
              {capital(verdictText(peer))} · {(peer.query ?? peer.trace_id).slice(0, 70)}
            </option>
          ))}
        </select>
      )}
      {live && (
        <input
          aria-label="Any trace id"
          placeholder="Any trace id, then Enter"
          onKeyDown={(event) =>
            isEnter(event) && pick(event.currentTarget.value.trim() || undefined)
          }
        />
      )}
    </div>
  );
}

export function Compare({
  run,
  partner,
  goTo,
}: {
  run: Run;
  partner: Partner;
  goTo(id: string): void;
}) {
  const { live } = useApp();
  const { peers, other, answer } = partner;
  if (!other && peers.value)
    return (
      <Empty>
        This run has no peer that may have succeeded.
        {live && " Enter the id of any run to compare it with."}
      </Empty>
    );
  if (!answer.value || answer.pending) return <Waiting answer={other ? answer : peers} />;
  return (
    <div class="pane compare">
      <Aligned key={other} run={run} {...answer.value} goTo={goTo} />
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
  const [open, setOpen] = useState(
    parting != null && pairs[parting].ours != null && pairs[parting].theirs != null
      ? [parting]
      : [],
  );
  const [focus, setFocus] = useState(parting ?? 0);
  const box = useRef<HTMLDivElement>(null);
  useKeepInView(box, "[aria-current=true]", [focus], 160);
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
    const never = {
      missing: `Never made this call to ${stepName(anyStep(pair))}`,
      extra: "No such call",
    }[pair.state as string];
    if (!step)
      return (
        <div class="side is-absent">
          {never && (
            <div class="line">
              <span class="clip">{never}</span>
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
        {summary.slice(0, 4).map(([text, alike]) => (
          <Button look={`chip is-${alike[0].state}`} onClick={() => show(pairs.indexOf(alike[0]))}>
            <span class="clip">
              {text}
              {alike.length > 1 && ` ×${alike.length}`}
            </span>
          </Button>
        ))}
        {summary.length > 4 && <span class="quiet">and {summary.length - 4} more</span>}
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
