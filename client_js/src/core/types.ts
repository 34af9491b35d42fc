/** What the service sends to a viewer. docs/protocol.md defines every field. */

export type State = "accepted" | "running" | "completed" | "cancelled" | "failed";
export type StepKind = "agent" | "context" | "retrieval" | "model" | "tool" | "other";
export type StepStatus = "running" | "ok" | "error" | "denied" | "cancelled";
export type ErrorCategory =
  "network" | "timeout" | "provider" | "safety" | "validation" | "internal";
export type ActionStatus =
  | "proposed"
  | "confirmed"
  | "claimed"
  | "done"
  | "failed"
  | "denied"
  | "expired"
  | "cancelled"
  | "unknown";

export interface Step {
  id: string;
  name: string;
  kind: StepKind;
  status: StepStatus;
  parent_id: string | null;
  label: string | null;
  meta: Record<string, unknown>;
  started_at: number;
  ended_at: number | null;
  /** Code points of text before the step, not UTF-16 units. */
  text_offset: number;
}

export interface Action {
  id: string;
  name: string;
  args: Record<string, unknown>;
  label: string | null;
  key: string | null;
  confirm: boolean;
  when: "completed" | "now";
  status: ActionStatus;
  reason: string | null;
  expires_at: number;
}

export interface Snapshot {
  type: "snapshot";
  message_id: string;
  conversation_id: string;
  request_id: string;
  seq: number;
  cursor: string;
  state: State;
  settled: boolean;
  input: string | null;
  text: string;
  reasoning: string;
  steps: Step[];
  data: Record<string, unknown>;
  actions: Action[];
  error: { category: ErrorCategory; message: string | null; retryable: boolean } | null;
  regenerates: string | null;
  created_at: number;
  ended_at: number | null;
}

type StepFields = Pick<Step, "id" | "name" | "kind" | "status" | "text_offset"> & {
  parent_id?: string;
  label?: string;
  meta?: Record<string, unknown>;
};
type ActionFields = Omit<Action, "label" | "key" | "reason"> & {
  label?: string;
  key?: string;
  reason?: string;
};

export type ViewerEvent = {
  message_id: string;
  seq: number;
  cursor: string;
  at: number;
  settled?: true;
} & (
  | ({ type: "step" } & StepFields)
  | { type: "text" | "reasoning"; delta: string }
  | { type: "text_reset"; takeover?: true }
  | { type: "data"; name: string; value: unknown }
  | ({ type: "action" } & ActionFields)
  | { type: "completed"; text?: string }
  | { type: "failed"; category: ErrorCategory; retryable: boolean; message?: string }
  | { type: "cancelled"; reason?: string }
);

export type Frame = Snapshot | ViewerEvent | { type: "synced"; conversation_id: string };
