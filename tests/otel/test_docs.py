"""The examples of docs/opentelemetry.md and docs/traces.md, as a reader would run them."""

import json
import subprocess
import sys

from tests.otel.spans import calls, read
from tests.support.docs import blocks
from tests.support.service import Service, environment, key, ok
from tests.support.waiting import PATIENCE, until

PAGE = "docs/opentelemetry.md"


def test_the_ingest_and_the_processor_examples_each_make_a_turn(tmp_path):
    backend = key("acme", "backend")
    with Service(tmp_path, keys=[backend]) as service:
        variables = blocks(PAGE, "sh")[1].replace("http://localhost:8000", service.url)
        for example in blocks(PAGE, "python"):
            subprocess.run(
                ["sh", "-c", f'{variables}exec "$0" -', sys.executable],
                input=example.encode(),
                env=environment(url=service.url, api_key=backend["secret"]),
                timeout=2 * PATIENCE,
                check=True,
            )

        def both():
            items = ok(service.http.get("/v1/turns?state=completed"))["items"]
            return len(items) == 2 and {turn["conversation_id"]: turn for turn in items}

        turns = until(both)
        ingested, live = (read(service, turns[name]["message_id"]) for name in ("ingested", "live"))
        assert calls(ingested) == calls(live) == [("model", "chat")]
        assert (ingested["text"], live["text"]) == ("", "success (no tool calls)")


def test_the_example_document_is_stored_and_interpreted(capturing):
    message_id = capturing.create()
    capturing.publish(message_id, {"type": "step", "id": "s1", "name": "llm_call"})
    [example] = blocks("docs/traces.md", "json")
    path = f"/v1/messages/{message_id}/steps/s1/document"
    call_id = ok(capturing.http.put(path, json=json.loads(example)))["call_id"]
    capturing.publish(message_id, {"type": "completed"})
    until(lambda: read(capturing, message_id)["settled"])
    result = ok(capturing.http.get(f"/v1/traces/{call_id}"))["document"]["interpretation"]
    assert [element["authority"] for element in result["elements"]] == ["developer", "user"]
    assert result["answer"]["text"] == "On its way."
    assert result["pseudonyms"][0]["positions"][0]["start"] == 9
