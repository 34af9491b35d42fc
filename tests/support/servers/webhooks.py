"""A backend that receives webhooks, and verifies each with the library of Standard Webhooks."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.support.waiting import free_port, until

SECRET = "whsec_c2VjcmV0LW9mLXRoZS13ZWJob29rLXRlc3Rz"


class Receiver:
    """It listens from `start` to `stop`. `answer` is given the handler, and replies."""

    def __init__(self, answer=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/hooks"
        self.answer = answer or replying(204)
        # Each is a verified event, with its `webhook-id` as `id`.
        self.tries = []
        self._server = None

    def setting(self, **more):
        return {"url": self.url, "secret": SECRET} | more

    def events(self, message_id, type=None):
        """Each event once, however often it was tried."""
        own = [each for each in self.tries if each["data"]["message_id"] == message_id]
        return list({each["id"]: each for each in own if type in (None, each["type"])}.values())

    def event(self, message_id, type):
        [event] = until(lambda: self.events(message_id, type))
        return event

    def start(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                length = int(self.headers["content-length"])
                body = self.rfile.read(length)
                if len(body) < length:
                    return  # The sender was killed between the head and the body.
                Webhook(SECRET).verify(body, dict(self.headers))
                receiver.tries.append(json.loads(body) | {"id": self.headers["webhook-id"]})
                with suppress(OSError):
                    receiver.answer(self)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


def replying(status, **headers):
    def answer(handler):
        handler.send_response(status)
        for name, value in ({"content-length": "0"} | headers).items():
            handler.send_header(name, value)
        handler.end_headers()

    return answer


def hanging(release):
    """No reply comes until the threading.Event `release` is set, and then the connection closes."""

    def answer(handler):
        release.wait()
        handler.close_connection = True

    return answer
