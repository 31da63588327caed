import type { Fact, Step, Usage } from "./types";

type Maybe = number | null | undefined;

/** Unknown is shown as nothing, never as zero. */
const known = (spell: (value: number) => string) => (value: Maybe) =>
  value == null || isNaN(value) ? "" : spell(value);

export const whole = known((value) => Math.round(value).toLocaleString("en"));
export const count = (number: number, noun: string) =>
  `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const compact = known((value) => COMPACT.format(value).replace("K", "k"));
export const dollars = known((value) =>
  value >= 0.1 || !value ? `$${value.toFixed(2)}` : `$${+value.toPrecision(2)}`,
);
export const duration = known((ms) => {
  if (ms < 999.5) return `${ms < 10 ? +ms.toFixed(1) : Math.round(ms)} ms`;
  if (ms < 120e3) return `${(ms / 1e3).toFixed(ms < 1e4 ? 2 : 1)} s`;
  return ms < 72e5 ? `${(ms / 6e4).toFixed(1)} min` : `${(ms / 36e5).toFixed(1)} h`;
});
export const percent = known((exact) => {
  const share = +exact.toFixed(9); // a sum of weights may fall just short of 1
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.999) return ">99.9%";
  return `${(100 * share).toFixed((share > 0 && share < 0.095) || (share > 0.99 && share < 1) ? 1 : 0)}%`;
});
const TIME = new Intl.DateTimeFormat("en-GB", {
  ...{ day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" },
  timeZone: "UTC",
});
export const time = known((ms) => TIME.format(ms));
export const fullTime = known(
  (ms) => `${new Date(ms).toISOString().slice(0, 19).replace("T", " ")} UTC`,
);

export const tokens = ({ input_tokens, output_tokens }: Usage) =>
  (input_tokens ?? output_tokens) == null ? undefined : (input_tokens ?? 0) + (output_tokens ?? 0);

/** The name of each measure, and how its values are spelled. */
const MEASURES: Record<string, [string, (value: Maybe) => string]> = {
  risk: ["Risk", known((value) => value.toFixed(2))],
  time: ["Time", time],
  duration_ms: ["Duration", duration],
  cost: ["Cost", dollars],
  tokens: ["Tokens", compact],
  steps: ["Steps", whole],
};
export const fieldName = (field: string) =>
  MEASURES[field]?.[0] ?? (field.startsWith("tags.") ? field.slice(5) : capital(field));
export const spell = (field: string, value: Maybe) => (MEASURES[field]?.[1] ?? compact)(value);
/** About how many pixels a text takes. A Chinese character is as wide as it is high. */
export const textWidth = (text: string, size: number) =>
  0.55 * size * text.replace(/[\u2e80-\uffff]/g, "mm").length;
export const capital = (text: string) => text[0].toUpperCase() + text.slice(1);

export function factName({ kind, subject, value, title }: Fact) {
  if (kind === "finding") return title ?? subject;
  if (kind === "dimension") return `${subject}: ${value}`;
  if (kind === "high") return `${fieldName(subject)} over ${spell(subject, +value)}`;
  return `Calls ${subject}${kind === "repeat" ? " more than once" : ""}`;
}

const KINDS = {
  user: "User",
  llm: "Model",
  tool: "Tool",
  retrieval: "Search",
  plan: "Plan",
  agent: "Agent",
  other: "Step",
};
export const stepName = (step: Step) => step.name ?? step.model ?? KINDS[step.kind];

/** The gist of a step, for one line. */
export function gist(step: Step) {
  if (step.status === "error" && step.error) return step.error.slice(0, 200);
  if (step.kind !== "llm") return bare(step.input ?? step.output ?? "");
  const calls = step.calls?.map((call) => call.name).join(", ");
  return step.output?.slice(0, 200).replaceAll("**", "") ?? (calls ? `→ ${calls}` : "");
}

/** Arguments read more easily without JSON's braces and quotes. */
const bare = (text: string) =>
  text.startsWith("{")
    ? text
        .slice(0, 260)
        .replace(/^\{|\}$/g, "")
        .replace(/"([^"]*)":\s*/g, "$1: ")
        .replace(/,\s*(?=\w+: )/g, ", ")
        .replace(/\\[nrt]/g, " ")
        .replace(/\\?"/g, "")
    : text.slice(0, 200);

/** A path on one line, with a count in place of repeats. */
export function route(path: string) {
  const names = path.split(" > ");
  const starts = names.flatMap((name, i) => (name === names[i - 1] ? [] : i));
  const times = (nth: number) => (starts[nth + 1] ?? names.length) - starts[nth];
  return starts.map((i, nth) => names[i] + (times(nth) > 1 ? ` ×${times(nth)}` : "")).join(" › ");
}

export const FAILED = { label: "failed", rule: "flagged", model: "flagged" };
