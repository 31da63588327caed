import { useContext, useMemo, useRef } from "preact/hooks";
import { gist, stepName, whole } from "../format";
import { useApp, useKeepInView } from "../hooks";
import { blamedIn, Marked, Marks, Prose } from "../text";
import type { Row } from "../types";
import { Button, KindIcon } from "../ui";
import { severity } from "./Header";
import { troubled, type Node } from "./outline";
import type { Scene } from "./Replay";
import { Badges } from "./Tree";

const PAGE = 300;

const said = ({ step }: Node) =>
  step.kind === "user"
    ? (step.input ?? "")
    : step.kind === "llm" && !step.in_tool
      ? step.output
      : undefined;

export function Conversation({ scene, goTo }: { scene: Scene; goTo(id: string): void }) {
  const { run, tree, current } = scene;
  const { canReplay } = useApp();
  const marks = useContext(Marks);
  const box = useRef<HTMLDivElement>(null);
  useKeepInView(box, "[aria-current=true]", [current]);
  const all = useMemo(() => {
    const acts = ({ step }: Node) =>
      step.kind === "tool" || (step.kind === "retrieval" && !step.in_tool);
    return tree.steps.filter((node) => said(node) != null || acts(node) || troubled(node));
  }, [tree]);
  const reached = all.findLastIndex((node) => node.step.position <= current.step.position);
  const first = PAGE * Math.floor(Math.max(reached, 0) / PAGE);
  const here = run.turns.findIndex((turn) => turn.trace_id === run.trace_id);
  // A decisive finding may quote another step than its own, such as the reply that hid a failure.
  const decisive = blamedIn(run.findings.filter((f) => f.decisive)).filter(
    ([quote]) => quote.length > 11,
  );

  const turn = (other: Row) => (
    <div
      class="turn"
      title="Open this turn"
      onClick={() => canReplay(other.trace_id) && goTo(other.trace_id)}
    >
      <Bubble user text={other.query} />
      <Bubble text={other.answer} />
    </div>
  );
  const item = (node: Node) => {
    const [text, { step }] = [said(node), node];
    const badges = <Badges node={node} faulty={step.step_id === run.faulty_step} />;
    const look = text == null ? "act" : `bubble ${step.kind === "user" ? "from-user" : ""}`;
    const blamed = [...blamedIn(node.findings), ...(step.kind === "llm" ? decisive : [])];
    return (
      <div
        key={node.key}
        class={`${look} ${severity(node)} ${scene.later(node) ? "is-dim" : ""}`}
        aria-current={node === current}
        onClick={() => scene.select(node)}
      >
        <Marks.Provider value={{ ...marks, blamed }}>
          {text == null ? (
            <>
              <KindIcon kind={step.kind} />
              <span class="name">
                <Marked text={stepName(step)} />
              </span>
              <span class="gist">
                <Marked text={gist(step)} />
              </span>
            </>
          ) : (
            <Prose text={text} most={1000} reply={step.kind === "llm"} />
          )}
          {badges}
        </Marks.Provider>
      </div>
    );
  };
  const more = (to: number, word: string) =>
    all[to] && (
      <Button look="link" onClick={() => scene.select(all[to])}>
        {word} steps, of {whole(all.length)}
      </Button>
    );
  return (
    <div class="pane scroll padded talk" ref={box}>
      {run.turns.slice(0, here).map(turn)}
      {more(first - 1, "Earlier")}
      {!first && !all.some(({ step }) => step.kind === "user") && <Bubble user text={run.query} />}
      {all.slice(first, first + PAGE).map(item)}
      {more(first + PAGE, "Later") ||
        (!all.some((node) => said(node) === run.answer) && <Bubble text={run.answer} />)}
      {run.turns.slice(here + 1).map(turn)}
    </div>
  );
}

const Bubble = ({ text, user }: { text?: string; user?: boolean }) =>
  text ? (
    <div class={`bubble ${user ? "from-user" : ""}`}>
      <Prose text={text} most={1000} reply={!user} />
    </div>
  ) : null;
