"""Runs jobs, many to a script call. Requests take turns, and each message keeps its order."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from stepwire.live.redis import keys, scripts
from stepwire.live.redis.backend import Backend
from stepwire.live.redis.batcher import Batcher, is_outage
from stepwire.live.redis.slices import results_of
from stepwire.live.write.delta_jobs import without_row
from stepwire.live.write.job import EVENT_WEIGHT, Job, Result
from stepwire.live.write.restore import Found, Restorer
from stepwire.protocol import ids
from stepwire.protocol.errors import Refusal
from stepwire.runtime.pacing import paced
from stepwire.runtime.tasks import Tasks

# A script holds up all of Redis, so one call gets about 10 ms of work.
_BATCH_WEIGHT = 500 * EVENT_WEIGHT
# Sending a job of this weight takes tens of milliseconds, in which Redis can run other calls.
_LARGE_WEIGHT = 3 * _BATCH_WEIGHT
_GAP_PATIENCE = 1.0
# The envelopes that fill a gap may arrive at another node, which tells this one nothing.
_GAP_POLL = 0.05


class _Request:
    """The jobs of one caller, who is woken once, by the last of them."""

    __slots__ = ("done", "left", "results")

    def __init__(self, count: int) -> None:
        self.done: asyncio.Future[list[Result]] = asyncio.get_running_loop().create_future()
        self.left = count
        self.results: list[Result] = [{}] * count


class _Ticket:
    """A job on its way. `job` is the copy of it that is to be tried next."""

    __slots__ = ("early_since", "job", "place", "request", "timer", "weight")

    def __init__(self, job: Job, request: _Request, place: int) -> None:
        self.job = job
        self.request = request
        self.place = place
        self.weight = 0
        self.early_since: float | None = None
        self.timer: asyncio.TimerHandle | None = None

    def finish(self, result: Result) -> None:
        request = self.request
        request.results[self.place] = result
        request.left -= 1
        if request.left or request.done.done():
            return
        if _met_outage(result) and all(map(_met_outage, request.results)):
            request.done.set_exception(result["error"])
        else:
            request.done.set_result(request.results)

    def fail(self, error: Exception) -> None:
        if isinstance(error, Refusal):
            # The request's other jobs, such as those for other Cluster nodes, still get results.
            self.finish({"refused": "error", "error": error})
        elif not self.request.done.done():
            self.request.done.set_exception(error)


def _met_outage(result: Result) -> bool:
    return "error" in result and is_outage(result["error"])


class Writer:
    def __init__(self, backend: Backend, restorer: Restorer, tasks: Tasks) -> None:
        self._backend = backend
        self._restorer = restorer
        self._tasks = tasks
        self._batcher = Batcher(self._flush, _Ticket.fail, _BATCH_WEIGHT)
        # While a message is looked up, later jobs for it wait here, so that none overtakes.
        self._opening: dict[str, list[_Ticket]] = {}
        # Likewise for the later jobs of a conversation, by its scope, while a large one is sent.
        self._behind_large: dict[str, list[_Ticket]] = {}
        self._large_call = asyncio.Lock()
        self._early: dict[str, list[_Ticket]] = {}

    def run(self, jobs: Sequence[Job]) -> asyncio.Future[list[Result]]:
        """Give a result for each job, of which there must be one at least.

        If Redis could take none of them, the future has that refusal instead.
        """
        request = _Request(len(jobs))
        # A message in one of these may have to be looked up, and no new one may overtake it (I4).
        unsure: set[str] = set()
        for place, job in enumerate(jobs):
            if job.new_message and (scope := ids.scope_of(job.id)) not in unsure:
                if ready := self._restorer.ready_to_create(job):
                    job = ready
                else:
                    unsure.add(scope)
            self._queue(_Ticket(job, request, place))
        return request.done

    async def run_one(self, job: Job) -> Result:
        """Give the job's result, and raise the error of one that failed."""
        [result] = await self.run([job])
        if "error" in result:
            raise result["error"]
        return result

    def _queue(self, ticket: _Ticket, *, first: bool = False) -> None:
        job = ticket.job
        group = self._backend.group_of(ids.scope_of(job.id))
        ticket.weight = job.weight()
        self._batcher.add(
            group, ticket, weight=ticket.weight, sender=ticket.request, subject=job.id, first=first
        )

    def _put_back(self, tickets: list[_Ticket]) -> None:
        """Queue them before every job that came later for the same message."""
        for ticket in reversed(tickets):
            self._queue(ticket, first=True)

    async def _flush(self, group: int, batch: list[_Ticket]) -> None:
        if self._opening or self._behind_large:
            batch[:] = [ticket for ticket in batch if not self._keep_back(ticket)]
        if len(batch) == 1 and batch[0].weight > _LARGE_WEIGHT:
            self._behind_large[ids.scope_of(batch[0].job.id)] = []
            self._tasks.spawn(self._send_large(group, batch[0]))
        elif batch:
            await self._send(group, batch)

    def _keep_back(self, ticket: _Ticket) -> bool:
        """Say whether the job has to wait for an earlier one. It is then put back later."""
        waiting = self._opening.get(ticket.job.id)
        if waiting is None:
            waiting = self._behind_large.get(ids.scope_of(ticket.job.id))
        if waiting is not None:
            waiting.append(ticket)
        return waiting is not None

    async def _send_large(self, group: int, ticket: _Ticket) -> None:
        scope = ids.scope_of(ticket.job.id)
        try:
            async with self._large_call:
                await self._send(group, [ticket])
        except Exception as error:
            ticket.fail(error)
            # As in the batcher, no job overtakes one that has met an outage.
            while is_outage(error) and self._behind_large[scope]:
                self._behind_large[scope].pop().fail(error)
        self._put_back(self._behind_large.pop(scope))

    async def _send(self, group: int, batch: list[_Ticket]) -> None:
        answers = await self._call(group, [ticket.job for ticket in batch])
        absent: dict[str, list[_Ticket]] = {}
        again: list[_Ticket] = []
        for ticket, answer in zip(batch, answers, strict=False):
            job = ticket.job
            result = _result(job, answer)
            refused = result.get("refused")
            if refused == "not_plain":
                ticket.job = without_row(job)
                again.append(ticket)
            elif refused == "absent":
                absent.setdefault(job.id, []).append(ticket)
            elif refused == "gap" and not job.last_try:
                self._hold_early(ticket)
            else:
                ticket.finish(result)
                if job.id in self._early:
                    self._retry_early(job.id, result.get("next_index"))
        # The script stops early when its jobs turn out to be more work than they weighed.
        self._put_back(again + batch[len(answers) :])
        if absent:
            self._opening.update(absent)
            self._tasks.spawn(self._open(absent))

    async def _call(self, group: int, jobs: list[Job]) -> list[Any]:
        request: list[Any] = []
        rows: list[str] = []
        apart: list[bytes | str] = []
        of_rows: list[str] = []
        of_others: set[str] = set()
        for job in jobs:
            if job.delta:
                own, channel = keys.of_row(job.id, job.delta["type"], self._backend.channel_suffix)
                request.append(job.id)
                rows.append(f"{channel}\0{job.row}")
                of_rows += own
                continue
            request.append(job.request(apart))
            of_others.update(keys.of_change(job.id))
            if job.relay:
                of_others.update(keys.of_open_turn(ids.scope_of(job.id)))
        script = scripts.WRITE if of_others else scripts.WRITE_ROWS
        reply = await self._backend.run(
            script, group, request, "".join(rows), *apart, keys=[*of_rows, *of_others]
        )
        return results_of(script, reply)

    async def _open(self, absent: Mapping[str, list[_Ticket]]) -> None:
        try:
            found = await self._restorer.look_up([tickets[0].job for tickets in absent.values()])
        except Exception as error:
            if len(absent) > 1 and not is_outage(error):
                # One record may be at fault, so each message is looked up alone.
                for message_id, tickets in absent.items():
                    await self._open({message_id: tickets})
                return
            for message_id in absent:
                for ticket in self._opening.pop(message_id):
                    ticket.fail(error)
            return
        async for message_id in paced(absent):
            self._opening[message_id] = self._prepared(self._opening[message_id], found)
        # They go back together, so that messages are created in the order they came (I4).
        self._put_back([ticket for each in absent for ticket in self._opening.pop(each)])

    def _prepared(self, tickets: list[_Ticket], found: Found) -> list[_Ticket]:
        """Refuse a message's jobs until one is able to create it. Those behind it will find it."""
        for place, ticket in enumerate(tickets):
            try:
                prepared = self._restorer.prepare(ticket.job, found)
            except Exception as error:
                ticket.fail(error)
                continue
            if isinstance(prepared, Job):
                ticket.job = prepared
                return tickets[place:]
            ticket.finish({"refused": prepared})
        return []

    def _hold_early(self, ticket: _Ticket) -> None:
        """W3: an early envelope waits a little for those before it."""
        loop = asyncio.get_running_loop()
        ticket.early_since = ticket.early_since or loop.time()
        if loop.time() - ticket.early_since >= _GAP_PATIENCE - _GAP_POLL:
            ticket.job = replace(ticket.job, last_try=True)
        ticket.timer = loop.call_later(_GAP_POLL, self._retry, ticket)
        self._early.setdefault(ticket.job.id, []).append(ticket)

    def _retry_early(self, message_id: str, next_index: int | None) -> None:
        for ticket in list(self._early[message_id]):
            if next_index is not None and (ticket.job.index or 0) <= next_index:
                self._retry(ticket)

    def _retry(self, ticket: _Ticket) -> None:
        if ticket.timer:
            ticket.timer.cancel()
        waiting = self._early[ticket.job.id]
        waiting.remove(ticket)
        if not waiting:
            del self._early[ticket.job.id]
        self._queue(ticket)


def _result(job: Job, answer: int | Result | Refusal) -> Result:
    if isinstance(answer, int):
        # The script gives a row only its seq, since the rest follows.
        return {"state": "running", "seq": answer, "next_index": (job.index or 0) + job.event_count}
    return {"refused": "error", "error": answer} if isinstance(answer, Refusal) else answer
