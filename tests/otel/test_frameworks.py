"""O3 with the real exporters, and the real instrumentation of three frameworks."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.otel.agents import cancelled_run, run_langchain, weather_agent
from tests.otel.spans import calls, turn_of
from tests.support.docs import ROOT
from tests.support.programs import need
from tests.support.service import ok, unique
from tests.support.waiting import PATIENCE, until


def export(provider, service):
    exporter = OTLPSpanExporter(f"{service.url}/v1/traces", compression=Compression.Gzip)
    provider.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=2))


def turn_in(service, conversation_id, ready=lambda turn: True):
    params = {"conversation_id": conversation_id}
    [turn] = until(lambda: ok(service.http.get("/v1/turns", params=params))["items"])
    return turn_of(service, turn["trace_id"], ready)


def pydantic_ai(provider, service, conversation_id):
    asyncio.run(weather_agent(provider).run("SECRET question", conversation_id=conversation_id))


def langchain(provider, service, conversation_id):
    run_langchain(provider, service.url, conversation_id)


def ai_sdk(_, service, conversation_id):
    subprocess.run(
        [need("node", "nodejs"), "--input-type=module"],
        input=Path(__file__).with_name("ai_sdk.mjs").read_bytes(),
        cwd=ROOT / "client_js",
        env=os.environ
        | {"OTEL_EXPORTER_OTLP_ENDPOINT": service.url, "CONVERSATION_ID": conversation_id},
        timeout=PATIENCE,
        check=True,
    )


@pytest.mark.parametrize("run", [pydantic_ai, langchain, ai_sdk])
@pytest.mark.parametrize("capture", [False, True])
def test_a_traced_agent_becomes_one_turn(service, capturing, provider, run, capture):
    service, conversation_id = capturing if capture else service, unique()
    export(provider, service)
    run(provider, service, conversation_id)
    provider.force_flush()
    expected = [("model", "chat"), ("model", "chat"), ("tool", "weather")]
    expected += [("retrieval", "Wiki")] * (run is langchain)
    turn = turn_in(service, conversation_id, lambda turn: len(turn["steps"]) >= len(expected))
    assert sorted(calls(turn)) == sorted(expected)
    assert (turn["state"], turn["agent"], turn["input_tokens"]) == ("completed", "helper", 30)
    assert sum(call["cached_input_tokens"] or 0 for call in turn["calls"]) == 8
    [tool] = [step["private"] for step in turn["steps"] if step["kind"] == "tool"]
    assert tool["tool_call_id"] == "c1"
    if capture:
        assert (turn["input"], turn["text"]) == ("SECRET question", "SECRET answer")
        assert tool["args"] == {"city": "SECRET city"}
    else:
        assert "SECRET" not in json.dumps(turn)


@pytest.mark.parametrize("place", ["in_tool", "in_model"])
def test_a_cancelled_pydantic_ai_run_is_a_cancelled_turn(service, provider, place):
    exporter = OTLPSpanExporter(f"{service.url}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
    asyncio.run(cancelled_run(provider, place, conversation_id := unique()))
    provider.force_flush()
    turn = turn_in(service, conversation_id)
    assert (turn["state"], turn["input_tokens"]) == ("cancelled", 10)
