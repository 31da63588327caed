import { factName, percent, whole } from "../format";
import { useApp, type Answer } from "../hooks";
import { filterByFact } from "../runs/Filters";
import type { Roster } from "../runs/roster";
import type { Description, Fact, Rate } from "../types";
import { Empty, Waiting } from "../ui";
import { rateText } from "./Patterns";

const LEAST_GAP = 0.03;

export function Differences({
  roster,
  answer,
  facts,
  word,
}: {
  roster: Roster;
  answer: Answer<Description>;
  facts?: Fact[];
  word: string;
}) {
  const { ask, fail, live } = useApp();
  if (!roster.chosen)
    return <Empty>No run is chosen. Draw a wider lasso, or remove a filter above.</Empty>;
  if (roster.chosen === roster.count)
    return (
      <Empty>
        Choose some runs to see what sets them apart from the rest: draw a lasso, pick a pattern,
        search, or brush a period.
      </Empty>
    );
  if (!answer.value || !facts) return <Waiting answer={answer} />;
  const { inside, outside, sample } = answer.value;
  const gaps = answer.value.gaps.filter((gap) => Math.abs(gap.inside - gap.outside) >= LEAST_GAP);
  const tile = (side: string, name: string, rate: Rate) => (
    <div class={`tile ${side}`} title={rateText(rate)}>
      <div class="quiet">
        <i class="swatch" /> {name}
      </div>
      <b>{percent(rate.failure_rate) || "–"}</b> {rate.judged ? word : "none judged"}
      <div class="quiet">
        {whole(rate.failures)} of {whole(rate.judged)}
        {rate.failure_low != null &&
          ` (${percent(rate.failure_low)}–${percent(rate.failure_high)})`}
      </div>
    </div>
  );
  const bar = (side: string, share: number) => (
    <div class={`line share ${side}`}>
      <span class="grow">
        <i style={{ width: `${100 * share}%` }} />
      </span>
      <span class="figure">{percent(share)}</span>
    </div>
  );
  return (
    <div
      class={`pane scroll padded differences ${answer.pending ? "is-stale" : ""}`}
      aria-busy={answer.pending}
    >
      <div class="tiles">
        {tile("inside", "Chosen", inside)}
        {tile("outside", "The rest", outside)}
      </div>
      {gaps.map((gap) => (
        <div
          class="gap"
          title="Keep only the runs with this"
          onClick={() => filterByFact(ask, roster, facts[gap.fact]).catch(fail)}
        >
          <div class="line">
            <span class="clip grow">{factName(facts[gap.fact])}</span>
            {gap.clear === false && <span class="badge">may be chance</span>}
          </div>
          {bar("inside", gap.inside)}
          {bar("outside", gap.outside)}
        </div>
      ))}
      <p class="quiet">
        {!gaps.length && "No finding, tool, tag or size sets these runs apart. "}
        {sample && `Shares are from at most ${whole(sample)} runs on each side, drawn at random.`}
        {!live && "These shares are of the runs in this page, and are not tested for chance."}
      </p>
    </div>
  );
}
