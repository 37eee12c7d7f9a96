"""All that a guideline can know of a patient: her context, and which thresholds she meets.

Many patients share a situation, so the rules that read one run once and are remembered.
"""

from bisect import bisect_left, bisect_right
from functools import cache
from math import inf
from typing import NamedTuple

from gravida.clinical.dates import RECENT_END_WEEKS
from gravida.clinical.fields import FIELDS, GLUCOSE, RESULTS
from gravida.clinical.guidelines import TESTING_WEEK, Guideline, Threshold, thresholds_for
from gravida.clinical.patient import Patient
from gravida.clinical.units import MG_DL, Unit

FERTILE_AGES = (10, 56)
SITUATION_FIELDS = frozenset(
    (
        *RESULTS,
        *("ogtt_load", "sex", "age", "pregnant", "gestational_weeks", "weeks_postpartum"),
        *("known_diabetes", "current_gdm", "prior_gdm", "symptoms"),
        *("bariatric_surgery", "corticosteroids"),
    )
)
"""All that `situation_of` reads."""


class BandedResult(NamedTuple):
    field: str
    met: frozenset[Threshold]


class Situation(NamedTuple):
    guideline: Guideline
    results: tuple[BandedResult, ...]
    untimed: tuple[BandedResult, ...]
    """A glucose with no timing, read as each kind that it could be."""
    pregnant: bool | None
    late: bool | None
    """Whether she is at 24 weeks or later."""
    load: int | None
    known_diabetes: bool
    current_gdm: bool
    symptoms: bool
    prior_gdm: bool
    """Or the diabetes range in a past pregnancy, which is followed up in the same way."""
    bariatric: bool
    steroids: bool
    earlier_in_diabetes_range: bool
    old: frozenset[str]
    """The results that are too old to make the answer critical or urgent."""

    def has(self, field: str) -> bool:
        return any(result.field == field for result in self.results)

    def meets(self, field: str, threshold: Threshold | None) -> bool:
        return any(result.field == field and threshold in result.met for result in self.results)


@cache
def sorted_thresholds(
    guideline: Guideline, field: str, unit: Unit
) -> tuple[list[float], list[BandedResult]]:
    """A field's thresholds in order, and the result for a value on each step between them."""
    thresholds = sorted(
        thresholds_for(guideline, field), key=lambda threshold: threshold.limit(unit)
    )
    steps = [
        BandedResult(field, frozenset(thresholds[:step])) for step in range(len(thresholds) + 1)
    ]
    return [threshold.limit(unit) for threshold in thresholds], steps


_DEFAULT_UNITS = {field: FIELDS[field].units[0] for field in RESULTS}


def _banded(
    patient: Patient, name: str, field: str, unit: Unit, guideline: Guideline
) -> BandedResult:
    """The value called `name`, read as a result of the kind `field`."""
    value, unit, comparator = patient.reported.get(name) or (patient.values[name], unit, None)
    limits, steps = sorted_thresholds(guideline, field, unit)
    return steps[(bisect_left if comparator == "<" else bisect_right)(limits, value)]


def situation_of(patient: Patient, guideline: Guideline) -> Situation:
    values, history = patient.values, patient.history
    get = values.get
    results = []
    for name in filter(values.__contains__, RESULTS):
        results.append(_banded(patient, name, name, _DEFAULT_UNITS[name], guideline))
    untimed: tuple[BandedResult, ...] = ()
    if "glucose" in values:
        untimed = tuple(_banded(patient, "glucose", name, MG_DL, guideline) for name in GLUCOSE)

    pregnant = get("pregnant")
    if pregnant is None and (
        get("sex") == "male"
        or not FERTILE_AGES[0] <= get("age", 30) < FERTILE_AGES[1]
        or get("weeks_postpartum", inf) <= RECENT_END_WEEKS
    ):
        pregnant = False
    weeks = get("gestational_weeks")
    known_diabetes = get("known_diabetes", False)
    return Situation(
        guideline,
        tuple(results),
        untimed,
        pregnant,
        None if weeks is None else weeks >= TESTING_WEEK,
        get("ogtt_load"),
        known_diabetes,
        get("current_gdm", False) and not known_diabetes,
        get("symptoms", False),
        get("prior_gdm", False) or history.diabetes_range_in_pregnancy,
        get("bariatric_surgery", False),
        get("corticosteroids", False),
        history.earlier_in_diabetes_range,
        history.old_results and history.old_results.intersection(RESULTS),
    )
