import { clamp, type Numbers } from "../arrays";
import { spell } from "../format";
import { labelsOn, toggleLabel } from "../runs/Filters";
import type { Column, Roster } from "../runs/roster";
import { Button } from "../ui";
import type { Paint } from "./raster";

// Canvas colours cannot follow the theme, so these suit both.
const NONE = "#98a2b3";
const HUES =
  "#4c7ee8 #f08a2b #1fa88b #d9519b #8f63e0 #d4b106 #22b0d6 #e0584a #6fae3a #a9713f #5b5fc7 #ec8fb0 #0e8a99 #b455c9 #9a9a2e #7fb2f0 #c76a2c #58c9a0 #b14a66 #b59cf0".split(
    " ",
  );
const RAMP = "#3f5fc4 #3a7fcf #2f9dc4 #35b3a2 #6fc073 #b8c24a #ecb434 #f08a2b #e0583c".split(" ");
const VERDICTS: Record<string, string> = {
  success: "#17a085",
  partial: "#e2a013",
  failure: "#e04a35",
};
const MOST_HUES = 12;

export const patternColour = (id: number) => (id ? HUES[(id - 1) % HUES.length] : NONE);

export interface Colouring extends Paint {
  /** For a quantity, the values at the two ends of the ramp. */
  ends?: [number, number];
}

export const byPattern = (ids: Numbers): Colouring => ({
  palette: [NONE, ...HUES],
  codes: Uint8Array.from(ids, (id) => id && 1 + ((id - 1) % HUES.length)),
});

export function byColumn(field: string, { values, labels }: Column): Colouring {
  if (labels) {
    const hue = (label: string | null, code: number) =>
      field === "verdict" ? VERDICTS[label!] : code < MOST_HUES + 2 && HUES[code - 2];
    return { codes: values, palette: labels.map((label, code) => hue(label, code) || NONE) };
  }
  // A few extreme runs would otherwise leave all the rest one colour.
  const stride = Math.ceil(values.length / 5000);
  const some = Float64Array.from({ length: values.length / stride }, (_, i) => values[i * stride]);
  const known = some.filter((value) => !isNaN(value)).sort();
  const trim = field === "time" ? 0 : Math.floor(known.length / 50);
  const [low, high] = [known[trim], known[known.length - 1 - trim]];
  // Costs and durations often span orders of magnitude.
  const scale = low > 0 && high > 10 * low ? Math.log : Number;
  const [from, width] = [scale(low), scale(high) - scale(low) || 1];
  const code = (value: number) =>
    clamp(
      Math.floor(((scale(Math.max(value, low)) - from) / width) * RAMP.length),
      0,
      RAMP.length - 1,
    );
  return {
    palette: [NONE, ...RAMP],
    ends: [low, high],
    codes: Uint8Array.from(values, (value) => (isNaN(value) ? 0 : 1 + code(value))),
  };
}

export function Legend({
  roster,
  field,
  column,
  colouring,
}: {
  roster: Roster;
  field: string;
  column: Column;
  colouring: Colouring;
}) {
  if (colouring.ends)
    return (
      <div class="line key">
        {spell(field, colouring.ends[0])}
        <i class="ramp" style={{ background: `linear-gradient(to right, ${RAMP})` }} />
        {spell(field, colouring.ends[1])}
      </div>
    );
  const labels = column.labels!.slice(2);
  return (
    <div class="line key">
      {labels.slice(0, MOST_HUES).map((label, i) => (
        <Button
          look="chip"
          on={labelsOn(roster, field).includes(label)}
          onClick={() => toggleLabel(roster, field, column, label)}
        >
          <i class="dot" style={{ color: colouring.palette[i + 2] }} />
          <span class="clip">{label}</span>
        </Button>
      ))}
      {labels.length > MOST_HUES && (
        <span>
          <i class="dot" style={{ color: NONE }} /> rarer values
        </span>
      )}
    </div>
  );
}
