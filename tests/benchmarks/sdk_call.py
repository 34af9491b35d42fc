"""What one reporting call costs the agent, with the service up and with it down.

    .venv/bin/python -m tests.benchmarks.sdk_call

The target is 10 µs at the median. Each call is timed by itself, while the sender runs.
"""

import logging
import statistics
import sys
import tempfile
import time
from pathlib import Path

from stepwire import Stepwire
from tests.support.service import Service
from tests.support.waiting import free_port

TARGET_MICROSECONDS = 10
TURNS = 100
CALLS_A_TURN = 100

CALLS = {
    "text": lambda message, step: message.text("word "),
    "step": lambda message, step: message.step("context_loaded", diensten_count=4),
    "running": lambda message, step: message.running("rag_retrieval"),
    "update": lambda message, step: step.update(docs_count=3),
    "data": lambda message, step: message.data("citations", [{"title": "Hours", "url": "/h"}]),
    "log": lambda message, step: message.log(intent="question"),
}


def measure(wire, call):
    samples = []
    for _ in range(TURNS):
        with wire.message("benchmark") as message, message.running("work") as step:
            for _ in range(CALLS_A_TURN):
                began = time.perf_counter_ns()
                call(message, step)
                samples.append((time.perf_counter_ns() - began) / 1000)
        time.sleep(0.01)
    return statistics.median(samples), statistics.quantiles(samples, n=100)[98]


def report(condition, url):
    medians = []
    wire = Stepwire(url)
    for name, call in CALLS.items():
        median, slow = measure(wire, call)
        medians.append(median)
        print(f"service {condition:<4}  {name:<8} median {median:5.1f} µs   99th {slow:6.1f} µs")
    # A call that drops its event would be quick, and prove nothing.
    assert wire.flush(60 if condition == "up" else 0) == (condition == "up")
    assert wire.stats.lost == 0, wire.stats
    return max(medians)


def report_stops(service):
    wire, waits = Stepwire(service.url), []
    for attempt in range(10):
        with wire.message("benchmark") as message:
            wire.flush()
            time.sleep(attempt * 0.04)  # Anywhere between two heartbeats.
            began = time.perf_counter()
            service.post(f"/v1/messages/{message.id}/cancel")
            assert message.wait_cancelled(5)
            waits.append(time.perf_counter() - began)
    print(f"a stop reaches a silent agent in at most {max(waits):.2f} s, over 10 stops")


def main():
    logging.getLogger("stepwire").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as service:
        report_stops(service)
        worst = report("up", service.url)
    worst = max(worst, report("down", f"http://127.0.0.1:{free_port()}"))
    print(f"slowest median {worst:.1f} µs; the target is {TARGET_MICROSECONDS} µs")
    return worst > TARGET_MICROSECONDS


if __name__ == "__main__":
    sys.exit(main())
