"""Women who were advised a test whose task is still open."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import Query
from pydantic import BaseModel, Field

from gravida.assessments.entries import read_answer
from gravida.assessments.tables import predictions
from gravida.auth import audit
from gravida.auth.principal import Principal
from gravida.auth.roles import Clinician, api_router
from gravida.clinical.answer import Answer
from gravida.clinical.task import TEST_KINDS
from gravida.platform.bodies import Body, Name
from gravida.platform.clock import Clock
from gravida.platform.database import Database
from gravida.platform.ids import first_id_at
from gravida.platform.prepared import KEYS, PreparedQuery
from gravida.platform.services import Db
from gravida.records import store
from gravida.records.routes import Keeper
from gravida.records.tables import submissions
from gravida.records.task_list import has_fallen_due
from gravida.records.task_tables import tasks

TESTS = ("ogtt", "test", "confirm")
"""The actions that advise a test."""
MOST_EXAMINED = 1500
"""One call looks at no more advice than this, so its time does not grow with the log."""

# SQLite uses a partial index only for a query that repeats its condition word for word.
_ADVISES_TEST = sa.text(f"action IN {TESTS} AND live AND patient_id IS NOT NULL")
sa.Index(
    "ix_predictions_advised_tests",
    predictions.c.id,
    sqlite_where=_ADVISES_TEST,
    postgresql_where=_ADVISES_TEST,
)

# An answer that is in conflict with a record may be another woman's.
_IS_HERS = (submissions.c.id == predictions.c.submission_id) & submissions.c.conflict_id.is_(None)

Row = sa.Row[*tuple[Any, ...]]

router = api_router("Log")


class Search(Body):
    days: int = Field(14, ge=0, le=3650, description="A test is overdue after this many days.")
    cursor: Name | None = None
    limit: int = Field(25, ge=1, le=1000)


class Overdue(BaseModel):
    answer: Answer
    first_advised_at: datetime
    """Advice that is given again does not restart the clock."""
    days_waiting: int


class OverduePage(BaseModel):
    items: list[Overdue]
    next_cursor: str | None
    """Present while older advice has not been looked at, even if `items` is short or empty."""
    checked_back_to: datetime | None


def overdue(database: Database, clock: Clock, caller: Principal, search: Search) -> OverduePage:
    """Each woman once, at her latest overdue advice; the newest first."""
    moment = clock.now()
    due = first_id_at(moment - timedelta(days=search.days))
    page = OverduePage(items=[], next_cursor=None, checked_back_to=None)
    with database.read() as connection:
        rows = _advice(connection, min(due, search.cursor or due))
        since = _due_since(connection, {row.record_id for row in rows if row.record_id}, clock)

        @cache
        def advised(record_id: str) -> tuple[str, str]:
            return _first_and_last(connection, record_id, since[record_id], due)

        for examined, row in enumerate(rows):
            if len(page.items) == search.limit or examined == MOST_EXAMINED:
                break
            page.next_cursor, page.checked_back_to = row.id, row.created_at
            if row.record_id in since and advised(row.record_id)[1] == row.id:
                page.items.append(_item(connection, row.id, advised(row.record_id)[0], moment))
        else:
            page.next_cursor = page.checked_back_to = None
    with database.write() as connection:
        ids = [item.answer["id"] for item in page.items]
        audit.record(connection, caller, "follow_up.listed", f"{len(ids)} answers", ids=ids)
    return page


def _advice(connection: sa.Connection, before: str) -> Sequence[Row]:
    """Answers that advised a test, newest first, each with the record that holds it now."""
    c = predictions.c
    holder = sa.select(submissions.c.record_id).where(_IS_HERS).scalar_subquery()
    query = sa.select(c.id, c.created_at, holder.label("record_id"))
    query = query.where(_ADVISES_TEST, c.id < before).order_by(c.id.desc())
    return connection.execute(query.limit(MOST_EXAMINED + 1)).all()


@lru_cache(maxsize=1)
def _first_due(today: date) -> PreparedQuery:
    query = sa.select(tasks.c.record_id, sa.func.min(tasks.c.due_from)).where(
        tasks.c.record_id.in_(KEYS), tasks.c.kind.in_(TEST_KINDS), has_fallen_due(today)
    )
    return PreparedQuery(query.group_by(tasks.c.record_id))


def _due_since(connection: sa.Connection, record_ids: set[str], clock: Clock) -> dict[str, str]:
    """For each record with a test that is due, the first id that advice about it can have."""
    found = _first_due(clock.today()).rows_for(connection, record_ids)
    return {id: first_id_at(clock.start_of(date.fromordinal(max(day, 2)))) for id, day in found}


def _first_and_last(
    connection: sa.Connection, record_id: str, since: str, before: str
) -> tuple[str, str]:
    c = predictions.c
    hers = c.record_id.in_(store.member_ids(connection, record_id)) & c.record_id.is_not(None)
    query = sa.select(c.id).where(hers, c.id >= since, c.id < before, c.action.in_(TESTS), c.live)
    ids = connection.scalars(query.where(sa.exists().where(_IS_HERS))).all()
    return min(ids, default=""), max(ids, default="")


def _item(connection: sa.Connection, latest: str, first: str, moment: datetime) -> Overdue:
    query = sa.select(predictions.c.created_at, predictions.c.answer).order_by(predictions.c.id)
    rows = connection.execute(query.where(predictions.c.id.in_((first, latest)))).all()
    return Overdue(
        answer=read_answer(rows[-1].answer),
        first_advised_at=rows[0].created_at,
        days_waiting=(moment - rows[0].created_at).days,
    )


@router.get("/follow-up")
def list_overdue(
    caller: Clinician, database: Db, keeper: Keeper, query: Annotated[Search, Query()]
) -> OverduePage:
    """Women whose advised test is overdue. Pass `next_cursor` as `cursor` for older advice."""
    return overdue(database, keeper.clock, caller, query)
