// A process of viewers on the JS client. They also stop turns and decide actions, as people do.
import { createInterface } from "node:readline";
import WebSocket from "ws";
import { Stepwire } from "../../client_js/src/core/index.ts";

function watch({ number, url, message_id, conversation_id, ending, action }) {
  const transport = number % 2 ? "sse" : "websocket";
  const target = number % 5 < 2 ? "conversation" : "message";
  const wire = new Stepwire({ url, transport, WebSocket, pingInterval: 2 });
  const feed = wire[target](target === "message" ? message_id : conversation_id);
  const pictures = [];
  let clicked;
  const click = (cursor, command) => {
    if (clicked !== cursor) command().catch(() => {});
    clicked = cursor;
  };
  const leave = feed.subscribe(({ messages, loaded, error }) => {
    const now = messages.find((message) => message.message_id === message_id);
    const last = pictures.at(-1);
    if (now && now !== last) {
      if (last && !last.ended_at && now.text.startsWith(last.text)) pictures.pop();
      pictures.push(now);
      if (ending === "is_stopped" && now.text) click("once", () => wire.cancel({ message_id }));
      if (now.state === "completed" && now.actions[0]?.status === "proposed") {
        const decision = { confirmed: "confirm", denied: "deny" }[action];
        if (decision) click(now.cursor, () => wire[decision](message_id, "a"));
      }
    }
    const gone = error?.code ?? (loaded && !now && "not_found");
    if (!gone && !now?.settled) return;
    leave();
    const viewer = `js ${transport} ${target}`;
    console.log(JSON.stringify({ kind: "saw", number, viewer, pictures, gone }));
  });
}

createInterface({ input: process.stdin })
  .on("line", (line) => watch(JSON.parse(line)))
  .on("close", () => process.exit());
