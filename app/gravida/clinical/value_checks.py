"""The checks that each observed value passes alone."""

from datetime import date
from functools import lru_cache
from typing import Any

from gravida.clinical import units
from gravida.clinical.fields import FIELDS
from gravida.clinical.loinc import DATES, LOINC, NEVER_USED, URINE_GLUCOSE, measured_as
from gravida.clinical.observation import Observation
from gravida.clinical.patient import LEAST_HBA1C_MMOL_MOL, NUMBERS, PLAIN_RANGES, check_value
from gravida.platform.errors import Invalid

_UNREAD = frozenset((*NEVER_USED, URINE_GLUCOSE))


@lru_cache(maxsize=1024)
def _usual(field: str, spelling: str | None) -> tuple[float, float, str | None] | None:
    """The values that surely pass in that unit, and its name unless it is the default."""
    # An HbA1c's code can rule out its unit.
    if field not in PLAIN_RANGES or field == "hba1c":
        return None
    if not (unit := FIELDS[field].find_unit(spelling or "")):
        return None
    low, high = map(unit.from_default, PLAIN_RANGES[field])
    return low, high, None if unit is FIELDS[field].units[0] else unit.name


def checked(seen: Observation) -> Any:
    """What `as_given` makes of it, or None if it cannot be used. Most need only a look-up."""
    value: Any = seen.value
    usual = _usual(seen.field, seen.unit)
    if usual and type(value) in NUMBERS and not (seen.comparator or seen.problem):
        low, high, unit = usual
        if low <= value <= high:
            return {"value": value, "unit": unit} if unit else value
    if seen.problem or seen.field in _UNREAD:
        return None
    if isinstance(value, NUMBERS):
        return _number_as_given(seen.field, value, seen.unit, seen.comparator, seen.code)
    return _given_or_none(seen)


@lru_cache(maxsize=4096, typed=True)
def _number_as_given(
    field: str, value: float, unit: str | None, comparator: str | None, code: str | None
) -> Any:
    """Flags, counts and rounded results: the same few come again and again."""
    return _given_or_none(Observation(field, value, unit, comparator, code=code))


def _given_or_none(seen: Observation) -> Any:
    try:
        return as_given(seen)
    except Invalid:
        return None


def as_given(seen: Observation) -> Any:
    """The value in the form that `parse_patient` takes. Raises `Invalid`, with a `reason`."""
    value = seen.value
    if seen.problem or value is None:
        raise Invalid(seen.problem or "it has no value", reason="unreadable")
    if seen.field in DATES:
        if not isinstance(value, date):
            raise Invalid("its value is not a date", reason="unreadable")
        return value
    field = FIELDS[measured_as(seen.field)]
    given: Any = value
    if field.units:
        unit = field.find_unit(seen.unit or "")
        if unit is None:
            known = " or ".join(unit.name for unit in field.units)
            raise Invalid(
                f"its unit is {'not ' + known if seen.unit else 'missing'}", reason="unit"
            )
        code = LOINC.get(seen.code or "")
        if code and code.unit is units.MMOL_MOL and unit is units.PERCENT:
            raise Invalid("an IFCC result in % is on neither usual scale", reason="unit")
        low = isinstance(value, int | float) and value < LEAST_HBA1C_MMOL_MOL
        if unit is units.MMOL_MOL and low and seen.comparator not in ("<", "<="):
            raise Invalid("so low a figure is almost surely a percentage", reason="percentage")
        if field.name == "ogtt_load" and value == 50:
            return value
        plain = isinstance(value, int | float) and field.bare[0] <= value <= field.bare[1]
        if unit is not field.units[0] or not plain:
            given = {"value": value, "unit": unit.name}
    try:
        check_value(field.name, given)
    except Invalid:
        raise Invalid("it is impossible", reason="impossible") from None
    if seen.comparator:
        spelling = field.units and field.unit(seen.unit or "").name
        given = {"value": value, "unit": spelling, "comparator": seen.comparator}
        try:
            check_value(field.name, given)
        except Invalid:
            raise Invalid("it is only a bound, which settles nothing", reason="bound") from None
    return given
