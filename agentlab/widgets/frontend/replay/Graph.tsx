import { Graph as Network, layout } from "@dagrejs/dagre";
import { useMemo, useRef } from "preact/hooks";
import { count, stepName, textWidth, whole } from "../format";
import { useKeepInView, useSize } from "../hooks";
import { Icon, KindIcon } from "../ui";
import { troubled, type Node, type Outline } from "./outline";
import type { Scene } from "./Replay";

const MOST_BOXES = 40;
const MOST_ARROWS = 120;
const HEIGHT = 32;

type Point = { x: number; y: number };

const nameOf = ({ step }: Node) =>
  step.kind === "llm" && !step.in_tool
    ? step.model
      ? "Reply"
      : (step.name ?? "Reply")
    : stepName(step);

/** One box for each thing that the run does, and an arrow for each way that it goes on. */
function draw(tree: Outline, rankdir: "TB" | "LR") {
  const acts = (node: Node) =>
    troubled(node) || (node.step.kind === "llm" ? node.step.output : node.step.kind !== "other");
  const nodes = tree.steps.some(acts) ? tree.steps.filter(acts) : tree.steps;
  const keyOf = (node: Node) => `${node.step.kind} ${nameOf(node)}`;
  const groups = Map.groupBy(nodes, keyOf);
  const boxes = [...groups].slice(0, MOST_BOXES);
  const network = new Network().setGraph({
    rankdir,
    ranksep: 30,
    nodesep: 22,
    edgesep: 14,
    marginx: 16,
    marginy: 28,
  });
  for (const [key, [first]] of boxes) {
    const letters = textWidth(nameOf(first), 13);

    network.setNode(key, { width: Math.min(letters, 170) + 44, height: HEIGHT });
  }
  // Calls made in parallel all follow what came before them, and all lead to what comes next.
  let [before, stage]: Node[][] = [[], []];
  for (const node of nodes.filter((node) => network.hasNode(keyOf(node)))) {
    if (node.step.parallel == null || node.step.parallel !== stage[0]?.step.parallel)
      [before, stage] = [stage, []];
    stage.push(node);
    for (const from of new Set(before.map(keyOf))) {
      const times = (network.edge(from, keyOf(node))?.weight ?? 0) + 1;
      if (from !== keyOf(node) && (times > 1 || network.edgeCount() < MOST_ARROWS))
        network.setEdge(from, keyOf(node), { weight: times });
    }
  }
  layout(network);
  return { network, boxes, cut: groups.size > MOST_BOXES || network.edgeCount() >= MOST_ARROWS };
}

/** A smooth line near the points, from the first to the last. */
function curve(points: Point[]) {
  const bends = points.slice(1, -1).map((point, i) => {
    const next = points[i + 2];
    const share = i === points.length - 3 ? 1 : 0.5;
    return `Q${point.x},${point.y} ${point.x + share * (next.x - point.x)},${point.y + share * (next.y - point.y)}`;
  });
  return `M${points[0].x},${points[0].y}${bends.join("")}`;
}

function head([from, to]: Point[]) {
  const degrees = (Math.atan2(to.y - from.y, to.x - from.x) * 180) / Math.PI;
  return `translate(${to.x},${to.y}) rotate(${degrees})`;
}

export function Graph({ scene: { tree, current, later, select } }: { scene: Scene }) {
  const drawings = useMemo(() => [draw(tree, "TB"), draw(tree, "LR")], [tree]);
  const pane = useRef<HTMLDivElement>(null);
  const size = useSize(pane);
  useKeepInView(pane, "[aria-current=true]", [current]);
  const fits = drawings.map(({ network }) =>
    Math.min(1, size.width / network.graph().width, size.height / network.graph().height),
  );
  const { network, boxes, cut } = drawings[+(fits[1] > fits[0])];
  const { width, height } = network.graph();
  const zoom = Math.max(0.7, ...fits);
  return (
    <div class="pane">
      <div class="scroll centred" ref={pane}>
        <div class="graph" style={{ width: `${width}px`, height: `${height}px`, zoom }}>
          <svg width={width} height={height}>
            {network.edges().map((edge) => {
              const { points, weight } = network.edge(edge);
              const middle = points[points.length >> 1];
              return (
                <g>
                  <path
                    class="arrow"
                    d={curve(points)}
                    stroke-width={Math.min(1 + Math.log2(weight) / 2, 3)}
                  />
                  <path d="M0,0 -7,-3.5 -7,3.5Z" transform={head(points.slice(-2))} />
                  {weight > 1 && (
                    <text x={middle.x} y={middle.y + 4}>
                      {whole(weight)}
                    </text>
                  )}
                </g>
              );
            })}
          </svg>
          {boxes.map(([key, nodes]) => {
            const { x, y, width } = network.node(key);
            const next = nodes.includes(current)
              ? nodes[(nodes.indexOf(current) + 1) % nodes.length]
              : (nodes.find(troubled) ?? nodes[0]);
            return (
              <div
                class={`box ${later(nodes[0]) ? "is-dim" : ""}`}
                aria-current={nodes.includes(current)}
                title={`${nameOf(nodes[0])}: ${count(nodes.length, "step")}`}
                style={{
                  left: `${x - width / 2}px`,
                  top: `${y - HEIGHT / 2}px`,
                  width: `${width}px`,
                }}
                onClick={() => select(next)}
              >
                <KindIcon kind={nodes[0].step.kind} />
                <span class="clip grow">{nameOf(nodes[0])}</span>
                <span class="line notes">
                  {nodes.length > 1 && <span class="badge">×{whole(nodes.length)}</span>}
                  {nodes.some(troubled) && (
                    <span class="badge is-bad">
                      <Icon name="warning" />
                    </span>
                  )}
                </span>
              </div>
            );
          })}
        </div>
      </div>
      <div class="foot">
        {cut && `Only the first ${MOST_BOXES} boxes and ${MOST_ARROWS} arrows are drawn. `}
        Steps of one name share a box; click it again for the next.
      </div>
    </div>
  );
}
