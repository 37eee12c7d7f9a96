"""A planned table, read in batches into what `parse_patient` takes."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple

import polars as pl

from gravida.clinical.fields import EXTRA, GLUCOSE, TABLE_FIELDS
from gravida.platform.errors import Cure, Invalid, Message
from gravida.tabular.cells import MISSING, Reader, Unusable
from gravida.tabular.column_checks import settle_columns, unread_pregnancy
from gravida.tabular.files import read_sheet
from gravida.tabular.mapping import Mapping
from gravida.tabular.planner import make_plan
from gravida.tabular.report import MAX_LISTED_CELLS, DroppedRows, ImportReport, UnusableCell
from gravida.tabular.shape_checks import settle_shape
from gravida.tabular.sheet import FAULT, ROW
from gravida.tabular.unused import Glimpse, is_result
from gravida.tabular.value_checks import settle_values

BATCH_ROWS = 2000
_DERIVED = {
    "bmi": ("height", "weight"),
    "age": ("birth_date",),
    "gestational_weeks": ("due_date",),
}


class CellError(NamedTuple):
    field: str | None
    message: Message
    result: Glimpse | None = None
    """Set if the cell is a glucose or an HbA1c."""


class MissedCell(NamedTuple):
    """A cell that may bear on the answer, in a column that was not read."""

    row: int
    told: str
    result: Glimpse | None


@dataclass
class RowChunk:
    places: Sequence[int]
    """Of its rows, in the sheet's cells."""
    numbers: list[int]
    given: list[dict[str, Any]]
    """Each row's usable cells."""
    problems: dict[int, list[CellError]]
    """By place in the batch. One with no field is about the whole row."""
    required: list[str]
    missed: list[MissedCell]

    def lacks(self, index: int, values: dict[str, Any]) -> str | None:
        """Why a row is to be dropped, if it lacks a required field."""
        for name in self.required:
            if name not in (self.given[index] if name in TABLE_FIELDS else values):
                return f"It has no {name}, which is required."
        return None


class Table:
    def __init__(
        self,
        data: bytes,
        mapping: Mapping,
        *,
        training: bool,
        max_rows: int,
        extras: Collection[str] = (),
        today: date | None = None,
    ) -> None:
        self.sheet = read_sheet(data, mapping, max_rows)
        self.plan = make_plan(self.sheet, mapping, training, extras)
        settle_columns(self.plan)
        settle_shape(self.plan, self.sheet)
        settle_values(self.plan, typed=self.sheet.format == "jsonl")
        unread_pregnancy(self.plan)
        for column in self.plan.reading("birth_date"):
            assert column.reader
            column.reader = replace(column.reader, today=today)
        self.required = mapping.require
        self._check_coverage()
        self._dropped: dict[str, list[int]] = defaultdict(list)
        self._unusable: list[UnusableCell] = []
        self._unusable_count = 0
        for number in self.sheet.repeated_headers:
            self.drop(number, "The row repeats the header.")

    def __len__(self) -> int:
        return len(self.sheet.cells)

    def raise_questions(self) -> None:
        if questions := self.plan.questions:
            raise Invalid.of(questions[:20], questions=list(map(str, questions)))

    @property
    def report(self) -> ImportReport:
        """Complete once every batch has been read."""
        sheet, plan = self.sheet, self.plan
        rows = len(self) + len(sheet.repeated_headers)
        return ImportReport(
            format=sheet.format,
            encoding=sheet.encoding,
            sheet=sheet.name,
            sheets=sheet.names,
            layout="pima" if plan.is_pima else None,
            header_row=sheet.header_row,
            rows_read=rows,
            rows_used=rows - sum(map(len, self._dropped.values())),
            rows_empty=sheet.rows_empty,
            columns=[column.report() for column in plan.columns if column.place is not None],
            constants={c.header: c.note for c in plan.columns if c.place is None},
            dropped=[DroppedRows(reason=why, rows=rows) for why, rows in self._dropped.items()],
            unusable_count=self._unusable_count,
            unusable=sorted(self._unusable, key=lambda cell: cell.row),
            warnings=plan.warnings,
            questions=plan.questions,
        )

    def preview(self) -> ImportReport:
        """The report, with each column's first values."""
        report = self.report
        report.rows_used *= not report.questions
        in_file = (column for column in self.plan.columns if column.place is not None)
        for entry, column in zip(report.columns, in_file, strict=True):
            entry.examples = [text[:40] for text in column.sample[:3]]
        return report

    def drop(self, number: int, reason: str) -> None:
        self._dropped[reason].append(number)

    def note_unusable(
        self, number: int, header: str, text: str, reason: Message, given: dict[str, Any]
    ) -> None:
        self._unusable_count += 1
        if len(self._unusable) < MAX_LISTED_CELLS:
            cell = UnusableCell(row=number, column=header, value=text[:100], reason=reason)
            cell.patient_id = given.get("patient_id")
            self._unusable.append(cell)

    def batches(self, only: Sequence[int] | None = None) -> Iterator[RowChunk]:
        """Every row, or those at these places."""
        columns = [(column, column.reader) for column in self.plan.columns if column.reader]
        names = [reader.field.name for _, reader in columns]
        extras = [name for name in names if name.startswith(EXTRA)]
        wanted = range(len(self)) if only is None else only
        reads = [column.read for column, _ in columns]
        for start in range(0, len(wanted), BATCH_ROWS):
            places = wanted[start : start + BATCH_ROWS]
            at = pl.Series(places, dtype=pl.UInt32)
            cells = self.sheet.cells.select(ROW, FAULT)[at]
            texts = [column.texts.gather(at).to_list() for column, _ in columns]
            values = [list(map(read, one)) for read, one in zip(reads, texts, strict=True)]
            given = [
                {name: value for name, value in zip(names, row) if value is not None}  # noqa: B905
                for row in zip(*values, strict=True)
            ]
            missed = list(self._missed_cells(at))
            batch = RowChunk(
                places, cells[ROW].to_list(), given, _faults(cells), self.required, missed
            )
            for (column, reader), raw, read in zip(columns, texts, values, strict=True):
                if Unusable in set(map(type, read)):
                    self._set_aside(batch, column.header, reader, raw, read)
            for row in given if extras else ():
                row["extra"] = {n.removeprefix(EXTRA): row.pop(n) for n in extras if n in row}
            yield batch

    def _set_aside(
        self, batch: RowChunk, header: str, reader: Reader, texts: list[str], values: list[Any]
    ) -> None:
        name, errors = reader.field.name, {}
        for index, value in enumerate(values):
            if type(value) is not Unusable:
                continue
            given, problems = batch.given[index], batch.problems.setdefault(index, [])
            del given[name]
            if not problems or problems[0].field:
                text = texts[index].strip()
                if text not in errors:
                    message = value.reason.after(f"{header} is {text[:40]!r}:")
                    result = reader.glimpse(text) if is_result(name) else None
                    errors[text] = CellError(name, message, result)
                problems.append(errors[text])
                known = given if type(given.get("patient_id")) is str else {}
                self.note_unusable(batch.numbers[index], header, text, value.reason, known)

    def _check_coverage(self) -> None:
        plan = self.plan
        names = {column.name for column in plan.read() if column.place is not None}
        if not plan.questions and not names - {"patient_id", "outcome"}:
            found = ", ".join(repr(column.header[:40]) for column in plan.columns[:12])
            plan.ask(
                f"No column is a known field. The headers found are {found}. Name columns as the "
                "fields are named (age, BMI, fasting glucose).",
                Cure("column", when="To keep their names"),
            )
        if plan.training and not plan.reading("outcome"):
            plan.ask("No column is the outcome.", Cure("column", "outcome"))
        for name in self.required:
            parts = _DERIVED.get(name)
            derived = parts and len(plan.reading(*parts)) == len(parts)
            timed = name in GLUCOSE and plan.reading("glucose")
            if not (plan.reading(name) or derived or timed):
                plan.ask_about(
                    name, "No column is {}, which is required.".format, Cure("column", name)
                )

    def _missed_cells(self, places: pl.Series) -> Iterator[MissedCell]:
        for column in self.plan.columns:
            if column.missed:
                told, reader = (
                    f"The column {column.header!r} was not read. {column.note}",
                    column.unread_result,
                )
                texts = column.texts.gather(places)
                results = {text: reader.glimpse(text) for text in texts.unique()} if reader else {}
                for index, text in enumerate(texts):
                    if text.strip().casefold() not in MISSING:
                        yield MissedCell(index, told, results.get(text))


def _faults(cells: pl.DataFrame) -> dict[int, list[CellError]]:
    faults = cells[FAULT]
    return {
        index: [CellError(None, Message(faults[index]))]
        for index in faults.is_not_null().arg_true()
    }
