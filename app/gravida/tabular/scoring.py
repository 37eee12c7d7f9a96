"""A table of patients to assess. A bad cell spoils only itself, and a bad row no other."""

from collections.abc import Sequence
from typing import Any, TypeVar

from gravida.clinical.answer import Assessment, Notice
from gravida.clinical.assess import Models
from gravida.clinical.dates import Today
from gravida.clinical.fields import GLUCOSE
from gravida.clinical.guidelines import GUIDELINES
from gravida.clinical.patient import Patient, patient_or_error
from gravida.clinical.situation import situation_of
from gravida.clinical.verdict import judge
from gravida.platform.errors import Invalid, Message
from gravida.tabular.limits import MAX_ROWS
from gravida.tabular.mapping import Mapping
from gravida.tabular.report import ImportReport
from gravida.tabular.sheet import NOT_A_PATIENT
from gravida.tabular.table import CellError, RowChunk, Table
from gravida.tabular.unused import Glimpse, grave_notice
from gravida.tabular.value_checks import STATED_BY

Row = Patient | Invalid
T = TypeVar("T")

_SUSPECTS = (
    *((name,) for name in (*STATED_BY, "observed_at", "ogtt_load", "glucose_timing")),
    ("height", "weight"),
    ("weeks_postpartum",),
    ("sex", "pregnant", "gestational_weeks", "current_gdm", "due_date", "ogtt_load"),
)
"""What a row that contradicts itself does without, in turn. A result is never among them."""


class PatientTable(Table):
    places: list[int]
    """For each row that has a result, its place in the sheet's cells."""
    errors: dict[int, Invalid | None]
    """By that place, what was wrong with the cells that a patient does without."""

    def __init__(
        self, data: bytes, mapping: Mapping, models: Models, today: Today, max_rows: int
    ) -> None:
        self.today, self.errors = today, {}
        super().__init__(
            data,
            mapping,
            training=False,
            max_rows=max_rows,
            extras=models.extras,
            today=today.day,
        )

    def rows(self) -> list[Row]:
        """Every row, in order, but for those that lack a required field."""
        rows = self.rows_at(range(len(self)))
        self.places = list(rows)
        return list(rows.values())

    def rows_at(self, places: Sequence[int]) -> dict[int, Row]:
        rows: dict[int, Row] = {}
        for batch in self.batches(places):
            rows.update(zip(*self.keep(batch, rows_of(batch, self.today)), strict=True))
            self.errors |= {batch.places[k]: error_of(batch, k) for k in batch.problems}
        return rows

    def keep(self, batch: RowChunk, rows: Sequence[T | str]) -> tuple[list[int], list[T]]:
        """The rows that stay, and their places. Text in place of a row is why it is dropped."""
        places, kept = [], []
        for index, row in enumerate(rows):
            if isinstance(row, str):
                self.drop(batch.numbers[index], row)
            else:
                places.append(batch.places[index])
                kept.append(row)
        return places, kept


def read_patients(
    data: bytes,
    mapping: Mapping,
    models: Models,
    today: Today,
    max_rows: int = MAX_ROWS,
) -> PatientTable:
    """Raises if the file as a whole is unreadable or ambiguous. `models` name the extra inputs."""
    table = PatientTable(data, mapping, models, today, max_rows)
    table.raise_questions()
    return table


def preview(
    data: bytes,
    mapping: Mapping,
    models: Models,
    today: Today,
    max_rows: int = MAX_ROWS,
) -> ImportReport:
    """How the table would be read. Its rows are counted only once no question is left."""
    table = PatientTable(data, mapping, models, today, max_rows)
    if not table.plan.questions:
        table.rows()
    return table.preview()


def rows_of(batch: RowChunk, today: Today) -> list[Row | str]:
    """Each row's patient, or its error, or why it is dropped. Contradictions join its problems."""
    rows: list[Row | str] = [_patient(given, today) for given in batch.given]
    for index in {*batch.problems, *(k for k, row in enumerate(rows) if type(row) is not Patient)}:
        row = rows[index]
        assert not isinstance(row, str)
        rows[index] = _mended(row, batch.given[index], batch.problems.setdefault(index, []), today)
    for index, told, result in batch.missed:
        if isinstance(row := rows[index], Patient):
            row.notices.append({"code": "column_not_read", "text": told})
            if result and (grave := _grave(row, result, f"It holds {result.text[:40]!r}.")):
                row.notices.append(grave)
    for index, row in enumerate(rows if batch.required else ()):
        if isinstance(row, Patient):
            rows[index] = _lacks(batch, index, row) or row
    return rows


def error_of(batch: RowChunk, index: int) -> Invalid | None:
    if not (problems := batch.problems.get(index)):
        return None
    return Invalid.of([problem.message for problem in problems], field=problems[0].field)


def error_beside(answer: Assessment, error: Invalid) -> Invalid:
    """The error of a row that has an answer too, for programs that read no more of such a row."""
    if not answer["critical"]:
        return error
    return Invalid.of([Message("CRITICAL: see the next step."), *error.messages], field=error.field)


def _patient(given: dict[str, Any], today: Today) -> Row:
    return patient_or_error(given, today.day, today.zone, retypable=False)


def _lacks(batch: RowChunk, index: int, patient: Patient) -> str | None:
    """A row with a bad cell stays, so that its error is seen."""
    return None if batch.problems.get(index) else batch.lacks(index, patient.values)


def _mended(row: Row, given: dict[str, Any], problems: list[CellError], today: Today) -> Row:
    if problems and problems[0].field is None:
        return _not_a_row(problems[0].message.cause, given)
    notices: list[Notice] = []
    for suspects in _SUSPECTS:
        if isinstance(row, Patient):
            break
        rest = {name: value for name, value in given.items() if name not in suspects}
        retried = _patient(rest, today) if len(rest) < len(given) else row
        if isinstance(retried, Invalid) and retried.field == row.field:
            continue
        if "observed_at" not in given and STATED_BY.get(suspects[0]) in given:
            # An older export's age and gestation are right for its day, and so no error.
            text = f"{row.messages[0].plain} The date was counted to today, and is not used."
            notices.append({"code": "date_not_used", "text": text})
        else:
            problems.append(CellError(row.field or suspects[0], row.messages[0]))
        row, given = retried, rest
    if isinstance(row, Invalid):
        messages = [problem.message for problem in problems] + row.messages
        return _with_alarm(messages, given, row.field)
    row.notices += [*notices, *(_notice(row, problem) for problem in problems)]
    return row


def _notice(patient: Patient, problem: CellError) -> Notice:
    told = f"{problem.message.plain} It was not used."
    if problem.result is None:
        return {"code": "cell_not_read", "text": told}
    return _grave(patient, problem.result, told) or {"code": "result_not_read", "text": told}


def _grave(patient: Patient, result: Glimpse, told: str) -> Notice | None:
    values = patient.values
    return grave_notice(result, told, values.get("pregnant", values.get("sex") != "male"))


def _not_a_row(fault: str, given: dict[str, Any]) -> Invalid:
    return Invalid(fault) if fault in NOT_A_PATIENT else _with_alarm([Message(fault)], given, None)


def _with_alarm(messages: list[Message], given: dict[str, Any], field: str | None) -> Invalid:
    """A refused row's error, led by any critical value in it. Every guideline has the same."""
    results = {name: given[name] for name in (*GLUCOSE, "glucose") if name in given}
    for cells in (given, results) if results else ():
        if isinstance(patient := patient_or_error(cells), Patient):
            if alarm := judge(situation_of(patient, GUIDELINES["ada"])).critical:
                led = [messages[0].after(alarm), *messages[1:]]
                return Invalid.of(led, field=field, critical=True)
            break
    return Invalid.of(messages, field=field)
