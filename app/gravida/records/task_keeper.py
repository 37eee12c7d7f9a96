"""Keeping the stored tasks in step with the records that they follow from."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from gravida.clinical.pathway import tests_everyone
from gravida.clinical.pregnancy_tasks import Offers, offers_in_pregnancy
from gravida.clinical.review_tasks import (
    CRITICAL_IN_CONFLICT,
    NOT_WORKED_OUT,
    conflict_reviews,
    review_by_hand,
)
from gravida.clinical.risk import ModelVersion
from gravida.clinical.severity import SAME_DAY
from gravida.clinical.task import NEVER, RETEST, Closure, Task, none_closed
from gravida.clinical.tasks import tasks_of
from gravida.clinical.timeline import Timeline
from gravida.platform.database import Database, insert_many, lock
from gravida.platform.errors import Outage
from gravida.platform.ids import new_ids
from gravida.platform.prepared import KEYS, PreparedChange, PreparedQuery
from gravida.platform.problems import log_fault
from gravida.records import store
from gravida.records.keeper import RecordKeeper
from gravida.records.record import Record, current_versions
from gravida.records.tables import LOCK, records
from gravida.records.task_tables import UNFINISHED, task_rules, tasks

RULES_VERSION = 3
"""Raise it when a release changes what follows from a record, and sites will rebuild theirs."""
RECORDS_AT_A_TIME = 200

_DERIVED = (*Task._fields[:-1], "rank")
_HELD = ("id", "record_id", "home_id", "closed_on", "closed_reason", "worked_at")
_OF_RECORDS = PreparedQuery(
    sa.select(*tasks.c[(*_HELD, *_DERIVED)]).where(tasks.c.record_id.in_(KEYS))
)
_UPDATE = PreparedChange(tasks.update().where(tasks.c.id == sa.bindparam("task_id")))
_DELETE = PreparedChange(tasks.delete().where(tasks.c.id == sa.bindparam("task_id")))
_closed_on = attrgetter("closed_on")
_REOPENED = dict.fromkeys(("closed_on", "closed_reason", "remind_on"))
_OWN_REVIEWS = frozenset((CRITICAL_IN_CONFLICT, NOT_WORKED_OUT))
"""Reviews that are never the same task as one of her own results on that day."""


class Rebuilt(NamedTuple):
    """A record that has changed, with all that was worked out from it."""

    record: Record
    timeline: Timeline
    tasks: list[tuple[Task, Closure | None]]


_Stored = Any
"""A task's row: the columns `_HELD`, and then `_DERIVED`."""


class TaskKeeper:
    def __init__(self, keeper: RecordKeeper, model: Callable[[], ModelVersion | None]) -> None:
        """`model` gives the active model for pregnancy. From now on, `keeper` rebuilds tasks."""
        self.keeper, self._model = keeper, model
        self.watchers: list[Callable[[sa.Connection, Sequence[Rebuilt]], None]] = []
        """What else follows from records. They are told at every rebuild, of one or of all."""
        self._built_with: str | None = None
        keeper.watchers.append(self.rebuild)

    def rebuild(self, connection: sa.Connection, changed: Sequence[Record]) -> None:
        """The caller holds the records' lock.

        A fault in working out one record must not lose her result, nor anyone else's. What is
        stored of her then stays as it was, and a review asks someone to look at her record.
        """
        try:
            self._rebuild(connection, changed)
        except (Outage, sa.exc.DBAPIError, connection.dialect.loaded_dbapi.Error):
            raise  # The transaction cannot go on.
        except Exception as error:
            if len(changed) > 1:
                for record in changed:
                    record.is_new = False  # Some of what follows from it may be stored by now.
                    self.rebuild(connection, [record])
            else:
                log_fault(error)
                self._ask_for_review(connection, changed[0])

    def _ask_for_review(self, connection: sa.Connection, record: Record) -> None:
        """Once, until someone closes it. The next rebuild that works removes it."""
        hers = (tasks.c.record_id == record.id) & (tasks.c.because == NOT_WORKED_OUT)
        asked = sa.exists().where(hers, UNFINISHED, tasks.c.starts_on < NEVER)
        if record.filed and not connection.scalar(sa.select(asked)):
            review = review_by_hand(self.keeper.clock.today().toordinal())
            self._insert(connection, [(record.id, record.id, *_values(review))])

    def _insert(self, connection: sa.Connection, new: list[tuple[Any, ...]]) -> None:
        ids = new_ids(self.keeper.clock.now(), len(new))
        made = [(id, *row) for id, row in zip(ids, new, strict=True)]
        insert_many(connection, tasks, made, (*_HELD[:3], *_DERIVED))

    def _rebuild(self, connection: sa.Connection, changed: Sequence[Record]) -> None:
        """Only rows that differ are written, so it is safe to repeat."""
        held = _stored(connection, changed)
        new: list[tuple[Any, ...]] = []
        updates: list[dict[str, Any]] = []
        reopened, gone = [], []
        rebuilt = self._work_out_all(changed, held)
        for record, _, found in rebuilt:
            rows = held.get(record.id, [])
            for task, _ in found:
                values = _values(task)
                if not rows or (row := _match(rows, task)) is None:
                    new.append((record.id, record.id, *values))
                    continue
                rows.remove(row)
                if row.record_id != record.id or row[len(_HELD) :] != values:
                    named = dict(zip(_DERIVED, values, strict=True))
                    updates.append({"task_id": row.id, "record_id": record.id, **named})
                if row.worked_at and not _has_grounds_of(row, task):
                    reopened.append({"task_id": row.id, **_REOPENED})
            for row in rows:
                if not row.worked_at:
                    gone.append({"task_id": row.id})
                elif (row.record_id, row.starts_on) != (record.id, NEVER):
                    # Out of sight, it keeps people's work in case the task comes back.
                    named = dict(zip(_DERIVED, row[len(_HELD) :], strict=True))
                    named["starts_on"] = NEVER
                    updates.append({"task_id": row.id, "record_id": record.id, **named})
        for statement, parameters in ((_DELETE, gone), (_UPDATE, updates), (_UPDATE, reopened)):
            statement.run(connection, parameters)
        if new:
            self._insert(connection, new)
        for watcher in self.watchers:
            watcher(connection, rebuilt)

    def rebuild_all(self, database: Database) -> None:
        """Rebuild every record's tasks, a few records to a transaction. It is safe to repeat."""
        _mark(database)
        model = self._model_name()
        for _ in self._in_turns(database):
            pass
        _mark(database, self._rules(), model)

    def rebuild_if_stale(self, database: Database) -> None:
        """Rebuild them all, unless they were built under the site's present rules."""
        with database.read() as connection:
            marks = set(connection.scalars(sa.select(task_rules.c.rules)))
        model = self._model_name()
        if self._rules() not in marks:
            self.rebuild_all(database)
        elif model not in marks:
            return
        self._built_with = model

    def following_model(self, database: Database) -> Iterator[None]:
        """Rebuild them all if another model has become active, pausing after each transaction.

        Each process does so, since until it loaded the new model it was writing with the old.
        """
        model = self._model_name()
        if model in (None, self._built_with):
            return
        self._built_with = None
        _mark(database, self._rules())
        for _ in self._in_turns(database):
            yield
            if self._model_name() != model:
                return
        _mark(database, self._rules(), model)
        self._built_with = model

    def _in_turns(self, database: Database) -> Iterator[None]:
        """The newest records come first, since most who are pregnant now are among them."""
        newest = sa.select(records.c.id).order_by(records.c.id.desc()).limit(RECORDS_AT_A_TIME)
        some = newest
        while True:
            with database.write() as connection:
                lock(connection, LOCK)
                if not (ids := connection.scalars(some).all()):
                    return
                self.rebuild(connection, list(store.load(connection, ids).values()))
            some = newest.where(records.c.id < ids[-1])
            yield

    def _model_name(self) -> str | None:
        """None where everyone is tested, so that no task rests on a model."""
        if tests_everyone(self.keeper.guideline):
            return None
        model = self._model()
        return f"model {model.name} {model.number}" if model else "no model"

    def _rules(self) -> str:
        guideline = self.keeper.guideline
        return " ".join(map(str, (RULES_VERSION, guideline.name, *guideline.practice)))

    def _work_out_all(
        self, changed: Sequence[Record], held: dict[str, list[_Stored]]
    ) -> list[Rebuilt]:
        model, today = self._model(), self.keeper.clock.today()
        timelines = [self.keeper.timeline(record, today) for record in changed]
        each = zip(changed, timelines, offers_in_pregnancy(timelines, model), strict=True)
        return [
            _work_out(one, timeline, offers, held.get(one.id)) for one, timeline, offers in each
        ]


def _work_out(
    record: Record, timeline: Timeline, offers: list[Offers], rows: list[_Stored] | None
) -> Rebuilt:
    closed = partial(_closure, rows) if rows and any(map(_closed_on, rows)) else none_closed
    found = tasks_of(timeline, None, closed, offers) if record.filed else []
    if held := [one for one in record.filed if one.conflict_id]:
        sent = current_versions(held)
        found += conflict_reviews(Timeline(sent, timeline.guideline, timeline.today))
    return Rebuilt(record, timeline, [(task, closed(task)) for task in found])


def _mark(database: Database, *built_under: str | None) -> None:
    with database.write() as connection:
        lock(connection, LOCK)
        connection.execute(task_rules.delete())
        for one in filter(None, built_under):
            connection.execute(task_rules.insert(), {"rules": one})


def _values(task: Task) -> tuple[Any, ...]:
    """In the order of `_DERIVED`."""
    *plain, because, unanswered, is_dated, severity, grounds, _ = task
    lists = ",".join(because), ",".join(unanswered)
    return (*plain, *lists, is_dated, severity, ",".join(grounds), task.rank)


def _is_for(row: _Stored, task: Task) -> bool:
    """A review that waits for context is never the one for a grave value of that day."""
    if row.kind != task.kind or not task.is_about(row.about):
        return False
    if row.because in _OWN_REVIEWS or not _OWN_REVIEWS.isdisjoint(task.because):
        return task.because == (row.because,)
    is_as_grave = (row.severity in SAME_DAY) == (task.severity in SAME_DAY)
    return is_as_grave and bool(row.grounds.startswith(RETEST) == (RETEST in task.grounds))


def _has_grounds_of(row: _Stored, task: Task) -> bool:
    return set(task.grounds) <= set(row.grounds.split(","))


def _match(rows: list[_Stored], task: Task) -> _Stored | None:
    """The stored row that is this task. Of two after a merge, one that people have worked on."""
    found = [row for row in rows if _is_for(row, task)]
    if len(found) > 1:
        found.sort(key=lambda row: (not row.worked_at, abs(row.about - task.about), row.id))
    return found[0] if found else None


def _closure(rows: list[_Stored], task: Task) -> Closure | None:
    row = _match(rows, task)
    if row and row.closed_on and row.closed_reason and _has_grounds_of(row, task):
        return Closure(row.closed_on, row.closed_reason)
    return None


def _stored(connection: sa.Connection, changed: Sequence[Record]) -> dict[str, list[_Stored]]:
    """Their stored tasks, by the record that has them after any merge or unmerge."""
    is_whole = {record.id: bool(record.identifiers) for record in changed}
    found: dict[str, list[_Stored]] = defaultdict(list)
    known = [record.id for record in changed if not record.is_new]
    for row in _OF_RECORDS.rows_for(connection, known):
        holder = row.home_id if is_whole.get(row.home_id) else row.record_id
        found[holder if is_whole[holder] else store.surviving_id(connection, holder)].append(row)
    return found
