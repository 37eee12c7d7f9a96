"""The one form in which every interface hands over a patient, and the checks that make it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, tzinfo
from difflib import get_close_matches
from functools import lru_cache
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

from gravida.clinical import units
from gravida.clinical.answer import Borrowed, Notice
from gravida.clinical.dates import RECENT_END_WEEKS, derive_from_dates, end_pregnancy, read_date
from gravida.clinical.fields import (
    DATE_FIELDS,
    EXTRA,
    FIELDS,
    GLUCOSE,
    GLUCOSE_TIMINGS,
    LOADS,
    TABLE_FIELDS,
    Field,
    refusal,
)
from gravida.clinical.guidelines import CRITICAL_HIGH, CRITICAL_LOW, DIABETES
from gravida.clinical.history import NO_HISTORY, History
from gravida.clinical.units import Unit
from gravida.platform.errors import Invalid

MAX_ID_LENGTH = 200
MAX_EXTRAS = 200
MAX_EXTRA_SIZE = 1e15
LEAST_HBA1C_MMOL_MOL = 18
"""Under this, an HbA1c said to be in mmol/mol is almost surely a percentage."""
BMI_SLACK = 0.2
NUMBERS = (int, float)
COMPARATORS = ("<", "<=", ">", ">=")

ACCEPTED = FIELDS | {"glucose": TABLE_FIELDS["glucose"]}
_ANY_GLUCOSE = (*GLUCOSE, "glucose")
_MEMBERS = {"value", "unit", "comparator"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


class Reported(NamedTuple):
    """A measurement as the laboratory gave it. With a comparator it is only a bound."""

    value: float
    unit: Unit
    comparator: str | None = None


@dataclass(slots=True)
class Patient:
    given: Mapping[str, Any]
    """The fields as they arrived. `stored_patient` reads them back."""
    values: dict[str, Any]
    """Given, derived and implied values in default units. An unknown one is absent."""
    reported: dict[str, Reported]
    """The measurements that came with a unit. Guidelines compare in that unit."""
    notices: list[Notice]
    provenance: Mapping[str, Any] | None = None
    """For the log: which source values an interface used, and which it dropped and why."""
    as_of: date | None = None
    """The day that the values describe. Dates in the answer are counted from it."""
    history: History = NO_HISTORY
    borrowed: Sequence[Borrowed] = ()
    """The values that came from her record."""


def parse_patient(
    given: object, today: date | None = None, zone: tzinfo | None = None, retypable: bool = True
) -> Patient:
    """Check flat JSON against the fields. Raises `Invalid`, naming the field and the cure.

    Dates are counted to `observed_at` in the site's `zone`, or else to `today`. Where no one can
    retype the values, a BMI that height and weight contradict gets a notice and not a refusal.
    """
    if not isinstance(given, dict):
        raise Invalid('A patient is a JSON object, such as {"age": 31, "fasting_glucose": 88}.')
    values: dict[str, Any] = {}
    reported: dict[str, Reported] = {}
    notices: list[Notice] = []
    plain = "glucose" in given or "glucose_timing" in given
    for name, value in (_time_glucose(given) if plain else given).items():
        kind = type(value)
        if kind is float or kind is int:
            low, high = PLAIN_RANGES.get(name, _NO_RANGE)
            if low <= value <= high or (name, value) in _WHOLE_NUMBERS:
                values[name] = value
                continue
        elif kind is bool and name in _FLAGS:
            values[name] = value
            continue
        elif kind is dict and len(value) == 2 and name in PLAIN_RANGES:
            number, unit = value.get("value"), value.get("unit")
            if type(number) in NUMBERS and type(unit) is str and unit in _UNIT_NAMES:
                reported[name], values[name] = _in_named_unit(name, number, unit)
                continue
        if name == "extra":
            values.update(_extras(value))
        elif (field := ACCEPTED.get(name)) is None:
            raise _unknown(name)
        elif value is not None:
            value = _READERS[field.kind](field, value)
            if type(value) is Reported:
                reported[name] = value
                if value.comparator:
                    notices += _may_be_critical(field, value)
                value = value.unit.to_default(value.value)
            values[name] = value
    as_of = today if DATE_FIELDS.isdisjoint(values) else derive_from_dates(values, today, zone)
    if "weight" in values and "height" in values:
        notices += _derive_bmi(values, retypable)
    derive_pregnancy(values)
    return Patient(given, values, reported, notices + _doubts(values), None, as_of)


def patient_or_error(
    given: object, today: date | None = None, zone: tzinfo | None = None, retypable: bool = True
) -> Patient | Invalid:
    """For one row among many, whose error must not stop the rest."""
    try:
        return parse_patient(given, today, zone, retypable)
    except Invalid as error:
        return error.with_traceback(None)


def check_value(name: str, value: object) -> Any:
    """The value as it is read. Raises `Invalid` if no patient could have it."""
    field = ACCEPTED[name]
    return _READERS[field.kind](field, value)


def weeks_from_text(text: str) -> float | None:
    """Gestation as obstetricians write it: `24+3` and `24w3d` are 24 weeks and 3 days."""
    match = re.fullmatch(r"(\d{1,2})\s*(?:\+|w\s*\+?)\s*([0-6])\s*(?:d|/7)?", text.strip().lower())
    return int(match[1]) + int(match[2]) / 7 if match else None


def _refuse(field: Field, problem: str) -> Invalid:
    return Invalid(f"{field.name} {problem}.", field=field.name, plain=f"{field.label} {problem}.")


def _text(field: Field, value: object) -> str:
    if not isinstance(value, str):
        raise _refuse(field, "must be text: put it in quotes")
    if not 0 < len(value) <= MAX_ID_LENGTH or _CONTROL.search(value):
        raise _refuse(field, f"must have 1 to {MAX_ID_LENGTH} characters and no control character")
    return value


def _choice(field: Field, value: object) -> object:
    if value not in field.choices:
        raise _refuse(field, f"must be {' or '.join(field.choices)}")
    return value


def _flag(field: Field, value: object) -> bool:
    if not isinstance(value, bool):
        raise _refuse(field, "must be true or false; leave it out if it is unknown")
    return value


def _number(field: Field, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, NUMBERS) or not abs(value) < 1e300:
        raise _refuse(field, "must be a finite number, without quotes")
    return value


def _count(field: Field, value: object) -> float:
    number = _number(field, value)
    if number % 1 or not field.low <= number <= field.high:
        raise _refuse(field, f"must be a whole number from {field.low:g} to {field.high:g}")
    return number


def _measurement(field: Field, value: object) -> float | Reported:
    if isinstance(value, dict):
        return _with_unit(field, value)
    number = _number(field, value)
    if number > 0 and not field.bare[0] <= number <= field.bare[1]:
        example = f'{{"value": {number:g}, "unit": "{field.units[1].name}"}}'
        if field.low <= number <= field.high:  # Possible in both, with opposite meanings.
            example += f' or {{"value": {number:g}, "unit": "{field.units[0].name}"}}'
        raise _refuse(field, f"of {number:g} needs its unit, as in {example}")
    _check_possible(field, number, field.units[0] if field.units else None)
    return number


def _with_unit(field: Field, given: dict[str, Any]) -> Reported:
    spelling, comparator = given.get("unit"), given.get("comparator")
    if not isinstance(spelling, str) or "value" not in given or not _MEMBERS.issuperset(given):
        raise _refuse(field, 'must be a number, or an object with "value" and "unit"')
    result = Reported(_number(field, given["value"]), field.unit(spelling), comparator)
    _check_possible(field, result.value, result.unit)
    if comparator is not None:
        _check_bound(field, result)
    elif result.unit is units.MMOL_MOL and result.value < LEAST_HBA1C_MMOL_MOL:
        problem = f"of {result.value:g} mmol/mol is almost surely a percentage: check its unit"
        raise _refuse(field, problem)
    return result


@lru_cache(maxsize=4096, typed=True)
def _in_named_unit(name: str, number: float, unit: str) -> tuple[Reported, float]:
    """With its value in the default unit. Results are rounded, so the same few come again."""
    result = _with_unit(FIELDS[name], {"value": number, "unit": unit})
    return result, result.unit.to_default(number)


def _check_possible(field: Field, value: float, unit: Unit | None) -> None:
    default = unit.to_default(value) if unit else value
    if field.name == "ogtt_load" and default not in LOADS:
        raise _refuse(field, "must be 75 or 100 g; a 50 g screen's result is challenge_glucose")
    if not field.low - 1e-9 <= default <= field.high + 1e-9:
        low, high = (unit.from_default(end) if unit else end for end in (field.low, field.high))
        suffix = f" {unit.name}" if unit else ""
        span = f"{round(low, 2):g} to {round(high, 2):g}{suffix}"
        raise _refuse(field, f"of {value:g}{suffix} is impossible: it must be from {span}")


def _check_bound(field: Field, bound: Reported) -> None:
    """A bound is a result only where every value beyond it would be read alike."""
    if bound.comparator not in COMPARATORS:
        raise _refuse(field, f"has an unknown comparator: use one of {', '.join(COMPARATORS)}")
    if field.name in _ANY_GLUCOSE and bound.comparator in ("<", "<="):
        limit = CRITICAL_LOW.limit(bound.unit)
        settled = bound.value < limit or (bound.value == limit and bound.comparator == "<")
    elif field.name in _ANY_GLUCOSE:
        settled = bound.value >= DIABETES["random_glucose"].limit(bound.unit)
    elif field.name == "hba1c" and bound.comparator in ("<", "<="):
        settled = bound.unit.to_default(bound.value) <= 5.0
    else:
        settled = field.name == "hba1c" and bound.value >= DIABETES["hba1c"].limit(bound.unit)
    if not settled:
        text = f"{bound.comparator} {bound.value:g} {bound.unit.name}"
        raise _refuse(field, f"of {text} could lie on either side of a threshold: give the value")


def _may_be_critical(field: Field, bound: Reported) -> list[Notice]:
    is_floor = field.name in _ANY_GLUCOSE and bound.comparator in (">", ">=")
    if not is_floor or bound.value >= CRITICAL_HIGH.limit(bound.unit):
        return []
    text = f"{field.label} is known only to be over {bound.value:g}, and may be critically high."
    return [{"code": "may_be_critical", "text": text}]


_READERS: dict[str, Callable[[Field, object], Any]] = {
    "text": _text,
    "choice": _choice,
    "flag": _flag,
    "count": _count,
    "measurement": _measurement,
    "date": read_date,
}
# Most values are bare numbers in these ranges, and need no other check.
PLAIN_RANGES = {
    name: (max(field.low, field.bare[0]), min(field.high, field.bare[1]))
    for name, field in FIELDS.items()
    if field.kind == "measurement" and units.GRAM not in field.units
}
_NO_RANGE = (1.0, 0.0)
_WHOLE_NUMBERS = {("ogtt_load", load) for load in LOADS} | {
    (name, count)
    for name, field in FIELDS.items()
    if field.kind == "count"
    for count in range(int(field.low), int(field.high) + 1)
}
_UNIT_NAMES = {unit.name for field in FIELDS.values() for unit in field.units}
_FLAGS = {name for name, field in FIELDS.items() if field.kind == "flag"}


def _unknown(name: str) -> Invalid:
    name = _CONTROL.sub("?", name[:60])
    nearest = _nearest(name.lower())
    cure = f"Did you mean {nearest}?" if nearest else "A site's own inputs go in extra."
    return Invalid(f"{name!r} is not a field. {cure}", field=name)


@lru_cache(maxsize=256)
def _nearest(name: str) -> str | None:
    for field in FIELDS.values():
        if name.replace("_", " ") in field.aliases:
            return field.name
    known = (*FIELDS, "glucose", "glucose_timing", "extra")
    return next(iter(get_close_matches(name, known, n=1, cutoff=0.4)), None)


def _extras(given: object) -> dict[str, float]:
    if given is None:
        return {}
    if not isinstance(given, dict) or len(given) > MAX_EXTRAS:
        raise Invalid(f"extra must be an object of up to {MAX_EXTRAS} numbers.", field="extra")
    for name, value in given.items():
        if not 0 < len(name) <= 100 or _CONTROL.search(name):
            raise Invalid("A name in extra must be 1 to 100 printable characters.", field="extra")
        if value is not None and not (type(value) in NUMBERS and abs(value) < MAX_EXTRA_SIZE):
            message = f"{EXTRA}{name} must be a number of a size under {MAX_EXTRA_SIZE:g}."
            raise Invalid(message, field=EXTRA + name)
    return {EXTRA + name: value for name, value in given.items() if value is not None}


def _time_glucose(given: dict[str, Any]) -> dict[str, Any]:
    """Move a plain `glucose` to the field that its timing names, if it has one."""
    given = dict(given)
    glucose, timing = given.pop("glucose", None), given.pop("glucose_timing", None)
    if timing is None:
        return given | {"glucose": glucose}
    if not isinstance(timing, str) or timing not in GLUCOSE_TIMINGS:
        message = f"glucose_timing must be one of {', '.join(GLUCOSE_TIMINGS)}."
        raise Invalid(message, field="glucose_timing")
    name = GLUCOSE_TIMINGS[timing]
    if glucose is None:
        return given
    check_value(name, glucose)
    if given.get(name) not in (None, glucose):
        raise Invalid(f"glucose and {name} disagree: give only one of them.", field="glucose")
    return given | {name: glucose}


def bmi_of(values: Mapping[str, Any]) -> Any:
    metres = values["height"] / 100
    return values["weight"] / (metres * metres)


def _bmi_is_impossible(bmi: Any) -> Any:
    return (bmi < FIELDS["bmi"].low) | (bmi > FIELDS["bmi"].high)


def _bmi_disagrees(stated: Any, bmi: Any) -> Any:
    return abs(stated - bmi) > BMI_SLACK * bmi


def _count_doubts(values: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """Parity is over pregnancies; pregnancies is 0; diastolic is not under systolic."""
    get = values.get
    pregnancies = get("pregnancies", nan)
    swapped = get("diastolic_bp", nan) >= get("systolic_bp", nan)
    return get("parity", nan) > pregnancies, pregnancies == 0, swapped


def cross_check(columns: dict[str, Any]) -> list[Any]:
    """Each comparison that `parse_patient` makes between numbers, for arrays of them.

    Unknown is NaN. The BMI is filled in, as it would be.
    """
    found = list(_count_doubts(columns))
    if "weight" in columns and "height" in columns:
        bmi = bmi_of(columns)
        stated = columns.get("bmi", bmi)
        columns["bmi"] = np.where(np.isnan(stated), bmi, stated)
        found += [_bmi_is_impossible(bmi), _bmi_disagrees(columns["bmi"], bmi)]
    return found


def _derive_bmi(values: dict[str, Any], retypable: bool) -> list[Notice]:
    bmi = bmi_of(values)
    if "bmi" not in values and _bmi_is_impossible(bmi):
        message = f"$height and $weight give an impossible BMI of {bmi:.0f}: check their units."
        raise refusal("bmi", message)
    stated = values.setdefault("bmi", bmi)
    if not _bmi_disagrees(stated, bmi):
        return []
    if retypable:
        message = (
            f"$bmi is {stated:g}, but $height and $weight give {bmi:.1f}: correct one of them."
        )
        raise refusal("bmi", message)
    text = f"The BMI of {stated:g} was used, but height and weight give {bmi:.1f}: check them."
    return [{"code": "bmi_disagrees", "text": text}]


def derive_pregnancy(values: dict[str, Any]) -> None:
    if "glucose_3h" in values and values.setdefault("ogtt_load", 100) != 100:
        message = "$glucose_3h belongs to a 100 g test, but $ogtt_load is 75: correct one of them."
        raise refusal("ogtt_load", message)
    is_postnatal = values.get("current_gdm") and (
        values.get("weeks_postpartum", inf) <= RECENT_END_WEEKS
    )
    if is_postnatal and not sign_of_pregnancy(values | {"current_gdm": False}):
        end_pregnancy(values)
    if sign := sign_of_pregnancy(values):
        if values.get("sex") == "male":
            raise refusal("sex", f"${sign} means pregnancy, but $sex is male: correct one.")
        if not values.setdefault("pregnant", True):
            message = f"${sign} implies pregnancy, but $pregnant is false: correct one of them."
            raise refusal("pregnant", message)


def sign_of_pregnancy(values: Mapping[str, Any]) -> str | None:
    """The first of these values that says or implies that she is pregnant."""
    if values.get("pregnant"):
        return "pregnant"
    for name in ("gestational_weeks", "challenge_glucose", "glucose_3h"):
        if name in values:
            return name
    if values.get("current_gdm"):
        return "current_gdm"
    return "ogtt_load of 100 g" if values.get("ogtt_load") == 100 else None


def _doubts(values: dict[str, Any]) -> list[Notice]:
    notices: list[Notice] = []
    if (
        "due_date" in values
        and values.get("pregnant") is False
        and "pregnancy_end_date" not in values
    ):
        text = "The due date is long past, so the pregnancy is taken to have ended then."
        notices.append({"code": "pregnancy_presumed_over", "text": text})
    too_many_births, never_pregnant, swapped = _count_doubts(values)
    if too_many_births:
        text = "Parity is above the number of pregnancies: check both."
        notices.append({"code": "counts_disagree", "text": text})
    elif never_pregnant and values.get("pregnant"):
        text = "She is pregnant but pregnancies is 0: the count includes this pregnancy."
        notices.append({"code": "counts_disagree", "text": text})
    if swapped:
        text = "The diastolic pressure is not under the systolic: they may be swapped."
        notices.append({"code": "pressures_disagree", "text": text})
    return notices
