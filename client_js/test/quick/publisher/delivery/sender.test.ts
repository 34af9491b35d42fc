import { afterEach, expect, test, vi } from "vitest";
import { Link } from "../../../../src/publisher/delivery/link.js";
import { Service } from "../../../../src/publisher/delivery/service.js";
import { Publisher } from "../../../../src/publisher/index.js";

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** Streams a word every 10 ms on a fake clock, and notes when each event is sent. */
async function stream(words: number) {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  const sent: { at: number; type: string; delta?: string }[] = [];
  vi.spyOn(Link.prototype, "want").mockReturnValue();
  vi.spyOn(Service.prototype, "send").mockImplementation(async (_, body) => {
    const [{ events }] = JSON.parse(body as string);
    for (const event of events) sent.push({ at: performance.now(), ...event });
    return { body: [{ message_id: "msg_1", state: "running", seq: sent.length }] } as never;
  });
  const wire = new Publisher({ url: "http://127.0.0.1:1" });
  const message = wire.message({ conversationId: "c", requestId: "r" });
  for (let n = 0; n < words; n++) {
    message.text("a");
    await vi.advanceTimersByTimeAsync(10);
  }
  return { wire, message, sent };
}

test("the first word waits 20 ms, and the later ones are joined every 50 ms", async () => {
  const { message, sent } = await stream(17);
  expect(sent.map(({ at }) => at)).toEqual([20, 70, 120, 170]);
  expect(sent.map(({ delta }) => delta).join("")).toBe("a".repeat(17));
  message.complete();
  await vi.advanceTimersByTimeAsync(20);
  expect(sent.at(-1)).toMatchObject({ at: 190, type: "completed" });
});

test("a step takes the waiting words along, and so does a flush", async () => {
  const { wire, message, sent } = await stream(3);
  message.step("checked");
  await vi.advanceTimersByTimeAsync(20);
  expect(sent.map(({ type }) => type)).toEqual(["text", "text", "step"]);

  message.text("b");
  await vi.advanceTimersByTimeAsync(20);
  message.text("c");
  const flushed = wire.flush(1);
  await vi.advanceTimersByTimeAsync(1);
  expect(sent.at(-1)?.delta).toBe("c");
  expect(await flushed).toBe(true);
  message.complete();
  await vi.advanceTimersByTimeAsync(20);
});
