"""Assessments made ready for the log."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple, cast

import orjson
import sqlalchemy as sa

from gravida.assessments.tables import predictions
from gravida.auth.audit import Actor
from gravida.auth.principal import Principal, Role
from gravida.clinical.answer import Answer, Recommendation
from gravida.clinical.assess import Models, assess
from gravida.clinical.guidelines import Guideline
from gravida.clinical.patient import Patient
from gravida.clinical.risk import band_of
from gravida.clinical.severity import severity_of_logged
from gravida.clinical.stored import stored_patient
from gravida.platform import metrics
from gravida.platform.clock import Clock
from gravida.platform.database import Database, after_commit, insert_many, stored_moment
from gravida.platform.ids import new_ids

PATIENT = (predictions.c.inputs, predictions.c.created_at)
WHAT_IF = "what-if"
"""The source of an answer that the console gave for values that are only supposed."""

_AT_A_TIME = 500
"""So few assessments stay in the processor's cache until they have become text."""


class Origin(NamedTuple):
    """Who asked, and through which interface."""

    caller: Actor
    source: str
    live: bool = True
    record: bool = True
    """False for a what-if, which neither reads nor adds to her record."""

    @property
    def uses_record(self) -> bool:
        return self.live and self.record

    @property
    def reads_whole_record(self) -> bool:
        return isinstance(self.caller, Principal) and self.caller.has(Role.INTEGRATION)


class RecordLink(NamedTuple):
    home_id: str | None = None
    submission_id: str | None = None
    shown_id: str | None = None
    """The record's id, for a caller who may know of it."""


_NO_RECORD = RecordLink()


LogRow = tuple[Any, ...]
"""In the order of `_COLUMNS`."""
_COLUMNS = (
    *("id", "source", "model", "version", "finding", "action", "probability"),
    *("inputs", "answer", "provenance", "patient_id", "record_id", "submission_id"),
    *("caller_id", "caller", "live", "guideline", "created_at"),
)
_metric_labels = itemgetter(*map(_COLUMNS.index, ("source", "model", "version", "finding")))


@dataclass(slots=True)
class Entry:
    json: str
    """The answer as it is logged and sent. Most answers are wanted in no other form."""
    row: LogRow | None
    """None for an answer that is already in the log."""
    patient: Patient | None = None
    _answer: Answer | None = None

    @property
    def answer(self) -> Answer:
        self._answer = self._answer or read_answer(self.json)
        return self._answer


def prepare(
    patients: Sequence[Patient],
    origins: Sequence[Origin],
    models: Models,
    guideline: Guideline,
    now: datetime,
    links: Sequence[RecordLink | None] | None = None,
) -> list[Entry]:
    """Assess the patients. No one may be given an answer until `write` has been committed."""
    moment = now.astimezone(UTC)
    stored_at = stored_moment(moment)
    created_at = f"{stored_at.replace(' ', 'T')}Z"
    assessments = chain.from_iterable(
        assess(patients[start : start + _AT_A_TIME], models, guideline)
        for start in range(0, len(patients), _AT_A_TIME)
    )
    entries = []
    for id, patient, origin, assessment, link in zip(
        new_ids(moment, len(patients)),
        patients,
        origins,
        assessments,
        links or [None] * len(patients),
        strict=True,
    ):
        home_id, submission_id, record_id = link or _NO_RECORD
        answer: Answer = {
            "id": id,
            "created_at": created_at,
            **assessment,
            "record_id": record_id,
            "from_record": [*patient.borrowed],
        }
        json, risk, caller = orjson.dumps(answer).decode(), answer["risk"], origin.caller
        row = (
            id,
            origin.source,
            risk and risk["model"],
            risk and risk["version"],
            answer["diagnosis"]["finding"],
            answer["action"],
            risk and risk["probability"],
            orjson.dumps(patient.given).decode(),
            json,
            orjson.dumps(patient.provenance).decode() if patient.provenance else None,
            answer["patient_id"],
            home_id,
            submission_id,
            caller.id,
            caller.name,
            origin.live,
            guideline.name,
            stored_at,
        )
        entries.append(Entry(json, row, patient))
    return entries


def write(connection: sa.Connection, entries: Sequence[Entry]) -> None:
    rows = [entry.row for entry in entries if entry.row]
    insert_many(connection, predictions, rows, _COLUMNS)
    after_commit(connection, lambda: _count(rows))


async def commit(database: Database, entries: Sequence[Entry]) -> None:
    """`write`, where nothing else is to be written with them."""
    rows = [entry.row for entry in entries if entry.row]
    await database.append(predictions, rows, _COLUMNS)
    _count(rows)


def read_patient(row: sa.Row[*tuple[Any, ...]], clock: Clock) -> Patient:
    """The patient of a row of the log that has the columns `PATIENT`."""
    return stored_patient(orjson.loads(row.inputs), clock.local(row.created_at))


def read_answer(text: str) -> Answer:
    """A logged answer. One that was given before answers had a member gets that member now."""
    answer = orjson.loads(text)
    if "severity" not in answer:
        test = Recommendation(test=None, due_from=None, due_by=None, because=[], unanswered=[])
        answer["severity"] = severity_of_logged(answer)
        answer |= {"recommendation": test, "record_id": None, "from_record": []}
        if risk := answer["risk"]:
            risk |= {"band": band_of(risk["probability"], risk["baseline"]), "adjusted_for": []}
    return cast(Answer, answer)


def _count(rows: Sequence[LogRow]) -> None:
    for labels, count in Counter(map(_metric_labels, rows)).items():
        metrics.predictions(*(label or "" for label in labels)).inc(count)
