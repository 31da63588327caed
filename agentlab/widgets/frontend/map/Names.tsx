import { useMemo } from "preact/hooks";
import { clamp, type Mask, type Numbers } from "../arrays";
import { textWidth } from "../format";
import type { Pattern } from "../types";
import { patternColour } from "./Legend";
import type { Points } from "./raster";

const WIDEST = 132;
const LINE = 13;

interface Props {
  points: Points;
  groups: Numbers;
  patterns: Pattern[];
  mask?: Mask;
  screen(x: number, y: number): number[];
  width: number;
  height: number;
}

/** A centre, and half a width and a height. */
type Box = { x: number; y: number; dx: number; dy: number };
const overlap = (a: Box, b: Box) =>
  Math.abs(a.x - b.x) < a.dx + b.dx && Math.abs(a.y - b.y) < a.dy + b.dy;

/** The largest patterns are named first. A name that would cover another waits for a zoom. */
export function Names({ points, groups, patterns, mask, screen, width, height }: Props) {
  const spots = useMemo(() => densest(points, groups), [points, groups]);
  const chosen = useMemo(() => {
    const some = new Set<number>();
    mask?.forEach((kept, row) => kept && some.add(groups[row]));
    return some;
  }, [mask, groups]);
  const isDim = (pattern: Pattern) => !!mask && !chosen.has(pattern.pattern_id);
  const islands = patterns
    .toSorted((a, b) => +isDim(a) - +isDim(b) || b.traces - a.traces)
    .flatMap((pattern) => {
      const spot = spots.get(pattern.pattern_id);
      const [x, y] = spot ? screen(spot.x, spot.y) : [];
      return x > 0 && x < width && y > 0 && y < height ? { pattern, x, y, dx: 7, dy: 7 } : [];
    });
  const names: (Box & { pattern: Pattern })[] = [];
  for (const { pattern, x, y } of islands) {
    const length = 10 + textWidth(pattern.name, 11);
    const [dx, dy] = [Math.min(length, WIDEST) / 2, length > WIDEST ? LINE + 1 : LINE / 2 + 1];
    const free = [
      [0, -dy - 16],
      [0, dy + 16],
      [dx + 18, 0],
      [-dx - 18, 0],
    ]
      .map(([right, down]) => ({
        pattern,
        dx,
        dy,
        x: clamp(x + right, dx, width - dx),
        y: y + down,
      }))
      .filter(
        (box) =>
          box.y > dy && box.y < height - dy - 24 && !names.some((name) => overlap(name, box)),
      );
    const covered = (box: Box) => islands.filter((island) => overlap(island, box)).length;
    const best = free.sort((a, b) => covered(a) - covered(b))[0];
    if (best) names.push(best);
  }
  return (
    <>
      {names.map(({ pattern, x, y }) => (
        <span
          key={pattern.pattern_id}
          class={`label ${isDim(pattern) ? "is-dim" : ""}`}
          style={{
            left: `${x}px`,
            top: `${y}px`,
            maxWidth: `${WIDEST}px`,
            "--hue": patternColour(pattern.pattern_id),
          }}
        >
          {pattern.name}
        </span>
      ))}
    </>
  );
}

/** Where each group is densest. Its mean could lie in the sea between two of its islands. */
function densest({ x, y }: Points, groups: Numbers) {
  const cells = new Map<number, { group: number; count: number; x: number; y: number }>();
  const stride = Math.ceil(x.length / 50_000);
  for (let i = 0; i < x.length; i += stride) {
    const key = groups[i] * 64 + (x[i] >> 13) * 8 + (y[i] >> 13);
    if (!cells.has(key)) cells.set(key, { group: groups[i], count: 0, x: 0, y: 0 });
    const cell = cells.get(key)!;
    cell.count += 1;
    cell.x += (x[i] - cell.x) / cell.count;
    cell.y += (y[i] - cell.y) / cell.count;
  }
  return new Map(
    [...cells.values()].sort((a, b) => a.count - b.count).map((cell) => [cell.group, cell]),
  );
}
