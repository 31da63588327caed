import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { clamp } from "../arrays";
import { whole } from "../format";
import { focusOn, keys, useAnswer, useApp } from "../hooks";
import { Marks } from "../text";
import type { LabelColumn, ListRow, Run } from "../types";
import { Button, Corner, Empty, Search, Tabs, Waiting } from "../ui";
import { Compare, Picker, usePartner } from "./Compare";
import { Conversation } from "./Conversation";
import { Detail } from "./Detail";
import { Graph } from "./Graph";
import { Header } from "./Header";
import { labelKeys, LABEL_KEYS, useLabels } from "./Labels";
import { outline, textOf, troubled, type Node, type Outline } from "./outline";
import { Tree } from "./Tree";
import { WhatIf } from "./WhatIf";

const TABS = { steps: "Steps", conversation: "Conversation", graph: "Graph", compare: "Compare" };
type Tab = keyof typeof TABS | "whatIf";
const STEP_MS = 1100;
const AFTER_DRAWING_MS = 80;
const KEYS: [string, string][] = [
  ["↓ ↑", "Next and previous step (also j, k)"],
  ["i", "Next step to inspect"],
  ["Space", "Play or pause"],
  ["c", "Compare with a peer"],
  ["/", "Search"],
];

/** What the tree, the conversation and the graph all show. */
export interface Scene {
  run: Run;
  tree: Outline;
  current: Node;
  /** While playing, the steps that are yet to come. */
  later(node: Node): boolean;
  matches?: Set<Node>;
  select(node: Node): void;
}

interface Props {
  id: string;
  compare?: string | boolean;
  /** Whether a list opened it, and so handed it the keys. */
  opened?: boolean;
  onLabel?(row: ListRow, column: LabelColumn): void;
}

export function Replay({ id, compare = false, opened, onLabel }: Props) {
  const { ask } = useApp();
  const [moved, setMoved] = useState<{ from: string; to: string }>();
  const trace_id = moved?.from === id ? moved.to : id;
  const [tab, setTab] = useState<Tab>(compare ? "compare" : "steps");
  const answer = useAnswer(() => ask("run", { trace_id, brief: true }), [trace_id]);
  const brief = !answer.pending && answer.value?.brief;
  const full = useAnswer(
    () => (brief ? ask("run", { trace_id, brief: false }) : undefined),
    [trace_id, brief],
    AFTER_DRAWING_MS,
  );
  useEffect(() => setTab((tab) => (tab === "whatIf" ? "steps" : tab)), [trace_id]);
  if (full.error) return <Waiting answer={full} />;
  const run = (!full.pending && full.value) || answer.value;
  if (!run) return <Waiting answer={answer} />;
  if (!run.steps.length) return <Empty>No step of this run has been recorded yet.</Empty>;
  return (
    <Loaded
      key={run.trace_id}
      {...{ run, tab, setTab, onLabel }}
      stale={answer.pending}
      focus={opened || !!moved}
      against={typeof compare === "string" && trace_id === id ? compare : undefined}
      goTo={(to) => setMoved({ from: id, to })}
    />
  );
}

interface LoadedProps extends Pick<Props, "onLabel"> {
  run: Run;
  tab: Tab;
  stale: boolean;
  focus: boolean;
  against?: string;
  setTab(tab: Tab): void;
  goTo(id: string): void;
}

function Loaded({ tab, setTab, goTo, ...props }: LoadedProps) {
  const { ask, live } = useApp();
  const root = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => void (props.focus && root.current!.focus({ preventScroll: true })), []);
  const { run, labels } = useLabels(props.run, props.onLabel);
  const [plumbing, setPlumbing] = useState(false);
  const tree = useMemo(() => outline(run, plumbing), [run.steps, plumbing]);
  const [chosen, setChosen] = useState(() => firstToShow(run, tree));
  const current = tree.byId.get(chosen) ?? tree.steps[0];
  const place = tree.steps.indexOf(current);
  const last = tree.steps.length - 1;

  // "held" is a playback that is paused or scrubbed: later steps are still dimmed.
  const [clock, setClock] = useState<"off" | "playing" | "held">("off");
  const [speed, setSpeed] = useState(1);
  const move = (to: number) => setChosen(tree.steps[clamp(to, 0, last)].key);
  const showSteps = () => (tab === "compare" || tab === "whatIf") && setTab("steps");
  const select = (node: Node) => (setChosen(node.key), setClock("off"), showSteps());
  const step = (by: number) => (
    move(place + by),
    showSteps(),
    clock === "playing" && setClock("held")
  );
  const play = () => {
    if (clock === "off" || place === last) move(0);
    showSteps();
    setClock(clock === "playing" ? "held" : "playing");
  };
  useEffect(() => {
    if (clock !== "playing") return;
    const timer = setTimeout(
      () => (place < last ? move(place + 1) : setClock("off")),
      STEP_MS / speed,
    );
    return () => clearTimeout(timer);
  }, [clock, place, speed]);

  const [search, setSearch] = useState("");
  const texts = useMemo(() => search && tree.steps.map(textOf), [tree, !search]);
  const found = useMemo(() => {
    const sought = search.trim().toLowerCase();
    return texts && sought ? tree.steps.filter((_, i) => texts[i].includes(sought)) : undefined;
  }, [texts, search]);
  useEffect(() => void (found?.length && !found.includes(current) && select(found[0])), [found]);
  const cycle = (nodes: Node[] = [], by = 1) =>
    nodes.length && select(nodes.at((nodes.indexOf(current) + by) % nodes.length)!);

  const wanted = useRef(false);
  wanted.current ||= current.step.kind === "llm";
  const prompts = useAnswer(
    () => (wanted.current ? ask("prompts", { trace_id: run.trace_id }) : undefined),
    [wanted.current],
    AFTER_DRAWING_MS,
  );
  const ranges = prompts.value?.sent[current.key];
  const prompt = Array.isArray(ranges)
    ? ranges.flatMap((range) => prompts.value!.messages.slice(...range))
    : [];

  const partner = usePartner(run, tab === "compare", props.against);
  const suspects = run.suspects.flatMap((suspect) => tree.byId.get(suspect.step_id) ?? []);
  const scene: Scene = {
    ...{ run, tree, current, select },
    matches: useMemo(() => found && new Set(found), [found]),
    later: (node) => clock !== "off" && node.step.position > current.step.position,
  };
  const onKey = keys({
    "ArrowDown j": () => step(1),
    "ArrowUp k": () => step(-1),
    Space: play,
    i: () => cycle(suspects),
    c: () => setTab(tab === "compare" ? "steps" : "compare"),
    "/": focusOn(".search input"),
    Escape: search ? () => setSearch("") : tab === "whatIf" && (() => setTab("steps")),
    // While the next run loads, a key must not label the one that is still showing.
    ...(live &&
      !props.stale && {
        ...labelKeys(labels.verdict, labels.edit),
        x: tab !== "compare" && (() => labels.blame(current.key)),
      }),
  });
  return (
    <div
      class={`view replay ${props.stale ? "is-stale" : ""}`}
      tabIndex={0}
      ref={root}
      onKeyDown={onKey}
    >
      <Marks.Provider value={useMemo(() => ({ search }), [search])}>
        <Header {...{ scene, suspects, labels, goTo }} />
        <div class="bar">
          <Tabs tabs={TABS} tab={tab} onTab={setTab} />
          {tab === "compare" ? (
            <Picker partner={partner} />
          ) : (
            <>
              <div class="transport">
                <Button
                  icon="left"
                  title="Previous step"
                  disabled={!place}
                  onClick={() => step(-1)}
                />
                <Button
                  look="round"
                  icon={clock === "playing" ? "pause" : "play"}
                  title={clock === "playing" ? "Pause" : "Play"}
                  onClick={play}
                />
                <Button
                  icon="right"
                  title="Next step"
                  disabled={place === last}
                  onClick={() => step(1)}
                />
                <Scrubber
                  steps={tree.steps}
                  place={place}
                  onPlace={(to) => (move(to), setClock("held"))}
                />
                <span class="figure place">
                  {whole(place + 1)} / {whole(last + 1)}
                </span>
                <Button title="Speed" onClick={() => setSpeed(speed < 8 ? 2 * speed : 1)}>
                  {speed}×
                </Button>
              </div>
              <Search
                text={search}
                placeholder="Search steps"
                onText={setSearch}
                onEnter={(back) => cycle(found, back ? -1 : 1)}
              >
                {found && (
                  <span class="figure">
                    {found.indexOf(current) + 1} / {whole(found.length)}
                  </span>
                )}
              </Search>
            </>
          )}
          <Corner
            keys={live ? [...KEYS, ...LABEL_KEYS, ["x", "Mark this step as the faulty one"]] : KEYS}
          />
        </div>
        {tab === "compare" ? (
          <Compare {...{ run, partner, goTo }} />
        ) : tab === "whatIf" ? (
          <WhatIf
            key={current.key}
            {...{ run, prompt }}
            step={current.step}
            close={() => setTab("steps")}
          />
        ) : (
          <div class="panes">
            {tab === "steps" && <Tree {...{ scene, plumbing, setPlumbing }} />}
            {tab === "conversation" && <Conversation scene={scene} goTo={goTo} />}
            {tab === "graph" && <Graph scene={scene} />}
            <Detail
              key={current.key}
              {...{ scene, prompt, labels }}
              playing={clock === "playing"}
              whatIf={() => setTab("whatIf")}
            />
          </div>
        )}
      </Marks.Provider>
    </div>
  );
}

/** Open where the trouble is, or else on the last thing that the agent said. */
function firstToShow(run: Run, { byId, steps }: Outline) {
  const suspect = byId.get((run.suspects[0] ?? run.findings[0])?.step_id);
  const answer = steps.findLast(({ step }) => step.kind === "llm" && step.output);
  const wrong = suspect && (troubled(suspect) || run.verdict === "failure") ? suspect : undefined;
  return (
    byId.get(run.faulty_step ?? "") ??
    wrong ??
    (steps.length < 40 && answer ? answer : steps[0])
  ).key;
}

function Scrubber({
  steps,
  place,
  onPlace,
}: {
  steps: Node[];
  place: number;
  onPlace(to: number): void;
}) {
  const last = Math.max(steps.length - 1, 1);
  const ticks = useMemo(
    () => new Set(steps.flatMap((node, i) => (troubled(node) ? Math.round((100 * i) / last) : []))),
    [steps],
  );
  return (
    <span class="scrubber" style={{ "--done": `${(100 * place) / last}%` }}>
      <span class="ticks">
        {[...ticks].map((at) => (
          <i style={{ left: `${at}%` }} />
        ))}
      </span>
      <input
        type="range"
        aria-label="Step"
        min={0}
        max={steps.length - 1}
        value={place}
        onInput={(event) => onPlace(+event.currentTarget.value)}
      />
    </span>
  );
}
