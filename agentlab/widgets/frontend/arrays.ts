import type { Packed } from "./types";

export type Numbers = ArrayLike<number>;
/** One byte for each run: 1 if it is chosen. */
export type Mask = Uint8Array;

const TYPES = {
  u1: Uint8Array,
  u2: Uint16Array,
  u4: Uint32Array,
  f4: Float32Array,
  f8: Float64Array,
};

export function bytes(base64: string) {
  const text = atob(base64);
  const out = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) out[i] = text.charCodeAt(i);
  return out;
}

export const unpack = ({ type, data }: Packed): Numbers => new TYPES[type](bytes(data).buffer);

export function maskOf(count: number, test: (row: number) => unknown): Mask {
  const mask = new Uint8Array(count);
  for (let row = 0; row < count; row++) if (test(row)) mask[row] = 1;
  return mask;
}

export function fromBits(base64: string, count: number): Mask {
  const bits = bytes(base64);
  return maskOf(count, (row) => bits[row >> 3] & (128 >> (row & 7)));
}

export function toBits(mask: Mask): string {
  const bits = new Uint8Array(Math.ceil(mask.length / 8));
  for (let row = 0; row < mask.length; row++) bits[row >> 3] |= mask[row] << (7 - (row & 7));
  return btoa(Array.from(bits, (byte) => String.fromCharCode(byte)).join(""));
}

export function total(values: Numbers) {
  let sum = 0;
  for (let i = 0; i < values.length; i++) sum += values[i];
  return sum;
}

/** The least and the greatest value, ignoring NaN. */
export function extent(values: Numbers): [number, number] {
  let [low, high] = [Infinity, -Infinity];
  for (let i = 0; i < values.length; i++) {
    if (values[i] < low) low = values[i];
    if (values[i] > high) high = values[i];
  }
  return [low, high];
}

/** How many rows have each code, of those in a mask. */
export function tally(codes: Numbers, size: number, mask?: Mask) {
  const counts = new Array<number>(size).fill(0);
  for (let row = 0; row < codes.length; row++) if (!mask || mask[row]) counts[codes[row]]++;
  return counts;
}

export const clamp = (value: number, low: number, high: number) =>
  Math.max(low, Math.min(high, value));

/** A list with an item added, or removed if it was there. */
export const toggled = <T>(items: T[], item: T) =>
  items.includes(item) ? items.filter((other) => other !== item) : [...items, item];
