"""A table as text: its header and its rows, whatever kind of file held them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from gravida.platform.errors import Message

ROW = "row"
FAULT = "fault"

NO_TABLE = "The file is empty, or is not a table. Send CSV, TSV, xlsx, xls or JSON Lines."
NOTE = "The line has no separator, so it is a note and not a row."
TOTAL = "The row sums up the others."
NOT_A_PATIENT = (NOTE, TOTAL)
"""The faults of rows whose numbers are nobody's results."""


@dataclass
class Sheet:
    format: str
    headers: list[str]
    header_row: int | None
    cells: pl.DataFrame
    """A column of text for each header, named by its place; then `ROW`, the number that a
    spreadsheet would show, and `FAULT`, why the row cannot be read, if it cannot."""
    encoding: str | None = None
    name: str | None = None
    names: list[str] = field(default_factory=list)
    """Of every sheet in its workbook that holds anything."""
    rows_empty: int = 0
    repeated_headers: list[int] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)
    questions: list[Message] = field(default_factory=list)

    def texts(self, place: int) -> pl.Series:
        return self.cells[str(place)]


def numbered(cells: pl.DataFrame, above: int, faults: Mapping[int, str] = {}) -> pl.DataFrame:
    """Rows in the form of `Sheet.cells`. `above` counts the rows before them."""
    fault = pl.Series([None], dtype=pl.String).new_from_index(0, len(cells))
    if faults:
        fault = fault.scatter(list(faults), list(faults.values()))
    if any(texts.has_nulls() for texts in cells):
        cells = cells.fill_null("")
    columns = [texts.alias(str(place)) for place, texts in enumerate(cells)]
    numbers = pl.int_range(above + 1, above + 1 + len(cells), eager=True)
    return pl.DataFrame([*columns, numbers.alias(ROW), fault.alias(FAULT)])


def as_frame(rows: Sequence[Sequence[str]], width: int) -> pl.DataFrame:
    columns = list(zip(*rows, strict=True)) or [()] * width
    return pl.DataFrame([pl.Series(str(k), cells, pl.String) for k, cells in enumerate(columns)])
