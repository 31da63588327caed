import { useMemo, useState } from "preact/hooks";
import { unpack } from "../arrays";
import { FAILED, fieldName } from "../format";
import { focusOn, keys, useAnswer, useApp } from "../hooks";
import { useOrder, WithRuns } from "../runs/Browser";
import { Chosen, FactFilter, TextFilter } from "../runs/Filters";
import { List, type Sort } from "../runs/List";
import { Opened } from "../runs/Opened";
import { useColumn, useRoster, type Roster } from "../runs/roster";
import type { MapOpening } from "../types";
import { Corner, Tabs, Waiting } from "../ui";
import { Brush, periodOf } from "./Brush";
import { Differences } from "./Differences";
import { byColumn, byPattern, Legend } from "./Legend";
import { Patterns } from "./Patterns";
import { Scatter, WHOLE } from "./Scatter";

const TABS = { patterns: "Patterns", differences: "What is different?", runs: "Runs" };
const UNCOLOURED = ["labelled", "weight", "query"];
const KEYS: [string, string][] = [
  ["Shift", "Add to the lasso, or to the chosen patterns"],
  ["Ctrl", "Scroll to zoom, drag to move"],
  ["f", "Fit the map"],
  ["/", "Search"],
  ["Esc", "Clear the selection"],
];

type Opening = { order: ArrayLike<number>; place: number };

export const Explorer = () => (
  <WithRuns>{(opening) => <Loaded opening={opening as MapOpening} />}</WithRuns>
);

function Loaded({ opening }: { opening: MapOpening }) {
  const { ask, fail } = useApp();
  const roster = useRoster(opening);
  const points = useMemo(() => ({ x: unpack(opening.x), y: unpack(opening.y) }), []);
  const [groups, setGroups] = useState(() => unpack(opening.pattern));
  const [edits, setEdits] = useState(0);
  const times = useColumn(roster, "time").value;
  const period = useMemo(() => times && periodOf(times.values), [times]);
  const table = useAnswer(() => ask("patterns", {}), [edits, roster.labelled]);
  const patterns = table.value ?? [];
  const facts = useAnswer(() => ask("facts", {}), []).value;
  // Asking at the start too has the kernel ready for the first lasso.
  const described = useAnswer(
    () => ask("describe", { bits: roster.bits }),
    [roster.bits, roster.labelled],
  );

  const [field, setField] = useState("pattern");
  const column = useColumn(roster, field);
  const shown = column.pending ? undefined : column.value;
  const colouring = useMemo(
    () => (shown ? byColumn(field, shown) : byPattern(groups)),
    [shown, groups],
  );
  const [tab, setTab] = useState<keyof typeof TABS>("patterns");
  const [view, setView] = useState(WHOLE);
  const [pointed, setPointed] = useState<number>();
  const [open, setOpen] = useState<Opening>();

  const edited = () => (roster.filter("patterns"), setEdits(edits + 1));
  const rename = (pattern: number, name: string) =>
    ask("rename", { pattern, name }).then(edited, fail);
  const merge = (patterns: number[]) =>
    ask("merge", { patterns }).then((ids) => (setGroups(unpack(ids)), edited()), fail);
  const onKey = keys({
    f: () => setView(WHOLE),
    "/": focusOn(".search input"),
    Escape: roster.clear,
  });
  return (
    <>
      <div class="view explorer" tabIndex={0} inert={!!open} onKeyDown={onKey}>
        <div class="bar">
          <label class="line quiet">
            Colour by
            <select value={field} onChange={(event) => setField(event.currentTarget.value)}>
              {["pattern", ...roster.fields].map(
                (name) =>
                  UNCOLOURED.includes(name) || <option value={name}>{fieldName(name)}</option>,
              )}
            </select>
          </label>
          <TextFilter roster={roster} />
          <FactFilter roster={roster} facts={facts} />
          <Corner keys={KEYS} />
        </div>
        <Chosen roster={roster} />
        <div class="panes">
          <div class="pane">
            <Scatter
              {...{ roster, points, groups, patterns, view, pointed }}
              paint={colouring}
              onView={setView}
              onLasso={() => tab === "patterns" && setTab("differences")}
              onOpen={(row) => setOpen({ order: [row], place: 0 })}
            />
            {shown && <Legend {...{ roster, field, colouring }} column={shown} />}
            {period && <Brush roster={roster} period={period} />}
          </div>
          <div class="pane">
            <div class="line top">
              <Tabs tabs={TABS} tab={tab} onTab={setTab} />
            </div>
            {tab === "patterns" &&
              (table.value ? (
                <Patterns {...{ roster, patterns, groups, period, rename, merge }} />
              ) : (
                <Waiting answer={table} />
              ))}
            {tab === "differences" && (
              <Differences
                {...{ roster, facts }}
                answer={described}
                word={FAILED[patterns[0]?.source ?? "rule"]}
              />
            )}
            {tab === "runs" && (
              <Runs roster={roster} cursor={open?.place} onOpen={setOpen} onPoint={setPointed} />
            )}
          </div>
        </div>
      </div>
      {open && (
        <Opened
          {...{ roster, ...open }}
          back="Map"
          onPlace={(place) => setOpen({ ...open, place })}
          onClose={() => setOpen(undefined)}
        />
      )}
    </>
  );
}

function Runs({
  roster,
  onOpen,
  ...props
}: {
  roster: Roster;
  cursor?: number;
  onOpen(open: Opening): void;
  onPoint(row?: number): void;
}) {
  const [sort, setSort] = useState<Sort>({ by: "risk", descending: true });
  const answer = useOrder(roster, sort);
  const order = answer.value;
  if (!order) return <Waiting answer={answer} />;
  return (
    <List
      key={roster.bits}
      {...{ roster, order, sort, ...props }}
      measures={["risk"]}
      onSort={setSort}
      onOpen={(place) => onOpen({ order, place })}
    />
  );
}
