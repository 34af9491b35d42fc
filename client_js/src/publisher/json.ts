// The service refuses nesting past 32, and an envelope takes up some of that.
const MAX_DEPTH = 24;
// More values than any event may hold. Without it, a web of shared objects would stall the agent.
const MAX_VALUES = 200_000;

/** JSON for any value at all: what JSON cannot hold becomes text, a list or null. */
export function toJson(value: unknown): string {
  return JSON.stringify(plain(value, [], { left: MAX_VALUES })) ?? "null";
}

function plain(value: unknown, parents: object[], budget: { left: number }): unknown {
  if (--budget.left < 0) return "[too large]";
  if (typeof value === "bigint" || typeof value === "symbol") return value.toString();
  if (typeof value === "function") return undefined;
  if (typeof value !== "object" || value === null) return value;
  if (parents.includes(value)) return "[circular]";
  if (parents.length >= MAX_DEPTH) return "[too deep]";
  const child = (inner: unknown) => plain(inner, parents, budget);
  parents.push(value);
  try {
    if (value instanceof Error) return String(value);
    if (ArrayBuffer.isView(value)) return `[${value.byteLength} bytes]`;
    if (Array.isArray(value) || value instanceof Set) return Array.from(value, child);
    if ("toJSON" in value && typeof value.toJSON === "function") return child(value.toJSON());
    const source = value instanceof Map ? Object.fromEntries(value) : value;
    // Spread, so that a key named __proto__ stays a key.
    const copy: Record<string, unknown> = { ...source };
    for (const key of Object.keys(copy)) copy[key] = child(copy[key]);
    return copy;
  } catch {
    return "[unreadable]";
  } finally {
    parents.pop();
  }
}
