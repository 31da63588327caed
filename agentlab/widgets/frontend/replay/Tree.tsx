import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { compact, count, duration, gist, stepName, tokens, whole } from "../format";
import { Marked } from "../text";
import type { Step } from "../types";
import { Button, Icon, KindIcon, useWindow } from "../ui";
import { Rank, severity } from "./Header";
import { endOf, type Node } from "./outline";
import type { Scene } from "./Replay";

const ROW = 30;
const DEEPEST = 8;

export function Tree({
  scene,
  ...props
}: {
  scene: Scene;
  plumbing: boolean;
  setPlumbing(on: boolean): void;
}) {
  const { tree, current, run } = scene;
  const [changed, setChanged] = useState(new Map<string, boolean>());
  const isOpen = (node: Node) => changed.get(node.key) ?? !node.repeats;
  const fold = (node: Node) => setChanged(new Map(changed).set(node.key, !isOpen(node)));
  useLayoutEffect(() => {
    const opened = new Map(changed);
    for (let up = current.parent; up; up = up.parent) opened.set(up.key, true);
    setChanged(opened);
  }, [current]);
  const rows = useMemo(() => {
    const shown = new Set<Node>();
    for (const node of tree.nodes)
      if (!node.parent || (shown.has(node.parent) && isOpen(node.parent))) shown.add(node);
    return [...shown];
  }, [tree, changed]);
  const { places, list } = useWindow(rows.length, ROW, rows.indexOf(current));
  const has = useMemo(() => {
    const timed = run.steps.filter((step) => step.start_ms != null).length > 1 && tree.span > 0;
    return {
      timed,
      lasts: run.steps.some((step) => step.duration_ms != null),
      tokens: tokens(run) != null,
    };
  }, [tree]);
  const [zoomed, setZoomed] = useState(false);
  const inView = places
    .map((place) => rows[place])
    .filter((node) => !node.children.length && node.step.start_ms != null);
  const [from, to] =
    zoomed && inView.length
      ? [
          Math.min(...inView.map(({ step }) => step.start_ms!)),
          Math.max(...inView.map(({ step }) => endOf(step))),
        ]
      : [0, tree.span];
  const at = (ms: number) => (100 * (ms - from)) / (to - from || 1);
  const nested = tree.nodes.some((node) => node.children.length);

  const row = (node: Node) => {
    const { step, repeats } = node;
    const steps = repeats ? node.children.map((child) => child.step) : [step];
    const [lasted, used] = [steps.map((s) => s.duration_ms), steps.map(tokens)].map(sum);
    const closed = node.children.length > 0 && !isOpen(node);
    const dim = scene.later(node) || (scene.matches && !repeats && !scene.matches.has(node));
    return (
      <div
        key={node.key}
        role="treeitem"
        aria-level={node.depth + 1}
        aria-selected={node === current}
        aria-expanded={node.children.length ? !closed : undefined}
        class={`step ${severity(node)} ${dim ? "is-dim" : ""}`}
        onClick={() => (repeats ? fold(node) : scene.select(node))}
      >
        <span class="what" style={{ paddingLeft: `${Math.min(node.depth, DEEPEST) * 12}px` }}>
          {nested && (
            <span
              class="fold"
              onClick={(event) => node.children.length && (event.stopPropagation(), fold(node))}
            >
              {node.children.length > 0 && <Icon name={closed ? "right" : "down"} />}
            </span>
          )}
          <KindIcon kind={repeats ? "repeat" : step.kind} />
          <span class="name">
            <Marked text={repeats?.name ?? stepName(step)} />
          </span>
          {repeats && <span class="badge">×{whole(repeats.times)}</span>}
          <span class={`gist ${step.status === "error" ? "v-failure" : ""}`}>
            {!repeats && <Marked text={gist(step)} />}
          </span>
          {closed && node.trouble > 0 && (
            <span class="badge is-bad" title="Steps inside that failed or have findings">
              <Icon name="warning" /> {node.trouble}
            </span>
          )}
          {!repeats && <Badges node={node} faulty={step.step_id === run.faulty_step} />}
        </span>
        {has.tokens && <Figure look="tokens" text={compact(used)} share={used / tokens(run)!} />}
        {has.lasts && (
          <Figure
            text={duration(lasted)}
            share={node.children.length && !repeats ? 0 : lasted / run.duration_ms!}
          />
        )}
        {has.timed && (
          <span class="lane">
            {(repeats ? node.children.slice(0, 200) : [node]).map((one) => (
              <Bar step={one.step} at={at} />
            ))}
            <i class="playhead" style={{ left: `${at(current.step.start_ms ?? 0)}%` }} />
          </span>
        )}
      </div>
    );
  };
  return (
    <div class="pane tree">
      {(has.timed || has.tokens || has.lasts) && (
        <div class="step columns">
          <span class="what">Step</span>
          {has.tokens && <span class="cell tokens">Tokens</span>}
          {has.lasts && <span class="cell">Time</span>}
          {has.timed && (
            <span class="lane axis">
              <span>{from && duration(from)}</span>
              <span>{duration(to)}</span>
            </span>
          )}
        </div>
      )}
      {list(
        "tree",
        places.map((place) => row(rows[place])),
      )}
      {(has.timed || tree.plumbing > 0) && (
        <div class="foot">
          {tree.plumbing > 0 && (
            <Button
              look="link"
              title="Framework spans, and model steps that only pass a call on"
              onClick={() => props.setPlumbing(!props.plumbing)}
            >
              {props.plumbing ? "Hide" : "Show"} {count(tree.plumbing, "minor step")}
            </Button>
          )}
          {has.timed && rows.length > 40 && (
            <Button look="link" onClick={() => setZoomed(!zoomed)}>
              {zoomed ? "Show the whole time" : "Zoom time to these rows"}
            </Button>
          )}
          {has.timed && (
            <span class="legend">
              <span>
                <i class="swatch" /> solid on the critical path
              </span>

              <span>
                <Icon name="parallel" /> in parallel
              </span>
            </span>
          )}
        </div>
      )}
    </div>
  );
}

const sum = (values: (number | undefined)[]) =>
  values.some((value) => value != null) ? values.reduce((a: number, b) => a + (b ?? 0), 0) : NaN;

const Figure = ({ text, share, look = "" }: { text: string; share: number; look?: string }) => (
  <span
    class={`cell figure heat ${look}`}
    style={{ "--heat": `${Math.min(100, 130 * share || 0)}%` }}
  >
    {text}
  </span>
);

export const Badges = ({ node, faulty }: { node: Node; faulty: boolean }) => (
  <>
    {node.step.parallel != null && (
      <span class="quiet" title="Ran in parallel">
        <Icon name="parallel" />
      </span>
    )}
    {node.step.status === "skipped" && <span class="badge">not run</span>}
    {node.step.status === "error" && <span class="badge is-bad">error</span>}
    {node.findings.length > 0 && (
      <span
        class={`sign ${severity(node)}`}
        title={node.findings.map((finding) => finding.title).join("\n")}
      >
        <Icon name="warning" />
      </span>
    )}
    {faulty && (
      <span class="sign is-bad" title="Labelled as the faulty step">
        <Icon name="flag" />
      </span>
    )}
    <Rank node={node} />
  </>
);

/** `at` places a time, as a percentage of the lane. */
function Bar({ step, at }: { step: Step; at(ms: number): number }) {
  if (step.start_ms == null) return null;
  const colour = step.status === "error" ? "v-failure" : `k-${step.kind}`;
  const piece = (from: number, to: number, look: string) => (
    <i
      class={`span ${colour} ${look}`}
      style={{ left: `${at(from)}%`, width: `${at(to) - at(from)}%` }}
    />
  );
  const own = step.critical?.filter(
    ([from, to]) => step.critical!.length === 1 || at(to) - at(from) > 0.3,
  );
  return (
    <>
      {piece(step.start_ms, endOf(step), "is-pale")}
      {own?.map(([from, to]) => piece(from, to, "is-critical"))}
    </>
  );
}
