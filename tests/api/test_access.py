"""S1 to S4."""

import time

import jwt
import pytest
from websockets import ConnectionClosed, InvalidStatus

from tests.support.service import Service, key, ok, refused, text, unique

ACME, RIVAL = key("acme", "backend"), key("rival", "theirs", "admin")
ROTATED = ACME | {"secret": "the-next-secret-".ljust(40, "y")}
APP = "https://app.example.com"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    settings = {"keys": [ACME, ROTATED, RIVAL], "allowed_origins": "HTTPS://App.example.com:443/"}
    with Service(tmp_path_factory.mktemp("keyed"), log_level="debug", **settings) as running:
        yield running


def signed(conversation, entry=ACME, algorithm="HS256", **claims):
    claims = {"sub": "u1", "conversations": [conversation], "exp": time.time() + 600} | claims
    claims = {name: value for name, value in claims.items() if value is not None}
    secret = None if algorithm == "none" else entry["secret"]
    return jwt.encode(claims, secret, algorithm, {"kid": entry["name"]})


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example.com"},
        {"host": "localhost.example.com"},
        {"origin": "https://other.example.com"},
        {"origin": "null"},
    ],
)
def test_open_mode_refuses_a_foreign_host_or_origin(service, headers):
    assert refused(service.http.post("/v1/events", json=[], headers=headers)) == (403, "forbidden")


def test_open_mode_serves_pages_on_this_machine(service):
    origin = {"origin": "http://localhost:5173"}
    with service.stream(service.create(), headers=origin) as viewer:
        assert viewer.response.headers["access-control-allow-origin"] == origin["origin"]
        assert viewer.next()["type"] == "snapshot"


def test_only_allowed_origins_pass_cors_and_open_sockets(keyed):
    asked = {
        "access-control-request-method": "GET",
        "access-control-request-headers": "last-event-id",
    }
    allowed = keyed.http.options("/v1/messages/x/stream", headers=asked | {"origin": APP})
    assert allowed.headers["access-control-allow-headers"] == "last-event-id"
    foreign = keyed.http.get("/healthz", headers={"origin": "http://localhost:5173"})
    assert "access-control-allow-origin" not in foreign.headers
    with keyed.socket(keyed.token("c"), origin=APP) as socket:
        socket.send("ping")
        assert socket.next()["type"] == "pong"
    with pytest.raises(InvalidStatus, match="403"):
        keyed.socket(keyed.token("c"), origin="https://other.example.com")


@pytest.mark.parametrize(
    "credential",
    [
        None,
        "wrong",
        "a.b.c",
        signed("c", ACME | {"secret": RIVAL["secret"]}),
        signed("c", ACME | {"name": "nobody"}),
        signed("c", algorithm="none"),
        signed("c", exp=None),
        signed("c", conversations="c"),
    ],
    ids=range(8),
)
def test_without_good_credentials_nothing_is_served(keyed, credential):
    response = keyed.as_caller(credential).http.get("/v1/conversations/c/messages")
    assert refused(response) == (401, "unauthorized")


def test_a_key_is_not_taken_from_a_url(keyed):
    response = keyed.as_caller(None).http.get(
        f"/v1/conversations/c/messages?token={ACME['secret']}"
    )
    assert refused(response) == (401, "unauthorized")


@pytest.mark.parametrize("entry", [ACME, ROTATED], ids=["old", "new"])
def test_a_backend_may_sign_its_own_token_with_either_secret(keyed, entry):
    number = time.time_ns()
    message = keyed.create(number)
    viewer = keyed.as_caller(signed(number, entry, sub=7))
    assert viewer.snapshot(message)["conversation_id"] == str(number)


def test_a_token_reads_and_cancels_in_its_conversation_and_writes_nothing(keyed):
    conversation = unique()
    message, token = keyed.create(conversation), keyed.token(conversation)
    with keyed.as_caller(None).stream(message, params={"token": token}) as stream:
        assert stream.next()["message_id"] == message
    viewer = keyed.as_caller(token)
    for path in ("/v1/events", "/v1/messages", "/v1/tokens", f"/v1/messages/{message}/events"):
        assert refused(viewer.post(path, {})) == (403, "forbidden")
    assert ok(viewer.post(f"/v1/messages/{message}/cancel"))["state"] == "cancelled"


def test_what_is_someone_elses_does_not_exist(keyed):
    conversation = unique()
    message = keyed.create(conversation)
    rival = keyed.as_caller(RIVAL["secret"])
    for credential in (RIVAL["secret"], keyed.token("another"), rival.token(conversation)):
        outsider = keyed.as_caller(credential)
        assert refused(outsider.http.get(f"/v1/messages/{message}")) == (404, "not_found")
        assert refused(outsider.http.get(f"/v1/messages/{message}/stream?cursor=0"))[0] == 404
        assert refused(outsider.post(f"/v1/messages/{message}/cancel"))[0] == 404
        with keyed.socket(additional_headers={"authorization": f"Bearer {credential}"}) as socket:
            for op in ("subscribe", "cancel"):
                socket.send(op, message_id=message)
                assert socket.next()["error"]["code"] == "not_found"
    assert refused(rival.send(message, text("x"))) == (404, "not_found")
    assert rival.create(conversation) != message
    neighbour = keyed.as_caller(keyed.token("another"))
    assert refused(neighbour.http.get(f"/v1/conversations/{conversation}/stream"))[0] == 404
    assert keyed.snapshot(message)["state"] == "accepted"


def test_streams_end_with_their_token_unless_it_is_renewed(keyed):
    conversation = unique()
    message, token = keyed.create(conversation), keyed.token(conversation, ttl=4)
    viewer = keyed.as_caller(token)
    with keyed.socket(token) as lapsing, keyed.socket(token) as renewed:
        renewed.send("subscribe", message_id=message)
        renewed.send("token", token=keyed.token(conversation))
        assert [each["state"] for each in viewer.stream(message).rest()] == ["accepted"]
        assert refused(viewer.http.get(f"/v1/messages/{message}")) == (401, "token_expired")
        assert lapsing.next()["error"]["code"] == "token_expired"
        with pytest.raises(ConnectionClosed, match="4401"):
            lapsing.next()
        keyed.publish(message, text("still here"))
        assert renewed.until(type="text")[-1]["delta"] == "still here"


def test_a_narrower_token_ends_the_subscriptions_that_it_does_not_reach(keyed):
    with keyed.socket(keyed.token("first")) as socket:
        socket.send("subscribe", conversation_id="first")
        socket.until(type="synced")
        socket.send("token", token=keyed.token("second"))
        frame = socket.next()
        assert (frame["error"]["code"], frame["conversation_id"]) == ("not_found", "first")


def test_no_log_line_holds_a_key_a_token_or_content(keyed):
    conversation = unique()
    message, token = keyed.create(conversation, input="MARKER"), keyed.token(conversation)
    keyed.send(message, {"type": "MARKER"})
    keyed.publish(message, text("MARKER"), {"type": "completed"})
    keyed.as_caller(None).stream(message, params={"token": token}).rest()
    with keyed.socket(token) as socket:
        socket.send("subscribe", message_id=message)
        socket.next()
    assert not [each for each in ("MARKER", token, ACME["secret"]) if each in keyed.log()]
