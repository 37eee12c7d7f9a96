"""A table of patients to assess. A row that cannot be read gets an error, and spoils no other."""

from collections.abc import Iterator
from typing import Any

from gravida.clinical.assess import Models
from gravida.clinical.fields import EXTRA
from gravida.clinical.patient import Patient, parse_patient
from gravida.errors import Invalid
from gravida.tables.cells import MISSING
from gravida.tables.limits import MAX_ROWS
from gravida.tables.mapping import Mapping
from gravida.tables.report import Report
from gravida.tables.table import Batch, Problem, Table

Row = Patient | Invalid


class PatientTable(Table):
    places: list[int]
    """For each row that `rows` returned, its place in the sheet's cells."""

    def rows(self) -> list[Row]:
        """Every row, in order, but for those that lack a required field."""
        self.places, rows = [], []
        for places, batch in self.row_batches():
            self.places += places
            rows += batch
        return rows

    def row_batches(self) -> Iterator[tuple[list[int], list[Row]]]:
        """The same in batches, each with its rows' places in the sheet's cells."""
        for batch in self.batches():
            rows = [
                _refusal(batch.problems[index]) if index in batch.problems else _patient(given)
                for index, given in enumerate(batch.given)
            ]
            self._tell_of_missed_results(batch, rows)
            kept = self._complete(batch, rows) if self.required else range(len(rows))
            yield [batch.start + index for index in kept], [rows[index] for index in kept]

    def _complete(self, batch: Batch, rows: list[Row]) -> list[int]:
        kept = []
        for index, row in enumerate(rows):
            if isinstance(row, Patient) and (why := self.lacks(row.values, batch.given[index])):
                self.drop(batch.numbers[index], why)
            else:
                kept.append(index)
        return kept

    def _tell_of_missed_results(self, batch: Batch, rows: list[Row]) -> None:
        for column in self.plan.columns:
            if column.missed:
                text = f"The column {column.header!r} was not read. {column.note}"
                for row, cell in zip(rows, column.texts.slice(batch.start, len(rows)), strict=True):
                    if isinstance(row, Patient) and cell.strip().casefold() not in MISSING:
                        row.notices.append({"code": "column_not_read", "text": text})


def read_patients(
    data: bytes, mapping: Mapping, models: Models, max_rows: int = MAX_ROWS
) -> PatientTable:
    """Raises if the file as a whole is unreadable or ambiguous. `models` name the extra inputs."""
    table = _open(data, mapping, models, max_rows)
    table.raise_questions()
    return table


def preview(data: bytes, mapping: Mapping, models: Models, max_rows: int = MAX_ROWS) -> Report:
    """How the table would be read. Its rows are counted only once no question is left."""
    table = _open(data, mapping, models, max_rows)
    if not table.plan.questions:
        table.rows()
    return table.preview()


def _open(data: bytes, mapping: Mapping, models: Models, max_rows: int) -> PatientTable:
    inputs = (name for version in models if version for name in version.model.inputs)
    extras = [name for name in dict.fromkeys(inputs) if name.startswith(EXTRA)]
    return PatientTable(data, mapping, training=False, max_rows=max_rows, extras=extras)


def _patient(given: dict[str, Any]) -> Row:
    try:
        return parse_patient(given)
    except Invalid as error:
        return error.with_traceback(None)


def _refusal(problems: list[Problem]) -> Invalid:
    return Invalid(" ".join(problem.text for problem in problems), field=problems[0].field)
