"""What a result's code, unit and value mean, by LOINC and by its sender's profile."""

import re
from datetime import date
from functools import lru_cache
from typing import Literal, NamedTuple

from gravida.clinical import loinc
from gravida.clinical.diagnosis_codes import OwnCodes
from gravida.clinical.fields import FIELDS
from gravida.clinical.patient import weeks_from_text
from gravida.clinical.unread import NOT_ONLY_A_NUMBER, read_number, read_pluses
from gravida.interop.hl7.profile import FRACTION, IGNORE, Profile, is_unit_of, measure_of
from gravida.interop.hl7.wire import MAX_FIELD, Segment, echo, part, read_time

MAX_NAME = 200

_LOINC_SYSTEMS = ("LN", "LOINC", "2.16.840.1.113883.6.1", "HTTP://LOINC.ORG")
_LOINC_SHAPE = re.compile(r"\d{1,7}-\d")
_MEASURED = frozenset(filter(measure_of, FIELDS))
_PLAIN_NUMBER = re.compile(r"\d{1,9}(?:\.\d{1,9})?", re.ASCII)
_FLAGS = {"Y": True, "YES": True, "TRUE": True, "N": False, "NO": False, "FALSE": False}


class Meaning(NamedTuple):
    code: str
    """The code that said so."""
    field: str
    unit: str
    load: int | None
    loinc: str | None


class Value(NamedTuple):
    value: float | date | None
    unit: str
    comparator: str | None = None
    problem: str | None = None


class Unread(NamedTuple):
    """A result that a change to the sender's profile could make readable."""

    code: str
    text: str
    unit: str
    problem: Literal["code", "unit"]


def as_name(text: str) -> str:
    """A sender's text, fit to store and to show."""
    return echo(text)[:MAX_NAME]


class Codebook:
    """A sender repeats few codes, so each is worked out once for as long as its profile lasts."""

    def __init__(self, profile: Profile, own_codes: OwnCodes | None = None) -> None:
        self.profile, self.own_codes = profile, own_codes or {}
        self._remembered = lru_cache(maxsize=2000)(self._look_up)
        self._panels = lru_cache(maxsize=2000)(self._panel)

    def panel(self, coded: str) -> tuple[str, int | None]:
        """The code in OBR-4, and the load that it implies."""
        return self._panels(coded[:MAX_FIELD])

    def _panel(self, coded: str) -> tuple[str, int | None]:
        code = as_name(part(coded))
        return code, self.profile.order_loads.get(code) or loinc.ORDER_LOADS.get(
            _loinc_code(coded) or ""
        )

    def look_up(self, coded: str, units: str) -> tuple[Meaning | None, Unread | None]:
        """What OBX-3 and OBX-6 mean, and what the profile still lacks for them."""
        return self._remembered(coded[:MAX_FIELD], units[:MAX_FIELD])

    def _look_up(self, coded: str, units: str) -> tuple[Meaning | None, Unread | None]:
        first, text, second = (as_name(part(coded, component)) for component in (1, 2, 4))
        unread = Unread(first or second, text, as_name(part(units) or part(units, 2)), "code")
        loinc_code = _loinc_code(coded)
        known = loinc.LOINC.get(loinc_code or "")
        codes = self.profile.codes
        if code := next((one for one in (f"{first}^{text}", first, second) if one in codes), None):
            mapped = codes[code]
            meaning = Meaning(code, mapped.field, mapped.unit or "", mapped.load, None)
            if known and known.field == mapped.field:
                meaning = meaning._replace(load=mapped.load or known.load, loinc=loinc_code)
        elif known and loinc_code:
            meaning = Meaning(loinc_code, known.field, "", known.load, loinc_code)
        else:
            needless = loinc_code in loinc.LOOK_ALIKES or loinc_code == loinc.FASTING_STATUS
            return None, unread if (unread.code or text) and not needless else None
        if meaning.field == IGNORE:
            return None, None
        unit = self._unit(units, meaning)
        readable = is_unit_of(meaning.field, unit) or not measure_of(meaning.field)
        return meaning._replace(unit=unit), None if readable else unread._replace(problem="unit")

    def _unit(self, units: str, meaning: Meaning) -> str:
        """The first spelling in OBX-6 that is known. The whole field is one, for `kg/m^2`."""
        sent = (part(units), part(units, 2), part(units, 4), units.strip(' "'))
        spellings = [self.profile.units.get(one, one) for one in sent if one.strip("^")]
        known = (one for one in spellings if is_unit_of(meaning.field, one))
        return as_name(next(known, spellings[0] if spellings else meaning.unit))


def _loinc_code(coded: str) -> str | None:
    """The LOINC in either triplet. A local code can look like one, so the system must allow it."""
    first, system = part(coded), part(coded, 3).upper()
    if system in _LOINC_SYSTEMS:
        return first
    if part(coded, 6).upper() in _LOINC_SYSTEMS:
        return part(coded, 4)
    # The full name of a LOINC has a hat in it, which pushes the rest of it into the system.
    return first if not system or system.count(":") >= 3 else None


@lru_cache(maxsize=2000)
def _described(coded: str) -> tuple[str | None, str]:
    code = _loinc_code(coded) or ""
    code = code if _LOINC_SHAPE.fullmatch(code) else ""
    said = [part(coded, component) for component in (1, 2, 4, 5)]
    if " " in part(coded, 3):  # No system has a space, so the sender has put a name there.
        said.append(part(coded, 3))
    return code or None, " ".join(one for one in said if one and one != code)


def described(coded: str) -> tuple[str | None, str]:
    """The LOINC in OBX-3, if there is one, and all its other codes and words."""
    return _described(coded[:MAX_FIELD])


def read_value(obx: Segment, name: str, unit: str) -> Value:
    """What OBX-5 says. `unit` is that of OBX-6, or the one that the code is mapped with."""
    if name in _MEASURED and unit != FRACTION and _PLAIN_NUMBER.fullmatch(obx[5]):
        return Value(float(obx[5]), unit)
    text = obx.text(5)
    unreadable = Value(None, unit, None, "its value cannot be read" if obx[5].strip() else None)
    if name == loinc.URINE_GLUCOSE:
        return Value(read_pluses(text, obx[5].replace("^", "")), "")
    if "~" in obx[5].rstrip("~"):
        return unreadable
    if name in loinc.DATES:
        day = read_time(text) if len(text) >= 8 else None
        return Value(day.date(), unit) if day else unreadable
    if name in FIELDS and FIELDS[name].kind == "flag":
        answers = _FLAGS | (loinc.PREGNANCY_ANSWERS if name == "pregnant" else {})
        answer = answers.get(text.upper(), answers.get(obx.text(5, 4)))
        return unreadable if answer is None else Value(answer, unit)
    if name == "gestational_weeks" and (weeks := weeks_from_text(text)) is not None:
        return Value(weeks, "weeks")
    if "^" in obx[5]:  # SN: a comparator, a number, then a separator if it is a range or ratio.
        if obx.text(5, 3) or obx.text(5, 4) or (text.strip("<=>") and obx.text(5, 2)):
            return unreadable
        text += obx.text(5, 2)
    if not (number := read_number(text, name)):
        return unreadable
    problem = None if number.exact else NOT_ONLY_A_NUMBER
    if number.unit and (measure := measure_of(name)):
        if measure.find_unit(unit) not in (None, measure.find_unit(number.unit)):
            problem = "its value and OBX-6 name different units"
        unit = number.unit
    if unit == FRACTION and name == "hba1c":
        return Value(float(number.value * 100), "%", number.comparator, problem)
    return Value(float(number.value), unit, number.comparator, problem)
