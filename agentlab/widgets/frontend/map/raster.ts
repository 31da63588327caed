// Points are drawn into pixels here, which needs no WebGL and takes tens of milliseconds for a million.
import type { Mask, Numbers } from "../arrays";

/** A point at (x, y) is shown at (x * sx + left, y * sy + top). */
export interface Camera {
  sx: number;
  sy: number;
  left: number;
  top: number;
}

export interface Points {
  x: Numbers;
  y: Numbers;
}

/** Each point's colour, as an index into a palette of "#rrggbb". */
export interface Paint {
  codes: Numbers;
  palette: string[];
}

export type Outline = [number, number][];

const FADED = [140, 148, 162];

export function draw(
  canvas: HTMLCanvasElement,
  { x, y }: Points,
  paint: Paint,
  camera: Camera,
  ratio: number,
  radius: number,
  mask?: Mask,
) {
  const { width, height } = canvas;
  const [sx, sy, left, top] = [camera.sx, camera.sy, camera.left, camera.top].map((v) => v * ratio);
  const { codes } = paint;
  const disc = discOf(radius * ratio, width);
  const edge = Math.ceil(radius * ratio) + 1;

  // First find what lies on each pixel, so that a disc is drawn once however many points share it.
  const [chosen, others] = [
    new Uint8Array(width * height),
    new Uint8Array(mask ? width * height : 0),
  ];
  const colours = new Uint16Array(width * height);
  for (let i = 0; i < x.length; i++) {
    const [column, row] = [(x[i] * sx + left) | 0, (y[i] * sy + top) | 0];
    if (column < edge || row < edge || column >= width - edge || row >= height - edge) continue;
    const pixel = row * width + column;
    const counts = !mask || mask[i] ? chosen : others;
    if (counts[pixel] < 8) counts[pixel]++;
    if (counts === chosen) colours[pixel] = codes[i];
  }

  const image = new ImageData(width, height);
  const { data } = image;
  const palette = paint.palette.map((hex) =>
    [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)),
  );
  const stamp = (pixel: number, rgb: number[], opacity: number, most: number) => {
    for (let k = 0; k < disc.length; k += 2) {
      const at = 4 * (pixel + disc[k]);
      const over = disc[k + 1] * opacity;
      const alpha = over + (data[at + 3] / 255) * (1 - over);
      for (let c = 0; c < 3; c++) data[at + c] += ((rgb[c] - data[at + c]) * over) / alpha;
      data[at + 3] = Math.min(most, 255 * alpha);
    }
  };
  for (let pixel = 0; pixel < others.length; pixel++)
    if (others[pixel]) stamp(pixel, FADED, 0.24, 72);
  for (let pixel = 0; pixel < chosen.length; pixel++)
    if (chosen[pixel]) stamp(pixel, palette[colours[pixel]], 1 - 0.3 ** chosen[pixel], 255);
  canvas.getContext("2d")!.putImageData(image, 0, 0);
}

/** The pixels of a disc with a soft rim: an offset, then how much of that pixel it covers. */
function discOf(radius: number, width: number) {
  const [disc, reach] = [[] as number[], Math.ceil(radius)];
  for (let dy = -reach; dy <= reach; dy++)
    for (let dx = -reach; dx <= reach; dx++) {
      const cover = Math.min(1, radius + 0.5 - Math.hypot(dx, dy));
      if (cover > 0.1) disc.push(dy * width + dx, cover);
    }
  return disc;
}

/** Mark the points inside an outline on the screen, by filling it and looking each point up. */
export function enclosed(
  { x, y }: Points,
  camera: Camera,
  outline: Outline,
  width: number,
  height: number,
) {
  const context = new OffscreenCanvas(width, height).getContext("2d", {
    willReadFrequently: true,
  })!;
  for (const [across, down] of outline) context.lineTo(across, down);
  context.fill();
  const { data } = context.getImageData(0, 0, width, height);
  const mask = new Uint8Array(x.length);
  for (let i = 0; i < x.length; i++) {
    const [column, row] = [x[i] * camera.sx + camera.left, y[i] * camera.sy + camera.top];
    if (
      column >= 0 &&
      column < width &&
      data[4 * (Math.floor(row) * width + (column | 0)) + 3] > 127
    )
      mask[i] = 1;
  }
  return mask;
}

/** The point nearest to a place on the screen, if one is within reach. Chosen ones come first. */
export function nearest({ x, y }: Points, camera: Camera, [across, down]: number[], mask?: Mask) {
  const [dx, dy, reach] = [camera.left - across, camera.top - down, 9 ** 2];
  let [best, least] = [undefined as number | undefined, Infinity];
  for (let i = 0; i < x.length; i++) {
    const distance = (x[i] * camera.sx + dx) ** 2 + (y[i] * camera.sy + dy) ** 2;
    if (distance > reach) continue;
    const cost = distance + (mask && !mask[i] ? reach : 0);
    if (cost < least) [best, least] = [i, cost];
  }
  return best;
}
