"""The top of a table: which row is the header, among titles, group names and units."""

import re
from collections.abc import Collection, Sequence
from itertools import filterfalse, zip_longest
from typing import NamedTuple

from gravida.clinical.fields import GLUCOSE
from gravida.tabular import pima
from gravida.tabular.grid import Merged
from gravida.tabular.headers import (
    LONGEST_HEADER,
    about_an_earlier_time,
    about_another_test,
    about_glucose,
    about_someone_else,
    could_head_glucose,
    is_a_time,
    recognise,
    squash,
    unit_in,
    unit_named,
)

TOP_ROWS = 100
"""The header must be among this many first rows."""
_NUMBER = re.compile(r"\s*[+-]?\d[\d.,]*\s*")


class Top(NamedTuple):
    known: int
    """How many headers name a field, or are named by the user."""
    headers: list[str]
    header_row: int | None
    first_data: int
    """The index of the first row under the header."""


def find_top(
    rows: Sequence[Sequence[str]], named: Collection[str], merged: Sequence[Merged] = ()
) -> Top | None:
    """The row that names the most fields. `named` holds the user's headers, squashed."""
    filled = [(index, row) for index, row in enumerate(rows) if any(map(str.strip, row))]
    if not filled:
        return None
    known, best = 0, 0
    for index, row in filled:
        # Recognising a text is slow, and a row with too few of them cannot be the best.
        if len(row) > known and len(_texts(row)) > known and (found := _known(row, named)) > known:
            known, best = found, index
    if known:
        return _with_neighbours(rows, best, known, merged)
    if headers := pima.missing_header([row for _, row in filled]):
        return Top(len(headers), headers, None, 0)
    index, row = max(filled, key=lambda one: sum(bool(cell.strip()) for cell in one[1]))
    if any(any(map(str.isalpha, cell)) for cell in row) and not any(map(is_number, row)):
        return Top(0, list(row), index + 1, index + 1)
    return Top(0, [""] * len(row), None, index)


def _texts(row: Sequence[str]) -> set[str]:
    return set(filterfalse(_NUMBER.fullmatch, row))


def _known(row: Sequence[str], named: Collection[str]) -> int:
    texts = _texts(row)
    found = sum(bool(recognise(cell)) or squash(cell) in named for cell in texts if cell.strip())
    if len(texts) >= len(pima.HEADERS):
        found = max(found, len(pima.fields_of(row)))
    # "Patient ID, 17" above the table is a detail of the export, not a header.
    return 0 if found == 1 and any(map(is_number, row)) else found


def _with_neighbours(
    rows: Sequence[Sequence[str]], index: int, known: int, merged: Sequence[Merged]
) -> Top:
    def row(at: int) -> Sequence[str]:
        return rows[at] if 0 <= at < len(rows) else ()

    def joined(upper: int, lower: Sequence[str]) -> list[str]:
        return _under_groups(row(upper), lower, [one for one in merged if one.row == upper])

    headers, first_data = list(rows[index]), index + 1
    if _names_parts(headers, row(first_data)):
        headers, first_data = joined(index, row(first_data)), first_data + 1
    if _names_groups(row(index - 1), headers):
        headers = joined(index - 1, headers)
    if _gives_units(headers, below := row(first_data)):
        pairs = zip_longest(headers, below[: len(headers)], fillvalue="")
        headers, first_data = [_with_unit(*pair) for pair in pairs], first_data + 1
    return Top(known, headers, index + 1, first_data)


def _names_groups(above: Sequence[str], headers: Sequence[str]) -> bool:
    """A text in the first place alone is a title, unless the header under it needs it."""
    if not above or any(map(is_number, above)):
        return False
    return any(map(str.strip, above[1:])) or (
        is_a_time(headers[0]) and about_another_test(above[0])
    )


def _names_parts(headers: Sequence[str], row: Sequence[str]) -> bool:
    """Whether the row under the header divides its cells, as 0, 60 and 120 divide Glucose."""
    cells = [cell.strip() for cell in row if cell.strip() and cell not in headers]
    if numbers := [cell for cell in cells if is_number(cell)]:
        pairs = zip_longest(headers, row, fillvalue="")
        unnamed = any(cell.strip() and not header.strip() for header, cell in pairs)
        return unnamed and numbers[0] == "0" and all(map(is_a_time, cells))
    parts = [
        cell
        for cell in cells
        if is_a_time(cell) or ((one := recognise(cell)) and one.field.name != "outcome")
    ]
    timed = any(
        is_a_time(cell) and (about_glucose(over) or about_another_test(over))
        for over, cell in zip(headers, row, strict=False)
        if not ((heading := recognise(over)) and heading.field.name == "glucose_timing")
    )
    return timed or (len(parts) > 1 and not all(map(str.strip, headers)))


def _under_groups(
    groups: Sequence[str], headers: Sequence[str], merged: Sequence[Merged]
) -> list[str]:
    """A group's name is in its first place only, and runs to the next or to its merged end."""
    ends = {one.first: one.last for one in merged}
    joined, group, end = [], "", None
    for place, (over, header) in enumerate(zip_longest(groups, headers, fillvalue="")):
        if over.strip():
            group, end = over.strip(), ends.get(place, place if ends else None)
        elif end is not None and place > end:
            group = ""
        joined.append(_in_group(group, header.strip()) if header.strip() else over)
    return joined


def _in_group(group: str, header: str) -> str:
    """Sex under Baby is the baby's, and 120 min under Insulin is no glucose."""
    if not group or group == header or len(group) > LONGEST_HEADER:
        return header
    both, alone = f"{group} {header}", recognise(header)
    together = recognise(both)
    if about_someone_else(group) or (together and not together.unclear):
        return both
    name = alone and alone.field.name
    if name == "outcome" and about_an_earlier_time(group):
        return f"Previous {header}"
    names_no_sugar = name in GLUCOSE and not re.search("(?i)glu|sugar|[fr][bp][gs]", header)
    if about_another_test(group) and (name == "glucose" or names_no_sugar):
        return both
    if is_a_time(header):
        if about_another_test(group) or (about_glucose(group) and not alone):
            return both
        if not could_head_glucose(group):
            return f"{header} ({group})"
    unit = (
        alone and not alone.unit and (unit_in(group, alone.field) or unit_named(alone.field, group))
    )
    return f"{header} ({unit.name})" if unit else header


def _gives_units(headers: Sequence[str], row: Sequence[str]) -> bool:
    pairs = ((recognise(header), cell) for header, cell in zip(headers, row, strict=False))
    return not any(map(is_number, row)) and any(
        heading and unit_named(heading.field, cell) for heading, cell in pairs
    )


def _with_unit(header: str, unit: str) -> str:
    heading, unit = recognise(header), unit.strip().strip("()[]")
    return f"{header} ({unit})" if heading and heading.field.units and squash(unit) else header


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))
