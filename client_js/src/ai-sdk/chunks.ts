/**
 * A message's snapshots as AI SDK chunks. Pure, and the twin of the service's compat/ai_sdk.py.
 * It compares each snapshot with the one before, so a reconnect repeats nothing.
 */

import type { UIMessageChunk } from "ai";
import { isTerminal } from "../core/reducer.js";
import type { Snapshot } from "../core/types.js";

type Told = Pick<Snapshot, "text" | "reasoning" | "steps" | "data" | "actions">;
type Part = "text" | "reasoning";
type Chunks = Generator<UIMessageChunk>;

const NOTHING: Told = { text: "", reasoning: "", steps: [], data: {}, actions: [] };

export class ChunkWriter {
  #told: Told | undefined;
  #open = new Map<Part, string>();
  #parts = 0;
  #hasStaleText = false;

  /** Version 6 of the SDK ignores `reset-step`, and so cannot take text back. */
  constructor(private readonly canReset: boolean) {}

  *next(snapshot: Snapshot): Chunks {
    let before = this.#told;
    if (!before) yield { type: "start", messageId: snapshot.message_id };
    else if (!extendsTold(before, snapshot)) before = yield* this.#takeBack(before, snapshot);
    yield* this.#additions(before ?? NOTHING, snapshot);
    this.#told = snapshot;
    if (isTerminal(snapshot)) yield* this.#end(snapshot);
  }

  *#takeBack(before: Told, after: Told): Generator<UIMessageChunk, Told> {
    if (this.canReset) {
      this.#open.clear();
      yield { type: "reset-step" };
      return NOTHING;
    }
    this.#hasStaleText = true;
    yield* this.#close("reasoning", "text");
    // A step that Redis lost has no ending to come, and would spin for ever.
    for (const step of before.steps) {
      if (step.status === "running" && !after.steps.some(({ id }) => id === step.id)) {
        yield { type: "data-step", id: step.id, data: { ...step, status: "cancelled" } };
      }
    }
    const reasoning = after.reasoning.startsWith(before.reasoning) ? before.reasoning : "";
    return { ...before, text: "", reasoning };
  }

  *#additions(before: Told, after: Told): Chunks {
    yield* this.#delta("reasoning", after.reasoning.slice(before.reasoning.length));
    let sent = before.text.length;
    if (after.steps !== before.steps) {
      const known = new Map(before.steps.map((step) => [step.id, step]));
      let codePoints: string[] | undefined;
      for (const step of after.steps) {
        if (!known.has(step.id)) {
          if (sent < after.text.length) {
            codePoints ??= [...after.text];
            const text = codePoints.slice(0, step.text_offset).join("").slice(sent);
            yield* this.#delta("text", text);
            sent += text.length;
          }
          // Later text goes in a new part, which puts the step between the two.
          yield* this.#close("reasoning", "text");
        }
        if (step !== known.get(step.id)) yield { type: "data-step", id: step.id, data: step };
      }
    }
    yield* this.#delta("text", after.text.slice(sent));
    for (const [name, data] of Object.entries(after.data)) {
      if (data !== before.data[name]) yield { type: `data-${name}`, id: name, data };
    }
    for (const data of after.actions) {
      if (!before.actions.includes(data)) yield { type: "data-action", id: data.id, data };
    }
  }

  *#delta(part: Part, delta: string): Chunks {
    if (!delta) return;
    if (part === "text") yield* this.#close("reasoning");
    let id = this.#open.get(part);
    if (!id) {
      id = `${part}-${++this.#parts}`;
      this.#open.set(part, id);
      yield { type: `${part}-start`, id };
    }
    yield { type: `${part}-delta`, id, delta };
  }

  *#close(...parts: Part[]): Chunks {
    for (const part of parts) {
      const id = this.#open.get(part);
      if (id) yield { type: `${part}-end`, id };
      this.#open.delete(part);
    }
  }

  *#end({ state, text, error }: Snapshot): Chunks {
    const messageMetadata = { state, ...(this.#hasStaleText && { text }), ...(error && { error }) };
    if (state !== "failed") yield* this.#close("reasoning", "text");
    if (state === "completed") {
      yield { type: "finish", finishReason: "stop", messageMetadata };
      return;
    }
    yield { type: "message-metadata", messageMetadata };
    if (state === "cancelled") yield { type: "abort" };
    else
      yield {
        type: "error",
        errorText: error?.message ?? `The answer failed (${error?.category}).`,
      };
  }
}

function extendsTold(before: Told, after: Told): boolean {
  const keeps = (old: { id: string }[], now: { id: string }[]) =>
    old === now || old.every(({ id }, position) => now[position]?.id === id);
  return (
    after.text.startsWith(before.text) &&
    after.reasoning.startsWith(before.reasoning) &&
    keeps(before.steps, after.steps) &&
    keeps(before.actions, after.actions) &&
    Object.keys(before.data).every((name) => Object.hasOwn(after.data, name))
  );
}
