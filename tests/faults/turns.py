"""What each turn is meant to be. Agents act it out, and the checker holds everyone to it."""

import random
from dataclasses import dataclass

from stepwire.protocol import ids

# The SDK's own default.
IDLE_TIMEOUT = 15
ENDINGS = {"completes": 14, "corrects": 2, "fails": 1, "dies": 1, "is_stopped": 2}
ACTIONS = {None: 14, "unasked": 3, "confirmed": 2, "denied": 1}


@dataclass(frozen=True)
class Turn:
    number: int
    conversation_id: str
    # Streamed and then reset, if there is one. No two words are the same, in any turn.
    draft: list[str]
    words: list[str]
    ending: str = "completes"
    action: str | None = None

    @property
    def request_id(self):
        return f"r{self.number}"

    @property
    def message_id(self):
        return ids.message_id("default", self.conversation_id, self.request_id)

    @property
    def streamed(self):
        return "".join(self.words)

    @property
    def answer(self):
        return f"Corrected: {self.streamed}" if self.ending == "corrects" else self.streamed


def plan(seed, number):
    dice = random.Random(f"{seed}/{number}")

    def pick(weights):
        return dice.choices(list(weights), weights.values())[0]

    def words(mark, count):
        return [f"{mark}{number}.{n}{dice.choice(' é😀')}" for n in range(count)]

    ending = pick(ENDINGS)
    draft = words("draft", 3 if dice.random() < 0.15 else 0)
    action = pick(ACTIONS) if ending in ("completes", "corrects", "fails") else None
    return Turn(number, f"c{number // 3}", draft, words("w", dice.randint(3, 14)), ending, action)
