import pytest

from tests.support.service import text, unique
from tests.support.streams import folded


def test_one_socket_follows_messages_and_conversations(service):
    conversation, message = unique(), service.create()
    service.publish(message, text("a"), text("b"))
    with service.socket() as socket:
        socket.send("subscribe", message_id=message, cursor=1)
        assert socket.next()["delta"] == "b"
        socket.send("subscribe", conversation_id=conversation)
        assert socket.next()["type"] == "synced"
        other = service.create(conversation)
        service.publish(other, text("x"), {"type": "completed"})
        assert folded(socket.until(settled=True)) == service.snapshot(other)
        service.publish(message, text("c"), text("d"))
        assert socket.take(2) == service.stream(message, "2").take(2)


def test_nothing_comes_after_an_unsubscribe(service):
    left, kept = service.create(), service.create()
    with service.socket() as socket:
        socket.send("subscribe", message_id=left)
        socket.send("subscribe", message_id=kept)
        socket.send("unsubscribe", message_id=left)
        socket.send("ping")
        socket.until(type="pong")
        service.publish(left, text("a"))
        service.publish(kept, text("b"))
        assert socket.next()["delta"] == "b"


def test_a_socket_cancels_by_message_or_by_request(service):
    conversation = unique()
    message = service.create(conversation)
    with service.socket() as socket:
        socket.send("subscribe", conversation_id=conversation)
        socket.until(type="synced")
        socket.send("cancel", message_id=message)
        assert socket.next()["type"] == "cancelled"
        socket.send("cancel", conversation_id=conversation, request_id="r2")
        assert folded(socket.until(settled=True))["state"] == "cancelled"


@pytest.mark.parametrize(
    ("sent", "code", "ref"),
    [
        ("not json", "invalid", None),
        (b"\xff", "invalid", None),
        ("[]", "invalid", None),
        ('{"op":"dance","ref":7}', "invalid", 7),
        ('{"op":"subscribe","ref":"r"}', "invalid", "r"),
        ('{"op":"subscribe","message_id":"nope","ref":"\\ud83d"}', "not_found", "\ufffd"),
        ('{"op":"ping","ref":NaN}', "invalid", None),
    ],
)
def test_a_bad_op_gets_an_error_and_the_socket_stays(service, sent, code, ref):
    with service.socket() as socket:
        socket.connection.send(sent)
        frame = socket.next()
        assert (frame["type"], frame["error"]["code"], frame.get("ref")) == ("error", code, ref)
        socket.send("ping")
        assert socket.next() == {"type": "pong"}
