// The shapes of the console's API. This file is for the type checker, and is not served.

export type JsonObject = Record<string, unknown>;

export interface Schema {
  $ref?: string;
  $defs?: Record<string, Schema>;
  definitions?: Record<string, Schema>;
  type?: string | string[];
  title?: string;
  description?: string;
  properties?: Record<string, Schema>;
  required?: string[];
  items?: Schema;
  enum?: unknown[];
  anyOf?: Schema[];
  default?: unknown;
  format?: string;
}

export interface Denial {
  message: string;
  fix: string;
}

export interface Failure {
  kind: string;
  message: string;
  hint?: string;
  status?: number;
  denials?: Denial[];
  approval?: { id: string };
}

export interface Approval {
  id: string;
  question: string;
  asked_at: number;
}

export interface ToolSummary {
  name: string;
  plain: string;
  source: string;
  summary: string;
}

export interface Tool {
  name: string;
  title?: string;
  description: string;
  inputSchema: Schema;
  annotations?: { readOnlyHint?: boolean; destructiveHint?: boolean; idempotentHint?: boolean };
}

export interface Block {
  type: string;
  text?: string;
  data?: string;
  mimeType?: string;
}

/** How a call or a run came out: one of `error`, `question` and `payload`. */
export interface Ending {
  error?: Failure;
  question?: { message: string; schema: Schema; state: unknown };
  payload?: unknown;
  media?: Block[];
  denials?: Denial[];
}

export interface FlowSummary {
  source: string;
  id: string;
  summary?: string | null;
}

export interface Graph {
  title: string | null;
  description: string | null;
  start: string | null;
  input_schema: Schema;
  nodes: { id: string; kind: string; detail: string | null }[];
  /** An edge without `to` ends the flow. */
  edges: { from: string; to: string | null; label: string | null; on_failure: boolean; parallel: boolean }[];
}

export interface Source {
  name: string;
  kind: string;
  version: string | null;
  identity: string;
  access: { component: string; permissions: Permission[] }[];
}

export interface Permission {
  kind: string;
  name: string;
  asked: boolean;
  granted: boolean;
  source?: string;
  set?: boolean;
}

export interface Finding {
  severity: string;
  code: string;
  message: string;
  file: string;
  line: number | null;
  column: number | null;
  fix: string | null;
}

export interface Server {
  name: string;
  transport: string;
  location: string;
  bound: boolean;
}

export interface StoredSecret {
  name: string;
  kind: string;
  updated: string;
}

export interface SpanRecord {
  span_id: string;
  parent_id?: string;
  type: "request" | "flow" | "node" | "round" | "call" | "attempt" | "http";
  started_ms: number;
  duration_ms: number;
  flow?: string;
  node?: string;
  kind?: string;
  round?: number;
  model?: string;
  source?: string;
  tool?: string;
  attempt?: number;
  method?: string;
  origin?: string;
  path?: string;
  status?: number;
  error?: { kind: string; message?: string };
  input?: string;
  output?: string;
}

export interface Note {
  span_id: string;
  type: "retry" | "denial" | "progress" | "log" | "delta";
  attempt?: number;
  delay_ms?: number;
  cause?: { kind: string };
  message?: string;
  fix?: string;
  text?: string;
  progress?: number;
  total?: number;
}

export type FeedEvent = { run: string } & ({ start: SpanRecord } | { end: SpanRecord } | { note: Note });

export interface Span {
  record: SpanRecord;
  ended: boolean;
  parent?: Span;
  children: Span[];
  notes: Note[];
  /** What a model has said so far. */
  reply: string;
}

export interface Run {
  id: string;
  roots: Span[];
  spans: Map<string, Span>;
  size: number;
  /** Whether the run outgrew its share of memory, so that later spans are missing. */
  clipped: boolean;
}

/** A section of the page. `show` gets the decoded parts of the address after the section's name. */
export interface View {
  element: HTMLElement;
  show(path: string[]): Promise<void>;
}
