import { useMemo, useState } from "preact/hooks";
import { clamp, extent, maskOf, tally, type Numbers } from "../arrays";
import { time } from "../format";
import type { Roster } from "../runs/roster";

export const BINS = 84;

/** Each run's slice of the period; BINS for one with no time. */
export interface Period {
  bins: Uint8Array;
  startOf(bin: number): number;
}

export function periodOf(times: Numbers): Period | undefined {
  const [first, last] = extent(times);
  const size = (last - first) / BINS;
  if (!(size > 0)) return;
  return {
    bins: Uint8Array.from(times, (at) =>
      isNaN(at) ? BINS : Math.min(BINS - 1, Math.floor((at - first) / size)),
    ),
    startOf: (bin) => first + bin * size,
  };
}

export function Brush({ roster, period: { bins, startOf } }: { roster: Roster; period: Period }) {
  const all = useMemo(() => tally(bins, BINS + 1).slice(0, BINS), [bins]);
  const chosen = useMemo(() => tally(bins, BINS + 1, roster.mask), [bins, roster.mask]);
  const [drag, setDrag] = useState<[number, number]>();
  const [from, to] = (drag ?? (roster.filters.get("period")?.state as number[]) ?? []).toSorted(
    (a, b) => a - b,
  );
  const most = Math.max(...all);
  const binAt = ({ clientX, currentTarget }: PointerEvent) => {
    const { left, width } = (currentTarget as Element).getBoundingClientRect();
    return clamp(Math.floor((BINS * (clientX - left)) / width), 0, BINS - 1);
  };
  const label = `${time(startOf(from))} – ${time(startOf(to + 1))}`;
  const release = () => {
    if (!drag) return;
    const cleared = from === to && roster.filters.has("period");
    const mask = maskOf(roster.count, (row) => bins[row] >= from && bins[row] <= to);
    roster.filter("period", cleared ? undefined : { label, mask, state: [from, to] });
    setDrag(undefined);
  };
  const bars = (counts: number[]) =>
    all.map((_, bin) => `M${bin + 0.1},1h.8v${-counts[bin] / most}h-.8Z`).join("");
  return (
    <div class="brush">
      <svg
        role="img"
        aria-label="Runs over time"
        viewBox={`0 0 ${BINS} 1`}
        preserveAspectRatio="none"
        onPointerDown={(event) => (
          event.currentTarget.setPointerCapture(event.pointerId),
          setDrag([binAt(event), binAt(event)])
        )}
        onPointerMove={(event) => drag && setDrag([drag[0], binAt(event)])}
        onPointerUp={release}
      >
        {from != null && <rect x={from} width={to - from + 1} height={1} />}
        <path d={bars(all)} />
        {roster.mask && <path class="inside" d={bars(chosen)} />}
      </svg>
      <div class="line quiet">
        <span>{time(startOf(0))}</span>
        <span class="clip">{drag ? label : "Drag to choose a period (UTC)"}</span>
        <span>{time(startOf(BINS))}</span>
      </div>
    </div>
  );
}
