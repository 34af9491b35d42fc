"""R1 to R5, over SSE."""

import pytest

from tests.support.service import Service, ok, refused, text, unique
from tests.support.streams import folded

COMPLETED = {"type": "completed"}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    with Service(folder, buffer_events=5, buffer_bytes=2000, ping_interval=0.1) as running:
        yield running


def test_a_stream_opens_with_a_snapshot_and_closes_when_settled(service):
    message = service.create()
    service.publish(message, text("a"))
    with service.stream(message) as viewer:
        opening = viewer.next()
        service.publish(message, text("b"), COMPLETED)
        rest = viewer.rest()
    assert (opening["type"], opening["text"], opening["settled"]) == ("snapshot", "a", False)
    assert [(each["seq"], each.get("settled")) for each in rest] == [(2, None), (3, True)]
    assert folded(rest, opening) == service.snapshot(message)


def test_a_snapshots_cursor_gives_exactly_the_later_events(service):
    message = service.create()
    cursor = service.snapshot(message)["cursor"]
    for delta in "abc":
        service.publish(message, text(delta))
    with service.stream(message, params={"cursor": cursor}) as viewer:
        missed = viewer.take(3)
        service.publish(message, text("d"))
        assert [each["delta"] for each in [*missed, viewer.next()]] == list("abcd")


def test_last_event_id_outranks_the_query(service):
    message = service.create()
    service.publish(message, text("a"), text("b"))
    with service.stream(message, "1", params={"cursor": "0"}) as viewer:
        assert viewer.next()["delta"] == "b"


@pytest.mark.parametrize("cursor", ["9", "9-abcd", "1-wrongtag", "0-wrong", "-1", "x", "9" * 40])
def test_a_cursor_that_is_ahead_or_garbled_gets_a_snapshot(service, cursor):
    message = service.create()
    service.publish(message, text("a"), text("b"))
    with service.stream(message, cursor) as viewer:
        assert viewer.next() == service.snapshot(message)


def test_the_buffer_replays_as_far_as_it_reaches_and_no_further(small):
    message = small.create()
    cursors = [small.snapshot(message)["cursor"]]
    for delta in "abcdefgh":
        small.publish(message, text(delta))
        cursors.append(small.snapshot(message)["cursor"])
    for seq, cursor in enumerate(cursors[:-1]):
        for given in (cursor, str(seq)):
            with small.stream(message, given) as viewer:
                first = viewer.next()
            assert first.get("delta", first.get("text")) == (
                "abcdefgh"[seq] if seq >= 3 else "abcdefgh"
            )


def test_the_buffer_is_bounded_in_bytes_too(small):
    message = small.create()
    with small.stream(message) as live:
        live.next()
        small.publish(message, text("a"), text("b" * 3000), text("c"))
        assert [len(each["delta"]) for each in live.take(3)] == [1, 3000, 1]
    with small.stream(message, "1") as trimmed, small.stream(message, "2") as kept:
        assert (trimmed.next()["type"], kept.next()["type"]) == ("snapshot", "text")


def test_a_reconnect_after_the_end_gets_204(service):
    message = service.create()
    service.publish(message, text("a"), COMPLETED)
    [snapshot] = service.stream(message).rest()
    assert service.stream(message, snapshot["cursor"]).response.status_code == 204
    assert [each["type"] for each in service.stream(message, "1").rest()] == ["completed"]


@pytest.mark.parametrize("message", ["msg_" + "0" * 48, "nonsense"])
@pytest.mark.parametrize("tail", ["", "/stream"])
def test_an_unknown_message_is_a_404(service, message, tail):
    assert refused(service.http.get(f"/v1/messages/{message}{tail}")) == (404, "not_found")


def test_live_and_late_viewers_place_a_step_in_the_same_text(service):
    message = service.create()
    with service.stream(message) as viewer:
        opening = viewer.next()
        service.publish(message, text("A😀"), {"step": "tool"}, text("B"))
        live = folded(viewer.take(3), opening)
    assert live == service.snapshot(message)
    assert live["steps"][0]["text_offset"] == 2


def test_frames_suit_every_sse_client(small):
    message = small.create()
    small.publish(message, text("a\u0085\u2028\u2029\r\nb"))
    with small.http.stream("GET", f"/v1/messages/{message}/stream?cursor=0") as response:
        raw, chunks = b"", response.iter_raw()
        while raw.count(b"\n\n") < 2:
            raw += next(chunks)
    event, ping = raw.split(b"\n\n")[:2]
    assert event.startswith(b"id: 1-")
    assert event.isascii()
    assert event.split(b"\n")[1].startswith(
        rb'data: {"type":"text","delta":"a\u0085\u2028\u2029\r\nb"'
    )
    assert ping == b"event: ping\ndata: {}"
    assert response.headers["x-accel-buffering"] == "no"
    assert "content-encoding" not in response.headers


def test_a_conversation_may_be_watched_before_it_has_a_message(service):
    conversation = unique()
    with service.conversation(conversation) as viewer:
        assert viewer.next() == {"type": "synced", "conversation_id": conversation}
        for request_id in ("r1", "r2"):
            envelope = {"conversation_id": conversation, "request_id": request_id, "input": "hi"}
            receipt = ok(service.post("/v1/events", envelope | {"events": [text("a"), COMPLETED]}))
            frames = viewer.until(settled=True)
            assert [each["type"] for each in frames] == ["snapshot", "text", "completed"]
            assert folded(frames) == service.snapshot(receipt["message_id"])


def test_a_conversation_opens_with_its_unsettled_and_latest_messages(service):
    conversation = unique()
    messages = [service.create(conversation, f"r{n}") for n in range(5)]
    for message in messages[1:]:
        service.publish(message, COMPLETED)
    for limit, expected in ((2, ["r0", "r3", "r4"]), (0, ["r0"])):
        with service.conversation(conversation, limit=limit) as viewer:
            assert [each["request_id"] for each in viewer.until(type="synced")[:-1]] == expected


def test_a_conversation_shows_an_input_that_came_later(service):
    conversation = unique()
    service.create(conversation)
    with service.conversation(conversation) as viewer:
        viewer.until(type="synced")
        service.create(conversation, input="Hallo")
        assert viewer.next()["input"] == "Hallo"


def test_history_pages_newest_first_while_messages_are_added(service):
    conversation = unique()
    for number in range(5):
        service.create(conversation, f"r{number}")
    seen, params = [], {"limit": 2}
    while params.get("cursor", True):
        page = ok(service.http.get(f"/v1/conversations/{conversation}/messages", params=params))
        seen += [each["request_id"] for each in page["items"]]
        params["cursor"] = page["next_cursor"]
        service.create(conversation, unique())
    assert seen == ["r4", "r3", "r2", "r1", "r0"]
