import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { clamp } from "./arrays";
import { useSize, type Answer } from "./hooks";
import type { Row } from "./types";

// Strokes on a 16 by 16 grid.
const ICONS = {
  user: "M8 7.5a2.5 2.5 0 1 0 0-5 2.5 2.5 0 0 0 0 5ZM3 13.5c.4-2.4 2.4-3.5 5-3.5s4.6 1.1 5 3.5",
  llm: "M8 2l1.6 4.4L14 8l-4.4 1.6L8 14l-1.6-4.4L2 8l4.4-1.6Z",
  tool: "M13.4 4.6a3.4 3.4 0 0 1-4.5 4.3l-4.3 4.3a1.3 1.3 0 0 1-1.8-1.8l4.3-4.3a3.4 3.4 0 0 1 4.3-4.5L9.5 4.5l2 2Z",
  retrieval: "M7 11.5a4.5 4.5 0 1 0 0-9 4.5 4.5 0 0 0 0 9Zm3.3-1.2 3.2 3.2",
  plan: "M6.5 4h7m-7 4h7m-7 4h7M2.5 4h1m-1 4h1m-1 4h1",
  agent: "M3 6h10v7H3Zm5 0V3M6 9v1m4-1v1",
  other: "M8 10a2 2 0 1 0 0-4 2 2 0 0 0 0 4Z",
  repeat: "M3 7V6a2 2 0 0 1 2-2h8l-2-2m2 7v1a2 2 0 0 1-2 2H3l2 2",
  success: "M4 8.4l2.7 2.7L12 5.4",
  failure: "M5 5l6 6m0-6-6 6",
  partial: "M4.5 8h7",
  unknown: "",
  close: "M4 4l8 8m0-8-8 8",
  warning: "M8 2.5l6 10.5H2Zm0 4v3m0 1.8v.01",
  flag: "M4 14V2.5h8.5l-2 3 2 3H4",
  note: "M3 13l.7-3L11 2.7 13.3 5 6 12.3Z",
  play: "M5 3l8 5-8 5Z",
  pause: "M5.5 3.5v9m5-9v9",
  left: "M10 3.5 5.5 8l4.5 4.5",
  right: "M6 3.5 10.5 8 6 12.5",
  down: "M3.5 6 8 10.5 12.5 6",
  up: "M3.5 10 8 5.5l4.5 4.5",
  parallel: "M6 3v10m4-10v10",
  fit: "M2.5 6V2.5H6m4 0h3.5V6m0 4v3.5H10m-4 0H2.5V10",
  expand: "M9.5 2.5h4v4m0-4L9 7M6.5 13.5h-4v-4m0 4L7 9",
  plus: "M3.5 8h9M8 3.5v9",
  minus: "M3.5 8h9",
  move: "M8 2v12M2 8h12M6.3 3.7 8 2l1.7 1.7m0 8.6L8 14l-1.7-1.7M3.7 6.3 2 8l1.7 1.7m8.6 0L14 8l-1.7-1.7",
  download: "M8 2.5v8m-3-3 3 3 3-3M3 13.5h10",
  keys: "M2 4.5h12v7H2Zm3.5 4.7h5M4.8 6.8h.01M8 6.8h.01m3.2 0h.01",
};
export type IconName = keyof typeof ICONS;

export const Icon = ({ name }: { name: IconName }) => (
  <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
    <path d={ICONS[name]} />
  </svg>
);

export const KindIcon = ({ kind }: { kind: IconName }) => (
  <span class={`kind k-${kind}`} title={kind}>
    <Icon name={kind} />
  </span>
);

export function verdictText({ verdict, verdict_source }: Pick<Row, "verdict" | "verdict_source">) {
  const by =
    verdict_source && { label: "labelled", rule: "by rule", model: "by model" }[verdict_source];
  return verdict && verdict !== "unknown" ? [verdict, by].filter(Boolean).join(", ") : "no verdict";
}

/** A verdict as a shape and a colour. It is solid once a person has given it. */
export function Light({ run }: { run: Pick<Row, "verdict" | "verdict_source"> }) {
  const [verdict, text] = [run.verdict ?? "unknown", verdictText(run)];
  return (
    <span
      class={`light v-${verdict} by-${run.verdict_source}`}
      role="img"
      title={text}
      aria-label={text}
    >
      <Icon name={verdict} />
    </span>
  );
}

interface ButtonProps {
  onClick(event: MouseEvent): unknown;
  icon?: IconName;
  title?: string;
  on?: boolean;
  disabled?: boolean;
  look?: string;
  children?: ComponentChildren;
}

export const Button = ({ icon, title, on, look = "", children, ...rest }: ButtonProps) => (
  <button
    {...rest}
    type="button"
    class={`button ${look}`}
    title={title}
    aria-label={children ? undefined : title}
    aria-pressed={on}
    onMouseDown={keepKeys}
  >
    {icon && <Icon name={icon} />}
    {children}
  </button>
);

/** A click leaves the keys with the view, even if the button then goes away. */
function keepKeys(event: MouseEvent) {
  event.preventDefault();
  (event.currentTarget as Element).closest<HTMLElement>(".view")?.focus({ preventScroll: true });
}

export function Tabs<T extends string>(props: {
  tabs: Record<T, string>;
  tab: string;
  onTab(tab: NoInfer<T>): void;
}) {
  return (
    <div class="tabs" role="tablist">
      {(Object.keys(props.tabs) as T[]).map((tab) => (
        <button
          type="button"
          role="tab"
          aria-selected={tab === props.tab}
          onMouseDown={keepKeys}
          onClick={() => props.onTab(tab)}
        >
          {props.tabs[tab]}
        </button>
      ))}
    </div>
  );
}

interface SearchProps {
  text: string;
  placeholder: string;
  onText(text: string): void;
  onEnter?(backwards: boolean): void;
  children?: ComponentChildren;
}

export const Search = ({ text, placeholder, onText, onEnter, children }: SearchProps) => (
  <label class={`search ${text && "is-on"}`}>
    <Icon name="retrieval" />
    <input
      type="search"
      value={text}
      placeholder={placeholder}
      aria-label={placeholder}
      onInput={(event) => onText(event.currentTarget.value)}
      onKeyDown={(event) => isEnter(event) && onEnter?.(event.shiftKey)}
    />
    {children}
  </label>
);

/** Enter also confirms a word in a Chinese input method, which is not meant for us. */
export const isEnter = (event: KeyboardEvent) => event.key === "Enter" && !event.isComposing;

/** One line of text, which is kept on Enter or on leaving it, and dropped on Escape. */
export function LineEditor(props: { text: string; label: string; onDone(text: string): void }) {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    input.current!.value = props.text;
    input.current!.focus({ preventScroll: true });
  }, []);
  return (
    <input
      ref={input}
      class="editor"
      aria-label={props.label}
      placeholder={`${props.label}, then Enter`}
      onClick={(event) => event.stopPropagation()}
      onBlur={(event) => props.onDone(event.currentTarget.value.trim())}
      onKeyDown={(event) => {
        if (event.key === "Escape") event.currentTarget.value = props.text;
        if (isEnter(event))
          (event.stopPropagation(),
            event.currentTarget.closest<HTMLElement>(".view")!.focus({ preventScroll: true }));
      }}
    />
  );
}

/** The keys of a view, and a button that fills the screen with the widget. */
export function Corner({ keys }: { keys: [string, string][] }) {
  const [open, setOpen] = useState(false);
  const fill = ({ target }: MouseEvent) =>
    document.fullscreenElement
      ? document.exitFullscreen()
      : (target as Element).closest(".alw")!.requestFullscreen();
  return (
    <span class="corner" onMouseLeave={() => setOpen(false)}>
      <Button icon="keys" title="Keys" on={open} onClick={() => setOpen(!open)} />
      <Button icon="expand" title="Full screen" onClick={fill} />
      {open && (
        <div class="popover">
          {keys.map(([names, action]) => (
            <>
              <span>
                {names.split(" ").map((name) => (
                  <kbd>{name}</kbd>
                ))}
              </span>
              <span>{action}</span>
            </>
          ))}
        </div>
      )}
    </span>
  );
}

export const Empty = ({ children }: { children: ComponentChildren }) => (
  <div class="empty" role="status">
    <div>{children}</div>
  </div>
);

/** What stands in for an answer that has failed, or has not come. */
export function Waiting({ answer }: { answer: Answer<unknown> }) {
  const [long, setLong] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setLong(true), 5000);
    return () => clearTimeout(timer);
  }, []);
  const slow = "Waiting for the kernel. If it has been restarted, run this cell again.";
  return (
    <Empty>{answer.error ?? (long ? slow : <span class="spinner" aria-label="Loading" />)}</Empty>
  );
}

/** The rows of a long list that are in view, or near it. `current` is kept in view. */
export function useWindow(count: number, height: number, current: number) {
  const box = useRef<HTMLDivElement>(null);
  const size = useSize(box);
  const [top, setTop] = useState(0);
  const placed = useRef(false);
  useLayoutEffect(() => {
    const [list, y] = [box.current!, current * height];
    if (current < 0 || !size.height) return;
    const far =
      y < list.scrollTop - height ||
      y > list.scrollTop + size.height + (placed.current ? height : -3 * height);
    placed.current = true;
    list.scrollTop = far ? y - size.height / 3 : clamp(list.scrollTop, y + height - size.height, y);
    setTop(list.scrollTop);
  }, [current, size.height > 0]);
  const first = clamp(Math.floor(top / height) - 8, 0, count);
  const length = clamp(Math.ceil(size.height / height) + 16, 0, count - first);
  const places = Array.from({ length }, (_, i) => first + i);
  const list = (role: "tree" | "list", rows: ComponentChildren) => (
    <div class="scroll" ref={box} onScroll={(event) => setTop(event.currentTarget.scrollTop)}>
      <div
        role={role}
        style={{
          height: `${count * height}px`,
          paddingTop: `${first * height}px`,
          "--row": `${height}px`,
        }}
      >
        {rows}
      </div>
    </div>
  );
  return { places, list };
}
