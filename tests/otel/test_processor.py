"""O4: the SpanProcessor."""

import asyncio
import json

import pytest
from opentelemetry import baggage, context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from stepwire import Stepwire
from stepwire.sdk.otel import SpanProcessor
from stepwire.sdk.testing import FakeStepwire
from tests.otel.agents import cancelled_run, run_langchain, weather_agent
from tests.otel.spans import calls, catch_up, read
from tests.support.service import ok, unique
from tests.support.waiting import until

CHAT = {"gen_ai.operation.name": "chat"}
THREE_CALLS = [("model", "chat"), ("tool", "weather"), ("model", "chat")]


@pytest.fixture
def wire(service, provider):
    with Stepwire(service.url) as wire:
        provider.add_span_processor(SpanProcessor(wire))
        yield wire


@pytest.fixture
def fake(provider):
    wire = FakeStepwire()
    provider.add_span_processor(SpanProcessor(wire, content=True))
    return wire


def messages(service, conversation_id):
    return ok(service.http.get(f"/v1/conversations/{conversation_id}/messages"))["items"]


def only_turn(service, conversation_id):
    until(lambda: any(each["settled"] for each in messages(service, conversation_id)))
    [message] = messages(service, conversation_id)
    return until(lambda: (turn := read(service, message["message_id"]))["settled"] and turn)


def test_a_traced_agent_shows_its_steps_while_they_run(service, provider, wire):
    conversation_id, seen = unique(), []

    async def look():
        await wire.flush_async(60)
        seen.extend(messages(service, conversation_id))

    agent = weather_agent(provider, in_tool=look)
    asyncio.run(agent.run("SECRET question", conversation_id=conversation_id))
    [live] = seen
    assert [(s["name"], s["status"]) for s in live["steps"]] == [
        ("chat", "ok"),
        ("weather", "running"),
    ]
    turn = only_turn(service, conversation_id)
    assert (live["state"], turn["state"], turn["agent"]) == ("running", "completed", "helper")
    assert (calls(turn), turn["input_tokens"]) == (THREE_CALLS, 30)
    assert "SECRET" not in json.dumps(turn)


def test_spans_that_are_also_exported_here_count_once(service, provider, wire):
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{service.url}/v1/traces")))
    asyncio.run(weather_agent(provider).run("Hi", conversation_id=(conversation_id := unique())))
    wire.flush(60)
    provider.force_flush()
    catch_up(service)
    turn = only_turn(service, conversation_id)
    assert (calls(turn), turn["input_tokens"]) == (THREE_CALLS, 30)


@pytest.mark.parametrize("by_hand", ["nothing", "adapter", "afterwards"])
def test_a_turn_reported_by_hand_and_by_spans_counts_once(service, provider, wire, by_hand):
    from stepwire.sdk.adapters.pydantic_ai import StepwireCapability

    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{service.url}/v1/traces")))
    conversation_id = unique()
    adapters = [StepwireCapability(stream=False)] if by_hand == "adapter" else []

    async def run():
        async with wire.message(conversation_id, "r1") as message:
            agent = weather_agent(provider, capabilities=adapters)
            result = await agent.run("Hi", conversation_id=conversation_id)
            if by_hand == "afterwards":
                message.step("llm_call", private={"input_tokens": result.usage.input_tokens})
            message.complete("Done")

    asyncio.run(run())
    wire.flush(60)
    provider.force_flush()
    catch_up(service)
    turn = only_turn(service, conversation_id)
    assert (turn["request_id"], turn["text"]) == ("r1", "Done")
    assert (turn["input_tokens"], turn["tool_count"]) == (30, 1)


@pytest.mark.parametrize("place", ["in_tool", "in_model"])
def test_a_cancelled_run_leaves_nothing_spinning(provider, fake, place):
    asyncio.run(cancelled_run(provider, place, "c1"))
    [message] = until(lambda: [each for each in fake.messages if each.snapshot["settled"]])
    assert message.snapshot["state"] == message.snapshot["steps"][-1]["status"] == "cancelled"


def test_a_failing_model_fails_the_message_and_the_agent_gets_its_own_error(provider, fake):
    async def fail():
        raise LookupError("SECRET")

    with pytest.raises(LookupError):
        asyncio.run(weather_agent(provider, in_model=fail).run("Hi"))
    [message] = fake.messages
    assert message.snapshot["error"]["category"] == "provider"
    assert "SECRET" not in json.dumps(message.snapshot)


def test_with_content_the_bubble_gets_the_answer(provider, fake):
    asyncio.run(weather_agent(provider).run("Hi"))
    assert fake.messages[0].snapshot["text"] == "SECRET answer"


def test_calls_with_no_agent_span_are_one_message_that_ends_with_their_root(provider, fake):
    tracer = provider.get_tracer("app")
    token = context.attach(baggage.set_baggage("session.id", "c1"))
    with tracer.start_as_current_span("POST /chat"):
        with tracer.start_as_current_span("chat", attributes=CHAT):
            for tokens in (10, 20):
                tracer.start_span(
                    "try", attributes=CHAT | {"gen_ai.usage.input_tokens": tokens}
                ).end()
        with tracer.start_as_current_span("known only later") as span:
            span.set_attribute("gen_ai.operation.name", "retrieval")
        assert fake.messages[0].snapshot["state"] == "running"
    context.detach(token)
    tracer.start_span("GET /healthz").end()
    [message] = fake.messages
    assert (message.snapshot["conversation_id"], message.snapshot["state"]) == ("c1", "completed")
    assert calls(message.snapshot) == [("model", "chat"), ("retrieval", "retrieval")]
    assert message.private[message.snapshot["steps"][0]["id"]]["input_tokens"] == 30


def test_a_span_that_is_never_ended_does_not_keep_the_bubble_spinning(provider, fake):
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("run", attributes={"gen_ai.operation.name": "invoke_agent"}):
        tracer.start_span("chat", attributes=CHAT)
    until(lambda: fake.messages[0].snapshot["settled"])


def test_a_run_that_starts_after_the_one_above_it_has_ended_is_a_new_message(provider, fake):
    tracer, run = provider.get_tracer("app"), {"gen_ai.operation.name": "invoke_agent"}
    with tracer.start_as_current_span("first", attributes=run):
        left_behind = context.get_current()
    with tracer.start_as_current_span("second", left_behind, attributes=run):
        assert [message.snapshot["settled"] for message in fake.messages] == [True, False]


def test_spans_that_are_replayed_afterwards_still_make_one_turn(service, provider, wire):
    run_langchain(provider, service.url, conversation_id := unique())
    wire.flush(60)
    until(lambda: only_turn(service, conversation_id)["input_tokens"] == 30)


def test_a_fault_in_the_processor_does_not_reach_the_agent(provider, caplog):
    provider.add_span_processor(SpanProcessor(wire := FakeStepwire()))
    wire.message = None
    assert asyncio.run(weather_agent(provider).run("Hi")).output == "SECRET answer"
    assert "A span was not reported" in caplog.text
