import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { clamp, extent, maskOf, type Numbers } from "../arrays";
import { whole } from "../format";
import { useSize } from "../hooks";
import { Gist } from "../runs/List";
import { useRows, type Roster } from "../runs/roster";
import type { Pattern } from "../types";
import { Button, Light } from "../ui";
import { patternColour } from "./Legend";
import { Names } from "./Names";
import {
  draw,
  enclosed,
  nearest,
  type Camera,
  type Outline,
  type Paint,
  type Points,
} from "./raster";

/** How far the user has zoomed, and the point of the map that is in the middle. */
export type View = { zoom: number; centre?: [number, number] };
export const WHOLE: View = { zoom: 1 };

const MARGIN = 44;
const MOST_STRETCH = 1.8;

interface Props {
  roster: Roster;
  points: Points;
  groups: Numbers;
  patterns: Pattern[];
  paint: Paint;
  view: View;
  /** A run that is pointed at elsewhere. */
  pointed?: number;
  onView(view: View): void;
  onLasso(): void;
  onOpen(row: number): void;
}

export function Scatter({
  roster,
  points,
  groups,
  patterns,
  paint,
  view,
  onView,
  ...props
}: Props) {
  const box = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const { width, height } = useSize(box);
  const [wide, tall] = useMemo(() => [extent(points.x)[1], extent(points.y)[1]], [points]);
  const [cx, cy] = view.centre ?? [wide / 2, tall / 2];
  // The axes of a layout mean nothing, so it may stretch a little to fill the pane.
  const fits = [(width - 2 * MARGIN) / (wide || 1), (height - 2 * MARGIN) / (tall || 1)];
  const [sx, sy] = fits.map((fit) => view.zoom * Math.min(fit, MOST_STRETCH * Math.min(...fits)));
  const camera: Camera = { sx, sy, left: width / 2 - cx * sx, top: height / 2 - cy * sy };
  const screen = (x: number, y: number) => [x * sx + camera.left, y * sy + camera.top];

  useLayoutEffect(() => {
    if (!width || !height) return;
    const frame = requestAnimationFrame(() => {
      const ratio = Math.min(devicePixelRatio, 2);
      const radius = clamp((5.6 - Math.log10(roster.count) * 0.92) * view.zoom ** 0.3, 0.7, 5);
      Object.assign(canvas.current!, { width: width * ratio, height: height * ratio });
      draw(canvas.current!, points, paint, camera, ratio, radius, roster.mask);
      canvas.current!.dataset.drawn = String(roster.count);
    });
    return () => cancelAnimationFrame(frame);
  }, [width, height, view, paint, roster.mask]);

  const [moving, setMoving] = useState(false);
  const [drag, setDrag] = useState<{ pans: boolean; outline: Outline }>();
  const [hovered, setHovered] = useState<number>();
  useRows(roster, hovered == null ? [] : [hovered]);
  const at = (event: MouseEvent): [number, number] => {
    const { left, top } = box.current!.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  const zoomBy = (factor: number, [x, y] = [width / 2, height / 2]) => {
    const zoom = clamp(view.zoom * factor, 0.5, 200);
    const shift = 1 - view.zoom / zoom;
    onView({
      zoom,
      centre: [cx + ((x - width / 2) * shift) / sx, cy + ((y - height / 2) * shift) / sy],
    });
  };
  const move = (event: PointerEvent) => {
    if (!drag) return setHovered(nearest(points, camera, at(event), roster.mask));
    const [[x0, y0], [x, y]] = [drag.outline.at(-1)!, at(event)];
    drag.outline.push([x, y]);
    if (drag.pans) onView({ ...view, centre: [cx - (x - x0) / sx, cy - (y - y0) / sy] });
    setDrag({ ...drag });
    setHovered(undefined);
  };
  const release = (event: PointerEvent) => {
    if (!drag) return;
    setDrag(undefined);
    const [x0, y0] = drag.outline[0];
    if (drag.outline.every(([x, y]) => Math.hypot(x - x0, y - y0) < 5)) {
      const row = nearest(points, camera, at(event), roster.mask);
      return row == null ? roster.filter("lasso") : props.onOpen(row);
    }
    if (drag.pans) return;
    const inside = enclosed(points, camera, drag.outline, Math.ceil(width), Math.ceil(height));
    const before = event.shiftKey ? roster.filters.get("lasso") : undefined;
    const mask = before ? maskOf(roster.count, (row) => inside[row] || before.mask[row]) : inside;
    const drawn = drag.outline.map(([x, y]) => [(x - camera.left) / sx, (y - camera.top) / sy]);
    roster.filter("lasso", { label: "Lasso", mask, state: [...(before?.state ?? []), drawn] });
    props.onLasso();
  };
  useEffect(() => setHovered(undefined), [view]);

  const marked = hovered ?? props.pointed;
  const [mx, my] = marked == null ? [] : screen(points.x[marked], points.y[marked]);
  const run = roster.rows.get(hovered ?? -1);
  const lassos: Outline[] = roster.filters.get("lasso")?.state ?? [];
  return (
    <div class="scatter" ref={box}>
      <canvas
        ref={canvas}
        role="img"
        aria-label={`Map of ${whole(roster.count)} runs`}
        style={{
          cursor: drag?.pans || moving ? "grab" : hovered == null ? "crosshair" : "pointer",
        }}
        onPointerDown={(event) => {
          if (event.button > 1) return;
          event.currentTarget.setPointerCapture(event.pointerId);
          setDrag({
            pans: moving || event.button === 1 || event.altKey || event.ctrlKey || event.metaKey,
            outline: [at(event)],
          });
        }}
        onPointerMove={move}
        onPointerUp={release}
        onPointerLeave={() => setHovered(undefined)}
        onWheel={(event) => {
          if (!event.ctrlKey && !event.metaKey) return;
          event.preventDefault();
          zoomBy(Math.exp(-clamp(event.deltaY, -40, 40) / 120), at(event));
        }}
      />
      <svg>
        {lassos.map((outline) => (
          <polygon points={outline.map(([x, y]) => screen(x, y)).join(" ")} />
        ))}
        {drag && !drag.pans && <polygon points={drag.outline.join(" ")} />}
        {marked != null && <circle cx={mx} cy={my} r={6} />}
      </svg>
      <Names {...{ points, groups, patterns, screen, width, height }} mask={roster.mask} />
      {run && (
        <div
          class="tip"
          role="tooltip"
          style={{
            left: `${clamp(mx - 150, 4, width - 304)}px`,
            ...(my > height / 2 ? { bottom: `${height - my + 14}px` } : { top: `${my + 14}px` }),
          }}
        >
          <div class="clip quiet">
            <i class="dot" style={{ color: patternColour(groups[hovered!]) }} />{" "}
            {patterns.find((pattern) => pattern.pattern_id === groups[hovered!])?.name ??
              "In no pattern"}
          </div>
          <div class="line">
            <Light run={run} /> <span dir="auto">{run.query ?? run.trace_id}</span>
          </div>
          <Gist run={run} />
        </div>
      )}
      <div class="tools">
        <Button icon="plus" title="Zoom in (Ctrl+scroll)" onClick={() => zoomBy(1.6)} />
        <Button icon="minus" title="Zoom out" onClick={() => zoomBy(1 / 1.6)} />
        <Button icon="fit" title="Fit the map (f)" onClick={() => onView(WHOLE)} />
        <Button
          icon="move"
          title="Drag to move the map (or Ctrl+drag)"
          on={moving}
          onClick={() => setMoving(!moving)}
        />
      </div>
      {!roster.mask && (
        <span class="hint">Drag to lasso · click a run to replay it · Ctrl+scroll to zoom</span>
      )}
    </div>
  );
}
