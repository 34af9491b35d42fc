"""On the locked uvicorn the short cuts are taken, and odd requests are served as HTTP says."""

import http.client
import json
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from stepwire import Stepwire
from tests.support.programs import need
from tests.support.publisher import run_on_publisher
from tests.support.service import Service, key, ok, text, unique
from tests.support.waiting import PATIENCE, until

H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQ"


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    """A service whose `noted()` lists the requests that went through ASGI."""
    folder = tmp_path_factory.mktemp("probed")
    with Service(folder, env={"PYTHONPATH": str(Path(__file__).with_name("probe"))}) as service:
        # The trial at the start has made requests of its own.
        (folder / "asgi.log").write_text("")
        service.noted = (folder / "asgi.log").read_text
        yield service


def test_ordinary_posts_skip_asgi_and_a_stream_outlives_its_request(probed):
    message = probed.create()
    with probed.stream(message) as viewer, connect(probed) as peer:
        until(lambda: f"ended GET /v1/messages/{message}/stream" in probed.noted())
        head, body = post(message, 0, "X-Nothing: unusual")
        peer.sendall(head + body[:9])
        ok(probed.post(f"/v1/messages/{message}/events", {"step": "a", "docs_count": 3}))
        peer.sendall(body[9:])
        assert reply(peer.makefile("rb")) == (202, 2)
        assert viewer.until(type="text")[-1]["delta"] == "0"
    assert "began POST /v1/messages\n" in probed.noted()
    assert "/events" not in probed.noted()


def test_connections_that_wait_are_accepted_many_at_a_time(probed):
    message = probed.create()
    with probed.stream(message) as viewer, ExitStack() as stack:
        probed.process.send_signal(signal.SIGSTOP)
        try:
            for _ in range(48):
                peer = http.client.HTTPConnection("127.0.0.1", probed.port)
                stack.callback(peer.close)
                peer.request("POST", f"/v1/messages/{message}/events", json.dumps(text("x")))
        finally:
            probed.process.send_signal(signal.SIGCONT)
        deltas = [frame for frame in viewer.until(seq=48) if frame["type"] == "text"]
    # What was read in one turn of the loop shares a script call, and so its cursor's tag.
    assert len({frame["cursor"].split("-")[1] for frame in deltas}) <= 4


def test_a_whole_turn_of_either_sdk_skips_asgi(probed):
    conversation, wire = unique(), Stepwire(probed.url)
    with wire.message(conversation, "python", user_id="u", input="Open?") as message:
        with message.retrieval("hours") as search:
            search.found([{"id": "d1", "score": 0.9}])
        with message.tool("hours", {"day": "sat"}) as tool:
            tool.result({"open": True})
        with message.model("gpt-4o-mini", provider="openai") as call:
            message.reasoning("Hm.")
            message.text("At nine.")
            call.usage(input_tokens=9, output_tokens=3)
        message.log(intent="hours")
    assert wire.close(PATIENCE)
    program = f"""
        import {{ Publisher }} from "./publisher/index.ts";
        const wire = new Publisher();
        const turn = {{ conversationId: "{conversation}", requestId: "node", input: "Open?" }};
        await wire.run(turn, async (message) => {{
          await message.running("rag_retrieval", async (step) => step.update({{ docs_count: 3 }}));
          message.reasoning("Hm.");
          message.text("At nine.");
        }});
        await wire.flush();
    """
    run_on_publisher(program, url=probed.url)
    turns = ok(probed.http.get(f"/v1/conversations/{conversation}/messages"))["items"]
    assert [(turn["state"], turn["text"]) for turn in turns] == [("completed", "At nine.")] * 2
    assert "/events" not in probed.noted()


def connect(service):
    return socket.create_connection(("127.0.0.1", service.port), PATIENCE)


def post(message, index, headers, chunked=False):
    """Give a request's head and its body."""
    envelope = {"message_id": message, "producer": "run", "index": index}
    body = json.dumps(envelope | {"events": [text(str(index))]}).encode()
    length = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(body)}"
    head = f"POST /v1/events HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n{length}\r\n\r\n"
    return head.encode(), b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body) if chunked else body


def reply(replies):
    status = int(replies.readline().split()[1])
    length = int(http.client.parse_headers(replies).get("content-length", 0))
    return status, json.loads(replies.read(length) or "{}").get("seq")


@pytest.mark.parametrize("chunked", [False, True], ids=["sized", "chunked"])
@pytest.mark.parametrize("offer", [H2C, "connection: upgrade\r\nupgrade: TLS/1.2"])
def test_an_offer_to_upgrade_is_ignored_and_the_connection_stays_usable(service, offer, chunked):
    message = service.create()
    with connect(service) as peer:
        replies = peer.makefile("rb")
        peer.sendall(b"".join(post(message, 0, offer, chunked)))
        assert reply(replies) == (202, 1)

        head, body = post(message, 1, f"{offer}\r\nExpect: 100-continue", chunked)
        peer.sendall(head)
        assert reply(replies) == (100, None)
        peer.sendall(body)
        assert reply(replies) == (202, 2)

        get = f"GET /v1/messages/{message} HTTP/1.1\r\nHost: localhost\r\n{offer}\r\n\r\n".encode()
        last = post(message, 3, "Connection: close, Upgrade\r\nUpgrade: h2c", chunked)
        peer.sendall(b"".join([*post(message, 2, offer, chunked), get, *last]))
        assert [reply(replies) for _ in range(3)] == [(202, 3), (200, 3), (202, 4)]
        assert replies.read() == b""
    assert service.snapshot(message)["text"] == "0123"


def test_curl_with_http2_posts_and_follows(service):
    turn = {"conversation_id": unique(), "request_id": "r", "events": [{"type": "completed"}]}
    curl = [need("curl"), "--http2", "--fail", "--silent", "--noproxy", "*"]
    receipt = subprocess.check_output([*curl, f"{service.url}/v1/events", "-d", json.dumps(turn)])
    stream = f"{service.url}/v1/messages/{json.loads(receipt)['message_id']}/stream"
    assert b'"state":"completed"' in subprocess.check_output([*curl, stream])


@pytest.mark.parametrize("query", ["", "?format=ai-sdk", "?format=ag-ui"])
def test_http_1_0_gets_no_chunks(service, query):
    message = service.create()
    service.publish(message, text("Hi"), {"type": "completed"})
    path = f"/v1/messages/{message}/stream{query}"
    with connect(service) as peer:
        peer.sendall(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        head, _, body = peer.makefile("rb").read().partition(b"\r\n\r\n")
    assert b"transfer-encoding" not in head.lower()
    assert b"Hi" in body and body.endswith(b"\n\n") and b"\r" not in body


def test_both_ipv4_and_ipv6_are_served_and_an_idle_connection_lasts_as_set(tmp_path):
    settings = {"host": "::", "keys": [key("acme", "backend")], "keep_alive": 0.2}
    with Service(tmp_path, request_timeout=3600, **settings) as service:
        for address in ("127.0.0.1", "::1"):
            with socket.create_connection((address, service.port), PATIENCE) as peer:
                peer.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
                # This reads until the service closes, and the default would outlast the patience.
                assert peer.makefile("rb").read().startswith(b"HTTP/1.1 200")
