"""A bare Realtime socket, for what the real clients cannot be made to do."""

import json
from urllib.parse import quote

from tests.support.service import ok
from tests.support.streams import Socket


class Phoenix(Socket):
    def __init__(self, service, apikey="any", vsn="2.0.0", **options):
        url = f"ws{service.url[4:]}/realtime/v1/websocket?apikey={apikey}&vsn={vsn}"
        super().__init__(url, **options)

    def push(self, topic, event, **payload):
        """The reply's status, or the reason for a refusal."""
        self.connection.send(json.dumps(["1", "1", f"realtime:{topic}", event, payload]))
        *_, kind, reply = self.next()
        assert kind == "phx_reply"
        return reply["response"].get("reason", reply["status"])

    def join(self, topic, **payload):
        assert self.push(topic, "phx_join", **payload) == "ok"
        return self

    def heard(self, count):
        return [frame[4]["payload"] for frame in self.take(count)]


def broadcast(client, topic, *payloads):
    messages = [{"topic": topic, "event": "step", "payload": each} for each in payloads]
    return client.post("/realtime/v1/api/broadcast", {"messages": messages})


def steps(*names, **keys):
    return [{"step": name, **keys} for name in names]


def turns(client, topic):
    """Oldest first."""
    return ok(client.http.get(f"/v1/conversations/{quote(topic, safe='')}/messages"))["items"][::-1]
