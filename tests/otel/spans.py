"""Spans as OTLP JSON, a receiver of OTLP, and finding the turn of a trace."""

import gzip
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.service import ok
from tests.support.waiting import until


class Trace:
    def __init__(self, ago=60):
        self.id = secrets.token_hex(16)
        self.start = int((time.time() - ago) * 1000)

    def span(self, operation, parent=None, times=(0, 100), error=None, more=None, **gen_ai):
        """A keyword is an attribute after `gen_ai.`, with `__` for a dot."""
        given = {f"gen_ai.{key.replace('__', '.')}": value for key, value in gen_ai.items()}
        given |= {"gen_ai.operation.name": operation, "error.type": error, **(more or {})}
        return {
            "traceId": self.id,
            "spanId": secrets.token_hex(8),
            "parentSpanId": parent["spanId"] if parent else "",
            "name": operation or "GET /chat",
            "startTimeUnixNano": str((self.start + times[0]) * 10**6),
            "endTimeUnixNano": str((self.start + times[1]) * 10**6),
            "status": {"code": 2, "message": "SECRET status"} if error else {},
            "attributes": [
                {"key": key, "value": {"stringValue" if isinstance(v, str) else "intValue": v}}
                for key, v in given.items()
                if v is not None
            ],
        }

    def chat(self, parent, tokens, **more):
        return self.span("chat", parent, usage__input_tokens=tokens, **more)

    def traceparent(self, span):
        return f"00-{self.id}-{span['spanId']}-01"


def request_of(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def send(client, *spans):
    assert ok(client.post("/v1/traces", request_of(*spans))) == {}


def listed(client, trace_id):
    return ok(client.http.get("/v1/turns", params={"trace_id": trace_id}))["items"]


def read(client, message_id):
    response = client.http.get(f"/v1/turns/{message_id}")
    return response.json() if response.is_success else {"settled": False, "steps": []}


def turn_of(client, trace_id, ready=lambda turn: True):
    """The trace's one turn, once it is settled and `ready`."""

    def found():
        turns = [read(client, turn["message_id"]) for turn in listed(client, trace_id)]
        assert len(turns) <= 1
        return next((turn for turn in turns if turn["settled"] and ready(turn)), None)

    return until(found)


def catch_up(client):
    """Wait until the spans sent so far have been looked at, by following one sent after them."""
    for _ in range(2):
        trace = Trace()
        send(client, trace.chat(None, 1))
        turn_of(client, trace.id)


def calls(turn):
    return [(step["kind"], step["name"]) for step in turn["steps"]]


class Collector(ThreadingHTTPServer):
    """Takes OTLP/HTTP with OpenTelemetry's own types. It answers while `answering` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies, self.headers, self.spans = [], [], []
        self.answering = threading.Event()
        self.answering.set()

    def of_message(self, message_id):
        """Its spans by name, once its own has come, which is the last."""

        def found():
            own = [s for s in self.spans if attributes(s)["stepwire.message_id"] == message_id]
            return own if any("stepwire.state" in attributes(span) for span in own) else None

        spans = until(found)
        assert len({span.name for span in spans}) == len(spans)
        return {span.name: span for span in spans}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        body = self.rfile.read(int(self.headers["content-length"]))
        body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
        self.server.bodies.append(body)
        self.server.headers.append(self.headers)
        self.server.answering.wait()
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}
