// Trace text only ever becomes text nodes.
import { createContext } from "preact";
import { useContext, useMemo, useState } from "preact/hooks";
import { count, whole } from "./format";
import type { Call, Finding } from "./types";
import { Button, Icon } from "./ui";

/** What to highlight: the search, and the words that findings quote. */
export const Marks = createContext<{ search?: string; blamed?: Blame[] }>({});
type Blame = [phrase: string, look: "blamed" | "culprit"];

const SHORT = 2400;
const MOST_ITEMS = 60;
const INDENTED = /\n( {4}|\t)/;
const BOLD = /^(#{2,4} ).+|(?<![\w*])\*\*[^\s*][^*\n]{0,200}\*\*(?![\w*])/gm;

const pattern = (phrase: string) =>
  phrase.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");

/** The phrases that some findings quote, and the figures and ids that they single out. */
export function blamedIn(findings: Finding[]) {
  return findings.flatMap(({ evidence = "" }) => {
    const quotes = [...evidence.matchAll(/“(.+?)…?”/g)].map((match) => match[1]);
    const rest = evidence.replace(/“.+?”|\d+ of \d+ runs|\d+ (runs|times|calls)/g, "");
    const figures = rest.match(/[\w-]*\d[\w.-]*\w|\d\b|\b[A-Z]+_\w+/g) ?? [];
    // JSON is shown by field, so its quotation is found by its values.
    const values = (quote: string) =>
      [...quote.matchAll(/":\s*"([^"]{2,})/g)].map((match) => match[1]);
    const phrases = [...quotes, ...quotes.filter((quote) => /^[[{]/.test(quote)).flatMap(values)];
    return [
      ...phrases.map((phrase): Blame => [phrase, "blamed"]),
      ...figures.map((figure): Blame => [figure, "culprit"]),
    ];
  });
}

/** With `reply`, a model's Markdown for bold words and headings is shown as bold. */
export function Marked({ text, reply }: { text: string; reply?: boolean }) {
  const { search, blamed = [] } = useContext(Marks);
  const spans: [number, number, string][] = [];
  const find = (source: string, flags: string, name: string) => {
    for (const { index, 0: match } of text.matchAll(new RegExp(source, flags)))
      if (spans.length < 400) spans.push([index, index + match.length, name]);
  };
  if (search?.trim()) find(pattern(search.trim()), "gi", "found");
  for (const [phrase, name] of new Map(blamed))
    find(
      /^[\w.-]+$/.test(phrase) ? `(?<!\\w)${pattern(phrase)}(?!\\w)` : pattern(phrase),
      "g",
      name,
    );
  for (const { index, 0: all, 1: heading } of reply ? [...text.matchAll(BOLD)].slice(0, 200) : []) {
    const end = index + all.length;
    spans.push([index, end, "bold"], [index, index + (heading?.length ?? 2), "syntax"]);
    if (!heading) spans.push([end - 2, end, "syntax"]);
  }
  const cuts = [...new Set([0, text.length, ...spans.flatMap(([a, b]) => [a, b])])].sort(
    (a, b) => a - b,
  );
  return (
    <>
      {cuts.slice(1).map((end, i) => {
        const names = spans.filter(([a, b]) => a < end && b >= end).map((span) => span[2]);
        const Tag = names.every((name) => name === "bold" || name === "syntax") ? "b" : "mark";
        const piece = text.slice(cuts[i], end);
        return names.length ? <Tag class={names.join(" ")}>{piece}</Tag> : piece;
      })}
    </>
  );
}

/** A long text starts shortened, unless what is searched for or blamed lies beyond the cut. */
export function Prose({
  text,
  most = SHORT,
  reply,
}: {
  text: string;
  most?: number;
  reply?: boolean;
}) {
  const [open, setOpen] = useState(false);
  const { search, blamed = [] } = useContext(Marks);
  const tail = text.length > most + 200 ? text.slice(most).toLowerCase() : "";
  const wanted = [search, ...blamed.map(([phrase]) => phrase)].some(
    (phrase) => phrase && tail.includes(phrase.slice(0, 30).toLowerCase()),
  );
  const cut = tail && !open && !wanted;
  return (
    <div class={`prose ${!reply && INDENTED.test(text) ? "is-code" : ""}`} dir="auto">
      <Marked reply={reply} text={cut ? `${text.slice(0, most)}… ` : text} />
      {cut && (
        <Button look="link" onClick={() => setOpen(true)}>
          {count(tail.length, "more character")}
        </Button>
      )}
    </div>
  );
}

/** A number as it was written, since a long id would not survive as a float. */
class Written {
  constructor(readonly source: string) {}
}

function parsed(text: string): unknown {
  if (!/^\s*[[{]/.test(text)) return text;
  try {
    return JSON.parse(text, (_, value, context?: { source: string }) =>
      typeof value === "number" ? new Written(context?.source ?? String(value)) : value,
    );
  } catch {
    return text;
  }
}

/** Text, or JSON laid out by field. `differing` names top-level fields to point out. */
export function Value({
  text,
  differing,
  reply,
}: {
  text: string;
  differing?: string[];
  reply?: boolean;
}) {
  const value = useMemo(() => parsed(text), [text]);
  return typeof value === "string" ? (
    <Prose text={value} reply={reply} />
  ) : (
    <Json value={value} differing={differing} />
  );
}

export function Json({
  value,
  differing,
  depth = 0,
}: {
  value: unknown;
  differing?: string[];
  depth?: number;
}) {
  const [all, setAll] = useState(false);
  const { search } = useContext(Marks);
  if (typeof value === "string")
    return value ? <Prose text={value} most={800} /> : <span class="literal">""</span>;
  if (!isNested(value)) {
    const written = value instanceof Written ? value.source : JSON.stringify(value);
    return (
      <span class="literal">
        <Marked text={written} />
      </span>
    );
  }
  const entries = Object.entries(value as object);
  const most = all || search ? Infinity : depth > 8 ? 0 : MOST_ITEMS;
  return (
    <div class="json">
      {entries.slice(0, most).map(([name, item]) => (
        <div
          class={`field ${isNested(item) ? "is-nested" : ""} ${differing?.includes(name) ? "differs" : ""}`}
        >
          <span class="key">
            <Marked text={name} />
          </span>
          <Json value={item} depth={depth + 1} />
        </div>
      ))}
      {entries.length > most && (
        <Button look="link" onClick={() => setAll(true)}>
          {whole(entries.length - most)} more
        </Button>
      )}
    </div>
  );
}

const isNested = (value: unknown) =>
  typeof value === "object" && value && !(value instanceof Written) && Object.keys(value).length;

export const Calls = ({ calls }: { calls?: Call[] }) => (
  <>
    {calls?.map((call) => (
      <div class="call">
        <b>
          <Icon name="tool" /> <Marked text={call.name ?? "A tool"} />
        </b>
        {call.arguments && <Value text={call.arguments} />}
      </div>
    ))}
  </>
);
