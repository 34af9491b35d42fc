"""One message of a service that lives in memory, for `FakeStepwire`."""

from dataclasses import dataclass, field
from typing import Any

from stepwire.protocol.errors import Refusal
from stepwire.protocol.events import KIND_OF_NAME, RETRYABLE_CATEGORIES
from stepwire.protocol.reducer import OPEN_ACTION, TERMINAL, Action, Snapshot, fold
from stepwire.sdk.step import now_ms

_AUTHORS_OWN = frozenset({"text", "reasoning", "action"})


@dataclass
class RecordedMessage:
    """What an agent reported for one message."""

    snapshot: Snapshot
    options: dict[str, Any] = field(default_factory=dict)
    # As the agent sent them, except that deltas may be joined.
    events: list[dict[str, Any]] = field(default_factory=list)
    log: dict[str, Any] = field(default_factory=dict)
    # By step id.
    private: dict[str, dict[str, Any]] = field(default_factory=dict)
    documents: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def state(self) -> str:
        return self.snapshot["state"]

    @property
    def text(self) -> str:
        return self.snapshot["text"]

    @property
    def steps(self) -> list[dict[str, Any]]:
        """As in a snapshot, each with its `private`."""
        steps = self.snapshot["steps"]
        return [{**step, "private": self.private.get(step["id"], {})} for step in steps]

    @property
    def actions(self) -> list[Action]:
        return self.snapshot["actions"]


class FakeMessage:
    """The rules that an agent can notice: W1, W3, W4, W9, A1 and A2. Nothing expires."""

    def __init__(self, snapshot: Snapshot, creator: str | None, granted_keys: set[str]) -> None:
        self.recorded = RecordedMessage(snapshot)
        self.creator = creator
        self._granted_keys = granted_keys
        self._next_index: dict[str, int] = {}
        self._author: str | None = None

    def append(self, producer: str, index: int, events: list[dict[str, Any]]) -> dict[str, Any]:
        seen = self._next_index.get(producer, 0)
        events = events[seen - index :]
        types = {event["type"] for event in events}
        if self.recorded.state not in TERMINAL:
            if events and events[0]["type"] == "text_reset":
                self._author = producer
            elif self._author not in (None, producer):
                if types & {*_AUTHORS_OWN, "completed", "failed"}:
                    raise Refusal("superseded", "Another run is this message's author.")
            elif types & _AUTHORS_OWN:
                self._author = producer
        for event in events:
            self.recorded.events.append(event)
            self.apply(event)
        self._next_index[producer] = seen + len(events)
        snapshot: dict[str, Any] = dict(self.recorded.snapshot)
        receipt = {name: snapshot[name] for name in ("message_id", "state", "seq")}
        return receipt | {"next_index": self._next_index[producer]}

    def apply(self, event: dict[str, Any]) -> None:
        recorded, type_ = self.recorded, event["type"]
        if type_ == "log":
            recorded.log |= event["fields"]
            return
        if type_ == "step":
            recorded.private.setdefault(event["id"], {}).update(event.get("private", {}))
        if recorded.state not in TERMINAL:
            self._show(self._defaults(event) | event)
        if type_ == "cancelled" or recorded.state == "failed":
            for action in recorded.actions:
                self.move(action["id"], "cancelled", only_from=("proposed", "confirmed"))

    def _defaults(self, event: dict[str, Any]) -> dict[str, Any]:
        if event["type"] == "step":
            kind = KIND_OF_NAME.get(event["name"], "other")
            return {"kind": kind, "text_offset": len(self.recorded.text)}
        if event["type"] == "action":
            return {"status": "proposed", "expires_at": now_ms() + int(event["expires_in"] * 1000)}
        return {"retryable": event.get("category") in RETRYABLE_CATEGORIES}

    def action(self, action_id: str) -> Action:
        for action in self.recorded.actions:
            if action["id"] == action_id:
                return action
        raise Refusal("not_found", "There is no such action.")

    def move(
        self, action_id: str, status: str, only_from: tuple[str, ...], reason: str | None = None
    ) -> None:
        action = self.action(action_id)
        if action["status"] in only_from:
            self._show({**action, "type": "action", "status": status, "reason": reason})

    def claim(self, action_id: str) -> None:
        action = self.action(action_id)
        ready = ("confirmed",) if action["confirm"] else ("proposed",)
        if action["key"] in self._granted_keys:
            self.move(action_id, "cancelled", ready, "key_used")
        if (action := self.action(action_id))["status"] not in ready:
            raise Refusal("not_granted", "It is not granted.", reason="cancelled", action=action)
        self.move(action_id, "claimed", ready)
        if action["key"] is not None:
            self._granted_keys.add(action["key"])

    def _show(self, event: dict[str, Any]) -> None:
        seq = self.recorded.snapshot["seq"] + 1
        stamp = {"seq": seq, "cursor": str(seq), "at": now_ms()}
        snapshot = fold(self.recorded.snapshot, [stamp | event])
        snapshot["settled"] = snapshot["state"] in TERMINAL and not any(
            action["status"] in OPEN_ACTION for action in snapshot["actions"]
        )
        self.recorded.snapshot = snapshot
