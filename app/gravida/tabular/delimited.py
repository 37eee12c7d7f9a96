"""CSV and its kin, read a block at a time so that a limit is met before memory is spent."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

import polars as pl

from gravida.platform.errors import Malformed
from gravida.tabular import limits
from gravida.tabular.header_row import TOP_ROWS, Top, find_top
from gravida.tabular.sheet import FAULT, NO_TABLE, NOTE, ROW, Sheet, as_frame, numbered

_SEPARATORS = {",": "csv", ";": "csv", "\t": "tsv", "|": "csv"}
_BLOCK = 1_000_000
_BATCH_CELLS = 200_000
_OPEN_QUOTE = "Look for a quotation mark that is not closed"


def read_delimited(text: TextIO, named: Collection[str], max_rows: int) -> Sheet:
    top, separator, usual = _find_layout(text.read(limits.MAX_ROW_LENGTH), named)
    text.seek(0)
    width, seen, filled = len(top.headers), top.first_data, 0
    frames: list[pl.DataFrame] = []
    try:
        list(islice(_records(limits.rest_of_row(text), separator), seen))
        while block := text.read(_BLOCK):
            block += next(limits.rest_of_row(text), "")
            for cells, faults in _parse(block, text, separator, width, usual):
                frames.append(frame := numbered(cells, seen, faults))
                seen += len(frame)
                filled += frame.select(pl.any_horizontal(pl.exclude(ROW, FAULT) != "").sum()).item()
                limits.check_shape(filled, width, max_rows)
                limits.check_shape(seen, width, limits.MAX_ROWS + TOP_ROWS)
    except _BrokenQuoting as broken:
        row, error = broken.args
        cause = f"The file cannot be read at row {seen + row + 1:,} ({error})."
        raise Malformed(f"{cause} {_OPEN_QUOTE}, there or above.") from None
    except csv.Error as error:
        raise Malformed(f"The header cannot be read ({error}). {_OPEN_QUOTE}.") from None
    cells = pl.concat(frames or [numbered(as_frame([], width), seen)], rechunk=False)
    return Sheet(_SEPARATORS[separator], top.headers, top.header_row, cells)


class _BrokenQuoting(Exception):
    """Its arguments are the rows read since the last batch, and the parser's error."""


def _records(lines: Iterable[str], separator: str, strict: bool = True) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_layout(start: str, named: Collection[str]) -> tuple[Top, str, int]:
    """The header, the separator that finds the most fields in it, and a row's usual length."""
    lines, splits, trouble = io.StringIO(start), [], NO_TABLE
    for separator in _SEPARATORS:
        lines.seek(0)
        try:
            rows = list(islice(_records(lines, separator, strict=False), TOP_ROWS))
        except csv.Error:
            trouble = f"A cell is longer than {csv.field_size_limit():,} characters. {_OPEN_QUOTE}."
            continue
        limits.check_shape(0, width := max(map(len, rows), default=0), 0)
        splits.append((width, separator, rows))
    layouts: dict[str, tuple[Top, str, int]] = {}
    for width, separator, rows in sorted(splits, key=lambda split: -split[0]):
        if any(top.known > width for top, _, _ in layouts.values()):
            break  # No row has cells enough to name as many fields.
        if top := find_top(rows, named):
            # Some programs end every row, but not the header, with a separator.
            lengths = Counter(len(row) for row in rows[top.first_data :] if row)
            layouts[separator] = top, separator, max(lengths, key=lengths.__getitem__, default=0)
    if not layouts:
        raise Malformed(trouble)
    in_order = (layouts[separator] for separator in _SEPARATORS if separator in layouts)
    return max(in_order, key=lambda layout: (layout[0].known, len(layout[0].headers)))


def _parse(
    block: str, text: TextIO, separator: str, width: int, usual: int
) -> Iterator[tuple[pl.DataFrame, dict[int, str]]]:
    """A block's rows, and their faults. A quoted cell at its end may run on into `text`."""
    lines = pl.Series([block.removesuffix("\n")]).str.split("\n").explode()
    if _is_regular(lines, separator, width):
        cells = pl.read_csv(
            block.encode(),
            has_header=False,
            separator=separator,
            schema={str(place): pl.String for place in range(width)},
            empty_string_is_null=False,
        )
        yield cells, {}
        return
    records = _records(chain(io.StringIO(block), limits.rest_of_row(text)), separator)
    last_line, most = len(lines), _BATCH_CELLS // width
    while records.line_num < last_line:
        rows: list[list[str]] = []
        try:
            while records.line_num < last_line and len(rows) < most:
                rows.append(next(records))
        except csv.Error as error:
            raise _BrokenQuoting(len(rows), error) from None
        yield _squared(rows, width, usual)


def _is_regular(lines: pl.Series, separator: str, width: int) -> bool:
    """Whether each line is one row of `width` simple cells.

    polars is ten times faster than `csv`, but cannot say which rows are too long or too short.
    """
    mark = re.escape(separator).replace("\\\t", "\\t")
    cell = f'("[^"{mark}]*"|[^"{mark} \ufeff][^"{mark}]*|)'
    full = (lines.str.count_matches(separator, literal=True) == width - 1).all()
    return width > 1 and full and lines.str.contains(f"^{cell}({mark}{cell})*$").all()


def _squared(rows: list[list[str]], width: int, usual: int) -> tuple[pl.DataFrame, dict[int, str]]:
    faults = {}
    for index, row in enumerate(rows) if set(map(len, rows)) != {width} else ():
        surplus = any(map(str.strip, row[width:]))
        if surplus or (len(row) > max(width, usual) and any(map(str.strip, row))):
            faults[index] = (
                f"The row has {len(row)} cells but the header has {width}. Put quotes round any "
                "value that holds the separator, such as a decimal comma."
            )
        elif len(row) == 1 and width > 2 and row[0].strip():
            faults[index] = NOTE
        rows[index] = row[:width] + [""] * (width - len(row))
    return as_frame(rows, width), faults
