"""W1 to W4, W6, W7 and W9."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.service import ok, refused, text, unique
from tests.support.streams import folded

COMPLETED = {"type": "completed"}
RESET = {"type": "text_reset"}


def step(step_id, **fields):
    return {"type": "step", "id": step_id, **fields}


def test_one_post_creates_a_message_and_shows_its_step(service):
    events = [{"step": "rag_retrieval", "docs_count": 3, "type": "hybrid", "text": "t"}]
    envelope = {"conversation_id": unique(), "request_id": "r1", "events": events}
    response = service.post("/v1/events", envelope)
    receipt = response.json()
    assert response.status_code == 202
    assert (receipt["state"], receipt["seq"], receipt["next_index"]) == ("running", 1, None)
    [shown] = service.snapshot(receipt["message_id"])["steps"]
    assert (shown["name"], shown["kind"], shown["status"]) == ("rag_retrieval", "retrieval", "ok")
    assert shown["meta"] == {"docs_count": 3, "type": "hybrid", "text": "t"}


def test_of_many_concurrent_creates_one_is_told_created(service):
    address = {"conversation_id": unique(), "request_id": "r1"}
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(lambda _: service.post("/v1/messages", address), range(20)))
    assert sorted(reply.status_code for reply in replies) == [200] * 19 + [201]
    assert sum(reply.json()["created"] for reply in replies) == 1
    assert len({reply.json()["message_id"] for reply in replies}) == 1
    assert {reply.json()["state"] for reply in replies} == {"accepted"}


def test_the_creating_producer_is_told_created_whenever_it_asks(service):
    address = {"conversation_id": unique(), "request_id": "r1"}
    ok(service.post("/v1/events", address | {"producer": "a", "events": []}))
    asked = [ok(service.post("/v1/messages", address | {"producer": p})) for p in ("b", "a", "a")]
    assert [each["created"] for each in asked] == [False, True, True]


def test_a_later_call_fills_in_options_and_changes_none(service):
    conversation = unique()
    message = service.create(conversation, input='first ,"regenerates":')
    service.create(conversation, input="second", regenerates="msg_old")
    snapshot = service.snapshot(message)
    assert (snapshot["input"], snapshot["regenerates"]) == ('first ,"regenerates":', "msg_old")


def test_concurrent_posts_are_numbered_without_a_hole(service):
    message = service.create()
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda n: service.publish(message, text(f"<{n}"), text(">")), range(50)))
    service.publish(message, COMPLETED)
    frames = service.stream(message, "0").rest()
    assert [frame["seq"] for frame in frames] == list(range(1, 102))
    pieces = service.snapshot(message)["text"].split(">")[:-1]
    assert sorted(pieces) == sorted(f"<{n}" for n in range(50))


def test_a_refused_envelope_in_an_array_stops_no_other(service):
    first, second = service.create(), service.create()
    body = [
        {"message_id": first, "events": [text("a")]},
        {"message_id": second, "events": [text("x"), {"type": "nope"}]},
        {"message_id": "msg_" + "0" * 48, "events": []},
        {"message_id": second, "events": [text("y"), step("unnamed")]},
        {"message_id": first, "events": [text("b")]},
    ]
    receipts = ok(service.post("/v1/events", body))
    codes = [each.get("error", {}).get("code") for each in receipts]
    assert codes == [None, "invalid", "not_found", "invalid", None]
    assert receipts[1]["error"]["message"].startswith("[1].events[1] ")
    assert (service.snapshot(first)["text"], service.snapshot(second)["seq"]) == ("ab", 0)


def test_envelopes_for_a_new_message_keep_their_order(service):
    address = {"conversation_id": unique(), "request_id": "r1"}
    receipts = ok(service.post("/v1/events", [address | {"events": [text(c)]} for c in "abcdef"]))
    assert service.snapshot(receipts[0]["message_id"])["text"] == "abcdef"


@pytest.mark.parametrize("body", [text("a"), [text("a")], {"events": [text("a")]}])
def test_a_message_takes_an_event_an_array_or_an_envelope(service, body):
    message = service.create()
    assert service.post(f"/v1/messages/{message}/events", body).status_code == 202
    assert service.snapshot(message)["text"] == "a"


def test_a_retry_and_an_overlap_double_nothing(service):
    message = service.create()
    for index, deltas in ((0, "ab"), (0, "ab"), (1, "bc"), (0, "a")):
        receipt = service.publish(message, *map(text, deltas), producer="p", index=index)
    assert (receipt["seq"], receipt["next_index"]) == (3, 3)
    assert service.snapshot(message)["text"] == "abc"


def test_early_envelopes_wait_for_those_before_them(service):
    message = service.create()
    body = [
        {"message_id": message, "producer": "p", "index": index, "events": [text("abcd"[index])]}
        for index in (3, 2, 1, 0)
    ]
    assert [each["next_index"] for each in ok(service.post("/v1/events", body))] == [4, 3, 2, 1]
    assert service.snapshot(message)["text"] == "abcd"


@pytest.mark.parametrize("last", [text("c"), COMPLETED, {"step": "agent_done"}])
def test_an_envelope_that_stays_early_gets_a_gap(service, last):
    message = service.create()
    service.publish(message, text("a"), producer="p", index=0)
    response = service.send(message, last, producer="p", index=2)
    assert refused(response) == (409, "gap")
    assert (response.json()["error"]["next_index"], response.json()["error"]["retryable"]) == (
        1,
        True,
    )
    assert service.snapshot(message)["seq"] == 1


@pytest.mark.parametrize(
    ("ending", "state", "answer"),
    [
        ({"type": "completed", "text": "whole"}, "completed", "whole"),
        ({"step": "agent_done", "text": "whole"}, "completed", "whole"),
        ({"type": "failed", "category": "provider"}, "failed", "a"),
        ({"type": "cancelled"}, "cancelled", "a"),
    ],
)
def test_only_the_ending_crosses_a_gap(service, ending, state, answer):
    message = service.create()
    service.publish(message, text("a"), producer="p", index=0)
    held_back = service.send(message, ending, producer="p", index=5, resends=True)
    assert refused(held_back) == (409, "gap")
    assert service.publish(message, text("z"), ending, producer="p", index=5)["state"] == state
    assert service.snapshot(message)["text"] == answer
    assert service.publish(message, text("y"), producer="p", index=99)["state"] == state


def test_envelopes_too_heavy_for_one_script_call_keep_their_order(service):
    address = {"conversation_id": unique(), "request_id": "r"}
    body = [address | {"events": [text(letter)] * 900} for letter in "abcdefghijklm"]
    receipts = ok(service.post("/v1/events", body))
    assert [each["seq"] for each in receipts] == list(range(900, 11_701, 900))
    answer = service.snapshot(receipts[0]["message_id"])["text"]
    assert answer == "".join(letter * 900 for letter in "abcdefghijklm")


def test_a_step_is_updated_by_its_id_and_never_runs_again(service):
    message = service.create()
    service.publish(message, step("s", name="search", kind="tool", status="running", meta={"a": 1}))
    service.publish(message, step("s", status="error", meta={"b": 2}))
    service.publish(message, step("s", status="running"), step("s", label="Zoeken"), COMPLETED)
    events = service.stream(message, "0").rest()[:-1]
    assert [event["status"] for event in events] == ["running", "error", "error", "error"]
    assert {(event["name"], event["kind"]) for event in events} == {("search", "tool")}
    [shown] = service.snapshot(message)["steps"]
    assert (shown["meta"], shown["label"]) == ({"a": 1, "b": 2}, "Zoeken")


def test_the_first_ending_wins_and_later_events_change_nothing(service):
    message = service.create()
    failed = {"type": "failed", "category": "Provider", "message": "Busy"}
    service.publish(message, step("s", name="x", status="running"), text("a"), failed, text("b"))
    before = service.snapshot(message)
    assert service.publish(message, text("c"), step("t", name="y"), COMPLETED)["state"] == "failed"
    assert ok(service.post(f"/v1/messages/{message}/cancel")) == before
    assert (before["text"], before["seq"], before["steps"][0]["status"]) == ("a", 3, "cancelled")
    assert before["error"] == {"category": "provider", "message": "Busy", "retryable": True}


def test_stop_before_any_output_shows_no_text(service):
    conversation = unique()
    accepted = service.create(conversation)
    ok(service.post(f"/v1/messages/{accepted}/cancel"))
    unborn = ok(service.post(f"/v1/conversations/{conversation}/cancel", {"request_id": "r2"}))
    assert unborn["state"] == "cancelled"
    for request_id in ("r1", "r2"):
        envelope = {"conversation_id": conversation, "request_id": request_id}
        receipt = ok(service.post("/v1/events", envelope | {"events": [text("late")]}))
        assert receipt["state"] == "cancelled"
        assert service.snapshot(receipt["message_id"])["text"] == ""


def test_agent_done_is_one_event_for_index_and_two_for_seq(service):
    receipt = service.publish(service.create(), {"step": "agent_done"}, producer="p", index=0)
    assert (receipt["state"], receipt["seq"], receipt["next_index"]) == ("completed", 2, 1)


def test_a_bare_agent_done_lets_the_steps_that_it_overtook_count(service):
    message = service.create()
    body = [{"message_id": message, "events": [{"step": n}]} for n in ("agent_done", "llm_call")]
    assert [each["state"] for each in ok(service.post("/v1/events", body))] == ["running"] * 2
    snapshot = folded(service.stream(message).rest())
    assert snapshot["state"] == "completed"
    assert [each["name"] for each in snapshot["steps"]] == ["agent_done", "llm_call"]


def test_a_viewer_that_leaves_cancels_nothing(service):
    message = service.create()
    with service.stream(message) as viewer:
        viewer.next()
    assert service.publish(message, text("a"))["state"] == "running"


def test_private_and_log_fields_reach_no_viewer(service):
    conversation, secret = unique(), {"query": "MARKER"}
    message = service.create(conversation)
    with service.conversation(conversation) as viewer, service.socket() as socket:
        socket.send("subscribe", message_id=message)
        seen = [socket.next(), *viewer.until(type="synced")]
        receipt = service.publish(
            message,
            {"step": "llm_call", "private": secret},
            {"type": "log", "fields": secret},
            {"type": "failed", "category": "internal", "private": secret},
        )
        seen += viewer.until(settled=True) + socket.until(settled=True)
    seen += [service.snapshot(message), *service.stream(message, "0").rest()]
    seen.append(ok(service.http.get(f"/v1/conversations/{conversation}/messages")))
    assert receipt["seq"] == 2
    assert "MARKER" not in json.dumps(seen)


@pytest.mark.parametrize(
    "event",
    [
        text("x"),
        {"type": "reasoning", "delta": "x"},
        {"type": "action", "id": "a", "name": "x"},
        COMPLETED,
        {"type": "failed", "category": "internal"},
        {"step": "agent_done"},
    ],
)
@pytest.mark.parametrize(("author", "other"), [("a", "b"), (None, "b"), ("a", None)])
def test_only_the_author_writes_the_answer(service, event, author, other):
    message = service.create()
    service.publish(message, text("mine"), producer=author)
    assert refused(service.send(message, {"step": "s"}, event, producer=other)) == (
        409,
        "superseded",
    )
    assert service.publish(message, {"step": "s"}, producer=other)["seq"] == 2


@pytest.mark.parametrize("first", ["a", None])
def test_a_new_attempt_takes_over_and_the_old_one_is_refused(service, first):
    message = service.create()
    action = {"type": "action", "id": "a1", "name": "send"}
    service.publish(
        message, text("old"), {"type": "reasoning", "delta": "r"}, action, producer=first
    )
    assert refused(service.send(message, {"step": "s"}, RESET, producer="b")) == (409, "superseded")
    for _ in range(2):
        service.publish(message, RESET, text("new"), producer="b", index=0)
    for events in ([], [{"step": "s"}], [RESET, text("back")]):
        assert refused(service.send(message, *events, producer=first)) == (409, "superseded")
    snapshot = service.snapshot(message)
    assert (snapshot["text"], snapshot["reasoning"]) == ("new", "")
    assert snapshot["actions"][0]["status"] == "cancelled"
