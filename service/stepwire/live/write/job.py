"""A job is one thing to do to one message. This file is the contract with lua/write.lua.

A job goes to the script as JSON, without the fields that are None, since Lua has no use for null.
The script joins the pieces of JSON in it and never parses them. Durations are in milliseconds.
"members" means a JSON object without its closing brace, so that the script can add to it.

| op      | Does                                           | Its result has                       |
| ------- | ---------------------------------------------- | ------------------------------------ |
| append  | takes an envelope, or relays one               | state, seq, next_index, replaces,    |
|         |                                                | cancelled, interrupted, inputs,      |
|         |                                                | compact; for a relay also created    |
| open    | creates the message, or adds options to it     | created, replaces, interrupted       |
| input   | adds what a person says to it (I1)             | input_status                         |
| cancel  | stops it, or cancels an ended one's actions    | cancelled                            |
| replace | cancels its actions, as it is regenerated (A7) | cancelled                            |
| action  | confirms, denies, reserves or adopts an action | action, claim_id, why_not            |
| pause   | reviews or ends a pause                        | checkpoint, ended, replaced          |
| resume  | creates a continuation, or hands it over       | state                                |
| touch   | only brings it back from the turn log          | nothing                              |

Any result may have `refused` instead. If that is "absent", Redis does not have the message, and
the Writer sends a copy of the job that has `create` or `restore`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, NotRequired, TypedDict, cast

from stepwire.protocol.errors import Refusal
from stepwire.protocol.reducer import InputStatus

# Handling a job or an event takes the script about as long as copying this many bytes.
EVENT_WEIGHT = 2000
# A string of this length is cheaper as an argument of its own than inside JSON.
LONG = 1024
_MAY_BE_LONG = ("members", "json", "private")

Json = bytes


class StoredStatusPiece(TypedDict):
    """What SQL says of an action."""

    status: str
    claim_id: NotRequired[str]
    expires_at: NotRequired[int]
    reason: NotRequired[str]
    answer: NotRequired[str]
    digest: NotRequired[str]


class EventPiece(TypedDict, total=False):
    """An event. Viewers get its `members` unread. The rest is what the script decides on."""

    type: str
    members: Json
    # What it adds to the message's size. For a delta, that is the bytes of its text.
    bytes: int
    # The producer's own time, in digits.
    at: str
    # An entry, as JSON, that only the turn log gets (W7).
    private: Json
    # For each field that `set_apart` took out, how many arguments after the events it comes.
    apart: dict[str, int]
    # K3: what the event sets or updates, and the size of each field that it gives a value.
    subject: str
    sizes: dict[str, int]

    # A delta has its text as the inside of a JSON string, and its length in code points. Half a
    # surrogate pair at its start is in `low`, and one at its end in `high`, as an escape (W8).
    json: str
    length: int
    low: str
    high: str
    # The delta of a step has the step's id too, and the field that it appends to.
    field: str

    # A step has its id. Its name (as JSON), kind and status are not in `members`, because the
    # script completes them from what it knows of the step. `agent_done` has an `ending` too.
    id: str
    name: Json
    kind: str
    kind_of_name: str
    status: str
    ending: "EventPiece"

    # `completed` says whether it brings the whole answer. With a checkpoint, it pauses (C1).
    has_text: bool
    checkpoint: Json

    # An action has its id too. `digest` stands for its name and args (A3), and `now` for `when`.
    digest: str
    confirm: bool
    is_question: bool
    now: bool
    expires_in: int
    idle_timeout: int
    # An action that is restored has its status too, and these in place of the two durations.
    reason: str
    expires_at: int
    stored_status: StoredStatusPiece
    answer: str


class InputPiece(TypedDict):
    id: str
    # Its id and text, as the inside of a JSON object.
    members: Json
    # The bytes of its text.
    bytes: int
    # An input that is put back from the turn log has these too.
    at: NotRequired[str]
    is_taken: NotRequired[bool]


class OptionsPiece(TypedDict):
    # Each option's JSON, which is stored as it is.
    json: dict[str, bytes]
    # The values of the options that the scripts decide on.
    held: dict[str, int | str]


class Create(TypedDict):
    """Creates the message. `head` goes over the defaults of `new_head` in message.lua."""

    options: OptionsPiece
    head: dict[str, Any]
    inputs: list[InputPiece]


class Restore(Create):
    """Puts a terminal message back. `snapshot` and `private` begin its two lists."""

    org: str
    snapshot: bytes
    private: bytes
    actions: list[EventPiece]


Verb = Literal["look", "confirm", "deny", "reserve", "adopt", "close"]


class ActionAsk(TypedDict):
    id: str
    verb: Verb
    # The person who confirms or denies. A key has none.
    user: NotRequired[str]
    reason: NotRequired[str]
    claim_id: NotRequired[str]
    stored_status: NotRequired[StoredStatusPiece]
    # What the person adds to the action, as JSON members that each follow a comma.
    answer: NotRequired[str]
    # What a result has for the turn log, as an entry of the private list.
    private: NotRequired[str]


class PauseAsk(TypedDict, total=False):
    # The pause is to end, for this reason (C7).
    over: str
    # A worker has claimed the continuation, and needs time to run the actions (C5).
    claimed: bool


class RelayAsk(TypedDict):
    json: str
    sender: str
    # Without a request id of its own, the step goes to the conversation's open turn.
    names_turn: bool
    step: NotRequired[str]
    step_id: NotRequired[str]


class Replaced(TypedDict):
    """The id that a message has as `regenerates`, and that message's own user."""

    id: str
    user_id: NotRequired[str]


class Result(TypedDict, total=False):
    # Why the job was not done. With "error", it failed, and `error` says how.
    refused: str
    error: Refusal
    # The place of the event that was refused.
    event: int

    state: str
    seq: int
    next_index: int
    created: bool
    replaces: Replaced
    # For each cancelled action's id, its reason or False. SQL must store each of them (A2).
    cancelled: dict[str, str | Literal[False]]
    # The same for each message that this one has interrupted, by that message's id (I4).
    interrupted: dict[str, dict[str, str | Literal[False]]]
    # The inputs that wait, as JSON.
    inputs: str
    input_status: InputStatus
    # The id of the message, if it is time to compact it (K3). A refusal may have this too.
    compact: str

    # The action's event, as JSON.
    action: str
    claim_id: str
    why_not: str

    # The message is paused or is a continuation, so SQL must hear of the change at once.
    of_pause: bool
    # Redis holds a checkpoint only until SQL has it.
    checkpoint: str
    # This job ended the pause.
    ended: bool
    replaced: bool


@dataclass(slots=True)
class Job:
    """Only its maker changes a job: `dataclasses.replace` makes the one for a second try."""

    op: Literal[
        "append", "open", "input", "cancel", "replace", "action", "pause", "resume", "touch"
    ]
    org: str
    id: str

    # The script gets these as they are.
    key_name: str | None = None
    is_admin: bool | None = None
    producer: str | None = None
    index: int | None = None
    resends: bool | None = None
    # The options to add, if the message exists.
    options: OptionsPiece | None = None
    # When the turn began, if that was before it came.
    created_at: int | None = None
    # What SQL says of the actions that the events propose, by id.
    stored_statuses: Mapping[str, StoredStatusPiece] | None = None
    # The envelope is early, and has waited for the ones before it for as long as it may (W3).
    last_try: bool | None = None
    # A viewer token asks for the cancel (W10).
    by_viewer: bool | None = None
    # The user of the message that replaces this one, or the person who sends the input.
    user_id: str | None = None
    input: InputPiece | None = None
    action: ActionAsk | None = None
    pause: PauseAsk | None = None
    relay: RelayAsk | None = None
    create: Create | None = None
    restore: Restore | None = None

    # A list of EventPiece, as JSON. It is an argument of its own, which is parsed only if needed.
    events: bytes | None = None
    # These are the strings that were set apart from the events. They follow them as arguments.
    long_strings: Sequence[bytes | str] = ()
    # The whole job as lua/lib/delta_rows.lua reads it. It is tried first, in place of the rest.
    row: str | None = None

    # The script gets none of these.
    # This is the one event of a row, as it came. It becomes `events` if the row is sent back.
    delta: dict[str, Any] | None = None
    event_count: int = 0
    proposes: bool = False
    # This is the checkpoint of an envelope that pauses.
    checkpoint: Json | None = None
    # The conversation and request ids and the options, if the job may create its message.
    new_message: Mapping[str, Any] | None = None

    def request(self, arguments: list[bytes | str]) -> dict[str, Any]:
        """Give the job's JSON object. What may be long is added to the call's `arguments`."""
        sent = zip(_SENT, _sent_values(self), strict=True)
        request = {name: value for name, value in sent if value is not None}
        if self.events is not None:
            request["events_at"] = len(arguments)
            arguments += (self.events, *self.long_strings)
        if self.long_strings:
            request["long_bytes"] = sum(map(len, self.long_strings))
        if self.restore:
            places = {"snapshot": len(arguments), "private": len(arguments) + 1}
            request["restore"] = {**self.restore, **places}
            arguments += (self.restore["snapshot"], self.restore["private"])
        return request

    def weight(self) -> int:
        """Estimate the script's work, in bytes."""
        if self.row:
            return EVENT_WEIGHT + len(self.row)
        weight = EVENT_WEIGHT * (1 + self.event_count) + len(self.events or b"")
        weight += sum(map(len, self.long_strings))
        if not (self.restore or self.create or self.options or self.input or self.relay):
            return weight
        opening = self.restore or self.create
        for options in (self.options, opening["options"] if opening else None):
            if options:
                weight += sum(map(len, options["json"].values()))
        inputs = [self.input] if self.input else []
        weight += sum(each["bytes"] for each in inputs + (opening["inputs"] if opening else []))
        if self.restore:
            weight += len(self.restore["snapshot"]) + len(self.restore["private"])
        return weight + (len(self.relay["json"]) if self.relay else 0)


# These are the fields before `events`.
_SENT: tuple[str, ...] = Job.__match_args__[: Job.__match_args__.index("events")]
_sent_values = attrgetter(*_SENT)


def set_apart(event: EventPiece, long_strings: list[bytes | str]) -> EventPiece:
    """Give the event without its long strings, which are added to `long_strings`.

    Inside the events' JSON, each would be escaped here and then parsed while Redis waits.
    """
    piece: Any = event
    if "ending" in piece:
        piece = piece | {"ending": set_apart(piece["ending"], long_strings)}
    for name in _MAY_BE_LONG:
        if name in piece and len(piece[name]) >= LONG:
            piece = piece.copy()
            long_strings.append(piece.pop(name))
            piece["apart"] = piece.get("apart", {}) | {name: len(long_strings)}
    return cast(EventPiece, piece)
