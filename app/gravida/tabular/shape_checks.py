"""Files that are not one table with a column for each test, and would be misread as one."""

from collections import defaultdict

from gravida.platform.errors import Cure
from gravida.tabular.column import SAMPLE, Column
from gravida.tabular.header_row import is_number
from gravida.tabular.headers import Heading, is_a_time, recognise, squash
from gravida.tabular.plan import Plan
from gravida.tabular.sheet import ROW, Sheet
from gravida.tabular.unused import is_result

_MAY_BE_A_HEADER = r"(?i)^\W*([a-z]|\d{1,3}[ _-]?(h|min|g))"
_ANY_RESULT = ("result", "value", "resultvalue", "testresult", "numericresult")


def settle_shape(plan: Plan, sheet: Sheet) -> None:
    _second_header(plan, sheet)
    _row_for_each_test(plan)


def _second_header(plan: Plan, sheet: Sheet) -> None:
    """Under another table's header, a fasting glucose may stand in the 2-hour column."""
    found = {
        column: headings
        for column in plan.read()
        if column.place is not None and column.heading and (headings := _headings_in(column))
    }
    if len(found) < 2:
        return
    named: dict[int, set[str]] = defaultdict(set)
    unlike: set[int] = set()
    for column, headings in found.items():
        for place in column.texts.is_in(list(headings)).arg_true().head(SAMPLE):
            text = column.texts[place]
            named[place].add(headings[text].field.name)
            if _contradicts(column, text, headings[text]):
                unlike.add(place)
    if places := [one for one in unlike if len(named[one]) > 1 and not _has_values(plan, one)]:
        plan.ask(
            f"Row {sheet.cells[ROW][min(places)]:,} is a second header, with other columns or "
            "units than the first. Put each table in a file or sheet of its own."
        )


def _has_values(plan: Plan, place: int) -> bool:
    """A woman's row may name a test in place of its result. A header's 120 is only a time."""
    cells = ((one.name, one.texts[place]) for one in plan.read() if one.place is not None)
    return any(
        is_number(cell) and not (is_result(name) and is_a_time(cell)) for name, cell in cells
    )


def _headings_in(column: Column) -> dict[str, Heading]:
    """Its cells that name a field. GDM, or Fasting under a timing, is only a value."""
    assert column.reader
    if column.reader.field.kind in ("text", "choice"):
        return {}
    texts = column.distinct.filter(column.distinct.str.contains(_MAY_BE_A_HEADER)).head(SAMPLE)
    headings = ((text, recognise(text)) for text in texts)
    return {text: one for text, one in headings if one and one.field.name != "outcome"}


def _contradicts(column: Column, text: str, heading: Heading) -> bool:
    """A part of its own header does not, as when a header of two rows is on every page."""
    assert column.reader
    if squash(text) in squash(column.header) or heading.field.name == "glucose":
        return False
    field = column.reader.field
    if heading.field.name != field.name:
        return column.heading is not None and heading.field is not column.heading.field
    return heading.unit is not None and heading.unit is not (column.reader.unit or field.units[0])


def _row_for_each_test(plan: Plan) -> None:
    """A laboratory's export may name the test in one column, and give its result in another."""
    if any(is_result(column.name) for column in plan.columns):
        return
    unread = [column for column in plan.columns if not column.chosen]
    values = [one for one in unread if squash(one.written) in _ANY_RESULT]
    if not (values and any(map(is_number, values[0].sample))):
        return
    for column in unread:
        headings = filter(None, map(recognise, set(column.sample)))
        if any(is_result(one.field.name) for one in headings):
            plan.ask(
                f"{column.header!r} names the test whose result is in {values[0].header!r}. Give "
                "each test a column of its own, so that a woman's results are read together.",
                Cure("ignore", value=values[0].header, when="To do without them"),
            )
            return
