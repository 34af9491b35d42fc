import type { Frame } from "./types.js";

/** What only a viewer can know. */
export type Report =
  | { type: "first_text"; message_id: string; ms: number }
  | { type: "duplicate" | "hole"; message_id: string }
  | { type: "reconnect" };

/** What the client did with a frame (R8). */
export type Verdict = "applied" | "duplicate" | "hole";

export interface Options {
  /** Where the service is. Default: the page's own origin. */
  url?: string;
  /** A viewer token, or a function that gets one. The function is called again after a 401. */
  token?: string | (() => string | Promise<string>);
  /** `auto` gives a visible page two SSE streams, and puts the rest on one WebSocket. */
  transport?: "auto" | "sse" | "websocket";
  /** The service's ping interval in seconds, until a stream tells it. Default 15. */
  pingInterval?: number;
  onReport?: (report: Report) => void;
  /** Also send the reports, without ids, to the service's `/metrics`. */
  report?: boolean;
  /** Sees every frame that arrives: for debugging. */
  onFrame?: (frame: Frame, verdict: Verdict) => void;
  fetch?: typeof fetch;
  /** Node 20 has no WebSocket of its own. */
  WebSocket?: typeof WebSocket;
}
