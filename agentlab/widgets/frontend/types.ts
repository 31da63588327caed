// What Python sends. A null column is left out, so nearly everything is optional.

export type Verdict = "success" | "partial" | "failure" | "unknown";
export type Kind = "user" | "llm" | "tool" | "retrieval" | "plan" | "agent" | "other";

export type Start =
  | { view: "replay"; trace_id: string; compare: string | boolean }
  | { view: "browser"; queue: boolean }
  | { view: "explorer" };

export interface Call {
  name?: string | null;
  arguments?: string | null;
}

/** What a model call used, and how it ended. */
export interface Usage {
  model?: string;
  duration_ms?: number;
  first_token_ms?: number;
  input_tokens?: number;
  output_tokens?: number;
  cached_tokens?: number;
  reasoning_tokens?: number;
  cost?: number;
  finish_reason?: string;
}

export interface Step extends Usage {
  step_id: string;
  position: number;
  parent?: number;
  kind: Kind;
  name?: string;
  role?: "read" | "write" | "handoff";
  status: "ok" | "error" | "skipped";
  in_tool: boolean;
  inherited: boolean;
  error?: string;
  input?: string;
  output?: string;
  input_cut?: number;
  output_cut?: number;
  reason?: string;
  calls?: Call[];
  sources?: { id: string | null; text: string | null; score: number | null }[];
  token_stream?: { token: string | null; logprob: number | null }[];
  attributes?: [string, string | null][];
  start_ms?: number;
  critical?: [number, number][];
  /** Steps that overlap in time share this number. */
  parallel?: number;
}

export interface Finding {
  step_id: string;
  code: string;
  title: string;
  evidence?: string;
  decisive: boolean;
}

export interface Suspect {
  step_id: string;
  rank: number;
  reason: string;
}

/** A run in a list. One that has been erased has only its id. */
export interface Row extends Usage {
  trace_id: string;
  query?: string;
  answer?: string;
  path?: string;
  time?: number;
  verdict?: Verdict;
  verdict_source?: "label" | "rule" | "model";
  risk?: number;
  finding?: string;
  findings?: number;
  note?: string;
  faulty_step?: string;
}

export type ListRow = Row & { steps?: number };

export interface Run extends Omit<Row, "findings"> {
  /** Whether it has only the start of each text and no suspects, so as to be drawn sooner. */
  brief: boolean;
  steps: Step[];
  findings: Finding[];
  suspects: Suspect[];
  turns: (Row & { turn: number; turns: number })[];
  risk_reason?: string;
  conversation_id?: string;
  user_id?: string;
  agent?: string;
  version?: string;
  scenario?: string;
  tags?: [string, string][];
}

export interface Message {
  role: string;
  text?: string;
  calls?: Call[];
}

export interface Prompts {
  messages: Message[];
  sent: Record<string, [number, number][]>;
}

export interface Pair {
  ours: number | null;
  theirs: number | null;
  state: "same" | "arguments" | "result" | "status" | "words" | "extra" | "missing" | "moved";
  fields: string[];
}

export interface Comparison {
  other: Run;
  pairs: Pair[];
  parting: number | null;
  same_request: boolean;
}

/** Numbers or bits travel as base64. */
export interface Packed {
  type: "u1" | "u2" | "u4" | "f4" | "f8";
  data: string;
}
export type Coded = { codes: Packed; labels: (string | null)[] };
export type PackedColumn = { numbers: Packed } | Coded;

export interface Opening {
  count: number;
  total: number;
  fields: string[];
}
export type MapOpening = Opening & { x: Packed; y: Packed; pattern: Packed };

export interface Fact {
  fact: number;
  kind: "finding" | "action" | "tool" | "repeat" | "dimension" | "high";
  subject: string;
  value: string;
  title?: string;
  runs: number;
}

export interface Rate {
  judged: number;
  failures: number;
  failure_rate?: number | null;
  failure_low?: number | null;
  failure_high?: number | null;
}

export interface Pattern extends Rate {
  pattern_id: number;
  name: string;
  description?: string;
  traces: number;
  share: number;
  source: "label" | "rule" | "model";
  change?: string;
}

export interface Description {
  inside: Rate;
  outside: Rate;
  gaps: { fact: number; inside: number; outside: number; clear?: boolean }[];
  sample?: number | null;
}

export interface Trial {
  trace_id: string;
  step_id: string;
  url: string;
  model: string;
  temperature: number | null;
  edits: Record<number, string>;
}

export type LabelColumn = "outcome" | "faulty_step" | "note";

/** Every request that the browser can make. Each is a method `_answer_<name>` in Python. */
export interface Requests {
  run(_: { trace_id: string; brief: boolean }): Run;
  prompts(_: { trace_id: string }): Prompts | null;
  peers(_: { trace_id: string }): Row[];
  compare(_: { trace_id: string; other: string }): Comparison;
  label(_: { trace_id: string; column: LabelColumn; value: string }): ListRow;
  destination(_: {}): { url?: string; host?: string; key?: boolean };
  what_if(_: { trial: Trial }): Usage & { output: string; calls: Call[] };
  open(_: {}): Opening;
  column(_: { name: string }): PackedColumn;
  queue(_: {}): { place: Packed; alike: Packed; why: Coded };
  rows(_: { rows: number[] }): ListRow[];
  search(_: { text: string }): string;
  facts(_: {}): Fact[];
  having(_: { fact: number }): string;
  select(_: { bits: string }): null;
  export(_: { form: "jsonl" | "csv" }): string;
  patterns(_: {}): Pattern[];
  describe(_: { bits: string }): Description;
  rename(_: { pattern: number; name: string }): null;
  merge(_: { patterns: number[] }): Packed;
}

export type Ask = <N extends keyof Requests>(
  name: N,
  args: Parameters<Requests[N]>[0],
) => Promise<ReturnType<Requests[N]>>;

/** Where answers come from: a kernel, or the page itself. */
export interface Source {
  ask: Ask;
  live: boolean;
  canReplay(trace_id: string): boolean;
}
