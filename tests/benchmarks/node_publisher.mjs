// What a reporting call costs a Node agent, and how soon Stop reaches a silent one.
//
//     make run &  npm --prefix client_js run build && node tests/benchmarks/node_publisher.mjs
//
// It uses the service at STEPWIRE_URL, in open mode. The targets are 10 µs and 1 s.

import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Publisher } from "../../client_js/dist/publisher/index.js";

const url = process.env.STEPWIRE_URL ?? "http://127.0.0.1:8000";
const newTurn = () => ({ conversationId: crypto.randomUUID(), requestId: "r1" });
const CALLS = {
  text: (message) => message.text("word "),
  step: (message) => message.step({ step: "context_loaded", diensten_count: 4 }),
};

function summary(samples, unit) {
  samples.sort((a, b) => a - b);
  const at = (share) => samples[Math.floor(share * (samples.length - 1))].toFixed(1);
  return `median ${at(0.5)} ${unit}, p99 ${at(0.99)} ${unit}`;
}

async function timeCalls(label, target) {
  const wire = new Publisher({ url: target, onWarning: () => {} });
  for (const [name, call] of Object.entries(CALLS)) {
    const samples = [];
    for (let turn = 0; turn < 100; turn++) {
      await wire.run(newTurn(), (message) => {
        for (let n = 0; n < 100; n++) {
          const start = performance.now();
          call(message);
          samples.push((performance.now() - start) * 1000);
        }
      });
      await sleep(5);
    }
    console.log(`${name}, service ${label}: ${summary(samples, "µs")}`);
  }
  await wire.flush(label === "up" ? 20 : 0);
}

async function timeStop(wire) {
  const message = wire.message(newTurn());
  const id = await message.id();
  await sleep(Math.random() * 2000);
  const hold = setTimeout(() => {}, 10_000);
  const [start, heard] = [performance.now(), once(message.signal, "abort")];
  await Promise.all([heard, fetch(`${url}/v1/messages/${id}/cancel`, { method: "POST" })]);
  clearTimeout(hold);
  return performance.now() - start;
}

const down = createServer((request) => request.destroy()).listen(0, "127.0.0.1");
await once(down.unref(), "listening");
const wire = new Publisher({ url });
const stops = await Promise.all(Array.from({ length: 100 }, () => timeStop(wire)));
console.log(`Stop: ${summary(stops, "ms")}`);
await timeCalls("up", url);
await timeCalls("down", `http://127.0.0.1:${down.address().port}`);
