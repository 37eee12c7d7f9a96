"""Every field of a patient, declared once. Each interface derives its own form from these."""

from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Literal

from gravida.clinical import units as u
from gravida.clinical.units import Unit
from gravida.errors import Invalid

Kind = Literal["text", "choice", "flag", "count", "measurement"]

EXTRA = "extra."
"""The prefix of a site's own numeric inputs, in a patient's values and a model's inputs."""


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    label: str
    kind: Kind
    units: tuple[Unit, ...] = ()
    """The default unit comes first."""
    low: float = -inf
    high: float = inf
    """Outside `low` to `high`, in the default unit, a value is impossible."""
    bare: tuple[float, float] = (-inf, inf)
    """Outside this range a number needs its unit: it was probably measured in another."""
    choices: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    """Column headers that mean this field."""

    @cached_property
    def _spellings(self) -> dict[str, Unit]:
        return {
            u.fold(spelling): unit
            for unit in self.units
            for spelling in (unit.name, unit.ucum, *unit.spellings)
        } | {unit.name: unit for unit in self.units}

    def find_unit(self, spelling: str) -> Unit | None:
        return self._spellings.get(spelling) or self._spellings.get(u.fold(spelling))

    def unit(self, spelling: str) -> Unit:
        if unit := self.find_unit(spelling):
            return unit
        known = " or ".join(unit.name for unit in self.units)
        cure = f"use {known}" if known else "it has no unit"
        raise Invalid(f"{self.name} cannot be in {spelling[:40]!r}: {cure}.", field=self.name)


def _flag(name: str, label: str, *aliases: str) -> Field:
    return Field(name, label, "flag", aliases=aliases)


def _count(name: str, label: str, *aliases: str) -> Field:
    return Field(name, label, "count", low=0, high=30, aliases=aliases)


def _measured(
    name: str, label: str, units: tuple[Unit, ...], low: float, high: float, *aliases: str
) -> Field:
    return Field(name, label, "measurement", units, low, high, aliases=aliases)


def _glucose(name: str, label: str, *aliases: str) -> Field:
    units = (u.MG_DL, u.MMOL_L)
    return Field(name, label, "measurement", units, 10, 2200, (40, inf), aliases=aliases)


FIELDS = {
    field.name: field
    for field in (
        Field("patient_id", "Patient ID", "text", aliases=("id", "mrn")),
        Field("sex", "Sex", "choice", choices=("female", "male"), aliases=("gender",)),
        _flag("pregnant", "Pregnant"),
        _flag("known_diabetes", "Known diabetes"),
        _flag("current_gdm", "Gestational diabetes in this pregnancy"),
        _flag("prior_gdm", "Previous gestational diabetes"),
        _flag("family_history", "Family history of diabetes"),
        _flag("symptoms", "Symptoms of high glucose"),
        _flag("bariatric_surgery", "Bariatric surgery"),
        _measured("age", "Age", (u.YEARS,), 0, 120),
        _measured("gestational_weeks", "Gestation", (u.WEEKS, u.DAYS), 0, 45),
        _measured("weeks_postpartum", "Time since the birth", (u.WEEKS, u.DAYS), 0, 5200),
        _count("pregnancies", "Pregnancies", "gravida"),
        _count("parity", "Parity"),
        _measured("height", "Height", (u.CM, u.METRE, u.INCH), 100, 230),
        _measured("weight", "Weight", (u.KG, u.POUND, u.GRAM_OF_WEIGHT), 25, 350),
        _measured("bmi", "BMI", (u.KG_M2,), 10, 100),
        _measured("systolic_bp", "Systolic pressure", (u.MM_HG,), 50, 300, "sbp"),
        _measured("diastolic_bp", "Diastolic pressure", (u.MM_HG,), 20, 200, "dbp"),
        _glucose("fasting_glucose", "Fasting glucose", "fbs"),
        _glucose("glucose_1h", "1-hour glucose"),
        _glucose("glucose_2h", "2-hour glucose"),
        _glucose("glucose_3h", "3-hour glucose"),
        _glucose("challenge_glucose", "50 g screen"),
        _glucose("random_glucose", "Random glucose"),
        _measured("ogtt_load", "Glucose load", (u.GRAM,), 75, 100),
        Field(
            "hba1c",
            "HbA1c",
            "measurement",
            (u.PERCENT, u.MMOL_MOL),
            2.5,
            20,
            bare=(-inf, 20),
            aliases=("a1c",),
        ),
        _measured("insulin_2h", "2-hour insulin", (u.MICRO_UNITS_ML, u.PMOL_L), 0, 5000),
        _measured("skinfold", "Triceps skinfold", (u.MM,), 1, 120),
        _measured("pedigree", "Diabetes pedigree score", (), 0, 10),
    )
}

GLUCOSE_TIMINGS = {
    "fasting": "fasting_glucose",
    "1h": "glucose_1h",
    "2h": "glucose_2h",
    "3h": "glucose_3h",
    "challenge": "challenge_glucose",
    "random": "random_glucose",
}
GLUCOSE = tuple(GLUCOSE_TIMINGS.values())
POST_LOAD = ("glucose_1h", "glucose_2h", "glucose_3h")
RESULTS = (*GLUCOSE, "hba1c")
"""The laboratory results that guidelines read."""
LOADS = (75, 100)


def label(name: str) -> str:
    """What people call a field, or a site's own input."""
    return FIELDS[name].label if name in FIELDS else name.removeprefix(EXTRA)


def phrase(name: str) -> str:
    """The label as it stands inside a sentence."""
    text = label(name)
    return text if name in ("bmi", "hba1c") or name not in FIELDS else text[0].lower() + text[1:]
