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
  const?: unknown;
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  /** Not a keyword: the name of the definition that a reference led to. */
  name?: string;
  default?: unknown;
  format?: string;
}

/** A place in a form, and what may stand there. */
export interface Slot {
  schema: Schema;
  root: Schema;
  path: (string | number)[];
  isRequired: boolean;
  /** Without a label, since the control around it has one. */
  isBare?: boolean;
  /** Its required fields may be left out. */
  isPartial?: boolean;
  /** How many unions stand directly around it. */
  unions?: number;
}

export interface Fault {
  input: HTMLElement;
  message: string;
}

export interface Control {
  element: HTMLElement;
  /** Whether the person has given a value. An optional control that is not filled is left out. */
  isFilled(): boolean;
  read(): unknown;
  faults(isNeeded: boolean): Fault[];
  /** The input at a path below this control, or the nearest one above that. */
  find(steps: string[]): HTMLElement | undefined;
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
  outputSchema?: Schema;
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
  /** Leads to the argument that the error is about. */
  place?: string[] | null;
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
  /** The command that grants what it lacks, and the stored secrets that the command names. */
  grant: { command: string; secrets: string[] } | null;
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
  source?: string | null;
}

export interface Health {
  findings: Finding[];
  /** The names of the sources whose files have changed since they were read. */
  changed: string[];
  /** The names of stored secrets. */
  unreadable: string[];
}

export interface Server {
  name: string;
  transport: string;
  location: string;
  origin: "bound" | "added" | "registered";
  token_header: string | null;
}

export interface StoredSecret {
  name: string;
  kind: string;
  updated: string;
  users: string[];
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

/** What has become of a run that stopped without a result. */
export interface Pause {
  state: "waiting" | "cancelled" | "resumed";
  /** In seconds since 1970. */
  expires_at?: number | null;
}

export type RunEvent = { start: SpanRecord } | { end: SpanRecord } | { note: Note } | { pause: Pause };

export type FeedEvent = ({ run: string } & RunEvent) | { reloaded: true };

export interface Span {
  record: SpanRecord;
  ended: boolean;
  parent?: Span;
  children: Span[];
  notes: Note[];
  /** What a model has said so far. */
  reply: string;
  /** Only a root has one. */
  pause?: Pause;
}

export interface Run {
  id: string;
  roots: Span[];
  spans: Map<string, Span>;
  size: number;
  /** Whether the run outgrew its share of memory, so that later spans are missing. */
  clipped: boolean;
}

export interface Section {
  /** The first part of its address, and the name of its icon. */
  id: string;
  title: string;
  group: string;
  /** Called at the first visit. */
  load(): View | Promise<View>;
  /** Called once when the page opens. */
  start?(): unknown;
}

export interface View {
  element: HTMLElement;
  /** Gets the parts of the address after the section's name. It is called again whenever the sources may have changed. */
  show(path: string[]): Promise<void>;
  hide?(): void;
}
