"""Agents of real frameworks, with their own instrumentation and offline models."""

import asyncio

from pydantic_ai import Agent
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.usage import RequestUsage


def weather_agent(provider, *, in_tool=None, in_model=None, capabilities=()):
    """Two model calls, of 10 and 20 input tokens, with a tool between them."""

    async def model(messages, _):
        if len(messages) == 1:
            call = ToolCallPart("weather", {"city": "SECRET city"}, "c1")
            return ModelResponse([call], usage=RequestUsage(input_tokens=10, output_tokens=1))
        if in_model:
            await in_model()
        usage = RequestUsage(input_tokens=20, output_tokens=2, cache_read_tokens=8)
        return ModelResponse([TextPart("SECRET answer")], usage=usage)

    async def weather(city: str) -> str:
        if in_tool:
            await in_tool()
        return "SECRET result"

    traced = Instrumentation(InstrumentationSettings(tracer_provider=provider))
    return Agent(
        FunctionModel(model, model_name="offline"),
        name="helper",
        tools=[weather],
        capabilities=[traced, *capabilities],
    )


async def cancelled_run(provider, place, conversation_id):
    """Cancel the agent's task while it waits `in_tool` or `in_model`."""

    async def wait():
        task.cancel()
        await asyncio.Event().wait()

    agent = weather_agent(provider, **{place: wait})
    task = asyncio.create_task(agent.run("SECRET question", conversation_id=conversation_id))
    await asyncio.wait([task])


def run_langchain(provider, url, thread_id):
    """The same two calls in LangGraph, by LangSmith's bridge, with a retriever in the tool."""
    from langchain.agents import create_agent
    from langchain_core.documents import Document
    from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.prompts import PromptTemplate
    from langchain_core.retrievers import BaseRetriever
    from langsmith import Client, tracing_context

    class Model(FakeMessagesListChatModel):
        def bind_tools(self, *_, **__):
            return self

    class Wiki(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document("SECRET document")]

    def weather(city: str):
        """The weather in a city."""
        query = PromptTemplate.from_template("Weather in {city}").invoke({"city": city})
        return Wiki().invoke(query.to_string())[0].page_content

    def reply(words, tokens, cached, **more):
        usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
        usage["input_token_details"] = {"cache_read": cached}
        return AIMessage(words, usage_metadata=usage, **more)

    call = {"name": "weather", "args": {"city": "SECRET city"}, "id": "c1"}
    model = Model(responses=[reply("", 10, 0, tool_calls=[call]), reply("SECRET answer", 20, 8)])
    # In this mode nothing goes to LangSmith. The URL makes sure of it.
    client = Client(url, api_key="x", tracing_mode="otel", otel_tracer_provider=provider, info={})
    with tracing_context(enabled=True, client=client):
        create_agent(model, [weather], name="helper").invoke(
            {"messages": [("user", "SECRET question")]}, {"configurable": {"thread_id": thread_id}}
        )
    client.flush()
