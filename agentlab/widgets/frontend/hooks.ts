import { createContext, type RefObject } from "preact";
import { useContext, useEffect, useLayoutEffect, useState } from "preact/hooks";
import type { Source } from "./types";

/** `fail` shows an error over the widget, or with none takes it away. */
export const App = createContext<Source & { fail(error?: Error): void }>(null!);
export const useApp = () => useContext(App);

export interface Answer<T> {
  /** The latest value, which is that of an earlier question while `pending`. */
  value?: T;
  error?: string;
  pending: boolean;
}

/** Follow a question as it changes, and drop the replies to earlier ones. */
export function useAnswer<T>(question: () => Promise<T> | undefined, on: unknown[], waitMs = 0) {
  const [state, setState] = useState<{ value?: T; error?: string; on?: unknown[] }>({});
  useLayoutEffect(() => {
    let current = true;
    const put = () =>
      Promise.resolve(question()).then(
        (value) => current && setState({ value, on }),
        (error) => current && setState({ error: error.message, on }),
      );
    const timer = waitMs ? setTimeout(put, waitMs) : void put();
    return () => ((current = false), clearTimeout(timer));
  }, on);
  const pending = !state.on || on.some((part, i) => !Object.is(part, state.on![i]));
  return { value: state.value, error: pending ? undefined : state.error, pending } as Answer<T>;
}

/** An element's size. A hidden one keeps the size that it had. */
export function useSize(ref: RefObject<Element | null>) {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => {
      if (contentRect.width) setSize({ width: contentRect.width, height: contentRect.height });
    });
    observer.observe(ref.current!);
    return () => observer.disconnect();
  }, []);
  return size;
}

/** Scroll a box, and never the notebook, to show its current item and some `room` below it. */
export function useKeepInView(
  box: RefObject<HTMLElement | null>,
  selector: string,
  on: unknown[],
  room = 0,
) {
  useEffect(() => {
    const item = box.current?.querySelector(selector)?.getBoundingClientRect();
    const view = box.current?.getBoundingClientRect();
    if (
      item &&
      view &&
      (item.top > view.bottom - Math.min(item.height + room, view.height / 2) ||
        item.bottom < view.top + 20)
    )
      box.current!.scrollTop += item.top - view.top - view.height / 3;
  }, on);
}

/** Handle keys by name, unless the user is typing. Several names may share an action. */
export function keys(
  actions: Record<string, ((root: HTMLElement) => unknown) | false | undefined>,
) {
  return (event: KeyboardEvent) => {
    const target = event.target as HTMLElement;
    const root = event.currentTarget as HTMLElement;
    const key = event.key === " " ? "Space" : event.key;
    if (target.matches("input:not([type=range], [type=checkbox]), textarea, select")) {
      if (key === "Escape") (root.focus({ preventScroll: true }), event.stopPropagation());
      return;
    }
    const presses = target.matches("button, summary, input") && ["Enter", "Space"].includes(key);
    const action = Object.entries(actions).find(([names]) => names.split(" ").includes(key))?.[1];
    if (!action || presses || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    action(root);
  };
}

export const focusOn = (selector: string) => (root: Element) =>
  root.querySelector<HTMLElement>(selector)?.focus({ preventScroll: true });
