"""Turns, tokens, cost and storage over a period (P5)."""

from collections import Counter
from typing import Any, get_args

from stepwire.protocol.reducer import State
from stepwire.turnlog import keys
from stepwire.turnlog.filters import Period
from stepwire.turnlog.log import TurnLog
from stepwire.turnlog.readers import Reader
from stepwire.turnlog.rollups import REPORTED, USAGE
from stepwire.turnlog.sums import sums_by
from stepwire.turnlog.turn import usd

# Of agents and models: those with the most turns.
_TOP = 50

ByState = dict[str, Counter[str]]


def _figures(counts: Counter[str]) -> dict[str, Any]:
    figures: dict[str, Any] = {n: counts[n] if counts[f"with_{n}"] else None for n in REPORTED}
    cost = usd(figures.pop("cost_nanos"))
    return figures | {"cost_usd": cost}


def _summary(by_state: ByState) -> dict[str, Any]:
    cancelled = by_state.get("cancelled", Counter())
    every = sum(by_state.values(), Counter[str]())
    return {
        "turns": every["turns"],
        "outcomes": {state: by_state.get(state, Counter())["turns"] for state in get_args(State)},
        **_figures(every - cancelled),
        "cancelled": {"turns": cancelled["turns"], **_figures(cancelled)},
        "turn_bytes": every["turn_bytes"],
        "trace_bytes": every["trace_bytes"],
    }


async def usage_summary(log: TurnLog, reader: Reader, period: Period) -> dict[str, Any]:
    """Tokens and cost leave cancelled turns out: theirs are under `cancelled`."""
    reader.require_key("read the usage")
    breakdowns = ("day", "agent", "model")
    async with log.database.read() as connection:
        by_state, *others = await sums_by(
            connection, USAGE, reader, period, ["state"], *([by, "state"] for by in breakdowns)
        )
    summary = _summary({state: counts for (state,), counts in by_state.items()})
    for by, sums in zip(breakdowns, others, strict=True):
        parts: dict[Any, ByState] = {}
        for (value, state), counts in sums.items():
            parts.setdefault(value * keys.DAY_MS if by == "day" else value, {})[state] = counts
        rows = [{by: value, **_summary(part)} for value, part in parts.items()]
        if by == "day":
            summary["days"] = sorted(rows, key=lambda row: row["day"])
        else:
            summary[f"{by}s"] = sorted(rows, key=lambda r: (-r["turns"], r[by] or ""))[:_TOP]
    return summary
