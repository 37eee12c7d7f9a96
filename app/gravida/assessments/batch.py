"""Answering a batch, and its results in the order of its rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import orjson
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from gravida.assessments import entries
from gravida.assessments.batch_rows import Rows
from gravida.assessments.entries import Entry, Origin, Selected
from gravida.assessments.idempotency import IdempotencyKey
from gravida.assessments.service import FEW, AssessmentService
from gravida.clinical.answer import Answer
from gravida.clinical.answer_columns import answers_of
from gravida.clinical.assess import Models
from gravida.clinical.fields import DATE_FIELDS
from gravida.clinical.guidelines import Guideline
from gravida.clinical.likeness import grouper_for, score
from gravida.clinical.patient import Patient
from gravida.platform.errors import Conflict, Invalid
from gravida.platform.ids import new_ids
from gravida.platform.problems import Problem, problem
from gravida.tabular.report import ImportReport

if TYPE_CHECKING:
    from gravida.tabular.scoring import PatientTable


class RowError(BaseModel):
    error: Problem


class PartAnswer(Answer):
    """The answer to a table's row, without the cells that its error names."""

    error: Problem


class Results(BaseModel):
    results: list[Answer | PartAnswer | RowError]
    report: ImportReport | None = None
    """How a table was read."""


@dataclass
class Batch:
    rows: list[Entry | Invalid]
    table: "PatientTable | None"

    def results(self) -> list[Answer | Invalid]:
        return [one.answer if isinstance(one, Entry) else one for one in self.rows]

    def as_json(self) -> bytes:
        parts = [row.json if isinstance(row, Entry) else _refusal(row) for row in self.rows]
        report = ""
        if table := self.table:
            report = f',"report":{table.report.model_dump_json()}'
            for index, error in enumerate(map(table.errors.get, table.places)):
                if error and isinstance(row := self.rows[index], Entry):
                    parts[index] = _with_error(row.answer, error)
        # One join, since each further copy of a large reply would cost as much as making it.
        encoded = list(map(str.encode, parts)) or [b""]
        encoded[0] = b'{"results":[' + encoded[0]
        encoded[-1] += f"]{report}}}".encode()
        return b",".join(encoded)


def _refusal(error: Invalid) -> str:
    return orjson.dumps({"error": problem(error)}).decode()


def _with_error(answer: Answer, error: Invalid) -> str:
    from gravida.tabular.scoring import error_beside

    return orjson.dumps({**answer, "error": problem(error_beside(answer, error))}).decode()


async def answer_batch(
    service: AssessmentService,
    rows: Rows,
    origin: Origin,
    guideline: Guideline,
    models: Models,
    retry: IdempotencyKey | None,
) -> Batch:
    """Returns once the answers are committed to the log."""
    found: Mapping[int, Patient | Entry | Invalid]
    if len(rows) <= FEW or (origin.uses_record and rows.gives({"patient_id"})):
        found = await run_in_threadpool(rows.read, range(len(rows)))
        patients = [row for row in found.values() if isinstance(row, Patient)]
        key = _key_for(retry, rows, found)
        logged = await service.answer(patients, origin, guideline, models, key)
    else:
        now = service.clock.now()
        found = await run_in_threadpool(assess_rows, rows, origin, guideline, models, now)
        made = [row for row in found.values() if isinstance(row, Entry)]
        logged = await service.commit(made, origin, _key_for(retry, rows, found))
    if retry and len(logged) != sum(not isinstance(row, Invalid) for row in found.values()):
        # An upgrade since the first try can change which rows pass their checks.
        raise Conflict(
            "The rows that can be assessed have changed since this Idempotency-Key was first used, "
            "so its answers no longer line up with them: use a new key.",
            plain="The rows are no longer read as they first were. Reload the page to start again.",
        )
    if rows.table:
        rows.table.places = list(found)
    answers = iter(logged)
    in_order = [row if isinstance(row, Invalid) else next(answers) for row in found.values()]
    return Batch(in_order, rows.table)


def _key_for(
    retry: IdempotencyKey | None, rows: Rows, found: Mapping[int, object]
) -> IdempotencyKey | None:
    """A date can pass its checks on one day and fail them on the next.

    A retry in which other rows pass is another request, or its answers would go to the wrong rows.
    """
    if not (retry and rows.gives(DATE_FIELDS)):
        return retry
    return retry.for_rows(place for place, row in found.items() if not isinstance(row, Invalid))


def assess_rows(
    rows: Rows, origin: Origin, guideline: Guideline, models: Models, now: datetime
) -> dict[int, Entry | Invalid]:
    """By place, in order. Rows are assessed as columns, but for those that are like no other."""
    ids, columns = new_ids(now, len(rows)), rows.columns()
    found: dict[int, Any] = dict.fromkeys(range(len(rows)))
    # Where nearly every row is a group of its own, columns would do each row's work twice.
    most_new = 1000 + len(rows) // 2
    alike = grouper_for(models, guideline).groups_of(columns, *rows.today, most_new)
    for block in score(alike, explain=True):
        places, version = block.rows.tolist(), block.likenesses[0].profile.fit.version
        answers = answers_of(block, alike, rows.today.day)
        inputs, own_ids = rows.inputs(places, columns), [ids[place] for place in places]
        made = entries.of_columns(answers, inputs, own_ids, origin, version, guideline, now)
        found.update(zip(places, made, strict=True))
    found |= (alone := rows.read([place for place, row in found.items() if row is None]))
    patients = {place: row for place, row in alone.items() if isinstance(row, Patient)}
    selected = [Selected(patient, origin, guideline) for patient in patients.values()]
    prepared = entries.prepare(selected, models, now, [ids[place] for place in patients])
    found.update(zip(patients, prepared, strict=True))
    return {place: row for place, row in found.items() if row is not None}
