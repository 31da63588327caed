import { useLayoutEffect, useRef } from "preact/hooks";
import { whole } from "../format";
import { keys } from "../hooks";
import { Replay } from "../replay/Replay";
import { Button, Empty } from "../ui";
import { useRows, type Roster } from "./roster";

interface Props {
  roster: Roster;
  order: ArrayLike<number>;
  place: number;
  back: string;
  /** In the queue: why a run is there. A verdict then moves on to the next. */
  why?: string;
  onPlace(place: number): void;
  onClose(): void;
}

/** The replay of one run of a list, laid over that list. */
export function Opened({ roster, order, place, back, why, onPlace, onClose }: Props) {
  const root = useRef<HTMLDivElement>(null);
  const latest = useRef({ place, changed: false });
  latest.current.place = place;
  useRows(
    roster,
    Array.from({ length: Math.min(2, order.length - place) }, (_, i) => order[place + i]),
  );
  useLayoutEffect(() => {
    const list = root.current!.previousElementSibling as HTMLElement;
    root.current!.focus({ preventScroll: true });
    return () => {
      setTimeout(() => list.focus({ preventScroll: true }));
      if (latest.current.changed) roster.relabel();
    };
  }, []);
  const id = roster.rows.get(order[place])?.trace_id;
  const previous = place > 0 && (() => onPlace(place - 1));
  const next = place + 1 < order.length && (() => onPlace(place + 1));
  return (
    <div
      class="view opened"
      tabIndex={-1}
      ref={root}
      onKeyDown={keys({ Escape: onClose, "ArrowLeft [": previous, "ArrowRight ]": next })}
    >
      <div class="bar nav">
        <Button icon="left" title="Back (Esc)" onClick={onClose}>
          {back}
        </Button>
        <span class="clip grow why">{why}</span>
        <Button
          icon="left"
          title="Previous run (←)"
          disabled={!previous}
          onClick={() => previous && previous()}
        />
        <span class="figure">
          {whole(place + 1)} of {whole(order.length)}
        </span>
        <Button icon="right" title="Next run (→)" disabled={!next} onClick={() => next && next()} />
      </div>
      {id ? (
        <Replay
          id={id}
          opened
          onLabel={(row, column) => {
            latest.current.changed = true;
            for (const [number, known] of roster.rows)
              if (known.trace_id === row.trace_id) roster.rows.set(number, row);
            const judged =
              column === "outcome" && row.verdict_source === "label" && row.trace_id === id;
            if (why && judged && latest.current.place === place) (next || onClose)();
          }}
        />
      ) : (
        <Empty>
          <span class="spinner" />
        </Empty>
      )}
    </div>
  );
}
