"""What the values say against the headers, and what becomes of the columns that are no field."""

import re
from statistics import median
from typing import Any

import polars as pl

from gravida.clinical.fields import EXTRA, GLUCOSE
from gravida.clinical.patient import MAX_EXTRAS
from gravida.platform.errors import Cure
from gravida.tabular import headers
from gravida.tabular.cells import Reader, Unusable
from gravida.tabular.column import Column
from gravida.tabular.mapping import SUBGROUP
from gravida.tabular.plan import Plan, field_named
from gravida.tabular.unused import is_result

TERM_WEEKS = 37
_OF_A_MOTHER = ("pregnant", "pregnancies", "parity", "gestational_weeks")
_A_NUMBER = re.compile(r"[ <>=]*((f|fasting|fbs|fbg|fpg)\W{0,3})?\d", re.IGNORECASE)
"""How a cell with a result begins. One may hold a whole test: `F 5.6, 2h 9.1`."""


def settle_columns(plan: Plan) -> None:
    _untimed_glucose(plan)
    _sort_the_rest(plan)
    _sex_of_the_baby(plan)
    _week_of_delivery(plan)


def _untimed_glucose(plan: Plan) -> None:
    if plan.reading("glucose_timing"):
        return
    for column in plan.reading("glucose"):
        if not column.chosen and not _holds_numbers(column):
            column.leave("It holds no numbers.")
        elif plan.headed(*GLUCOSE) and not column.chosen:
            _miss_result(plan, column, "It does not say when the glucose was taken.")
        else:
            (plan.ask if plan.training else plan.warn)(
                f"{column.header!r} does not say when the glucose was taken, and 140 mg/dL is "
                "diabetes when fasting but near normal after a load.",
                Cure("column", "fasting_glucose", column.header, "If it was taken fasting"),
                Cure("column", "glucose_2h", column.header, "If 2 hours after a load"),
                Cure("ignore", value=column.header, when="To do without it"),
            )


def _miss_result(plan: Plan, column: Column, why: str) -> None:
    """Leave a column of results unread, but so that a grave one is still told in its row."""
    name = "hba1c" if "a1c" in headers.squash(column.header) else "glucose"
    heading = column.heading or headers.on_any_occasion(column.written)
    field = heading.field if heading else field_named(name)
    unit = column.reader.unit if column.reader else headers.unit_in(column.header, field)
    are_codes = all(re.fullmatch(r"\s*\d(\.0)?\s*", text) for text in column.sample)
    if is_result(field.name) and headers.names_a_level(column.header) and (unit or not are_codes):
        column.unread_result = Reader(field, unit, marks=column.marks)
    column.missed = True
    plan.leave(column, why, "random_glucose" if column.name == "glucose" else None)


def _sort_the_rest(plan: Plan) -> None:
    """In training, a column of numbers is on offer as an input unless there is a reason."""
    for column in plan.undecided():
        header = column.header
        if not column.sample:
            column.note = "It is empty."
        elif headers.about_the_birth(header):
            column.note = "It is about the baby or the birth."
        elif _holds_results(column):
            why = "It looks like a glucose result, but of no test that is known by that name."
            _miss_result(plan, column, "Another column is its test." if column.heading else why)
        elif not plan.training:
            column.note = "It is no field."
        elif headers.names_a_subgroup(header):
            column.subgroup = SUBGROUP + header.casefold()
            column.note = "The card is broken down by it. Only ethnicity can be named an input."
        elif reason := _no_input(plan, column):
            column.note = reason
        else:
            column.reader = Reader(field_named(EXTRA + header[:100].strip()))
            column.note = "It is the site's own column, so it is an input only if you name it."


def _holds_results(column: Column) -> bool:
    if heading := column.heading or headers.on_any_occasion(column.written):
        return is_result(heading.field.name) and _holds_numbers(column)
    named = headers.about_glucose(column.header) and not headers.dates(column.header)
    return named and _holds_numbers(column)


def _no_input(plan: Plan, column: Column) -> str | None:
    reader = Reader(field_named(EXTRA + "value"), marks=column.marks[:1] or ".")
    values = [reader.read(text) for text in column.sample]
    numbers = [value for value in values if isinstance(value, int | float)]
    if headers.dates(column.header):
        return "It is a date."
    if headers.identifies(column.header) or column.header.startswith("#"):
        return "It looks like an identifier."
    if len(numbers) <= len(values) / 2:
        return "It holds text, not numbers."
    distinct = len(numbers) >= 20 and len(set(numbers)) == len(numbers)
    whole = all(isinstance(number, int) for number in numbers)
    if distinct and whole and (numbers == sorted(numbers) or min(numbers) >= 10_000):
        return "It looks like an identifier."
    if sum(str(other.name).startswith(EXTRA) for other in plan.columns) >= MAX_EXTRAS:
        return f"A table offers at most {MAX_EXTRAS} inputs of its own."
    return None


def _holds_numbers(column: Column) -> bool:
    return any(map(_A_NUMBER.match, column.sample))


def _sex_of_the_baby(plan: Plan) -> None:
    """One man among mothers is a slip in his row. Many men who gave birth are their sons."""
    for column in plan.reading("sex"):
        if column.chosen:
            continue
        male = _where(column, "male")
        signs = [_where(other) for other in plan.headed(*_OF_A_MOTHER)]
        signs += [
            _where(label, True) | _where(label, False)
            for label in plan.headed("outcome")
            if plan.training
            and headers.names_gestational_diabetes(label.header)
            and (male & _where(label, True)).any()
        ]
        mothers = int(pl.select(male & pl.any_horizontal(signs)).sum().item()) if signs else 0
        if mothers >= max(2, len(male) / 5, 0.8 * int(male.sum())):
            why = "Many rows with a pregnancy say male, so it is taken to be the baby's."
            plan.leave(column, why, "sex")


def _where(column: Column, wanted: object = None) -> pl.Series:
    """The rows that hold this value, or else any value that is true or above zero."""
    heading, reader = column.heading, column.reader
    if heading and column.name != heading.field.name:
        reader = Reader(heading.field, heading.unit)
    assert reader
    values: dict[str, Any] = {text: reader.read(text) for text in set(column.sample)}
    usable = {text: value for text, value in values.items() if type(value) is not Unusable}
    texts = [text for text, one in usable.items() if (one if wanted is None else one == wanted)]
    return column.texts.is_in(texts)


def _week_of_delivery(plan: Plan) -> None:
    for column in plan.reading("gestational_weeks"):
        assert column.reader
        stated = ("gestationalweeks", "attest", "atogtt", "atgtt", "atvisit", "atscreening")
        if column.chosen or any(words in headers.squash(column.header) for words in stated):
            continue
        unit = column.reader.field.unit
        weeks = [
            unit(value["unit"]).to_default(value["value"]) if isinstance(value, dict) else value
            for value in column.values()
            if type(value) is not Unusable
        ]
        if len(weeks) >= 5 and median(weeks) >= TERM_WEEKS:
            why = f"Most values are {TERM_WEEKS} weeks or more, so it looks like the week of birth."
            column.missed = True
            plan.leave(column, why, "gestational_weeks")


def unread_pregnancy(plan: Plan) -> None:
    """Women with a due date must not be read as not pregnant without a word."""
    if plan.training or plan.reading("pregnant", "gestational_weeks", "due_date"):
        return
    for column in plan.columns:
        if (
            not (column.chosen or column.reader)
            and headers.shows_pregnancy(column.header)
            and column.sample
        ):
            column.missed = True
            column.note = "It suggests a pregnancy, but no column gives the gestation."
            cure = Cure("set", "pregnant", "true", "If all are pregnant")
            plan.warn(f"{column.header!r} was not read. {column.note}", cure)
