"""Waiting for conditions. The patience is for a loaded machine, and is no speed limit."""

import socket
import time

PATIENCE = 60


def until(condition, patience=PATIENCE):
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {patience} s: {condition}"
        time.sleep(0.03)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
