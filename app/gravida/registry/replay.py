"""Whose advice would change: logged patients, assessed by a version and by the active one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import fmean
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from gravida.assessments import log
from gravida.assessments.entries import PATIENT, read_patient
from gravida.assessments.tables import predictions
from gravida.auth import audit
from gravida.clinical.answer import Action
from gravida.clinical.assess import Models, assess
from gravida.clinical.guidelines import Practice, find_guideline
from gravida.clinical.risk import ModelVersion
from gravida.platform.clock import Clock
from gravida.platform.database import Database
from gravida.platform.errors import Conflict
from gravida.registry import held_out, store
from gravida.registry.site import Site
from gravida.scoring.model import Model

MOST_LISTED = 200
_CHUNK = 1000


class Window(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: log.Instant | None = None
    until: log.Instant | None = None
    limit: int = Field(10_000, ge=1, le=100_000, description="The newest so many answers.")


class Transition(BaseModel):
    before: Action
    after: Action
    count: int


class Change(BaseModel):
    prediction_id: str
    patient_id: str | None
    before: Action
    after: Action
    probability_before: float
    probability_after: float
    elevated_before: bool
    elevated_after: bool


class Replay(BaseModel):
    model: str
    version: int
    compared_with: int = Field(description="The active version, whose advice is `before`.")
    replayed: int = Field(description="Of the answers in one record, only the newest.")
    changed: int = Field(description="Answers whose action or `elevated` would change.")
    newly_elevated: int
    no_longer_elevated: int
    mean_probability_before: float | None
    mean_probability_after: float | None
    transitions: list[Transition] = Field(description="The changes of action.")
    changes: list[Change] = Field(description=f"The newest {MOST_LISTED}.")
    accuracy: held_out.Accuracy


class _Advice(NamedTuple):
    action: Action
    probability: float
    elevated: bool


def replay(
    database: Database, site: Site, actor: audit.Actor, name: str, version: int, window: Window
) -> Replay:
    """Both versions answer afresh, so that each difference is the model's. Nothing is logged."""
    with database.read() as connection:
        active = store.model(connection, name).active_version
        if active is None:
            raise Conflict(f"The model {name} has no active version, so no answers to replay.")
        pair = [
            ModelVersion(name, n, Model(store.load(connection, name, n))) for n in (active, version)
        ]
        rows = _newest(connection, name, window)
        # Outcomes come months after their answers, so `limit` would leave out most of them.
        in_period = log.in_period(window.since, window.until)
        accuracy = held_out.compare(connection, site, name, (version, active), in_period)

    compared = list(_compare(rows, pair, site.guideline.practice, site.clock))
    changed = [
        (row, old, new)
        for row, old, new in compared
        if old.action != new.action or old.elevated != new.elevated
    ]
    moves = Counter((old.action, new.action) for _, old, new in changed if old.action != new.action)
    changes = [
        Change(
            prediction_id=row.id,
            patient_id=row.patient_id,
            before=old.action,
            after=new.action,
            probability_before=old.probability,
            probability_after=new.probability,
            elevated_before=old.elevated,
            elevated_after=new.elevated,
        )
        for row, old, new in sorted(changed, key=lambda one: one[0].id, reverse=True)[:MOST_LISTED]
    ]
    with database.write() as connection:
        ids = [change.prediction_id for change in changes]
        audit.record(connection, actor, "model.replayed", f"{name} v{version}", ids=ids)
    return Replay(
        model=name,
        version=version,
        compared_with=active,
        replayed=len(compared),
        changed=len(changed),
        newly_elevated=sum(new.elevated > old.elevated for _, old, new in compared),
        no_longer_elevated=sum(new.elevated < old.elevated for _, old, new in compared),
        mean_probability_before=_mean([old for _, old, _ in compared]),
        mean_probability_after=_mean([new for _, _, new in compared]),
        transitions=[Transition(before=a, after=b, count=n) for (a, b), n in moves.most_common()],
        changes=changes,
        accuracy=accuracy,
    )


def _newest(connection: sa.Connection, name: str, window: Window) -> list[sa.Row[Any]]:
    """Version by version, because the log's index holds each version in order."""
    ids: list[str] = []
    for info in store.model(connection, name).versions:
        wanted = log.Filter(
            model=name, version=info.version, live=True, since=window.since, until=window.until
        )
        query = log.select(wanted).with_only_columns(predictions.c.id)
        ids += connection.scalars(query.order_by(predictions.c.id.desc()).limit(window.limit))
        ids = sorted(ids, reverse=True)[: window.limit]
    query = sa.select(*predictions.c["id", "patient_id", "guideline", "record_id"], *PATIENT)
    rows: list[sa.Row[Any]] = [
        row
        for start in range(0, len(ids), _CHUNK)
        for row in connection.execute(
            query.where(predictions.c.id.in_(ids[start : start + _CHUNK]))
        )
    ]
    rows.sort(key=lambda row: row.id)
    return log.one_for_each_woman(connection, rows)


def _compare(
    rows: Sequence[sa.Row[Any]], pair: list[ModelVersion], practice: Practice, clock: Clock
) -> Iterator[tuple[sa.Row[Any], _Advice, _Advice]]:
    for name, group in groupby(sorted(rows, key=lambda row: row.guideline), lambda r: r.guideline):
        guideline, alike = find_guideline(name, practice), list(group)
        for start in range(0, len(alike), _CHUNK):
            chunk = alike[start : start + _CHUNK]
            patients = [read_patient(row, clock) for row in chunk]
            before, after = (assess(patients, Models(one, one), guideline) for one in pair)
            for row, old, new in zip(chunk, before, after, strict=True):
                if (was := old["risk"]) and (now := new["risk"]):
                    yield (
                        row,
                        _Advice(old["action"], was["probability"], was["elevated"]),
                        _Advice(new["action"], now["probability"], now["elevated"]),
                    )


def _mean(advice: list[_Advice]) -> float | None:
    return round(fmean(one.probability for one in advice), 4) if advice else None
