import { fromBits, maskOf, toBits, unpack, type Mask } from "./arrays";
import type * as T from "./types";

/** What `fragment()` puts in a page. A replay has only the first three. */
export interface Answers {
  runs: Record<string, T.Run>;
  prompts: Record<string, T.Prompts | null>;
  compared: Record<string, Omit<T.Comparison, "other"> & { other: string }>;
  open: T.Opening;
  rows: T.ListRow[];
  columns: Record<string, T.PackedColumn>;
  facts: T.Fact[];
  having: string[];
  patterns: T.Pattern[];
  failed: T.Packed;
}

/** Answer from the page itself. Whatever would change the workspace is refused. */
export function offline(page: Answers): T.Source {
  const canReplay = (id: string) => Object.hasOwn(page.runs, id);
  const peer = (id: string) => Object.hasOwn(page.compared, id) && page.compared[id];
  const requests: Partial<T.Requests> = {
    run({ trace_id }) {
      if (canReplay(trace_id)) return page.runs[trace_id];
      const held = Object.keys(page.runs).length;
      throw new Error(
        `This page holds the steps of ${held} runs, and not of this one. ` +
          `In a notebook, call ws.replay(${JSON.stringify(trace_id)}).`,
      );
    },
    prompts: ({ trace_id }) => page.prompts[trace_id],
    peers({ trace_id }) {
      const found = peer(trace_id);
      return found ? [{ ...page.runs[found.other], findings: undefined }] : [];
    },
    compare: ({ trace_id, other }) => ({ ...page.compared[trace_id], other: page.runs[other] }),
    open: () => page.open,
    column: ({ name }) => page.columns[name],
    rows: ({ rows }) => rows.map((row) => page.rows[row]),
    search({ text }) {
      const words = text.toLowerCase().split(/\s+/);
      const texts = page.rows.map((r) => [r.trace_id, r.query, r.answer, r.path].join(" "));
      return toBits(
        maskOf(texts.length, (n) => words.every((w) => texts[n].toLowerCase().includes(w))),
      );
    },
    facts: () => page.facts,
    having: ({ fact }) => page.having[fact],
    select: () => null,
    patterns: () => page.patterns,
    describe: ({ bits }) => describe(page, fromBits(bits, page.open.count)),
  };
  return {
    live: false,
    canReplay,
    async ask(name, args) {
      const answer = requests[name] as ((args: unknown) => any) | undefined;
      if (!answer) throw new Error("This needs a notebook with a running kernel.");
      return answer(args);
    },
  };
}

/** Plain weighted shares. Intervals and tests are left to Python. */
function describe(page: Answers, inside: Mask): T.Description {
  const weight = unpack((page.columns.weight as { numbers: T.Packed }).numbers);
  const failed = unpack(page.failed);
  const mean = (values: ArrayLike<number>, side: number) => {
    let [judged, failures, sum, weights] = [0, 0, 0, 0];
    inside.forEach((chosen, row) => {
      if (chosen !== side || isNaN(values[row])) return;
      judged += 1;
      failures += values[row];
      sum += values[row] * weight[row];
      weights += weight[row];
    });
    return { judged, failures, failure_rate: sum / weights };
  };
  const gaps = page.having
    .map((bits) => fromBits(bits, inside.length))
    .map((has, fact) => ({
      fact,
      inside: mean(has, 1).failure_rate,
      outside: mean(has, 0).failure_rate,
    }))
    .filter((gap) => gap.inside + gap.outside > 0)
    .sort((a, b) => Math.abs(b.inside - b.outside) - Math.abs(a.inside - a.outside));
  return { inside: mean(failed, 1), outside: mean(failed, 0), gaps: gaps.slice(0, 30) };
}
