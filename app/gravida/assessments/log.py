"""Reading the log, and attaching outcomes to it. Every read is audited."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, cast

import orjson
import sqlalchemy as sa
from pydantic import AfterValidator, BaseModel, ConfigDict
from typing_extensions import TypedDict

from gravida.assessments.entries import read_answer
from gravida.assessments.tables import outcomes, predictions, withdrawals
from gravida.auth import audit
from gravida.auth.principal import Principal, Role
from gravida.clinical.answer import Action, Answer, Finding
from gravida.platform.bodies import Name
from gravida.platform.database import Database, now, upsert
from gravida.platform.errors import NotFound
from gravida.platform.ids import first_id_at
from gravida.platform.paging import Page, PageQuery, read_page
from gravida.platform.prepared import KEYS, PreparedQuery
from gravida.records import store
from gravida.records.erasure import all_of_her
from gravida.records.merging import are_alike
from gravida.records.tables import submissions
from gravida.scoring.names import ModelName, VersionNumber

Instant = Annotated[
    datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))
]
"""A date or time. Without a zone it is in UTC."""

_BY_MODEL = ("model", "version", "live")
"""IS TRUE keeps a search from their index, by which it would read and sort every such answer."""

OUTCOME = (
    sa.select(outcomes.c.outcome)
    .where(outcomes.c.prediction_id == predictions.c.id)
    .scalar_subquery()
    .label("outcome")
)
"""A prediction's outcome, or null.

With a join instead, SQLite sorts every match to find a page, and PostgreSQL reads every outcome.
"""

_DERIVED = (
    sa.select(outcomes.c.derived)
    .where(outcomes.c.prediction_id == predictions.c.id)
    .scalar_subquery()
    .label("outcome_derived")
)
SUPERSEDED = predictions.c.answer.contains('"superseded":true').label("superseded")
"""Its own results settled what its risk was of. A quote in anyone's text is escaped in JSON."""

_IS_HELD = sa.exists().where(
    submissions.c.id == predictions.c.submission_id, submissions.c.conflict_id.is_not(None)
)
"""An identity conflict keeps the answer out of its record: it may be someone else's."""
_WITHDRAWALS = PreparedQuery(
    sa.select(*withdrawals.c["prediction_id", "withdrawn_at", "withdrawn_by", "reason"]).where(
        withdrawals.c.prediction_id.in_(KEYS)
    )
)

_VOID = PreparedQuery(
    sa.select(submissions.c.id).where(submissions.c.id.in_(KEYS), submissions.c.void.is_not(None))
)


class Withdrawn(TypedDict):
    withdrawn_at: datetime
    withdrawn_by: str
    reason: str


class Logged(Answer):
    """An answer with what it was made from, and what came of it."""

    inputs: dict[str, Any]
    provenance: dict[str, Any] | None
    caller: str
    source: str
    live: bool
    outcome: bool | None
    outcome_source: Literal["record", "person"] | None
    withdrawal: Withdrawn | None
    """Set if it was entered in error. The rest is as it was sent, and is not to be acted on."""


class Filter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    patient_id: Name | None = None
    model: ModelName | None = None
    version: VersionNumber | None = None
    finding: Finding | None = None
    action: Action | None = None
    source: Name | None = None
    live: bool | None = None
    since: Instant | None = None
    until: Instant | None = None
    has_outcome: bool | None = None


def in_period(since: datetime | None, until: datetime | None) -> sa.ColumnElement[bool]:
    return sa.and_(
        predictions.c.id >= first_id_at(since) if since else sa.true(),
        predictions.c.id < first_id_at(until) if until else sa.true(),
    )


def select(wanted: Filter) -> sa.Select[Any]:
    """The rows that match, each with its `outcome`, in no order."""
    query = sa.select(predictions, OUTCOME, _DERIVED)
    for name, value in wanted:
        if value is not None and name in predictions.c:
            matches = predictions.c[name] == value
            query = query.where(matches.is_(sa.true()) if name in _BY_MODEL else matches)
    query = query.where(in_period(wanted.since, wanted.until))
    if wanted.has_outcome is not None:
        recorded = sa.exists().where(outcomes.c.prediction_id == predictions.c.id)
        query = query.where(recorded if wanted.has_outcome else ~recorded)
    return query


def select_ids(connection: sa.Connection, wanted: Filter) -> sa.Select[Any]:
    """The ids that match, which an index alone can give. Her other identifiers count too."""
    anyone = select(wanted.model_copy(update={"patient_id": None}))
    anyone = anyone.with_only_columns(predictions.c.id)
    if wanted.patient_id is None:
        return anyone
    found = list(store.load(connection, store.search(connection, wanted.patient_id)).values())
    # A bare number can also be a sender's own number for someone else.
    hers = [one for one in found if one is found[0] or are_alike(one, found[0])]
    record_ids, patient_ids, _ = all_of_her(connection, wanted.patient_id, hers)
    is_named = predictions.c.patient_id.in_({wanted.patient_id, *patient_ids})
    return anyone.where(is_named | predictions.c.record_id.in_(record_ids))


def in_record(connection: sa.Connection, record_id: str) -> sa.ColumnElement[bool]:
    members = store.member_ids(connection, store.surviving_id(connection, record_id))
    return predictions.c.record_id.in_(members) & ~_IS_HELD


def record_ids(connection: sa.Connection, ids: Collection[str]) -> dict[str, str]:
    """The record that each of these answers was filed in, for those that are in one."""
    query = sa.select(*predictions.c["id", "record_id"]).where(
        predictions.c.id.in_(ids), predictions.c.record_id.is_not(None), ~_IS_HELD
    )
    return dict(connection.execute(query).all())


def one_for_each_woman(connection: sa.Connection, rows: Sequence[Any]) -> list[Any]:
    """Of the answers in one record, or in those that were merged with it, the last row."""
    merged = store.survivors(connection, {row.record_id for row in rows if row.record_id})
    return list({merged.get(row.record_id, row.record_id) or row.id: row for row in rows}.values())


def as_logged(
    connection: sa.Connection, rows: Sequence[sa.Row[*tuple[Any, ...]]], whole: bool = True
) -> list[Logged]:
    """Without `whole`, they tell nothing that comes from what others sent about her."""
    found = _WITHDRAWALS.rows_for(connection, [row.id for row in rows if not row.live])
    withdrawn = {
        id: Withdrawn(withdrawn_at=at, withdrawn_by=by, reason=why) for id, at, by, why in found
    }
    answers = [_logged(row, withdrawn.get(row.id), whole) for row in rows]
    if not whole:
        # What others send can replace a laboratory's reading, so `live` goes by its own results.
        filed = [(row, one) for row, one in zip(rows, answers, strict=True) if row.submission_id]
        keys = [row.submission_id for row, _ in filed]
        void = {id for (id,) in _VOID.rows_for(connection, keys)}
        for row, answer in filed:
            answer["live"] = row.submission_id not in void and row.id not in withdrawn
    return answers


def _logged(row: sa.Row[*tuple[Any, ...]], withdrawal: Withdrawn | None, whole: bool) -> Logged:
    known = row.outcome is not None and (whole or not row.outcome_derived)
    about = {
        "inputs": orjson.loads(row.inputs),
        "provenance": row.provenance and orjson.loads(row.provenance),
        "caller": row.caller,
        "source": row.source,
        "live": row.live,
        "outcome": row.outcome if known else None,
        "outcome_source": ("record" if row.outcome_derived else "person") if known else None,
        "withdrawal": withdrawal,
    }
    return cast(Logged, {**read_answer(row.answer), **about})


def _visible_to(caller: Principal) -> sa.ColumnElement[bool]:
    return sa.true() if caller.has(Role.CLINICIAN) else predictions.c.caller_id == caller.id


def _not_found(id: str) -> NotFound:
    cause = f"There is no prediction {id[:40]!r}. A client sees only its own."
    return NotFound(cause, plain="There is no such answer. It may have been erased.")


def visible_row(connection: sa.Connection, caller: Principal, id: str) -> sa.Row[*tuple[Any, ...]]:
    query = select(Filter()).where(predictions.c.id == id, _visible_to(caller))
    if (row := connection.execute(query).first()) is None:
        raise _not_found(id)
    return row


def get(database: Database, caller: Principal, id: str) -> Logged:
    with database.write() as connection:
        row = visible_row(connection, caller, id)
        audit.record(connection, caller, "prediction.read", id)
        return as_logged(connection, [row], whole=caller.has(Role.INTEGRATION))[0]


def page(database: Database, caller: Principal, wanted: Filter, paging: PageQuery) -> Page[Logged]:
    """The newest answers first."""
    with database.read() as connection:
        query, id = select_ids(connection, wanted).where(_visible_to(caller)), predictions.c.id
        matches = read_page(connection, query, [id], paging, lambda row: row.id, descending=True)
        rows = connection.execute(select(Filter()).where(id.in_(matches.items)).order_by(id.desc()))
        answers = as_logged(connection, rows.all())
    with database.write() as connection:
        ids = [answer["id"] for answer in answers]
        audit.record(connection, caller, "predictions.listed", f"{len(ids)} answers", ids=ids)
    return Page(items=answers, next_cursor=matches.next_cursor)


def record_outcomes(
    connection: sa.Connection, caller: Principal, results: Mapping[str, bool]
) -> dict[str, NotFound]:
    """Attach outcomes by prediction id, replacing earlier ones. Returns the ids that failed.

    `Outcomes.record` does this, and then chooses the answer that stands for each pregnancy.
    """
    query = sa.select(predictions.c.id).where(predictions.c.id.in_(results), _visible_to(caller))
    found = sorted(connection.scalars(query))
    if found:
        insert = upsert(connection, outcomes)
        stamp = {"recorded_at": now(), "recorded_by": caller.name, "derived": False}
        latest = {name: insert.excluded[name] for name in ("outcome", *stamp)}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["prediction_id"], set_=latest),
            [{"prediction_id": id, "outcome": results[id]} | stamp for id in found],
        )
        audit.record(connection, caller, "outcomes.recorded", f"{len(found)} answers", ids=found)
    return {id: _not_found(id) for id in results.keys() - found}
