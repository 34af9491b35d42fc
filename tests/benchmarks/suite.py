"""`make bench`: Stepwire beside Nchan, and Stepwire as it runs in production.

Every viewer checks every event. docs/performance.md has the method and the figures.
"""

import argparse
import gc
import resource
import statistics
from pathlib import Path

import uvloop

from tests.benchmarks import production, traffic
from tests.benchmarks.chart import chart
from tests.benchmarks.sites import NCHAN, nchan_site, stepwire_site
from tests.support.service import key

# Each with the title, the figure and the unit that the chart shows.
BESIDE_NCHAN = {
    traffic.single: ("CPU an event, a POST each", "cpu_us", "µs"),
    traffic.batched: ("CPU an event, batched", "cpu_us", "µs"),
    traffic.batched_top: ("CPU an event, batched, flat out", "cpu_us", "µs"),
    traffic.fanout: ("CPU a delivery, 1,000 viewers", "cpu_us", "µs"),
    traffic.idle: ("Memory an idle viewer", "kib", "KiB"),
}


def report(name, runs):
    medians = {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}
    print(f"{name:<32}", "  ".join(f"{k}={value:,.1f}" for k, value in medians.items()), flush=True)
    return medians


def beside_nchan(options):
    sites = {"Stepwire": stepwire_site} | ({"Nchan": nchan_site} if NCHAN.exists() else {})
    if len(sites) == 1:
        print("Without Nchan; on Debian: apt-get install nginx libnginx-mod-nchan")
    runs = {(workload, side): [] for workload in BESIDE_NCHAN for side in sites}
    for turn in range(options.repeat):
        for side in sorted(sites, reverse=bool(turn % 2)):
            # Memory is measured first, while nothing has been freed that could be used again.
            with sites[side]() as site:
                for workload in reversed(BESIDE_NCHAN):
                    runs[workload, side].append(uvloop.run(workload(site, options.seconds)))
    rows = []
    for workload, (title, figure, unit) in BESIDE_NCHAN.items():
        found = {
            side: report(f"{workload.__name__}, {side}", runs[workload, side]) for side in sites
        }
        rows.append((title, unit, {side: medians[figure] for side, medians in found.items()}))
    if options.chart:
        options.chart.write_text(chart(rows))


def in_production(options):
    def measure(name, workload, *arguments, repeat=1):
        return report(name, [uvloop.run(workload(site, *arguments)) for _ in range(repeat)])

    settings = {"keys": [key("acme", "backend")], "max_viewer_rate": 1000}
    for viewers in (1000, 10_000):
        with stepwire_site(**settings) as site:
            measure(f"idle, {viewers:,} viewers", traffic.idle, options.seconds, viewers)
            measure(f"fanout, {viewers:,} viewers", traffic.fanout, options.seconds, viewers)
    with stepwire_site(**settings) as site:
        for events in (300, 1000, 10_000, 100_000):
            measure(f"message of {events:,} events", production.long_message, events)
        for transport in ("sse", "websocket"):
            for count in (10, 100):
                measure(f"{count} turns at once, {transport}", production.turns, transport, count)
    with stepwire_site(**settings) as site:
        top = measure("top rate", traffic.batched_top, options.seconds)["per_second"]
        for name, rate in (("half of it", top / 2), ("a tenth of it", top / 10)):
            measure(name, traffic.at_rate, options.seconds, rate, repeat=options.repeat)


def main():
    parts = {"nchan": beside_nchan, "production": in_production}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--seconds", type=float, default=3, help="of each measurement (3)")
    parser.add_argument("--repeat", type=int, default=5, help="runs to take the median of (5)")
    parser.add_argument("--chart", type=Path, help="write the comparison here, as SVG")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files % 2**63, 16384), most_files))
    gc.disable()  # a pause of the generator would count as the server's latency
    for name, part in parts.items():
        if options.only in (None, name):
            part(options)


if __name__ == "__main__":
    main()
