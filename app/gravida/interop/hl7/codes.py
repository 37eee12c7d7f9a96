"""What a result's code, unit and value mean, by LOINC and by its sender's profile."""

import re
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from gravida.clinical import loinc
from gravida.clinical.fields import FIELDS
from gravida.clinical.patient import weeks_from_text
from gravida.interop.hl7.profile import FRACTION, IGNORE, Profile, is_unit_of, measure_of
from gravida.interop.hl7.wire import MAX_FIELD, Segment, echo, part, read_time

MAX_NAME = 200

_LOINC_SYSTEMS = ("LN", "LOINC", "2.16.840.1.113883.6.1", "HTTP://LOINC.ORG")
_FLAGS = {"Y": True, "YES": True, "TRUE": True, "N": False, "NO": False, "FALSE": False}
# A comma before three digits could mark thousands, so it is not read as a point.
_NUMBER = re.compile(
    r"(<=|>=|<|>|=)?\s*([+-]?(?:\d{1,15}(?:\.\d{0,20}|,\d\d?)?|\.\d{1,20}))", re.ASCII
)


class Meaning(NamedTuple):
    code: str
    """The code that said so."""
    field: str
    unit: str
    load: int | None
    loinc: str | None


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

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._remembered = lru_cache(maxsize=2000)(self._look_up)

    def panel(self, coded: str) -> tuple[str, int | None]:
        """The code in OBR-4, and the load that it implies."""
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
            listed = (unread.code or text) and loinc_code not in loinc.LOOK_ALIKES
            return None, unread if listed else None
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


def read_value(obx: Segment, name: str, unit: str) -> tuple[float | date | None, str | None, str]:
    """The value, its comparator and its unit. The value is None if it cannot be read."""
    text = obx.text(5)
    if "~" in obx[5].rstrip("~"):
        return None, None, unit
    if name in loinc.DATES:
        day = read_time(text) if len(text) >= 8 else None
        return day and day.date(), None, unit
    if name in FIELDS and FIELDS[name].kind == "flag":
        answers = _FLAGS | (loinc.PREGNANCY_ANSWERS if name == "pregnant" else {})
        return answers.get(text.upper(), answers.get(obx.text(5, 4))), None, unit
    if name == "gestational_weeks" and (weeks := weeks_from_text(text)) is not None:
        return weeks, None, "weeks"
    if "^" in obx[5]:  # SN: a comparator, a number, then a separator if it is a range or ratio.
        if obx.text(5, 3) or obx.text(5, 4) or (text.strip("<=>") and obx.text(5, 2)):
            return None, None, unit
        text += obx.text(5, 2)
    if not (match := _NUMBER.fullmatch(text)):
        return None, None, unit
    number, comparator = Decimal(match[2].replace(",", ".")), match[1] != "=" and match[1]
    if unit == FRACTION and name == "hba1c":
        number, unit = number * 100, "%"
    return float(number), comparator or None, unit
