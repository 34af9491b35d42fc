"""The turn log of one installation: its database and its policy. Every query takes one."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stepwire.runtime.own_prices import OwnPrice
from stepwire.runtime.webhooks import Webhook
from stepwire.turnlog.db.database import Database
from stepwire.turnlog.db.shared_writes import SharedWrites
from stepwire.turnlog.model.turn import Turn


@dataclass(frozen=True)
class TurnLog:
    database: Database
    # T4: whether any organisation may keep documents and content.
    capture: bool = False
    # P1: whether a token reads other people's turns in its conversations.
    group_reach: bool = False
    # F2: retrieval whose best score is below this counts as weak.
    weak_score: float = 0.5
    # L3: what the operator pays for models, which beats the price library.
    own_prices: Sequence[OwnPrice] = ()
    audit_retention_days: int = 365
    # Each is given a turn once, after the commit in which it was first stored as settled.
    # It runs on the event loop, so it must not block.
    on_settled: list[Callable[[Turn], None]] = field(default_factory=list)
    # H1: the operator's webhooks, by organisation.
    webhooks: Mapping[str, Sequence[Webhook]] = field(default_factory=dict)
    # This is set while the process derives an earlier release's turns again.
    rederiving: asyncio.Event = field(default_factory=asyncio.Event)
    # This wakes the process's sender of webhooks, which otherwise looks twice a second.
    webhooks_due: asyncio.Event = field(default_factory=asyncio.Event)
    # The calls of `write.store.store` that are under way.
    stores: SharedWrites[Any] = field(default_factory=SharedWrites)
