// The AI SDK's own telemetry, through the real JavaScript exporter. Run from client_js.
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, jsonSchema, stepCountIs, tool } from "ai-6";
import { MockLanguageModelV3 } from "ai-6/test";

const provider = new NodeTracerProvider({
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter(), { maxExportBatchSize: 2 })],
});
provider.register();

const reply = (part, unified, total, cacheRead) => ({
  content: [part],
  finishReason: { unified },
  usage: { inputTokens: { total, cacheRead }, outputTokens: { total: 1 } },
  warnings: [],
});
const input = '{"city":"SECRET city"}';
const replies = [
  reply({ type: "tool-call", toolCallId: "c1", toolName: "weather", input }, "tool-calls", 10, 0),
  reply({ type: "text", text: "SECRET answer" }, "stop", 20, 8),
];

await generateText({
  model: new MockLanguageModelV3({ doGenerate: async () => replies.shift() }),
  prompt: "SECRET question",
  tools: { weather: tool({ inputSchema: jsonSchema({}), execute: async () => "SECRET result" }) },
  stopWhen: stepCountIs(2),
  experimental_telemetry: {
    isEnabled: true,
    functionId: "helper",
    metadata: { sessionId: process.env.CONVERSATION_ID },
  },
});
await provider.shutdown();
