/** The sender makes one POST at a time in the background, with the envelopes of all messages. */

import type { State } from "../../core/types.js";
import type { StopReason } from "../errors.js";
import type { Delivery } from "./delivery.js";
import type { Input } from "./inputs.js";
import { Link } from "./link.js";
import { isEnding, type Reported, sizeOf } from "./producer.js";
import type { Refusal, Service } from "./service.js";
import { Waiters } from "./waiters.js";

interface Timing {
  bytes: number;
  /** This is when the message was last accepted by the service, or else opened or ended here. */
  patientSince: number;
  heartbeatAt: number;
  /** A receipt is needed now: the message is new, the link has news of it, or a try has failed. */
  needsReceipt: boolean;
  notBefore: number;
  lastType: string;
  /** The events after this serial only continue a text. */
  lastUrgent: number;
  /** A whole request was refused, and this message may be the cause. */
  alone: boolean;
}

type Receipt =
  | { message_id: string; state: State; seq: number; inputs?: Input[]; error?: undefined }
  | { error: Refusal };

const BATCH_MS = 20;
// Deltas that only continue a text wait longer, and are joined. A reader cannot tell, and each event
// costs the service and every viewer about the same however long it is.
const DELTA_MS = 50;
// A cancel is heard in a receipt. Without a link, this bounds how long that takes.
const HEARTBEAT_MS = 400;
const REQUEST_MS = 5000;
const EXIT_MS = 2000;
const GIVE_UP_MS = 3_600_000;
// This counts UTF-16 units. As UTF-8 it stays under the 1 MiB that nginx takes by default.
const REQUEST_LENGTH = 128 * 1024;
const MAX_ENVELOPES = 1000;
const BAD_CONTENT = ["invalid", "too_large", "limit", "args_changed", "conflict"];

export const UPGRADE =
  "The service is older than this publisher, and lacks questions, pauses, steering and the " +
  "content of steps. Upgrade the service.";

const WHY_TEXT_IS_LOST: Record<string, string> = {
  failed:
    "A message has failed while its agent was still at work, so the rest of its answer is " +
    "dropped. If the service timed it out, raise idleTimeout or maxDuration, and do not block " +
    "the event loop.",
  completed: "A message was completed by another run, so this run's text is dropped.",
  superseded: "Another run is writing a message, so this run's text is dropped.",
};

const unflushed = new Set<Sender>();

function flushAtExit(): void {
  for (const sender of unflushed) void sender.flush(EXIT_MS);
  // Each sender gets one try, or a service that is down would hold the process for ever.
  unflushed.clear();
}

export class Sender {
  lost = 0;

  readonly #service: Service;
  readonly #link: Link;
  readonly #maxBytes: number;
  readonly #onWarning: (text: string) => void;
  readonly #active = new Map<Delivery, Timing>();
  readonly #waiters = new Waiters();
  readonly #warned = new Set<string>();
  #bytes = 0;
  /** Making room has failed, and nothing has been delivered or ended since. */
  #full = false;
  #serial = 0;
  /** A flush has told of this many of the losses. */
  #lostAndTold = 0;
  #failures = 0;
  #sending = false;
  #deltasAt = 0;
  #timer: NodeJS.Timeout | undefined;
  #timerAt = Number.POSITIVE_INFINITY;

  constructor(service: Service, maxBytes: number, onWarning: (text: string) => void) {
    this.#service = service;
    this.#link = new Link(service, (delivery) => this.#hearNews(delivery));
    this.#maxBytes = maxBytes;
    this.#onWarning = onWarning;
    if (!process.listeners("beforeExit").includes(flushAtExit)) {
      process.on("beforeExit", flushAtExit);
    }
  }

  open(delivery: Delivery): void {
    if (!this.#active.has(delivery)) {
      const patientSince = performance.now();
      this.#active.set(delivery, {
        bytes: 0,
        patientSince,
        heartbeatAt: 0,
        needsReceipt: true,
        notBefore: 0,
        lastType: "",
        lastUrgent: 0,
        alone: false,
      });
    }
    this.#recount(delivery);
    if (this.#failures === 0) this.#wake(BATCH_MS);
  }

  add(delivery: Delivery, event: Reported): void {
    const hasRoom = !delivery.closed && this.#makeRoom(sizeOf(event.body));
    if (delivery.closed) {
      if (delivery.closed === "refused") this.lost++;
      return;
    }
    if (!delivery.producer.add(event, ++this.#serial, hasRoom)) {
      // With room, it is text that follows a lost piece. The warning was given for that piece.
      if (hasRoom) this.lost++;
      else this.#overflow(1);
    }
    unflushed.add(this);
    this.open(delivery);
    const { type } = event;
    const timing = this.#active.get(delivery) as Timing;
    const continuesText = type === timing.lastType && (type === "text" || type === "reasoning");
    if (!continuesText) timing.lastUrgent = this.#serial;
    timing.lastType = type;
    if (isEnding(type)) {
      delivery.isOver = true;
      this.#full = false;
      timing.patientSince = performance.now();
    }
  }

  close(delivery: Delivery, why: "refused" | "unwanted"): void {
    delivery.closed = why;
    this.#remove(delivery);
    this.#waiters.notify();
  }

  /** Stops speaking for a message that another process will end. */
  release(delivery: Delivery): void {
    delivery.isOver = true;
    unflushed.add(this);
    this.#wake(0);
  }

  /** Says whether a change to the message's state or actions would bring a receipt at once. */
  isLinked(delivery: Delivery): boolean {
    return this.#link.heartbeatMs(delivery) > 0;
  }

  /** Counts a loss, and warns of each cause once. */
  lose(count: number, cause: string, text: string): void {
    this.lost += count;
    if (this.#warned.has(cause)) return;
    this.#warned.add(cause);
    try {
      this.#onWarning(`Stepwire: ${text}`);
    } catch {
      // A broken logger must not break the agent either.
    }
  }

  /** Counts text that no viewer will see. What follows a person's Stop is no loss. */
  loseText(count: number, reason: StopReason): void {
    const why = WHY_TEXT_IS_LOST[reason];
    if (why) this.lose(count, `text_${reason}`, why);
  }

  /**
   * Waits for what was reported before this call. Resolves false if some of it is still here, or
   * if anything was lost that no earlier flush has told of.
   */
  async flush(timeoutMs: number): Promise<boolean> {
    const [told, deadline] = [this.#lostAndTold, performance.now() + timeoutMs];
    const [serial, opened] = [this.#serial, [...this.#active.keys()]];
    // A message with no events yet must arrive too, or a later `ifBusy` would not meet it.
    const hasArrived = (delivery: Delivery) =>
      !this.#active.has(delivery) || (!!delivery.messageId && isDelivered(delivery, serial));
    const drained = await this.until(() => opened.every(hasArrived), timeoutMs);
    this.#tellLink();
    if (drained) await this.#link.untilUpToDate(deadline - performance.now());
    this.#lostAndTold = this.lost;
    return drained && this.lost === told;
  }

  /** Waits until nothing that the message has reported so far is still to be sent. */
  untilDelivered(delivery: Delivery, timeoutMs: number): Promise<boolean> {
    const serial = this.#serial;
    return this.until(() => isDelivered(delivery, serial), timeoutMs);
  }

  /** Sends at once, and holds the process until the condition is true or the time is up. */
  until(condition: () => boolean, timeoutMs: number): Promise<boolean> {
    this.#wake(0);
    return this.#waiters.until(condition, timeoutMs, true);
  }

  #tellLink(): void {
    this.#link.want([...this.#active.keys()].filter((delivery) => !isQuiet(delivery)));
  }

  #hearNews(delivery: Delivery): void {
    const timing = this.#active.get(delivery);
    if (!timing || isQuiet(delivery)) return;
    timing.needsReceipt = true;
    if (this.#failures === 0) this.#wake(0);
  }

  #dueAt(delivery: Delivery, timing: Timing): number {
    const { notBefore, heartbeatAt, needsReceipt, lastUrgent } = timing;
    if (delivery.isHeld) return Number.POSITIVE_INFINITY;
    if (needsReceipt || delivery.producer.oldestPending <= lastUrgent) return notBefore;
    if (delivery.producer.pending > 0) {
      return this.#waiters.size > 0 ? notBefore : Math.max(notBefore, this.#deltasAt);
    }
    const skippedBeats = Math.floor(this.#link.heartbeatMs(delivery) / HEARTBEAT_MS) - 1;
    return Math.max(notBefore, heartbeatAt + Math.max(skippedBeats, 0) * HEARTBEAT_MS);
  }

  #wake(delayMs: number): void {
    const at = performance.now() + delayMs;
    if (this.#sending || at >= this.#timerAt) return;
    clearTimeout(this.#timer);
    this.#timerAt = at;
    this.#timer = setTimeout(() => void this.#pump(), delayMs).unref();
  }

  async #pump(): Promise<void> {
    this.#timerAt = Number.POSITIVE_INFINITY;
    this.#sending = true;
    this.#tellLink();
    const batch = this.#takeBatch(performance.now());
    if (batch.size > 0) await this.#post(batch);
    this.#sending = false;
    this.#waiters.notify();
    if (this.#active.size > 0) return this.#wake(this.#pause(performance.now(), batch.size > 0));
    this.#tellLink();
    if (this.#link.isUpToDate) unflushed.delete(this);
  }

  #pause(now: number, hasSent: boolean): number {
    if (this.#failures > 0) return Math.min(50 * 2 ** this.#failures, 1000) * (0.5 + Math.random());
    let next = now + HEARTBEAT_MS;
    for (const entry of this.#active) next = Math.min(next, this.#dueAt(...entry));
    return Math.max(next - now, hasSent && this.#waiters.size === 0 ? BATCH_MS : 0);
  }

  #takeBatch(now: number): Map<Delivery, string> {
    const batch = new Map<Delivery, string>();
    let length = 0;
    for (const [delivery, timing] of [...this.#active]) {
      if (isQuiet(delivery) && delivery.producer.pending === 0) {
        this.#remove(delivery);
      } else if (isQuiet(delivery) && now - timing.patientSince > GIVE_UP_MS) {
        this.#giveUp(delivery, "gave_up", "The service has been away for an hour.");
      } else if (this.#dueAt(delivery, timing) <= now && !(timing.alone && batch.size > 0)) {
        const envelope = delivery.producer.envelope(REQUEST_LENGTH);
        batch.set(delivery, envelope);
        timing.needsReceipt = false;
        length += envelope.length;
        // It goes to the back of the line, so that one busy message cannot starve the others.
        this.#active.delete(delivery);
        this.#active.set(delivery, timing);
        if (timing.alone || length >= REQUEST_LENGTH || batch.size === MAX_ENVELOPES) return batch;
      }
    }
    // The deltas of all messages keep one beat, so that they share a request.
    if (batch.size > 0 && now >= this.#deltasAt) this.#deltasAt = now + DELTA_MS;
    return batch;
  }

  async #post(batch: Map<Delivery, string>): Promise<void> {
    const body = `[${[...batch.values()].join(",")}]`;
    // An ending with a long text must not time out again and again on a slow line.
    const timeoutMs = REQUEST_MS + body.length / 50;
    const reply = await this.#service.send<Receipt[]>("/v1/events", body, timeoutMs);
    const receipts = reply.error ? Array(batch.size).fill(reply) : reply.body;
    if (reply.error?.retryable || !Array.isArray(receipts) || receipts.length !== batch.size) {
      this.#failures++;
      for (const delivery of batch.keys()) this.#hearNews(delivery);
      const cause = reply.error?.message ?? "The reply is not the service's. Check the url.";
      this.lose(0, "unavailable", `${cause} Events are kept and sent again.`);
      return;
    }
    if (this.#failures > 0) this.#warned.delete("unavailable");
    this.#failures = 0;
    this.#full = false;
    const now = performance.now();
    const culpritUnknown = batch.size > 1 && BAD_CONTENT.includes(reply.error?.code ?? "");
    for (const [position, delivery] of [...batch.keys()].entries()) {
      const timing = this.#active.get(delivery);
      if (!timing) continue;
      timing.alone = culpritUnknown;
      if (receipts[position]?.error) timing.needsReceipt = true;
      if (!culpritUnknown) this.#receive(delivery, timing, receipts[position] ?? {}, now);
      this.#recount(delivery);
    }
  }

  #receive(delivery: Delivery, timing: Timing, receipt: Receipt, now: number): void {
    const { producer } = delivery;
    if (!receipt.error) {
      const late = producer.accepted(receipt.state);
      if (late > 0) this.loseText(late, receipt.state as StopReason);
      delivery.messageId = receipt.message_id;
      delivery.seq = receipt.seq;
      timing.patientSince = now;
      // All messages keep one beat, so that the heartbeats of the silent ones share a request.
      timing.heartbeatAt = (Math.floor(now / HEARTBEAT_MS) + 1) * HEARTBEAT_MS;
      delivery.onInputs(receipt.inputs ?? []);
      const state = receipt.state;
      if (state === "cancelled" || state === "failed" || state === "completed") {
        delivery.isOver = true;
        if (!producer.ended) delivery.onStop(state);
      }
      if (isQuiet(delivery) && producer.pending === 0) this.#remove(delivery);
      return;
    }
    const { code, message, retryable, next_index = 0 } = receipt.error;
    if (code === "gap") {
      producer.rewind(next_index);
    } else if (code === "superseded") {
      // A second refusal means that the other run has taken over, and takes no steps either.
      if (producer.standsAside) this.close(delivery, "unwanted");
      const lost = producer.standAside();
      if (lost > 0) this.loseText(lost, "superseded");
      delivery.isOver = true;
      delivery.onStop("superseded");
    } else if (code === "busy") {
      this.close(delivery, "unwanted");
      delivery.onStop("busy");
    } else if (retryable) {
      timing.notBefore = now + HEARTBEAT_MS;
      this.lose(0, code, `${message} Events are kept and sent again.`);
    } else {
      const lost = BAD_CONTENT.includes(code) ? producer.refused(receipt.error) : "all";
      if (lost === "all") this.#giveUp(delivery, code, message);
      else if (lost > 0 && producer.needsNewerService) this.lose(lost, "upgrade", UPGRADE);
      else if (lost > 0) this.lose(lost, code, `${message} That part was left out.`);
    }
  }

  #makeRoom(bytes: number): boolean {
    const fits = () => this.#bytes + bytes <= this.#maxBytes;
    if (fits() || this.#full) return fits();
    for (const delivery of this.#active.keys()) {
      delivery.producer.forgetDelivered();
      this.#recount(delivery);
    }
    // While the service is away, ended turns make way for running ones, a tenth of the buffer at
    // once. Otherwise they are about to be sent, and go only if endings alone have doubled it.
    const ceiling = this.#maxBytes * (this.#failures > 0 ? 0.9 : 2);
    for (const delivery of this.#active.keys()) {
      if (this.#bytes <= ceiling) break;
      if (!isQuiet(delivery)) continue;
      this.#overflow(delivery.producer.pending);
      this.close(delivery, "refused");
    }
    this.#full = !fits();
    return fits();
  }

  #overflow(count: number): void {
    this.lose(count, "overflow", "The buffer is full, so events are lost. Raise maxBufferBytes.");
  }

  #giveUp(delivery: Delivery, cause: string, text: string): void {
    this.lose(delivery.producer.pending, cause, `${text} The message is not reported.`);
    this.close(delivery, "refused");
  }

  #recount(delivery: Delivery): void {
    const timing = this.#active.get(delivery);
    if (!timing) return;
    this.#bytes += delivery.producer.bytes - timing.bytes;
    timing.bytes = delivery.producer.bytes;
  }

  #remove(delivery: Delivery): void {
    this.#bytes -= this.#active.get(delivery)?.bytes ?? 0;
    this.#active.delete(delivery);
  }
}

/** Says whether the message needs no more heartbeats. */
const isQuiet = ({ isOver, openActions }: Delivery) => isOver && openActions === 0;

const isDelivered = ({ producer, closed }: Delivery, serial: number) =>
  !!closed || producer.oldestPending > serial;
