"""`make bench`: Stepwire beside Nchan and NATS JetStream, and Stepwire as it runs in production.

Every viewer checks every event. It prints the tables of docs/reference/performance.md.
"""

import argparse
import gc
import resource
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import uvloop

from tests.benchmarks import production, traffic, whole_turns
from tests.benchmarks.chart import chart
from tests.benchmarks.nats import nats_site
from tests.benchmarks.sites import NCHAN, nchan_site, stepwire_site
from tests.support.programs import find
from tests.support.service import key

PRODUCTION = {"keys": [key("acme", "backend")], "max_viewer_rate": 1000}
# Idle viewers are measured for this long, so that each gets one ping.
PING_SECONDS = 15


class Row(NamedTuple):
    """One figure of one workload, on every side. The target is a ratio to Nchan."""

    title: str
    workload: Callable
    figure: str
    unit: str
    target: float


def turn_rows(_):
    ten, hundred = (partial(whole_turns.streamed, count=count) for count in (10, 100))
    return [
        Row("Six short steps, a POST each", whole_turns.steps, "cpu_ms", "ms", 1.5),
        Row("SDK, 10 turns at once", ten, "cpu_ms", "ms", 0.5),
        Row("SDK, 100 turns at once", hundred, "cpu_ms", "ms", 0.25),
    ]


def delta_rows(options):
    def row(title, workload, target, figure="cpu_us", unit="µs"):
        return Row(title, partial(workload, seconds=options.seconds), figure, unit, target)

    return [
        # Memory is measured first, while nothing has been freed that could be used again.
        row("Memory, 5,000 idle viewers", traffic.idle, 1.0, "kib", "KiB"),
        row("CPU, a POST an event", traffic.single, 1.0),
        row("CPU, 80 events every 20 ms", traffic.batched, 0.33),
        row("CPU, batches of 100, flat out", traffic.batched_top, 0.33),
        row("CPU, 1,000 viewers of one message", traffic.fanout, 1.3),
    ]


def medians_of(name, runs):
    medians = {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}
    print(f"{name:<46}", "  ".join(f"{k}={value:,.1f}" for k, value in medians.items()), flush=True)
    return medians


def installed_sites():
    sites = {"Stepwire": stepwire_site}
    for side, site, is_there, packages in (
        ("Nchan", nchan_site, NCHAN.exists(), "nginx libnginx-mod-nchan"),
        ("NATS", nats_site, find("nats-server"), "nats-server"),
    ):
        if is_there:
            sites[side] = site
        else:
            print(f"Without {side}; on Debian: apt-get install {packages}", file=sys.stderr)
    return sites


def side_by_side(rows, options):
    """Give each row with its figure for each side. The sides take turns to go first."""
    sites = installed_sites()
    runs = {(row, side): [] for row in rows for side in sites}
    for turn in range(options.repeat):
        for side in sorted(sites, reverse=bool(turn % 2)):
            with sites[side]() as site:
                for row in rows:
                    runs[row, side].append(uvloop.run(row.workload(site)))
    found = [
        (row, {s: medians_of(f"{row.title}, {s}", runs[row, s])[row.figure] for s in sites})
        for row in rows
    ]
    lines = []
    for row, values in found:
        ratio = values["Stepwire"] / values["Nchan"] if "Nchan" in values else 0
        target = f"{row.target}, missed" if ratio > row.target else row.target
        cells = [f"{value:.3g} {row.unit}" for value in values.values()]
        lines.append([row.title, *cells, f"{ratio:.2f}" if ratio else "", target])
    print_table(["Workload", *sites, "Ratio to Nchan", "Target"], lines)
    return found


def print_table(headings, lines):
    lines = [headings, ["---"] * len(headings), *lines]
    print("", *(f"| {' | '.join(map(str, line))} |" for line in lines), "", sep="\n", flush=True)


def of_turns(options):
    found = side_by_side(turn_rows(options), options)
    with stepwire_site() as site:
        measured(site, "1,000 silent turns", whole_turns.waiting)
    if options.chart:
        options.chart.write_text(chart([(row.title, row.unit, each) for row, each in found]))


def of_deltas(options):
    side_by_side(delta_rows(options), options)


def measured(site, name, workload, *arguments, repeat=1):
    return medians_of(name, [uvloop.run(workload(site, *arguments)) for _ in range(repeat)])


def cells(figures, **units):
    return [f"{float(f'{figures[name]:.3g}'):,g}{unit}" for name, unit in units.items()]


def of_latency(options):
    lines, delays = [], {"p50_ms": " ms", "p99_ms": " ms"}
    with stepwire_site(**PRODUCTION) as site:
        flat_out = (traffic.batched_top, options.seconds)
        top = measured(site, "top rate", *flat_out, repeat=options.repeat)["per_second"]
        for name, rate in (("A tenth", top / 10), ("Half", top / 2)):
            load = (traffic.at_rate, options.seconds, rate)
            found = measured(site, name, *load, repeat=options.repeat)
            title = f"{name} of the top rate: {found['per_second']:,.0f} events a second"
            lines.append([title, *cells(found, **delays)])
        for transport, name in (("sse", "SSE"), ("websocket", "WebSocket")):
            found = measured(site, name, production.turns, transport, 100)
            lines.append([f"SDK, 100 turns at once, over {name}", *cells(found, **delays)])
    print_table(["Load", "Median", "99th percentile"], lines)


def of_sizes(options):
    lines = []
    with stepwire_site(**PRODUCTION) as site:
        for deltas in (300, 1000, 10_000, 100_000):
            found = measured(site, f"{deltas:,} deltas", production.long_message, deltas)
            units = dict.fromkeys(["resume_ms", "snapshot_ms", "append_ms"], " ms")
            lines.append([f"{deltas:,}", *cells(found, **units, redis_kib=" KiB")])
    print_table(["Deltas", "Resume, 100 behind", "Snapshot", "Append", "In Redis"], lines)
    lines = []
    for viewers in (1000, 10_000):
        with stepwire_site(**PRODUCTION) as site:
            found = measured(site, f"{viewers:,} idle", traffic.idle, PING_SECONDS, viewers)
            line = cells(found, kib=" KiB", cpu_percent="%", redis_connections="")
            found = measured(site, f"{viewers:,} on one", traffic.fanout, options.seconds, viewers)
            lines.append([f"{viewers:,}", *line, *cells(found, cpu_us=" µs")])
    headings = ["Viewers", "Memory each", "Idle CPU, of a core", "Redis connections"]
    print_table([*headings, "CPU a delivery, all on one message"], lines)


def main():
    parts = {"turns": of_turns, "deltas": of_deltas, "latency": of_latency, "sizes": of_sizes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    parser.add_argument("--short", action="store_true", help="one run of each, in about 5 minutes")
    parser.add_argument("--seconds", type=float, help="of each load of deltas (3; if short, 2)")
    parser.add_argument("--repeat", type=int, help="runs to take the median of (5; if short, 1)")
    parser.add_argument("--chart", type=Path, help="write the figures of whole turns here, as SVG")
    options = parser.parse_args()
    options.seconds = options.seconds or (2 if options.short else 3)
    options.repeat = options.repeat or (1 if options.short else 5)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files % 2**63, 16384), most_files))
    gc.disable()  # a pause of the generator would count as the server's latency
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
