"""One run's events for one message: what is sent, what is not, and what a receipt means.

It does no I/O and reads no clock. Any thread may append to `inbox`, and all else that changes
belongs to the sender. The cases in tests/cases hold it equal to the Node publisher.
"""

import itertools
import json
import os
import re
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any

from stepwire.protocol.reducer import TERMINAL
from stepwire.sdk._delivery import old_service
from stepwire.sdk._delivery.encoding import encode, encode_exactly
from stepwire.sdk._delivery.history import ANSWER_LOST, ENDINGS, NOT_ACCEPTABLE, Event, History
from stepwire.sdk._delivery.inputs import Inputs, taken_event
from stepwire.sdk._delivery.losses import Losses
from stepwire.sdk._delivery.shrink_event import shrink_event
from stepwire.sdk._delivery.step_fields import JOINED_CHARACTERS, StepField, head_of
from stepwire.sdk.stop import Stop

# Without a link this is how a killed agent is found, within 20 s. A link takes its place (N3).
IDLE_TIMEOUT = 15.0
DELTAS = frozenset({"text", "reasoning"})
# This is no event. It marks the place in the inbox where text was dropped for lack of memory.
TEXT_DROPPED = "text_dropped"
# Python spends about this much on a message besides its events and options.
MESSAGE_OVERHEAD = 4096
ENVELOPE_BYTES = 256 * 1024
MAX_BODY_BYTES = 7 * 1024 * 1024

# The service keeps nothing of these when they come after the ending (W4).
_ANSWER_PARTS = frozenset({*DELTAS, "data"})
_ENVELOPE_EVENTS = 1000
_MESSAGE_LIMITS = frozenset({"max_text_bytes", "max_steps", "max_message_bytes"})
_REFUSALS_UNTIL_FULL = 3
# A service that does not name the limit is taken to be at one after this many refusals in a row.
_UNEXPLAINED_REFUSALS_UNTIL_FULL = 30


class Producer:
    def __init__(self, conversation_id: str, request_id: str, options: dict[str, Any]) -> None:
        self.address = {"conversation_id": conversation_id, "request_id": request_id}
        # C6: in a continuation, this is the request that began the chain.
        self.first_request_id = request_id
        self.options = options
        self.owner: Callable[[], object] = lambda: None
        self.message_id: str | None = None
        self.seq = 0
        self.ending: str | None = None
        # A guest adds steps to a message that another process will end.
        self.guest = False
        self.step_spans = False
        # The agent's side notes the run's times here. They go with the ending.
        self.times: dict[str, int] = {}
        self._sends_times = True
        self.start_afresh()

    def start_afresh(self) -> None:
        """Become a new run. A forked child must not send under its parent's name and index."""
        self.name = os.urandom(8).hex()
        self.stop = Stop()
        self.is_author = False
        self._id_prefix = f"{self.name[:10]}-"
        self._ids = itertools.count(1)
        # It holds (type, JSON), (type, delta) for text and reasoning, or (field, change).
        self.inbox: deque[tuple[str | StepField, str]] = deque()
        self._last_type: str | None = None
        self.inputs = Inputs()
        self.history = History()
        self._own_size = MESSAGE_OVERHEAD + sum(
            len(value) for value in self.options.values() if isinstance(value, str)
        )
        self.listed = False
        self.opened = False
        self.silenced = False
        self.given_up = False
        # The agent's side sets this when text did not fit, and clears it with a reset.
        self.dropping_text = False
        # A5: the set is weak, so an action that nothing can run any more has no heartbeat.
        self.open_actions: weakref.WeakSet[object] = weakref.WeakSet()
        # These are action ids. A turn must not pause if one is in both, because its continuation
        # would look for an answer that nobody was asked for.
        self.left_to_continuation: set[str] = set()
        self.lost_proposals: set[str] = set()
        # These are the heads of the step fields that lost a delta. More would leave a hole.
        self.cut_fields: set[str] = set()
        self.delivered_round = 0
        self.heard_at = 0.0
        # The link has said that a receipt would bring something new.
        self.has_news = False
        self.not_before = 0.0
        self._window = _ENVELOPE_EVENTS
        self._in_flight = 0
        self._times_in_flight = False
        self._unwanted: set[str] = set()
        self._limit_refusals: Counter[str] = Counter()
        self._unexplained_refusals = 0
        self._options_to_try: Iterator[dict[str, Any]] | None = None

    def new_id(self) -> str:
        """Make an id for a step or an action. Two runs of one request never make the same one."""
        return f"{self._id_prefix}{next(self._ids)}"

    @property
    def unsent(self) -> int:
        return self.history.unsent

    @property
    def size(self) -> int:
        return self._own_size + self.history.size

    @property
    def wants_heartbeat(self) -> bool:
        """A message that the agent has dropped must time out, or its spinner would hang."""
        running = self.ending is None and self.owner() is not None
        return self.stop.reason is None and (running or bool(self.open_actions))

    def note_delivered(self, round: int) -> None:
        """Record how far delivery is. Other threads read this, and not the list as it changes."""
        if self.opened:
            waiting = self.history.next_events(1)
            self.delivered_round = waiting[0].round - 1 if waiting else round

    def only_continues_text(self) -> bool:
        """Say whether the inbox has nothing but more of the deltas that were taken in last."""
        last = self._last_type
        # Another thread may append meanwhile, so this goes through a copy.
        return last in DELTAS and all(type_ == last for type_, _ in self.inbox.copy())

    def take_in(self, round: int, losses: Losses) -> None:
        """Move the inbox to the numbered events, joining deltas that came one after another."""
        inbox = self.inbox
        remaining = len(inbox)
        while remaining:
            type_, body = inbox.popleft()
            remaining -= 1
            if isinstance(type_, StepField):
                # The order between fields means nothing, so two sub-agents' deltas are joined too.
                changes = {type_: [body]}
                while remaining and isinstance(field := inbox[0][0], StepField):
                    changes.setdefault(field, []).append(inbox.popleft()[1])
                    remaining -= 1
                self._append_changes(changes, round, losses)
                continue
            if type_ in DELTAS:
                parts, length = [body], len(body)
                while remaining and inbox[0][0] == type_:
                    length += len(inbox[0][1])
                    if length > JOINED_CHARACTERS:
                        break
                    parts.append(inbox.popleft()[1])
                    remaining -= 1
                delta = encode_exactly("".join(parts)[:MAX_BODY_BYTES])
                body = f'{{"type":"{type_}","delta":{delta}}}'
            self._append(type_, body, round, losses)

    def _append_changes(
        self, changes: dict[StepField, list[str]], round: int, losses: Losses
    ) -> None:
        for field, parts in changes.items():
            if field.head in self.cut_fields:
                losses.count += 1
                continue
            for type_, body in field.events(parts):
                self._append(type_, body, round, losses)

    def _append(self, type_: str, body: str | None, round: int, losses: Losses) -> None:
        self._last_type = type_
        if type_ in self._unwanted:
            self._count_unwanted([type_], losses)
            return
        if type_ == TEXT_DROPPED:
            self.history.failure = self.history.failure or ANSWER_LOST
            return
        if type_ == "text_reset":
            self.history.failure = None
        elif type_ == "text" and self.history.failure:
            losses.count += 1  # Text after a hole would read as a sentence that nobody wrote.
            return
        # A server may hang up on such a body, which would look like an outage that never ends.
        while body is not None and len(body) > MAX_BODY_BYTES:
            losses.note("huge", f"a {type_} event is over 7 MiB and was cut or dropped.")
            body = shrink_event(body, None)
            if type_ in ("text", "completed"):
                self.history.failure, losses.fails_flush = NOT_ACCEPTABLE, True
        if body is not None:
            self.history.append(Event(type_, body, round), losses)

    def envelope(self, losses: Losses) -> str:
        if self.lost_proposals & self.left_to_continuation and self.history.fail_pause():
            losses.note_failed_pause("one of its questions or actions was not accepted.")
        bodies: list[str] = []
        size, resends, has_answer = 0, "", False
        for event in self.history.next_events(self._window):
            size += len(event.body)
            is_ending, is_answer = event.type in ENDINGS, event.type in _ANSWER_PARTS
            # The answer and the ending never share an envelope. So a receipt for the answer that
            # shows a terminal state proves that the answer came too late.
            would_share = (is_ending and has_answer) or (is_answer and resends)
            if bodies and (size > ENVELOPE_BYTES or would_share):
                break
            bodies.append(event.body)
            has_answer |= is_answer
            if is_ending:
                # Else it could cross a gap, and what Redis lost could never be restored (W3).
                resends = ',"resends":true'
        self._in_flight = len(bodies)
        self._times_in_flight = bool(resends) and self._sends_times and "ended_at" in self.times
        if self._times_in_flight:
            resends += f',"times":{encode_exactly(self.times.copy())}'
        if self.opened:
            head = f'{{"message_id":"{self.message_id}","producer":"{self.name}"'
        else:
            head = self.opening(losses)[:-1]
        # Index 0 is never early, so a heartbeat does not make the whole request wait (W3).
        index = self.history.next_index if bodies else 0
        return f'{head}{resends},"index":{index},"events":[{",".join(bodies)}]}}'

    def opening(self, losses: Losses) -> str:
        """Give the JSON object that creates the message."""
        # Each value has a bound of its own, so that a huge one cannot push out the `user_id`.
        fields = self.address | self.options | {"producer": self.name}
        members = (f"{encode(k, losses)}:{encode(v, losses)}" for k, v in fields.items())
        return f"{{{','.join(members)}}}"

    def accept(self, receipt: dict[str, Any], losses: Losses) -> None:
        self.message_id, self.seq = receipt["message_id"], receipt["seq"]
        state = receipt["state"]
        self.opened = True
        if "if_busy" in self.options:
            # I4 is decided. To bring back a message that Redis lost must not decide it again.
            self.options = _without(self.options, {"if_busy"})
        self._window = min(max(self._window * 2, 1), _ENVELOPE_EVENTS)
        if self._in_flight:
            self._unexplained_refusals = 0
        if state not in TERMINAL:
            self._continue_from(receipt["next_index"], losses)
            for input_id in self.inputs.hear(receipt.get("inputs", [])):
                self.inbox.append(("input_taken", taken_event(input_id)))
            return
        sent = Counter(e.type for e in self.history.next_events(self._in_flight))
        too_late = sum(sent[type_] for type_ in _ANSWER_PARTS)
        if state == "failed":
            too_late += sent["completed"] + sent["paused"]
        losses.note_too_late(state, too_late)
        if state != ("completed" if self.ending == "paused" else self.ending):
            self.stop.set(state)
        self.history.next_index += self._in_flight

    def refuse(self, error: dict[str, Any], losses: Losses) -> bool:
        """Act on a refusal. The result is false if the same envelope should be sent again later."""
        code, event = error.get("code"), error.get("event")
        if code == "gap":
            self._continue_from(error["next_index"], losses)
        elif code == "not_found" and self.opened:
            self._continue_from(0, losses)
            self.opened = False
        elif code == "superseded":
            self._stand_aside(losses)
        elif code == "busy":
            self.never_start("busy")
        elif error.get("retryable"):
            warning = f"events are held and will be sent again: {error.get('message')}"
            losses.note(str(code), warning, 0)
            return False
        elif self._times_in_flight and old_service.may_refuse(error, "times"):
            self._sends_times = False
        elif event is not None and event < self._in_flight:
            self._refuse_event(event, error, losses)
        elif not self._in_flight:
            self._refuse_options(error, losses)
        elif not self.opened:
            self._window = 0  # An empty envelope shows whether the options are at fault.
        elif self._in_flight > 1:
            self._window = self._in_flight // 2
        else:
            self._refuse_event(0, error, losses)
        return True

    def never_start(self, reason: str) -> None:
        """Stop a run that has no message of its own."""
        # Leaving the block must not create a message, or complete another run's.
        self.silenced = True
        self.stop.set(reason)

    def give_up(self, cause: str, warning: str, losses: Losses) -> None:
        losses.fails_flush = True
        losses.note(cause, warning, max(self.unsent + len(self.inbox), 1))
        self.silenced = self.given_up = True

    def _count_unwanted(self, types: list[str], losses: Losses) -> None:
        if self.stop.reason == "superseded":
            losses.note_too_late("superseded", sum(type_ in _ANSWER_PARTS for type_ in types))
        else:
            losses.count += len(types)

    def _continue_from(self, index: int, losses: Losses) -> None:
        if index < self.history.next_index:
            self.opened = False  # What lost the events may have lost the options too.
            self.inputs.note_service_forgot()
        self.history.continue_from(index, losses)

    def _stand_aside(self, losses: Losses) -> None:
        """W9: another run is the author. Our steps may end, but our ending would end its answer."""
        self.stop.set("superseded")
        if self._unwanted >= TERMINAL:  # A second refusal means that the other run has taken over.
            self.silenced = True
        self._unwanted |= {*_ANSWER_PARTS, *ENDINGS, "text_reset", "action", "log", "input_taken"}
        self._count_unwanted(self.history.drop(self._unwanted), losses)

    def _refuse_options(self, error: dict[str, Any], losses: Losses) -> None:
        at_fault, complaint = _key_at_fault(error), error.get("message")
        # Without its user_id, anybody in the conversation could confirm an action (A3).
        optional = set() if self.opened else self.options.keys() - {"user_id"}
        options = None
        newer = optional & old_service.NEWER_OPTIONS
        if newer and old_service.may_be_too_old(error):
            advice = old_service.upgrade_advice(" and ".join(sorted(newer)))
            losses.note("newer option", f"a message goes on with fewer options: {advice}")
            options = _without(self.options, newer)
        elif at_fault in optional:
            losses.note("option", f"a message goes on without its {at_fault}: {complaint}")
            options = _without(self.options, {at_fault})
        elif at_fault is None and not self.opened:
            if self._options_to_try is None:
                # The service does not say which, so leave out each in turn, and at last all.
                losses.note("option", f"a message is tried with fewer options: {complaint}")
                trials = [*({name} for name in sorted(optional)), optional]
                self._options_to_try = iter([_without(self.options, names) for names in trials])
            options = next(self._options_to_try, None)
        if options is None:
            self.give_up("message", f"a message was refused and is not shown: {complaint}", losses)
        else:
            self.options = options

    def _refuse_event(self, position: int, error: dict[str, Any], losses: Losses) -> None:
        event, at_fault = self.history.next_events(position + 1)[-1], _key_at_fault(error)
        if self._send_older_form(position, event, error, losses):
            return
        feature = None
        if old_service.may_be_too_old(error):
            feature = old_service.unknown_feature(event.type, event.body)
        cause = old_service.upgrade_advice(feature) if feature else error.get("message")
        if event.type == "paused":
            losses.note_failed_pause(f"it was refused: {cause}")
            self.history.fail_pause()
            return
        losses.note(feature or "event", f"a {event.type} event was cut or dropped: {cause}")
        if event.type == "action":
            self.lost_proposals.add(json.loads(event.body)["id"])
        elif feature:
            self._unwanted.add(event.type)
            losses.count += len(self.history.drop({event.type}, position)) - 1
            return
        elif event.type == "step_delta":
            self.cut_fields.add(head := head_of(event.body))
            dropped = self.history.drop_where(lambda each: each.body.startswith(head), position)
            losses.count += len(dropped) - 1
            return
        is_full = error.get("limit") in _MESSAGE_LIMITS and event.type not in TERMINAL
        self.history.replace(position, None if is_full else shrink_event(event.body, at_fault))
        if event.type in ("text", "completed"):
            self.history.lose_text(position, NOT_ACCEPTABLE, losses)
        elif is_full:
            # Hearing the same of each further event would delay the ending.
            self._limit_refusals[event.type] += 1
            if self._limit_refusals[event.type] >= _REFUSALS_UNTIL_FULL:
                self._unwanted.add(event.type)
                losses.count += len(self.history.drop({event.type}, position))
        elif "event" not in error and event.type not in TERMINAL:
            self._unexplained_refusals += 1
            if self._unexplained_refusals >= _UNEXPLAINED_REFUSALS_UNTIL_FULL:
                losses.count += len(self.history.drop({event.type}, position))

    def _send_older_form(
        self, position: int, event: Event, error: dict[str, Any], losses: Losses
    ) -> bool:
        """Leave out a key that a proposal can do without, if the service may not know it."""
        if event.type != "action" or error.get("code") != "invalid":
            return False
        for key in ("idle_timeout", "step_id"):
            older_form = old_service.without_key(event.body, key)
            if older_form and _key_at_fault(error) in (None, key):
                if key == "step_id" and old_service.may_be_too_old(error):
                    losses.warn_once(old_service.upgrade_advice("the step_id of an action"))
                self.history.replace(position, older_form)
                return True
        return False


def _key_at_fault(error: dict[str, Any]) -> str | None:
    """Give the first key of a refusal's `field`, such as `meta` of `meta.rows[2]`."""
    field = error.get("field")
    return re.split(r"[.\[]", field)[0] if field else None


def _without(options: dict[str, Any], names: set[Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}
