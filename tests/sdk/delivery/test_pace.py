"""Deltas that continue a text wait to be joined. Here that wait never ends by itself."""

import pytest

from stepwire.sdk._delivery import sender
from tests.support.waiting import PATIENCE, until


@pytest.fixture
def message(wire, viewer, conversation, monkeypatch):
    """Its first word has arrived, and two more have been left waiting."""
    monkeypatch.setattr(sender, "_DELTA_SECONDS", 3600)
    with wire.message(conversation, "r") as message:
        message.reasoning("Hm")
        viewer.sees(reasoning="Hm")
        message.text("One")
        viewer.sees(text="One")
        for word in (" two", " three"):
            message.text(word)
            later = wire._sender.next_round + 1
            until(lambda later=later: wire._sender.next_round > later)
        viewer.sees(text="One", seq=2)
        yield message


def test_a_step_does_not_wait_and_takes_the_joined_deltas_along(message, viewer):
    message.step("checked")
    [step] = viewer.sees(text="One two three", seq=4)["steps"]
    assert step["text_offset"] == len("One two three")


def test_an_ending_does_not_wait(message, viewer):
    message.complete()
    viewer.sees(state="completed", text="One two three")


def test_a_flush_does_not_wait_and_leaves_nothing_behind(message, wire):
    assert wire.flush(PATIENCE)
    assert wire.stats.pending == 0
