"""A pretend language model: it streams given words, and keeps a trace in OpenAI's chat form."""

import asyncio
import json
import re
from collections.abc import Callable
from typing import Any

from stepwire.sdk.failures import Failure
from stepwire.sdk.message import Message
from stepwire.sdk.step import ModelStep

_MODEL = "gpt-4o-mini"
_RESPONSE_MODEL = "gpt-4o-mini-2024-07-18"
_WORD_SECONDS = 0.045
_OVERLOADED = {
    "error": {"type": "server_error", "code": None, "message": "The server is overloaded."}
}
_TOOLS = {
    "opening_hours": ("The opening hours of a branch.", ("branch",)),
    "send_email": ("Send an e-mail, once the person has confirmed it.", ("to", "subject", "body")),
}


def _tokens(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False)) // 4


class Chat:
    """One turn's conversation with the model."""

    def __init__(self, message: Message, instructions: str, question: str) -> None:
        self._message = message
        self._history: list[dict[str, Any]] = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": question},
        ]
        self._cached_tokens = 0

    async def reply(
        self, text: str = "", *, reasoning: str = "", tool: tuple[str, dict[str, str]] | None = None
    ) -> str:
        """Stream a reply that may ask for a tool. Returns the id of that tool call."""
        call_id = f"call_{len(self._history)}"
        reply: dict[str, Any] = {"role": "assistant", "content": text or None}
        if tool:
            function = {"name": tool[0], "arguments": json.dumps(tool[1], ensure_ascii=False)}
            reply["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
        with self._message.model(_MODEL, provider="openai") as call:
            await self._stream(call, reasoning, self._message.reasoning)
            await self._stream(call, text, self._message.text)
            usage = self._count(call, [reasoning, reply])
            choice = {
                "index": 0,
                "message": reply,
                "finish_reason": "tool_calls" if tool else "stop",
            }
            response = {"object": "chat.completion", "model": _RESPONSE_MODEL, "choices": [choice]}
            call.document(
                self._request(), {"id": f"chatcmpl-{call.id}", **response, "usage": usage}
            )
        self._history.append(reply)
        return call_id

    def give_result(self, call_id: str, result: object) -> None:
        self._history.append(
            {"role": "tool", "tool_call_id": call_id, "content": json.dumps(result)}
        )

    async def break_down(self, text: str, safe_message: str) -> None:
        with self._message.model(_MODEL, provider="openai") as call:
            await self._stream(call, text, self._message.text)
            call.document(self._request(), _OVERLOADED)
            raise Failure("provider", safe_message)

    async def fall_silent(self, text: str) -> None:
        """Leave the call running, as a process that is killed does."""
        await self._stream(self._message.model(_MODEL, provider="openai"), text, self._message.text)

    async def _stream(self, call: ModelStep, text: str, write: Callable[[str], None]) -> None:
        written = ""
        try:
            for word in re.findall(r"\S+\s*", text):
                await asyncio.sleep(_WORD_SECONDS if written else 8 * _WORD_SECONDS)
                write(word)
                written += word
        except asyncio.CancelledError:
            self._count(call, written)  # A stopped call has been paid for all the same.
            raise

    def _count(self, call: ModelStep, output: object) -> dict[str, Any]:
        sent, received, cached = _tokens(self._request()), _tokens(output), self._cached_tokens
        self._cached_tokens = sent
        call.usage(sent, received, cached_input_tokens=cached, response_model=_RESPONSE_MODEL)
        return {
            "prompt_tokens": sent,
            "completion_tokens": received,
            "total_tokens": sent + received,
            "prompt_tokens_details": {"cached_tokens": cached},
        }

    def _request(self) -> dict[str, Any]:
        tools = [
            {
                "type": "function",
                "function": {
                    "name": name,
                    "description": description,
                    "parameters": {
                        "type": "object",
                        "properties": {field: {"type": "string"} for field in fields},
                        "required": fields,
                    },
                },
            }
            for name, (description, fields) in _TOOLS.items()
        ]
        return {"model": _MODEL, "messages": self._history, "tools": tools, "temperature": 0.2}
