import { StepwireError } from "../core/errors.js";
import { type Claimed, Claimer } from "./continuations.js";
import { Sender } from "./delivery/sender.js";
import { type Route, Service } from "./delivery/service.js";
import { describeError, isAbort } from "./errors.js";
import { Message } from "./message.js";
import type { MessageOptions } from "./message-options.js";
import type { OpenTelemetryApi } from "./step-spans.js";

/** The options of `new Publisher`. */
export interface PublisherOptions {
  /** The service's address. The default is `STEPWIRE_URL`, or else `http://127.0.0.1:8000`. */
  url?: string;
  /** An agent key. The default is `STEPWIRE_API_KEY`. A service without keys needs none. */
  apiKey?: string;
  /** Waiting events may take this much memory, and endings may double it. The default is 32 MiB. */
  maxBufferBytes?: number;
  /** This is called once for each kind of trouble. The default is `console.warn`. */
  onWarning?: (text: string) => void;
  /** Pass the module `@opentelemetry/api` to make each running step the current span. */
  stepSpans?: OpenTelemetryApi;
}

/** What `Publisher.viewerToken` takes. */
export interface TokenRequest {
  /** The one conversation that the token opens. */
  conversationId: string | number;
  /** The person whom the token stands for. */
  userId: string | number;
  /** The token lasts this many seconds. The default is 900. */
  ttl?: number;
  /** The scope `"trace"` also opens the turn log. */
  scopes?: string[];
}

/** What `Publisher.userToken` takes. */
export type UserTokenRequest = Omit<TokenRequest, "conversationId">;

/** A continuation has its conversation, person and agent already. These options are its own. */
export type ContinuationOptions = Pick<MessageOptions, "steerable" | "idleTimeout" | "maxDuration">;

/** What `Publisher.continuations` takes. */
export interface WorkerOptions extends ContinuationOptions {
  /** Only this agent's continuations are taken. */
  agent?: string;
  /** The loop ends when this fires. */
  signal?: AbortSignal;
  /** The loop ends after this many seconds without a continuation. By default it never does. */
  wait?: number;
}

/**
 * The client with which a Node agent reports its turns. Make one for the process.
 *
 * Reporting never throws and never waits, whether the service is up, slow or down. All messages
 * share one request. An event waits up to 20 ms for it, or 50 ms if it only continues a text.
 *
 * Each kind of trouble gives one warning:
 *
 * - If the service is away, events wait and are sent again, and none is doubled. A message is given
 *   up an hour after its ending. If Redis loses a message, it is sent again from the start.
 * - If the service refuses an event or an option, only that is left out. A step or an ending loses
 *   only the field at fault. If it refuses `userId`, the message is not reported at all.
 * - If the buffer is full, delivered events go first, then the oldest ended turns, and then new
 *   events. An answer that lost a piece gets its whole text with its ending.
 * - Text that is written after a timeout, or after another run has taken or ended the message, is
 *   dropped, and the next `flush` is false. Text after a person's Stop does not count as lost.
 * - If the service is release 0.1.0, questions, steering and the content of steps are left out, and
 *   a pause fails its message.
 *
 * When the process runs out of work, it sends what is left for up to 2 s. `process.exit()`, SIGTERM
 * and the freezing of a serverless function skip that, so call `flush` first. The publisher
 * installs no signal handler.
 */
export class Publisher {
  readonly #service: Service;
  readonly #sender: Sender;
  readonly #claimer: Claimer;
  readonly #otel: OpenTelemetryApi | undefined;

  constructor(options: PublisherOptions = {}) {
    const url = (options.url ?? process.env.STEPWIRE_URL)?.trim() || "http://127.0.0.1:8000";
    const { maxBufferBytes = 32 * 1024 * 1024, onWarning = console.warn } = options;
    this.#service = new Service(url, (options.apiKey ?? process.env.STEPWIRE_API_KEY)?.trim());
    this.#sender = new Sender(this.#service, maxBufferBytes, onWarning);
    this.#otel = options.stepSpans;
    this.#claimer = new Claimer(this.#service, this.#sender);
  }

  /** The number of events and options that were given up, whole or in part. */
  get lost(): number {
    return this.#sender.lost;
  }

  /** Opens a message that you end yourself. It also opens a `MessageHandle`. */
  message(options: MessageOptions): Message {
    return new Message({ ...options, otel: this.#otel }, this.#service, this.#sender);
  }

  /**
   * Gives each continuation that this worker wins. Pass it to `run`.
   *
   * The next one is claimed only when the loop asks for it. To run several at once, do not await
   * `run`. The loop waits through an outage, and throws a refusal such as that of a wrong key.
   */
  async *continuations(options: WorkerOptions = {}): AsyncGenerator<Message, void> {
    for (;;) {
      const claimed = await this.#claimer.next(options.agent, options.wait, options.signal);
      if (!claimed) return;
      yield this.#resume(claimed, options);
    }
  }

  /**
   * Claims the continuation that a webhook has named. Gives undefined if it cannot be had, as when
   * another worker has it.
   *
   * It rejects if the service is away for 10 s. Let your endpoint fail then, so that the webhook is
   * sent again.
   */
  async continuation(
    messageId: string,
    options: ContinuationOptions = {},
  ): Promise<Message | undefined> {
    const claimed = await this.#claimer.named(messageId);
    return claimed && this.#resume(claimed, options);
  }

  /**
   * Runs one turn, or a continuation, and gives what `work` returned.
   *
   * Returning completes the message, and `run` then waits for the actions of `act`. After `pause`,
   * it waits until the service has the pause, and not for the person.
   *
   * An error fails the message, and is thrown on. Viewers get a category, and none of its text. If
   * the error only says that the work was stopped, `run` gives undefined instead.
   */
  async run<Result>(
    turn: MessageOptions | Message,
    work: (message: Message) => Result | Promise<Result>,
  ): Promise<Result | undefined> {
    const message = turn instanceof Message ? turn : this.message(turn);
    try {
      const result = await work(message);
      message.complete();
      await message.settled();
      return result;
    } catch (error) {
      // The error may end the process, and a pause that came before it still stands.
      if (message.paused) await message.settled();
      if (isAbort(error, message.signal)) return undefined;
      const { category, ...details } = describeError(error);
      message.fail(category, details);
      throw error;
    }
  }

  /**
   * Waits at most `timeout` seconds for what was reported so far. Resolves true if all of it
   * arrived, and nothing was lost since the flush before.
   */
  flush(timeout = 5): Promise<boolean> {
    return this.#sender.flush(timeout * 1000);
  }

  /**
   * Gets a token with which a browser reads, stops and confirms in one conversation. `expires_at`
   * is in Unix milliseconds. It rejects with a `StepwireError` if the service gives none.
   */
  async viewerToken(request: TokenRequest): Promise<{ token: string; expires_at: number }> {
    const { conversationId: conversation_id, userId: user_id, ttl, scopes } = request;
    return this.#ask(
      "/v1/tokens",
      { conversation_id, user_id, ttl, scopes },
      "gave no viewer token",
    );
  }

  /** Gets a token for one person's own turns, in all conversations. */
  async userToken(request: UserTokenRequest): Promise<{ token: string; expires_at: number }> {
    const { userId: user_id, ttl, scopes } = request;
    const body = { user_id, all_conversations: true, ttl, scopes };
    return this.#ask("/v1/tokens", body, "gave no user token");
  }

  /** Ends all the tokens that a person has so far. This takes up to a second. */
  async revokeTokens(userId: string | number): Promise<void> {
    await this.#ask(`/v1/users/${encodeURIComponent(userId)}/revoke`, {}, "revoked no tokens");
  }

  /**
   * Gives a turn a score, in place of an earlier one of that name. People's ratings stay as they
   * are.
   */
  async score(messageId: string, name: string, value: number, comment?: string): Promise<void> {
    const path = `/v1/messages/${encodeURIComponent(messageId)}/scores/${encodeURIComponent(name)}`;
    await this.#ask({ put: path }, { value, comment }, "took no score");
  }

  async #ask<Body>(path: Route, body: object, failure: string): Promise<Body> {
    const reply = await this.#service.ask<Body>(path, JSON.stringify(body), 5000);
    if (!reply.error) return reply.body;
    const { code, message, retryable } = reply.error;
    throw new StepwireError(code, `Stepwire ${failure}. ${message}`, retryable, reply.error);
  }

  #resume(claimed: Claimed, { steerable, idleTimeout, maxDuration }: ContinuationOptions): Message {
    const { conversation_id: conversationId, request_id: requestId } = claimed.message;
    const traceparent = claimed.traceparent ?? undefined;
    const options = { conversationId, requestId, traceparent, steerable, idleTimeout, maxDuration };
    return new Message({ ...options, otel: this.#otel }, this.#service, this.#sender, claimed);
  }
}
