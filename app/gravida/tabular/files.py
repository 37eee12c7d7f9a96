"""From the bytes of a file to a header and rows of text. Nothing here knows what a cell means."""

import io
import re
from collections.abc import Collection, Iterable
from itertools import chain
from typing import NamedTuple

import chardet
import polars as pl

from gravida.platform.errors import Cure, Invalid, Malformed, Message
from gravida.tabular import limits, xls, xlsx
from gravida.tabular.delimited import read_delimited
from gravida.tabular.grid import Grid
from gravida.tabular.header_row import TOP_ROWS, Top, find_top, is_number
from gravida.tabular.headers import squash
from gravida.tabular.json_rows import read_json
from gravida.tabular.mapping import Mapping
from gravida.tabular.sheet import FAULT, NO_TABLE, ROW, TOTAL, Sheet, numbered

# With any other encoding on this list, Ibáñez or CONCEIÇÃO in Windows-1252 is taken for it.
_DETECTED = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*["}]')
_MARKUP = re.compile(r"\s*<(!doctype|html|table|\?xml)", re.IGNORECASE)
# Thirty of Unicode's `\w` make a pattern so large that polars runs it twenty times slower.
_WORDS = r"([[:word:] [:^ascii:]]{1,30} )?"
_TOTAL = (
    rf"(?i)^\s*({_WORDS}totals?( (patients|women|rows|for .*))?\s*(\(.*\))?|totals?\s*[:-].*"
    rf"|{_WORDS}sub-?totals?\b.*|n ?= ?\d+"
    r"|summe|gesamt|totale|totaal|итого|всего|合[计計]|总计):?\s*$"
)
_STATISTIC = r"(?i)^\s*(sum|mean|median|average|avg)\s*(\(.*\))?:?\s*$"
_SPREAD = r"(?i)^\s*(min(imum)?|max(imum)?|sd|std\.? ?dev|count|n)\s*:?\s*$"
_FILLED = r"[^\s-]"
_FOOT_ROWS = 8


def read_sheet(data: bytes, mapping: Mapping, max_rows: int) -> Sheet:
    """The kind of file is told from its content, since an upload may have no name."""
    limits.check_bytes(len(data))
    named = {squash(header) for header in (*mapping.column.values(), *mapping.ignore)} - {""}
    if data.startswith(xlsx.SIGNATURE):
        sheet = _choose_sheet("xlsx", xlsx.grids(data), named, mapping.sheet)
    elif data.startswith(xls.SIGNATURE):
        sheet = _choose_sheet("xls", xls.grids(data), named, mapping.sheet)
    elif mapping.sheet:
        raise Invalid("A sheet is named, but the file is not a workbook.", field="sheet")
    else:
        sheet = _read_text(data, mapping.encoding, named, max_rows)
    _trim(sheet)
    _mark_totals(sheet)
    limits.check_shape(len(sheet.cells), len(sheet.headers), max_rows)
    return sheet


def _read_text(data: bytes, given: str | None, named: Collection[str], max_rows: int) -> Sheet:
    encoding = given or chardet.detect(
        data, max_bytes=len(data) or 1, include_encodings=_DETECTED, compat_names=False
    ).get("encoding")
    if not encoding:
        raise Malformed(NO_TABLE)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding)
        start = text.read(200).removeprefix("\ufeff")
        text.seek(0)
        if _MARKUP.match(start):
            raise Malformed("The file is a web page or XML: open it in Excel, and save it as xlsx.")
        if json := _JSON.match(start):
            sheet = read_json(text, bool(json[1]), max_rows)
        else:
            sheet = read_delimited(text, named, max_rows)
    except UnicodeError:
        cure = Cure("encoding", value="NAME", when="If you know its encoding")
        cause = f"The file is not text in {encoding}. Save it as CSV UTF-8, or xlsx."
        raise Malformed(cause, cure, field="encoding") from None
    sheet.encoding = encoding
    return sheet


class _Candidate(NamedTuple):
    has_values: bool
    """A code book has the same headers as the data, but words under them."""
    known: int
    rows: int
    name: str
    top: Top


def _choose_sheet(
    format: str, grids: Iterable[Grid], named: Collection[str], wanted: str | None
) -> Sheet:
    candidates: list[_Candidate] = []
    best: tuple[_Candidate, Grid] | None = None
    for grid in grids:
        rows = grid.cells.head(TOP_ROWS).rows()
        if not (top := find_top(rows, named, grid.merged)):
            continue
        has_values = top.known > 0 and any(any(map(is_number, r)) for r in rows[top.first_data :])
        one = _Candidate(has_values, top.known, len(grid.cells) - top.first_data, grid.name, top)
        candidates.append(one)
        if _same_name(one.name, wanted) if wanted else not best or one[:3] > best[0][:3]:
            best = one, grid
    names = [one.name for one in candidates]
    if not names:
        raise Malformed("The workbook is empty.")
    if not best:
        cause = f"No sheet with a table is called {wanted!r}. The sheets are {_listed(names)}."
        raise Invalid(cause, field="sheet")
    chosen, grid = best
    top = chosen.top
    cells = numbered(grid.cells.slice(top.first_data), top.first_data)
    sheet = Sheet(format, top.headers, top.header_row, cells, name=chosen.name, names=names)
    others = [one for one in candidates if one is not chosen and one.known > 1 and not wanted]
    rivals = [
        one
        for one in others
        if one.has_values and (one.known >= chosen.known or one.rows > chosen.rows)
    ]
    if rivals:
        both = [one.name for one in candidates if one is chosen or one in rivals]
        cures = (Cure("sheet", value=name, when=f"To read {name!r}") for name in both[:5])
        sheet.questions.append(Message(f"The sheets {_listed(both)} each hold a table.", *cures))
    elif others:
        cause = f"Only the sheet {chosen.name!r} was read, not {_listed(o.name for o in others)}."
        cure = Cure("sheet", value=others[0].name, when="To read another")
        sheet.warnings.append(Message(cause, cure))
    return sheet


def _same_name(name: str, wanted: str) -> bool:
    return name.casefold().split() == wanted.casefold().split()


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


def _trim(sheet: Sheet) -> None:
    """Take out empty or ruled rows, repeats of the header, and wholly blank columns."""
    cells = sheet.cells
    texts = [pl.col(str(place)) for place in range(len(sheet.headers))]
    blank = (~text.str.contains(_FILLED) for text in texts)
    empty = _rows_where(cells, chain(blank, [pl.col(FAULT).is_null()]))
    same = (
        text.str.strip_chars(" \ufeff") == header.strip(" \ufeff")
        for text, header in zip(texts, sheet.headers, strict=True)
    )
    sheet.rows_empty = len(empty)
    sheet.repeated_headers = sorted(set(_rows_where(cells, same)) - set(empty))
    if left_out := empty + sheet.repeated_headers:
        cells = cells.filter(~pl.col(ROW).is_in(left_out))

    kept = [
        place
        for place, name in enumerate(sheet.headers)
        if name.strip() or cells[str(place)].str.contains(_FILLED).any()
    ]
    if not kept:
        raise Malformed(NO_TABLE)
    sheet.headers = [sheet.headers[place].lstrip("\ufeff") for place in kept]
    renamed = (cells[str(old)].alias(str(new)) for new, old in enumerate(kept))
    sheet.cells = pl.DataFrame([*renamed, cells[ROW], cells[FAULT]]).rechunk()


def _rows_where(cells: pl.DataFrame, tests: Iterable[pl.Expr]) -> list[int]:
    """The numbers of the rows that pass every test. Few pass the first, so the rest cost little."""
    for test in tests:
        if not (passed := cells.select_seq(test).to_series()).any():
            return []
        cells = cells.filter(passed)
    return cells[ROW].to_list()


def _mark_totals(sheet: Sheet) -> None:
    columns = [sheet.texts(place) for place in range(len(sheet.headers))]
    total = _says_total(_labels(columns))
    if _ends_with_sums(columns):
        total = total.scatter(len(total) - 1, True)
    if total.any():
        fault = pl.when(total).then(pl.lit(TOTAL)).otherwise(FAULT)
        sheet.cells = sheet.cells.with_columns(fault.alias(FAULT))


def _labels(columns: list[pl.Series]) -> pl.Series:
    """Each row's first text."""
    if (columns[0] != "").all():
        return columns[0]
    first = pl.coalesce(pl.when(texts != "").then(texts) for texts in columns[:10])
    return pl.select(first.fill_null("")).to_series()


def _says_total(labels: pl.Series) -> pl.Series:
    """Mean and Max are also names, so they count only at the foot, and once."""
    foot = labels.tail(_FOOT_ROWS)
    total, statistic = labels.str.contains(_TOTAL), foot.str.contains(_STATISTIC)
    if not (total.any() or statistic.any()):
        return total
    total &= ~labels.str.contains("(?i)ectomy")
    at_foot = total.tail(_FOOT_ROWS) | (statistic & foot.is_unique())
    at_foot |= foot.str.contains(_SPREAD) & (at_foot.cum_sum() > 0)
    return pl.concat([total.head(len(total) - len(foot)), at_foot])


def _ends_with_sums(columns: list[pl.Series]) -> bool:
    """Whether the last row has no label, and each number in it is the sum of its column."""
    if len(columns[0]) < 4 or columns[0][-1]:
        return False
    for texts in (texts for texts in columns if texts[-1]):
        numbers = texts.str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(None)
        last, above = numbers[-1], numbers.head(-1).drop_nulls()
        if last is None or (above > 0).sum() < 3 or abs(last - above.sum()) > 0.06:
            return False
    return any(texts[-1] for texts in columns)
