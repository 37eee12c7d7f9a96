"""The input's own columns with each row's answer beside them, as CSV or xlsx."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from gravida.clinical.answer import Assessment
from gravida.platform.errors import GravidaError, Invalid, Wording, as_parameter
from gravida.platform.formulas import FORMULA, HARMLESS
from gravida.scoring.network import Floats
from gravida.tabular.scoring import PatientTable, error_beside

RowResult = Assessment | GravidaError
Cells = tuple[Any, ...]
"""A value for each of `RESULT_COLUMNS`."""

RESULT_COLUMNS = {
    "finding": pl.String,
    "probability": pl.Float64,
    "next_step": pl.String,
    "error": pl.String,
    "critical": pl.Boolean,
    "action": pl.String,
    "elevated": pl.Boolean,
    "superseded": pl.Boolean,
    "summary": pl.String,
    "notices": pl.String,
    "guideline": pl.String,
    "model": pl.String,
    "version": pl.Int64,
    "severity": pl.String,
    "pretest_probability": pl.Float64,
}
LOGGED_ID = "prediction_id"
BOM = "\ufeff".encode()
"""Without it at its start, Excel takes a CSV file for the computer's own code page."""

_NO_RISK: Any = dict.fromkeys(("probability", "elevated", "superseded", "model", "version"))


def to_csv(
    table: PatientTable, results: Sequence[RowResult], wording: Wording = as_parameter
) -> bytes:
    """`results` are for the rows that `table.rows()` returned."""
    return csv_header(table, _logged(results)) + as_csv(_whole(table, results, wording))


def csv_header(table: PatientTable, logged: bool = False) -> bytes:
    return as_csv(pl.DataFrame([_headers(table, logged)], orient="row"))


def as_csv(frame: pl.DataFrame) -> bytes:
    """Rows, with an apostrophe before any text that a spreadsheet would run."""
    is_risky = frame.select(pl.col(pl.String).str.contains(FORMULA).any()).row(0, named=True)
    escaped = (_escaped(one) if is_risky.get(one.name) else one for one in frame)
    file = io.BytesIO()
    pl.DataFrame(list(escaped)).write_csv(file, include_header=False, float_scientific=False)
    return file.getvalue()


def _escaped(texts: pl.Series) -> pl.Series:
    risky = texts.str.contains(FORMULA)
    return ("'" + texts).zip_with(risky & ~texts.str.contains(HARMLESS), texts).alias(texts.name)


def to_xlsx(
    table: PatientTable, results: Sequence[RowResult], wording: Wording = as_parameter
) -> bytes:
    return as_workbook(table, [_whole(table, results, wording)])


def as_workbook(table: PatientTable, frames: Sequence[pl.DataFrame]) -> bytes:
    """`frames` are from `results_frame`."""
    from gravida.tabular.xlsx_output import write_workbook

    frame = pl.concat(frames or [results_frame(table, [], answers_frame([]))])
    readers = {c.place: c.reader for c in table.plan.columns if c.reader and c.place is not None}
    return write_workbook(_headers(table, LOGGED_ID in frame.columns), frame, readers)


def _logged(results: Sequence[RowResult]) -> bool:
    return any(isinstance(result, dict) and "id" in result for result in results)


def _headers(table: PatientTable, logged: bool) -> list[str]:
    """An input column with a result's name, as in an earlier output, steps aside."""
    added = [*RESULT_COLUMNS, *[LOGGED_ID] * logged]
    own = (f"input_{h}" if h.strip().casefold() in added else h for h in table.sheet.headers)
    return [*own, *added]


def _whole(table: PatientTable, results: Sequence[RowResult], wording: Wording) -> pl.DataFrame:
    pairs = zip(table.places, results, strict=True)
    answers = [result_cells(one, table.errors.get(place), wording) for place, one in pairs]
    frame = results_frame(table, table.places, answers_frame(answers))
    ids = [result.get("id") if isinstance(result, dict) else None for result in results]
    return frame.with_columns(pl.Series(LOGGED_ID, ids, pl.String)) if _logged(results) else frame


def results_frame(table: PatientTable, places: ArrayLike, answers: pl.DataFrame) -> pl.DataFrame:
    """The rows at these places, which rise, with their answers."""
    sheet, rows = table.sheet, np.asarray(places, np.int64)
    first, count = (int(rows[0]), int(rows[-1] - rows[0]) + 1) if len(rows) else (0, 0)
    own = sheet.cells.slice(first, count).select(map(str, range(len(sheet.headers))))
    if count > len(rows):
        own = own[rows - first]
    with_commas = {
        str(column.place)
        for column in table.plan.columns
        if column.place is not None and column.reader and column.reader.marks == ","
    }
    own = own.with_columns(pl.col(with_commas).str.replace(r"^([^.,]*\d),(\d[^.,]*)$", "$1.$2"))
    return own.select(pl.when(pl.all() != "").then(pl.all())).hstack(answers)


def answers_frame(answers: Sequence[Cells]) -> pl.DataFrame:
    columns = list(zip(*answers, strict=True)) or [()] * len(RESULT_COLUMNS)
    return pl.DataFrame(dict(zip(RESULT_COLUMNS, columns, strict=True)), RESULT_COLUMNS)


def with_probabilities(answers: pl.DataFrame, probabilities: Floats) -> pl.DataFrame:
    """The same answers, with these numbers wherever they show one."""
    shown = ("probability", "pretest_probability")
    return answers.with_columns(
        pl.when(pl.col(name).is_not_null()).then(pl.Series(name, probabilities)) for name in shown
    )


def result_cells(result: RowResult, error: Invalid | None, wording: Wording) -> Cells:
    """`error` is about the cells that the answer does without."""
    if isinstance(result, GravidaError):
        refusal: dict[str, Any] = {"error": _in_one_line(result, wording)}
        if result.details.get("critical"):
            refusal |= {"critical": True, "severity": "critical", "action": "same_day_review"}
        return tuple(map(refusal.get, RESULT_COLUMNS))
    diagnosis, risk, notices = result["diagnosis"], result["risk"] or _NO_RISK, result["notices"]
    return (
        diagnosis["finding"],
        None if risk["superseded"] else risk["probability"],
        result["next_step"],
        error and _in_one_line(error_beside(result, error), wording),
        result["critical"],
        result["action"],
        risk["elevated"],
        risk["superseded"],
        diagnosis["summary"],
        " ".join([notice["text"] for notice in notices]) if notices else None,
        diagnosis["guideline"],
        risk["model"],
        risk["version"],
        result["severity"],
        risk["probability"],
    )


def _in_one_line(error: GravidaError, wording: Wording) -> str:
    return " ".join(message.words(wording) for message in error.messages)
