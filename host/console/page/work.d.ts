// The shapes of the actions behind Activity, Approvals, Runs, Marketplace, Chat and Editor. This file is not served.

import type { Finding, Graph, RunEvent, Schema } from "./types.js";

export interface Explained {
  message: string;
  hint?: string | null;
}

/** Each text has its invisible characters spelt out. */
export interface Approval {
  id: string;
  tool: string;
  caller: string;
  via: string[];
  origin: string;
  reason: string | null;
  /** Indented JSON. A flow's `confirm` has none. */
  arguments: string | null;
  /** Who decides it on the server's own page, in words. The console can then only reject. */
  approvers: string | null;
  asked_at: number;
  expires_at: number;
}

export interface WatchedServer {
  process: number;
  command: string;
}

export interface LiveCall {
  id: string;
  server: WatchedServer;
  caller: string;
  tool: string;
  input: string | null;
  started_ms: number;
  duration_ms: number | null;
  outcome: string;
}

export interface LiveCalls {
  version: number;
  calls: LiveCall[];
  servers: WatchedServer[];
  missed: number;
  problem: string | null;
}

export interface LiveTrace {
  call: LiveCall;
  events: RunEvent[];
  is_clipped: boolean;
}

export interface AuditEntry {
  id: string;
  time: string;
  caller: string;
  via: string[];
  tool: string;
  arguments: unknown;
  decision: string;
  rule?: string | null;
  approval?: string | null;
  approver?: string | null;
  outcome: string;
  status?: number | null;
  denial?: string | null;
  /** The id of its live call. */
  watched_as?: string | null;
}

export interface AuditPage {
  entries: AuditEntry[];
  next: string | null;
  damaged: number;
  /** The console's clock, in seconds since 1970. */
  now: number;
}

export interface StoredRun {
  id: string;
  state: string;
  stops?: number;
  flow: string;
  pack?: string | null;
  source: string;
  caller: string;
  started_at?: string | null;
}

export interface StoredRuns {
  runs: StoredRun[];
  next: number | null;
  problem: Explained | null;
}

export interface Doubt {
  number: number;
  began_at_utc: string;
  writes: { tool: string; arguments: unknown }[];
}

export interface Report {
  finished_at_utc: string | null;
  error: string | null;
  result: unknown;
  node_summaries: { node_id: string; component: string; status: string; duration_ms: number }[];
  failures: Record<string, { message?: string }>;
  in_doubt?: Doubt[];
  waiting?: {
    node?: string;
    message?: string | null;
    questions?: { id: string; prompt: string; schema: Schema; optional: boolean; problem?: string }[];
    approval?: { id: string };
  };
}

/** A run that a shell has left waiting has a `command` and no `report`. */
export interface RunDetail {
  run: StoredRun;
  report?: Report;
  command?: string;
}

export interface Listing {
  name: string;
  kind: string;
  publisher: string;
  version: string;
  description: string;
  can_be_enabled: boolean;
  command: string | null;
  added_as: string | null;
  is_loaded: boolean;
}

export interface Listings {
  listings: Listing[];
  matches: number;
  problems: string[];
}

export interface Field {
  label: string;
  is_secret: boolean;
  is_optional: boolean;
  default: string | null;
  choices: string[];
}

export type EnableQuestion = { id: string } & (
  { kind: "field"; field: Field } | { kind: "consent"; text: string } | { kind: "access" }
);

export interface Enabling {
  version: number;
  id: string;
  entry: string;
  command: string | null;
  said: { text: string; is_warning: boolean }[];
  busy: string | null;
  question: EnableQuestion | null;
  sign_in: string | null;
  ending:
    | { state: "added"; name: string; message: string }
    | ({ state: "failed" } & Explained)
    | { state: "cancelled" }
    | null;
}

/** Either the model, or the command that starts the console with one. */
export interface Model {
  name?: string;
  origin?: string;
  command?: string;
}

export interface Choice {
  sources: string[];
  tools: string[];
}

export interface ChatHeading {
  id: string;
  title: string;
  updated_ms: number;
  turns: number;
  choice: Choice;
}

export interface ChatCall {
  id: string;
  tool: string;
  input: string | null;
  output: string | null;
  outcome: string;
  milliseconds: number;
}

export interface Turn {
  version?: number;
  prompt: string;
  state: "running" | "waiting" | "done" | "failed" | "stopped" | "interrupted";
  steps: ({ text: string } | { call: ChatCall })[];
  approval: string | null;
  error: Explained | null;
  remark: string | null;
  tokens: number | null;
}

export interface EditableSource {
  source: string;
  flows: { id: string; file: string }[];
  takes_new: boolean;
}

export interface StoredFlow {
  text: string;
  revision: string;
}

export interface OpenedFlow {
  id: string;
  path: string;
  stored: StoredFlow;
}

export interface CheckedFlow {
  findings: Finding[];
  graph: Graph | null;
  /** Whether the file has changed since the text was made from it. */
  is_stale: boolean;
}

export interface SavedFlow {
  /** Absent if the file had changed, and nothing was written. */
  stored?: StoredFlow;
  problem?: Explained | null;
  /** The command that renews a grant which the edit has ended. */
  allow?: string | null;
}

export interface Insertion {
  name: string;
  plain: string;
  summary: string;
  node: string;
}
