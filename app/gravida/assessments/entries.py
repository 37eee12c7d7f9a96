"""Assessments made ready for the log."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple, cast

import orjson
import sqlalchemy as sa

from gravida.assessments.tables import predictions
from gravida.auth.audit import Actor
from gravida.auth.principal import Principal, Role
from gravida.clinical.answer import Answer, Recommendation
from gravida.clinical.answer_columns import Answers
from gravida.clinical.assess import Models, assess
from gravida.clinical.guidelines import Guideline
from gravida.clinical.patient import Patient
from gravida.clinical.risk import ModelVersion, band_of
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


class Selected(NamedTuple):
    patient: Patient
    origin: Origin
    guideline: Guideline
    link: RecordLink | None = None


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
    def id(self) -> str:
        id: str = self.row[_COLUMNS.index("id")] if self.row else self.answer["id"]
        return id

    @property
    def answer(self) -> Answer:
        self._answer = self._answer or read_answer(self.json)
        return self._answer


def prepare(
    selected: Sequence[Selected], models: Models, now: datetime, ids: Sequence[str] = ()
) -> list[Entry]:
    """Assess those who share a guideline. No answer may be given until `write` is committed."""
    stored_at, created_at = _times(now)
    parts = (selected[start : start + _AT_A_TIME] for start in range(0, len(selected), _AT_A_TIME))
    assessments = chain.from_iterable(
        assess([one.patient for one in part], models, part[0].guideline) for part in parts
    )
    entries = []
    for id, (patient, origin, guideline, link), assessment in zip(
        ids or new_ids(now, len(selected)), selected, assessments, strict=True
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


def of_columns(
    answers: Answers,
    inputs: Sequence[str],
    ids: Sequence[str],
    origin: Origin,
    version: ModelVersion | None,
    guideline: Guideline,
    now: datetime,
) -> Iterator[Entry]:
    """What `prepare` gives, for rows that have no record and were assessed as columns."""
    stored_at, created_at = _times(now)
    opening = (repeat('{"id":"'), ids, repeat(f'","created_at":"{created_at}",'))
    closing = repeat(',"record_id":null,"from_record":[]}')
    texts = list(map("".join, zip(*opening, *answers.pieces, closing)))  # noqa: B905
    columns = dict.fromkeys(_COLUMNS, repeat(None)) | {
        "id": ids,
        "source": repeat(origin.source),
        "model": repeat(version and version.name),
        "version": repeat(version and version.number),
        "finding": answers.findings,
        "action": answers.actions,
        "probability": answers.probabilities,
        "inputs": inputs,
        "answer": texts,
        "patient_id": answers.patient_ids,
        "caller_id": repeat(origin.caller.id),
        "caller": repeat(origin.caller.name),
        "live": repeat(origin.live),
        "guideline": repeat(guideline.name),
        "created_at": repeat(stored_at),
    }
    return map(Entry, texts, zip(*columns.values()))  # noqa: B905


def _times(now: datetime) -> tuple[str, str]:
    """As it is stored, and as an answer gives it."""
    stored_at = stored_moment(now)
    return stored_at, f"{stored_at.replace(' ', 'T')}Z"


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
