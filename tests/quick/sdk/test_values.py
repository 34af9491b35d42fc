"""No value makes a reporting call take long. Without a bound, most of these would never end."""

import dataclasses
import itertools
import json
import random
from collections import deque
from collections.abc import Mapping
from types import SimpleNamespace

import pydantic
import pytest

from stepwire.sdk._delivery import plain_values
from stepwire.sdk._delivery.encoding import encode, encode_fields
from stepwire.sdk._delivery.losses import Losses
from stepwire.sdk._delivery.plain_values import Bounds


@dataclasses.dataclass
class Agent:
    peers: object


class Model(pydantic.BaseModel):
    peers: object
    secret: str = pydantic.Field(default="hunter2", exclude=True)


class Printed:
    def __init__(self, peers):
        self.peers = peers

    def __repr__(self):
        return f"Printed({self.peers})"


class Endless(Mapping):
    def __iter__(self):
        return map(str, itertools.count())

    def __len__(self):
        return 1

    def __getitem__(self, key):
        return 0


class Array:
    shape = (10**6, 10**6)

    def tolist(self):
        pytest.fail("The array was copied.")


def team(make, size=30):
    members = [make(peers=[]) for _ in range(size)]
    for member in members:
        member.peers += [other for other in members if other is not member]
    return members[0]


def doubling(make, value=0):
    for _ in range(45):
        value = make([value, value])
    return value


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


TANGLED = {
    "a team of dataclasses": lambda: team(Agent),
    "a team of models": lambda: team(Model),
    "a team of namespaces": lambda: team(SimpleNamespace),
    "a team with a repr": lambda: team(Printed),
    "shared lists": lambda: doubling(list),
    "shared deques": lambda: doubling(deque),
    "shared dataclasses": lambda: doubling(Agent),
    "shared models": lambda: doubling(lambda peers: Model(peers=peers)),
    "an exception that holds shared lists": lambda: ValueError(doubling(list)),
    "an endless mapping": Endless,
    "an endless iterator": itertools.count,
    "a huge range": lambda: range(10**15),
    "a huge array": Array,
    "a huge integer": lambda: 1 << 100_000,
    "deep lists": lambda: nested(3000),
}


@pytest.mark.parametrize("name", TANGLED)
def test_a_tangled_value_is_cut_and_counted(name):
    losses = Losses()
    encoded = encode({"before": 1, "value": TANGLED[name]()}, losses, Bounds(2000, 10_000))

    assert (json.loads(encoded)["before"], losses.count) == (1, 1)
    assert len(encoded) < 20_000
    assert "hunter2" not in encoded


def test_objects_that_refer_to_each_other_are_each_shown_once():
    encoded = encode(team(Agent, 3), Losses())

    assert json.loads(encoded) == {"peers": [{"peers": ["…", {"peers": ["…", "…"]}]}, "…"]}


def test_a_shared_value_that_fits_is_shown_each_time_and_is_no_loss():
    losses, shared = Losses(), Model(peers=[Agent(1)])

    assert json.loads(encode([shared, shared], losses)) == [{"peers": [{"peers": 1}]}] * 2
    assert losses.count == 0


def test_long_strings_are_cut_so_that_short_ones_after_them_fit():
    value = ["x" * 5000, b"y" * 5000, "x" * 5000, "short"]

    *long, short = json.loads(encode(value, Losses(), Bounds(1000, 1000)))
    assert (short, sum(map(len, long)) < 1000) == ("short", True)


def test_a_slow_str_is_called_once_and_then_left_alone_for_a_while(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(plain_values, "time", clock)

    class Slow:
        def __str__(self):
            clock.now += 1
            return "slow"

    assert json.loads(encode([Slow(), Slow()], Losses())) == ["slow", "<Slow>"]
    assert encode(Slow(), Losses()) == '"<Slow>"'
    clock.now += 100
    assert encode(Slow(), Losses()) == '"slow"'


def test_every_call_takes_a_tangled_value(fake):
    value = team(SimpleNamespace)
    with pytest.raises(ValueError), fake.message("c", "r", agent=value, user_id="u1") as message:
        message.text(value)
        message.reasoning(value)
        message.data("team", value)
        message.log(team=value)
        message.step(value, label=value, team=value, private=value)
        with message.tool("dump", value) as tool:
            tool.result(value)
        with message.model(value) as call:
            call.document(value, value)
        action = message.act("mail", print, {"team": value})
        assert json.loads(message.handle())["options"]["user_id"] == "u1"
        raise ValueError(value)

    [recorded] = fake.messages
    assert (recorded.state, recorded.text) == ("failed", "<SimpleNamespace>")
    assert (action.reason, len(recorded.steps)) == ("invalid", 3)


@pytest.mark.parametrize("args", [Endless(), {"rows": doubling(list)}], ids=["endless", "shared"])
def test_an_action_with_too_many_arguments_is_not_proposed(fake, args):
    with fake.message("c", "r") as message:
        action = message.act("mail", print, args)

    assert (action.reason, fake.messages[0].actions) == ("invalid", [])


def test_fields_are_encoded_as_any_other_value_is():
    chance = random.Random(1)
    names = ["a", 'b"\n', "é\ud83d", "x" * 201, 7, None]
    values = [*names, 0, -3, 2**64 - 1, 10**400, True, 2.5, float("nan"), [1], {"a": "b"}]
    for _ in range(2000):
        fields = {chance.choice(names): chance.choice(values) for _ in range(chance.randrange(3))}
        quick, usual = Losses(), Losses()
        assert encode_fields(fields, quick) == encode(fields, usual)
        assert quick.count == usual.count
