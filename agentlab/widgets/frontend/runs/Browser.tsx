import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { clamp, unpack } from "../arrays";
import { whole } from "../format";
import { focusOn, keys, useAnswer, useApp } from "../hooks";
import { labelKeys, LABEL_KEYS, useSave } from "../replay/Labels";
import type { LabelColumn, Opening } from "../types";
import { Corner, Empty, LineEditor, Tabs, Waiting } from "../ui";
import { Chosen, FactFilter, TextFilter, VerdictFilter } from "./Filters";
import { List, MOST_LISTED, type Sort } from "./List";
import { Opened } from "./Opened";
import { column, sorted, useColumn, useRoster, type Roster } from "./roster";

const KEYS: [string, string][] = [
  ["↓ ↑", "Next and previous run (also j, k)"],
  ["Enter", "Open the run"],
  ["/", "Search"],
  ["Esc", "Clear the filters"],
];

/** Wait for the runs, and explain if there are none. */
export function WithRuns({ children }: { children(opening: Opening): ComponentChildren }) {
  const { ask } = useApp();
  const answer = useAnswer(() => ask("open", {}), []);
  if (!answer.value) return <Waiting answer={answer} />;
  if (answer.value.count) return <>{children(answer.value)}</>;
  return (
    <Empty>
      There are no runs here. Load some with ws.load(), or widen the selection, and run this cell
      again.
    </Empty>
  );
}

/** The chosen rows in the order of a column. */
export function useOrder(roster: Roster, { by, descending }: Sort) {
  const values = useColumn(roster, by);
  const all = useMemo(
    () => values.value && sorted(values.value.values, descending),
    [values.value, descending],
  );
  const { mask } = roster;
  return {
    ...values,
    value: useMemo(() => (mask ? all?.filter((row) => mask[row]) : all), [all, mask]),
  };
}

function useQueue(roster: Roster, wanted: boolean) {
  const { ask } = useApp();
  // It is asked for once on each visit, so that labelling a run does not reorder the rest.
  const answer = useAnswer(() => (wanted ? ask("queue", {}) : undefined), [wanted]);
  const queue = useMemo(() => {
    if (!answer.value) return;
    const [place, alike, why] = [
      unpack(answer.value.place),
      unpack(answer.value.alike),
      column(answer.value.why),
    ];
    return {
      all: sorted(place, false).filter((row) => !isNaN(place[row])),
      why: (row: number) =>
        why.labels![why.values[row]] +
        (alike[row] > 1 ? ` ${whole(alike[row])} unlabelled runs are of this kind.` : ""),
    };
  }, [answer.value]);
  const order = useMemo(
    () => queue?.all.filter((row) => !roster.mask || roster.mask[row]),
    [queue, roster.mask],
  );
  return { ...answer, value: order, why: queue?.why, done: queue?.all.length === 0 };
}

export const Browser = ({ queue }: { queue: boolean }) => (
  <WithRuns>{(opening) => <Runs opening={opening} queued={queue} />}</WithRuns>
);

function Runs({ opening, queued }: { opening: Opening; queued: boolean }) {
  const { ask, live } = useApp();
  const store = useSave();
  const roster = useRoster(opening);
  const [tab, setTab] = useState<"runs" | "queue">(queued && live ? "queue" : "runs");
  const [sort, setSort] = useState<Sort>({ by: "risk", descending: true });
  const [listed, queue] = [useOrder(roster, sort), useQueue(roster, tab === "queue")];
  const answer = tab === "queue" ? queue : listed;
  const order = answer.value;
  const facts = useAnswer(() => order && ask("facts", {}), [!order], 300);
  const [cursor, setCursor] = useState(0);
  const [open, setOpen] = useState(false);
  const [noting, setNoting] = useState(false);
  useEffect(() => setCursor(0), [order]);
  const move = (by: number) =>
    setCursor(clamp(cursor + by, 0, Math.min(order?.length ?? 1, MOST_LISTED) - 1));

  const row = order?.[cursor] ?? -1;
  const run = roster.rows.get(row);
  const save = (column: LabelColumn, value: string) =>
    store(run!.trace_id, column, value).then(
      (saved) => saved && (roster.rows.set(row, saved), roster.relabel()),
    );
  const onKey = keys({
    "ArrowDown j": () => move(1),
    "ArrowUp k": () => move(-1),
    Enter: run && (() => setOpen(true)),
    "/": focusOn(".search input"),
    Escape: roster.clear,
    ...(live &&
      run &&
      labelKeys(
        (outcome) => (save("outcome", outcome), outcome && move(1)),
        () => setNoting(true),
      )),
  });
  const below = (row: number, place: number) =>
    noting && place === cursor ? (
      <LineEditor
        text={run?.note ?? ""}
        label="Your note"
        onDone={(text) => (setNoting(false), text !== (run?.note ?? "") && save("note", text))}
      />
    ) : (
      tab === "queue" && <div class="clip below">{queue.why!(row)}</div>
    );
  return (
    <>
      <div class="view browser" tabIndex={0} inert={open} onKeyDown={onKey}>
        <div class="bar">
          {live && <Tabs tabs={{ runs: "Runs", queue: "Review queue" }} tab={tab} onTab={setTab} />}
          <TextFilter roster={roster} />
          <FactFilter roster={roster} facts={facts.value} />
          <Corner keys={live ? [...KEYS, ...LABEL_KEYS] : KEYS} />
        </div>
        <Chosen roster={roster}>
          <VerdictFilter roster={roster} />
        </Chosen>
        {!order ? (
          <Waiting answer={answer} />
        ) : tab === "queue" && queue.done ? (
          <Empty>Every run here is labelled, and every failure has its faulty step.</Empty>
        ) : (
          <List
            {...{ roster, order, cursor, below }}
            measures={["time", "steps", "duration_ms", "cost", "risk"]}
            sort={tab === "runs" ? sort : undefined}
            onSort={setSort}
            onOpen={(place) => (setCursor(place), setOpen(true))}
          />
        )}
      </div>
      {open && order && (
        <Opened
          {...{ roster, order }}
          place={cursor}
          back={tab === "queue" ? "Queue" : "Runs"}
          why={queue.why?.(row)}
          onPlace={setCursor}
          onClose={() => setOpen(false)}
        />
      )}
    </>
  );
}
