"""Reading stored tasks. A status is a question about dates, so nothing has to set it."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from gravida.clinical.answer import Severity, Test
from gravida.clinical.task import NEVER, CloseReason, Task, TaskKind, TaskStatus
from gravida.platform.bodies import Name
from gravida.platform.errors import NotFound
from gravida.platform.paging import Page, PageQuery, read_page
from gravida.platform.prepared import KEYS, PreparedQuery
from gravida.records import store
from gravida.records.task_tables import UNFINISHED, task_events, tasks

_LISTS = ("because", "unanswered", "grounds")
_OF_RECORD = (
    sa.select(tasks)
    .where(tasks.c.record_id == sa.bindparam("record_id"))
    .order_by(tasks.c.due_by, tasks.c.id)
)
_EVENTS = PreparedQuery(
    sa.select(*task_events.c["task_id", "at", "by", "what", "result", "note"])
    .where(task_events.c.task_id.in_(KEYS))
    .order_by(task_events.c.id)
)


class TaskEvent(BaseModel):
    at: datetime
    by: str
    what: Literal["contact", "closed", "reopened"]
    result: str | None = Field(description="How a contact went, or why the task was closed.")
    note: str | None


class TaskView(BaseModel):
    id: str
    record_id: str
    kind: TaskKind
    status: TaskStatus
    test: Test | None
    due_from: date | None
    due_by: date | None = Field(description="Null where the dates cannot be known.")
    because: list[str]
    unanswered: list[str] = Field(description="The fields that could settle whether it is needed.")
    severity: Severity
    done_on: date | None
    owner: str | None
    remind_on: date | None
    closed_reason: CloseReason | None
    history: list[TaskEvent] = Field(description="Contacts and closings, the oldest first.")

    @property
    def contacts(self) -> list[TaskEvent]:
        return [event for event in self.history if event.what == "contact"]


class TaskQuery(PageQuery):
    record_id: Name | None = None
    kind: TaskKind | None = None
    status: TaskStatus | None = None


def exists(today: date) -> sa.ColumnElement[bool]:
    return tasks.c.starts_on <= today.toordinal()


def is_open(today: date) -> sa.ColumnElement[bool]:
    """Upcoming, due or overdue."""
    return UNFINISHED & exists(today) & (tasks.c.lapses_on > today.toordinal())


def has_fallen_due(today: date) -> sa.ColumnElement[bool]:
    """Due or overdue."""
    return is_open(today) & (tasks.c.due_from <= today.toordinal())


def has_status(status: TaskStatus, today: date) -> sa.ColumnElement[bool]:
    """`Task.status`, as a condition that can use an index."""
    c, day = tasks.c, today.toordinal()
    return {
        "done": exists(today) & c.done_on.is_not(None),
        "closed": exists(today) & c.done_on.is_(None) & c.closed_on.is_not(None),
        "lapsed": exists(today) & UNFINISHED & (c.lapses_on <= day),
        "upcoming": is_open(today) & (c.due_from > day) & (c.due_by > day),
        "due": has_fallen_due(today) & (c.due_by >= day),
        "overdue": has_fallen_due(today) & (c.due_by < day),
    }[status]


def task_of(row: sa.Row[Any]) -> Task:
    held = row._mapping
    values: dict[str, Any] = {name: held[name] for name in Task._fields[:-1]}
    for name in _LISTS:
        values[name] = tuple(filter(None, held[name].split(",")))
    return Task(**values)


def views(connection: sa.Connection, rows: Sequence[sa.Row[Any]], today: date) -> list[TaskView]:
    """Rows of `tasks` that exist on that day, each with its history."""
    history: dict[str, list[TaskEvent]] = defaultdict(list)
    for id, *event in _EVENTS.rows_for(connection, [r.id for r in rows if r.worked_at]):
        history[id].append(TaskEvent(**dict(zip(TaskEvent.model_fields, event, strict=True))))
    return [_view(row, history[row.id], today) for row in rows]


def _view(row: sa.Row[Any], history: list[TaskEvent], today: date) -> TaskView:
    task = task_of(row)
    status = task.status(today, row.closed_on is not None)
    assert status
    is_late = (task.done_on or row.closed_on or today.toordinal()) > task.due_by
    return TaskView(
        id=row.id,
        record_id=row.record_id,
        kind=task.kind,
        status=status,
        test=task.late_test if is_late else task.test,
        due_from=_date(task.due_from) if task.is_dated else None,
        due_by=_date(task.due_by) if task.is_dated else None,
        because=list(task.because),
        unanswered=list(task.unanswered),
        severity=task.severity,
        done_on=_date(task.done_on),
        owner=row.owner,
        remind_on=_date(row.remind_on),
        closed_reason=row.closed_reason,
        history=history,
    )


def _date(day: int | None) -> date | None:
    return date.fromordinal(day) if day and 0 < day < NEVER else None


def get(connection: sa.Connection, id: str, today: date) -> TaskView:
    rows = connection.execute(sa.select(tasks).where(tasks.c.id == id, exists(today))).all()
    if not rows:
        raise NotFound(f"There is no task {id[:40]!r}.", plain="There is no such task now.")
    return views(connection, rows, today)[0]


def of_record(connection: sa.Connection, record_id: str, today: date) -> list[TaskView]:
    """Hers, finished or not, by due date. The record is one that has not been merged away."""
    rows = connection.execute(_OF_RECORD, {"record_id": record_id}).all()
    return views(connection, [row for row in rows if row.starts_on <= today.toordinal()], today)


def due(connection: sa.Connection, record_id: str, today: date) -> list[TaskView]:
    """Those of hers that are due or overdue, the most urgent first."""
    rows = connection.execute(_OF_RECORD, {"record_id": record_id}).all()
    rows = [r for r in rows if task_of(r).status(today, bool(r.closed_on)) in ("due", "overdue")]
    return views(connection, sorted(rows, key=lambda row: row.rank), today)


def page(connection: sa.Connection, asked: TaskQuery, today: date) -> Page[TaskView]:
    """By due date, the earliest first."""
    query = sa.select(tasks)
    query = query.where(has_status(asked.status, today) if asked.status else exists(today))
    if asked.record_id:
        try:
            query = query.where(
                tasks.c.record_id == store.surviving_id(connection, asked.record_id)
            )
        except NotFound:
            return Page(items=[], next_cursor=None)
    if asked.kind:
        query = query.where(tasks.c.kind == asked.kind)
    rows = read_page(connection, query, [tasks.c.due_by, tasks.c.id], asked, lambda row: row)
    return Page(items=views(connection, rows.items, today), next_cursor=rows.next_cursor)
