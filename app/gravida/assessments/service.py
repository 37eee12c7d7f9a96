"""The one service that appends to records, selects, assesses and logs, for every interface.

Requests that arrive together are scored as one array and committed together.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import islice

import sqlalchemy as sa
from starlette.concurrency import run_in_threadpool

from gravida.assessments import entries, idempotency
from gravida.assessments.cases import Case, select_for
from gravida.assessments.entries import Entry, Origin, Selected
from gravida.assessments.idempotency import IdempotencyKey
from gravida.assessments.models import ModelSource
from gravida.clinical.assess import Models
from gravida.clinical.guidelines import Guideline, find_guideline
from gravida.clinical.patient import Patient
from gravida.platform.batching import MicroBatcher
from gravida.platform.database import Database
from gravida.platform.errors import Unavailable
from gravida.records.filing import Filing, RecordBatch
from gravida.records.keeper import RecordKeeper

FEW = 50
"""More patients than this are assessed on a thread, and as columns where they can be."""
RECORDS_AT_A_TIME = 200
"""A batch that adds to records is committed in parts of this size, so that others get a turn."""
REPEATS_AT_A_TIME = 5
"""A part holds no more rows than this for one person, since each reads her whole record."""
TURN_SECONDS = 0.25
"""A transaction that has read records for this long takes up no further request."""
PATIENCE_SECONDS = 0.001
"""How long a group waits for the callers of the last one. A lone caller never waits."""

AlsoWrite = Callable[[sa.Connection, Entry], None]
Outcome = Sequence[Entry] | Exception | None
"""None for a request that must wait for the next transaction."""


@dataclass(slots=True, eq=False)
class _Request:
    origin: Origin
    models: Models
    guideline: Guideline
    retry: IdempotencyKey | None = None
    cases: Sequence[Case] = ()
    """Those of a request that reads records. The transaction selects and assesses them."""
    selected: Sequence[Selected] = ()
    entries: Sequence[Entry] = ()
    also_write: AlsoWrite | None = None


class AssessmentService:
    def __init__(
        self, database: Database, keeper: RecordKeeper, loaded_models: ModelSource
    ) -> None:
        self.keeper, self.clock, self.loaded_models = keeper, keeper.clock, loaded_models
        self._database = database
        self.batch_turns = asyncio.Semaphore(2)
        """A batch holds a turn while its rows are in memory, far larger than they were sent."""
        self._groups = MicroBatcher(self._answer_group, PATIENCE_SECONDS)

    def guideline(self, name: str | None = None) -> Guideline:
        """The named guideline, or the site's own."""
        own = self.keeper.guideline
        return own if name is None else find_guideline(name, own.practice)

    async def answer(
        self,
        patients: Sequence[Patient],
        origin: Origin,
        guideline: Guideline | None = None,
        models: Models | None = None,
        retry: IdempotencyKey | None = None,
    ) -> Sequence[Entry]:
        """Returns once the answers are committed to the log, and raises `Unavailable` if not."""
        guideline = guideline or self.keeper.guideline
        about = origin, models or self.loaded_models.usual.models, guideline
        if not (origin.uses_record and any("patient_id" in one.values for one in patients)):
            request = _Request(
                *about, retry, (), [Selected(one, origin, guideline) for one in patients]
            )
            if len(patients) > FEW:
                await run_in_threadpool(self._assess, [request])
            # Only a request that reads records is ever put off.
            return await self._groups.submit(request) or ()
        now, answers = self.clock.local(self.clock.now()), list[Entry]()
        for start, some in _in_parts(patients):
            cases = [Case.of(one, origin, now) for one in some]
            key = retry.of_part(start) if retry and start else retry
            answers += await self._submit(_Request(*about, key, cases=cases))
        return answers

    async def commit(
        self, made: Sequence[Entry], origin: Origin, retry: IdempotencyKey | None
    ) -> Sequence[Entry]:
        """Log answers that touch no record. For a repeat, the first ones are returned instead."""
        usual = self.loaded_models.usual.models, self.guideline()
        return await self._submit(_Request(origin, *usual, retry, entries=made))

    async def answer_chart(
        self,
        case: Case,
        origin: Origin,
        guideline: Guideline | None = None,
        also_write: AlsoWrite | None = None,
    ) -> Entry:
        """Answer from dated observations. `also_write` runs in the transaction that logs it."""
        request = _Request(origin, self.loaded_models.usual.models, guideline or self.guideline())
        request.also_write = also_write
        if origin.uses_record and case.arrival.patient_id:
            request.cases = [case]
        else:
            alone = partial(select_for, case, None, origin, request.guideline, self.clock.today())
            request.selected = [await run_in_threadpool(alone)]
        [entry] = await self._submit(request)
        return entry

    async def _submit(self, request: _Request) -> Sequence[Entry]:
        while (answers := await self._groups.submit(request)) is None:
            pass
        return answers

    def log(self, connection: sa.Connection, selected: Sequence[Selected]) -> list[Entry]:
        """Assess and log within a transaction that the caller owns, as HL7's does."""
        models = self.loaded_models.usual.models
        requests = [_Request(one.origin, models, one.guideline, selected=[one]) for one in selected]
        self._assess(requests)
        made = [request.entries[0] for request in requests]
        entries.write(connection, made)
        return made

    async def _answer_group(self, requests: list[_Request]) -> list[Outcome]:
        try:
            self._assess([one for one in requests if not (one.cases or one.entries)])
            if any(one.retry or one.cases or one.also_write for one in requests):
                return await self._database.write_soon(partial(self._commit, requests))
            await entries.commit(self._database, [e for one in requests for e in one.entries])
            return [one.entries for one in requests]
        except Unavailable:
            raise
        except Exception as error:
            if len(requests) == 1:
                return [error]
            # One request's fault must not be its neighbours'.
            return [(await self._answer_group([one]))[0] for one in requests]

    def _assess(self, requests: list[_Request]) -> None:
        """Those that share their models and guideline are assessed as one array."""
        alike: dict[tuple[Models, Guideline], list[_Request]] = defaultdict(list)
        for request in requests:
            alike[request.models, request.guideline].append(request)
        for (models, _), group in alike.items():
            selected = [one for request in group for one in request.selected]
            made = iter(entries.prepare(selected, models, self.clock.now()))
            for request in group:
                request.entries = list(islice(made, len(request.selected)))

    def _commit(self, requests: list[_Request], connection: sa.Connection) -> list[Outcome]:
        outcomes = self._file_and_log(requests, connection)
        for request, outcome in zip(requests, outcomes, strict=True):
            # By now her tasks have been rebuilt, so it may read them.
            if request.also_write and isinstance(outcome, Sequence):
                request.also_write(connection, outcome[0])
        return outcomes

    def _file_and_log(self, requests: list[_Request], connection: sa.Connection) -> list[Outcome]:
        if not any(one.cases for one in requests):
            return _log(connection, requests)
        until = time.monotonic() + TURN_SECONDS
        with self.keeper.changing(connection) as batch:
            waiting = deque(one for one in _first_tries(connection, requests) if one.cases)
            batch.load([case.arrival for one in waiting for case in one.cases])
            today = self.clock.day_of(batch.now)
            filing: list[_Request] = []
            while waiting and not (filing and time.monotonic() > until):
                filing.append(one := waiting.popleft())
                one.selected = [
                    select_for(case, _file(batch, case, today), one.origin, one.guideline, today)
                    for case in one.cases
                ]
            self._assess(filing)
            batch.write()
            # A retry waits with the request whose key it has.
            keys = {one.retry.key_digest for one in waiting if one.retry}
            later = {*waiting, *(r for r in requests if r.retry and r.retry.key_digest in keys)}
            outcomes = iter(_log(connection, [one for one in requests if one not in later]))
            return [None if one in later else next(outcomes) for one in requests]


def _file(batch: RecordBatch, case: Case, today: date) -> Filing | None:
    filing = batch.add(case.arrival)
    if filing and case.as_of and case.as_of.toordinal() < today.toordinal():
        # Even if it adds nothing, an answer about an earlier day may have an outcome already.
        batch.changed[filing.record.id] = filing.record
    return filing


def _in_parts(patients: Sequence[Patient]) -> Iterator[tuple[int, Sequence[Patient]]]:
    """Each part with its first row. They depend only on the rows, so a retry has the same."""
    start, counts = 0, dict[str, int]()
    for place, patient in enumerate(patients):
        id = patient.values.get("patient_id")
        if place - start == RECORDS_AT_A_TIME or (id and counts.get(id) == REPEATS_AT_A_TIME):
            yield start, patients[start:place]
            start, counts = place, {}
        if id:
            counts[id] = counts.get(id, 0) + 1
    yield start, patients[start:]


def _first_tries(connection: sa.Connection, requests: list[_Request]) -> list[_Request]:
    """A request that is sent again under its key must add nothing to a record."""
    used = idempotency.used(connection, [one.retry for one in requests if one.retry])
    first = []
    for request in requests:
        if not (request.retry and request.retry.key_digest in used):
            first.append(request)
            used |= {request.retry.key_digest} if request.retry else set()
    return first


def _log(connection: sa.Connection, requests: list[_Request]) -> list[Outcome]:
    # Keys are claimed in order, so that two servers cannot each hold one that the other wants.
    keyed = sorted(
        (one.retry.key_digest, n, one.retry) for n, one in enumerate(requests) if one.retry
    )
    repeats = {
        place: retry
        for _, place, retry in keyed
        if not idempotency.claim(connection, retry, requests[place].entries)
    }
    fresh = [one for place, one in enumerate(requests) if place not in repeats]
    entries.write(connection, [entry for one in fresh for entry in one.entries])
    return [
        idempotency.first_answers(connection, repeats[place]) if place in repeats else one.entries
        for place, one in enumerate(requests)
    ]
