import type { ComponentChildren } from "preact";
import { fieldName, fullTime, route, spell, whole } from "../format";
import { useApp } from "../hooks";
import type { ListRow } from "../types";
import { Button, Empty, Icon, Light, useWindow } from "../ui";
import { useRows, type Roster } from "./roster";

const ROW = 48;
/** Browsers cannot scroll a taller list. */
export const MOST_LISTED = 200_000;

export type Sort = { by: string; descending: boolean };
type Measure = "time" | "steps" | "duration_ms" | "cost" | "risk";

interface Props {
  roster: Roster;
  /** The rows to list. */
  order: Uint32Array;
  measures: Measure[];
  cursor?: number;
  sort?: Sort;
  onSort?(sort: Sort): void;
  /** What to say under the request, in place of the usual. */
  below?(row: number, place: number): ComponentChildren;
  onOpen(place: number): void;
  onPoint?(row?: number): void;
}

export function List({
  roster,
  order,
  cursor = -1,
  sort,
  onSort,
  below,
  onOpen,
  onPoint,
  ...props
}: Props) {
  const { canReplay } = useApp();
  const { places, list } = useWindow(Math.min(order.length, MOST_LISTED), ROW, cursor);
  useRows(
    roster,
    places.map((place) => order[place]),
  );
  const measures = props.measures.filter((name) => roster.fields.includes(name));
  const heading = (by: string, name: string) => (
    <Button
      look="heading"
      on={sort?.by === by}
      disabled={!sort || !roster.fields.includes(by)}
      onClick={() =>
        onSort!({ by, descending: sort!.by === by ? !sort!.descending : by !== "query" })
      }
    >
      {name}
      {sort?.by === by && <Icon name={sort.descending ? "down" : "up"} />}
    </Button>
  );
  const line = (place: number) => {
    const run = roster.rows.get(order[place]);
    return (
      <div
        key={order[place]}
        role="listitem"
        class={`item ${run && !canReplay(run.trace_id) ? "is-shut" : ""}`}
        aria-current={place === cursor}
        onClick={() => onOpen(place)}
        onMouseEnter={() => onPoint?.(order[place])}
      >
        {run ? (
          <>
            <Light run={run} />
            <span class="grow">
              <div class="clip request" dir="auto">
                {run.verdict ? (run.query ?? run.trace_id) : "This run has been erased"}
              </div>
              {below?.(order[place], place) || <Gist run={run} />}
            </span>
            {measures.map((name) => (
              <span
                class={`cell figure is-${name}`}
                title={name === "time" ? fullTime(run.time) : undefined}
              >
                {name === "risk" && (
                  <i class="meter" style={{ "--heat": `${100 * (run.risk ?? 0)}%` }} />
                )}
                {spell(name, run[name])}
              </span>
            ))}
          </>
        ) : (
          <span class="blank" />
        )}
      </div>
    );
  };
  return (
    <div class="pane list" onMouseLeave={() => onPoint?.()}>
      <div class="item columns">
        <span class="grow">{heading("query", "Request")}</span>
        {measures.map((name) => (
          <span class={`cell is-${name}`}>
            {heading(name, name === "time" ? "Time (UTC)" : fieldName(name))}
          </span>
        ))}
      </div>
      {!order.length && (
        <Empty>
          No run passes these filters.{" "}
          <Button look="link" onClick={roster.clear}>
            Clear them
          </Button>
        </Empty>
      )}
      {list("list", places.map(line))}
      {order.length > MOST_LISTED && (
        <div class="foot">
          The first {whole(MOST_LISTED)} are listed; filter or sort to reach the others.
        </div>
      )}
    </div>
  );
}

/** A run's note and worst finding, and its tools or else its answer. */
export const Gist = ({ run }: { run: ListRow }) => (
  <div class="clip below">
    {run.note && (
      <span class="noted">
        <Icon name="note" /> {run.note}
      </span>
    )}
    {run.finding && (
      <span class={run.verdict === "failure" ? "v-failure" : "v-partial"}>
        {run.finding}
        {run.findings! > 1 && ` +${run.findings! - 1}`}
      </span>
    )}
    <span>{run.path ? route(run.path) : run.answer}</span>
  </div>
);
