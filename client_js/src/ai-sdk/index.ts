export { type ChatTransportOptions, StepwireChatTransport } from "./transport.js";
