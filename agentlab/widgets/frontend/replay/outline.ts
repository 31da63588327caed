// A run as a tree to show: plumbing left out, repeats folded, and findings by step.
import { stepName, tokens } from "../format";
import type { Finding, Run, Step, Suspect } from "../types";

const FEWEST_REPEATS = 4;

export interface Node {
  /** For a fold of repeats, its first step. */
  step: Step;
  key: string;
  children: Node[];
  parent?: Node;
  depth: number;
  findings: Finding[];
  suspect?: Suspect;
  /** Steps beneath it that failed or have findings. */
  trouble: number;
  repeats?: { times: number; name: string };
}

export interface Outline {
  /** Every node, each before its children. */
  nodes: Node[];
  /** Those that are steps, in the order in which they play. */
  steps: Node[];
  byId: Map<string, Node>;
  plumbing: number;
  span: number;
}

export const endOf = (step: Step) => (step.start_ms ?? NaN) + (step.duration_ms ?? 0);
export const troubled = (node: Node) =>
  node.findings.length > 0 || (node.step.status === "error" && !node.step.inherited);

export function outline(run: Run, withPlumbing: boolean): Outline {
  const findings = Map.groupBy(run.findings, (finding) => finding.step_id);
  const all = run.steps.map((step): Node => ({
    step,
    key: step.step_id,
    children: [],
    depth: 0,
    trouble: 0,
    findings: findings.get(step.step_id) ?? [],
    suspect: run.suspects.find((suspect) => suspect.step_id === step.step_id),
  }));
  const span = run.steps.reduce((end, step) => Math.max(end, endOf(step) || 0), 0);
  const hasWork = run.steps.some((step) => step.kind !== "other");
  const isPlumbing = (node: Node) => {
    const { kind, parent, critical = [], step_id, calls, output, reason, duration_ms } = node.step;
    // A chat log says no more of such a model step than the calls after it do.
    const silent =
      kind === "llm" && calls && (output ?? reason ?? duration_ms ?? tokens(node.step)) == null;
    const slow = critical.reduce((sum, [from, to]) => sum + to - from, 0) > span / 10;
    const pointedAt = troubled(node) || node.suspect || step_id === run.faulty_step;
    return (silent || (hasWork && kind === "other" && parent != null)) && !slow && !pointedAt;
  };

  const roots: Node[] = [];
  const holders: (Node | undefined)[] = []; // by position; a parent comes before its children
  for (const node of all) {
    const parent = holders[node.step.parent ?? -1];
    const hidden = !withPlumbing && isPlumbing(node);
    holders.push(hidden ? parent : node);
    if (!hidden) (parent?.children ?? roots).push(node);
  }

  const nodes: Node[] = [];
  for (const pending = folded(roots).reverse(); pending.length;) {
    const node = pending.pop()!;
    nodes.push(node);
    if (!node.repeats && node.children.length) node.children = folded(node.children);
    for (const child of node.children.toReversed())
      pending.push(Object.assign(child, { parent: node, depth: node.depth + 1 }));
  }
  for (const node of nodes.toReversed())
    if (node.parent) node.parent.trouble += node.trouble + +troubled(node);
  const steps = nodes.filter((node) => !node.repeats);
  const byId = new Map(steps.map((node) => [node.key, node]));
  return { nodes, steps, byId, span, plumbing: all.filter(isPlumbing).length };
}

/** Fold a step that repeats, or a pair that does, such as a model call and its tool. */
function folded(nodes: Node[]): Node[] {
  const marks = nodes.map((node, i) => {
    const { kind, name, status, input, output } = node.step;
    const said = kind === "user" ? input : kind === "llm" ? output : "";
    return node.findings.length || node.suspect ? i : [kind, name, status, said].join("\n");
  });
  const out: Node[] = [];
  for (let start = 0; start < nodes.length;) {
    const times = (period: number) => {
      let end = start + period;
      while (end < nodes.length && marks[end] === marks[end - period]) end++;
      return Math.floor((end - start) / period);
    };
    const period = [1, 2].find((period) => times(period) >= FEWEST_REPEATS);
    const children = nodes.slice(start, start + (period ? period * times(period) : 1));
    if (period) {
      const name = children
        .slice(0, period)
        .map((node) => stepName(node.step))
        .join(" → ");
      const repeats = { times: times(period), name };
      out.push({ ...children[0], key: `\n${children[0].key}`, children, repeats });
    } else out.push(children[0]);
    start += children.length;
  }
  return out;
}

/** All the text of a step that a search looks in. */
export const textOf = ({ step, findings }: Node) =>
  [
    ...[step.step_id, stepName(step), step.input, step.output, step.error, step.reason],
    ...(step.sources ?? []).map((source) => source.text),
    ...(step.calls ?? []).map((call) => call.arguments),
    ...(step.attributes ?? []).flat(),
    ...findings.map((finding) => finding.title),
  ]
    .join("\n")
    .toLowerCase();
