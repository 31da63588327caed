import { useMemo, useState } from "preact/hooks";
import { extent, maskOf, tally, toggled, type Numbers } from "../arrays";
import { capital, FAILED, percent, whole } from "../format";
import { useApp } from "../hooks";
import type { Roster } from "../runs/roster";
import type { Pattern, Rate } from "../types";
import { Button, Icon, LineEditor, useWindow } from "../ui";
import { BINS, type Period } from "./Brush";
import { patternColour } from "./Legend";

const ROW = 54;
const TREND = 14;

interface Props {
  roster: Roster;
  patterns: Pattern[];
  groups: Numbers;
  period?: Period;
  rename(id: number, name: string): void;
  merge(ids: number[]): void;
}

export const rateText = (rate: Rate) =>
  `${whole(rate.failures)} of ${whole(rate.judged)}` +
  (rate.failure_low == null
    ? ""
    : `, 95% interval ${percent(rate.failure_low)} to ${percent(rate.failure_high)}`);

export function Patterns({ roster, patterns, groups, period, rename, merge }: Props) {
  const { live } = useApp();
  const [by, setBy] = useState<"traces" | "failure_rate">("traces");
  const [renaming, setRenaming] = useState<number>();
  const size = useMemo(() => extent(groups)[1] + 1, [groups]);
  const picked: number[] = roster.filters.get("patterns")?.state ?? [];
  const counts = useMemo(() => {
    const mask = roster.passing("patterns");
    return mask && tally(groups, size, mask);
  }, [groups, roster.filters]);
  const trends = useMemo(() => period && sharesOverTime(groups, size, period), [groups, period]);
  const rows = patterns
    .filter(({ pattern_id: id }) => !counts || counts[id] || picked.includes(id))
    .sort((a, b) =>
      by === "traces" && counts
        ? counts[b.pattern_id] - counts[a.pattern_id]
        : (b[by] ?? -1) - (a[by] ?? -1),
    );
  const { places, list } = useWindow(rows.length, ROW, -1);
  const nameOf = (id: number) => patterns.find((pattern) => pattern.pattern_id === id)?.name;
  const pick = (ids: number[]) => {
    const label = ids.length > 1 ? `${ids.length} patterns` : nameOf(ids[0])!;
    roster.filter(
      "patterns",
      ids.length
        ? { label, state: ids, mask: maskOf(roster.count, (row) => ids.includes(groups[row])) }
        : undefined,
    );
  };
  const word = FAILED[patterns[0]?.source ?? "rule"];
  const heading = (key: typeof by, name: string) => (
    <Button look="heading" on={by === key} onClick={() => setBy(key)}>
      {name}
      {by === key && <Icon name="down" />}
    </Button>
  );

  const row = (pattern: Pattern) => {
    const { pattern_id: id, name, change } = pattern;
    const only = picked.length === 1 && picked[0] === id;
    return (
      <div
        key={id}
        role="listitem"
        class="item pattern"
        aria-current={picked.includes(id)}
        onClick={(event) =>
          pick(
            event.shiftKey || event.ctrlKey || event.metaKey
              ? toggled(picked, id)
              : only
                ? []
                : [id],
          )
        }
      >
        <input
          type="checkbox"
          aria-label={`Choose ${name}`}
          checked={picked.includes(id)}
          style={{ color: patternColour(id) }}
          onClick={(event) => (event.stopPropagation(), pick(toggled(picked, id)))}
        />
        <span class="grow">
          {renaming === id ? (
            <LineEditor
              text={name}
              label="New name"
              onDone={(text) => (setRenaming(undefined), text && text !== name && rename(id, text))}
            />
          ) : (
            <div class="line">
              <span class="clip request" title={[name, pattern.description].join("\n")}>
                {name}
              </span>
              {live && (
                <Button
                  icon="note"
                  look="rename"
                  title="Rename"
                  onClick={(event) => (event.stopPropagation(), setRenaming(id))}
                />
              )}
            </div>
          )}
          <div class="line below">
            <span class="figure share">
              {counts
                ? `${whole(counts[id] ?? 0)} chosen`
                : `${percent(pattern.share)} · ${whole(pattern.traces)}`}
            </span>
            {trends?.[id] && <Trend shares={trends[id]} colour={patternColour(id)} />}
            {change && change !== "steady" && <span class="badge">{change}</span>}
          </div>
        </span>
        <span class="rate" title={`${capital(word)} in the whole pattern: ${rateText(pattern)}`}>
          <b class="figure">{percent(pattern.failure_rate) || "–"}</b>
          <Gauge rate={pattern} />
        </span>
      </div>
    );
  };
  return (
    <div class="pane list">
      <div class="item columns">
        <span class="grow">{heading("traces", period ? "Share and trend" : "Share")}</span>
        {heading("failure_rate", capital(word))}
      </div>
      {list(
        "list",
        places.map((place) => row(rows[place])),
      )}
      {live && picked.length > 1 && (
        <div class="foot">
          <span class="clip grow">Keeps the name “{nameOf(picked[0])}”</span>
          <Button look="primary" onClick={() => merge(picked)}>
            Merge {picked.length} patterns
          </Button>
        </div>
      )}
    </div>
  );
}

/** A rate from 0 to 100%, within its interval. */
const Gauge = ({ rate: { failure_rate, failure_low, failure_high } }: { rate: Rate }) => (
  <span class={`gauge ${failure_rate ? "v-failure" : "v-unknown"}`}>
    {failure_rate != null && (
      <>
        <i style={{ left: `${100 * failure_low!}%`, right: `${100 - 100 * failure_high!}%` }} />
        <b style={{ left: `${100 * failure_rate}%` }} />
      </>
    )}
  </span>
);

/** Each pattern's share of the runs in each slice of time that has any. */
function sharesOverTime(groups: Numbers, size: number, { bins }: Period) {
  const counts = Array.from({ length: TREND + 1 }, () => new Float64Array(size + 1));
  bins.forEach((bin, row) => {
    const slice = counts[Math.floor((bin * TREND) / BINS)];
    slice[groups[row]]++;
    slice[size]++;
  });
  const slices = counts.slice(0, TREND).filter((slice) => slice[size]);
  return Array.from({ length: size }, (_, id) => slices.map((slice) => slice[id] / slice[size]));
}

function Trend({ shares, colour }: { shares: number[]; colour: string }) {
  const most = Math.max(...shares) || 1;
  const line = shares
    .map((share, i) => `${(64 * i) / (shares.length - 1)},${15 - (13 * share) / most}`)
    .join(" ");
  return (
    <svg
      class="trend"
      width={64}
      height={16}
      viewBox="0 0 64 16"
      preserveAspectRatio="none"
      style={{ color: colour }}
    >
      <title>Share over time, up to {percent(most)}</title>
      <polygon points={`0,16 ${line} 64,16`} />
      <polyline points={line} />
    </svg>
  );
}
