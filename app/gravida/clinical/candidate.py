"""One observed value, placed in time, from which an answer may choose."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from math import inf
from operator import attrgetter
from typing import Any

from gravida.clinical import loinc, units
from gravida.clinical.dates import TERM
from gravida.clinical.fields import FIELDS, GLUCOSE, phrase
from gravida.clinical.guidelines import (
    CRITICAL_HIGH,
    CRITICAL_HIGH_IN_PREGNANCY,
    CRITICAL_LOW,
    Threshold,
)
from gravida.clinical.loinc import measured_as
from gravida.clinical.observation import CORRECTIONS, Observation
from gravida.clinical.patient import NUMBERS
from gravida.clinical.submission import Submission

UNDATED = -inf
"""The moment of a value that the request itself gives with no time."""

_MAX_DIPSTICKS = 20
"""A 1+ is paired only with one of the newest this many."""
# Nearly every glucose of a long record is in this range, and need be looked at no further.
_NEVER_CRITICAL: dict[str | None, tuple[float, float]] = {
    unit.name: (CRITICAL_LOW.limit(unit), CRITICAL_HIGH_IN_PREGNANCY.limit(unit))
    for unit in (units.MG_DL, units.MMOL_L)
}
_EPOCH_UTC = datetime(1, 1, 1, tzinfo=UTC)
_EPOCH = _EPOCH_UTC.replace(tzinfo=None)
_DAY = 24 * 60 * 60
_moment = attrgetter("moment")


def moment_of(time: datetime) -> float:
    """In days, like an ordinal. A time with no zone counts as UTC."""
    since = time - (_EPOCH_UTC if time.tzinfo else _EPOCH)
    return 1 + (since.days * _DAY + since.seconds + since.microseconds / 1e6) / _DAY


class Candidate:
    """An observed value, placed in time. Days are ordinals."""

    __slots__ = ("day", "dose", "field", "given", "is_sound", "load", "moment", "seen", "sender")

    def __init__(
        self,
        seen: Observation,
        sender: Submission,
        day: int,
        moment: float,
        given: Any,
        is_sound: bool,
    ) -> None:
        self.seen = seen
        self.sender = sender
        self.day = day
        self.moment = moment
        self.given = given
        """The value in the form that `parse_patient` takes, or None if it cannot be used."""
        self.is_sound = is_sound
        """Whether it stands, can be read, and is not dated ahead of any zone's today."""
        self.field = seen.field
        self.load = seen.load
        self.dose: Candidate | None = None
        """The value that states this draw's load."""

    def afresh(self, today: int) -> "Candidate":
        """A copy, as it was sent, for one answer to work on. An undated value counts as today's."""
        day = today if self.moment == UNDATED else self.day
        return Candidate(self.seen, self.sender, day, self.moment, self.given, self.is_sound)

    def read_as(self, field: str) -> "Candidate":
        """A copy that stands for another field."""
        row = self.afresh(self.day)
        row.field = field
        return row

    def without_flag(self) -> "Candidate":
        row = self.read_as(self.field)
        row.seen, row.load = self.seen._replace(critical=False), self.load
        return row

    @property
    def amount(self) -> float:
        """The checked value in its field's default unit."""
        if isinstance(self.given, dict):
            unit = FIELDS[measured_as(self.field)].unit(self.given["unit"])
            return unit.to_default(self.given["value"])
        return float(self.given)

    def meets(self, threshold: Threshold | None) -> bool | None:
        return meets(self.seen, threshold)

    def is_critical(self, pregnant: bool = True) -> bool:
        """By its value or its flag. The limit of pregnancy holds for anyone who may be pregnant."""
        seen = self.seen
        return (seen.critical and is_flagged(seen)) or has_critical_value(seen, pregnant)

    def is_corrected_in(self, rows: Iterable["Candidate"]) -> bool:
        """Whether a correction of the same field and time has come under another id."""
        corrections = (one for one in rows if one.seen.status in CORRECTIONS)
        return self.seen.status not in CORRECTIONS and any(
            (one.field, one.moment) == (self.field, self.moment) for one in corrections
        )

    def in_words(self) -> str:
        seen = self.seen
        name = phrase(seen.field) if seen.field in FIELDS else seen.field.replace("_", " ")
        if seen.field in loinc.NEVER_USED:
            kind = "glucose" if seen.field == loinc.OTHER_GLUCOSE else "result"
            name = f"{kind} “{seen.name or seen.code}”" if seen.name or seen.code else kind
        if seen.field == "pregnant":
            name = "pregnancy status"
        elif isinstance(seen.value, NUMBERS) and not isinstance(seen.value, bool):
            unit = _unit(self.seen)
            name += f" of {seen.comparator or ''}{seen.value:g}{f' {unit.name}' if unit else ''}"
        return f"The {name}{f' on {seen.time.date()}' if seen.time else ''}"


def meets(seen: Observation, threshold: Threshold | None) -> bool | None:
    """Whether a result is at or above a threshold, or None if that cannot be told."""
    unit = _unit(seen)
    return _meets(seen, threshold.limit(unit)) if threshold and unit else None


def _meets(seen: Observation, limit: float) -> bool | None:
    value, comparator = seen.value, seen.comparator
    if not isinstance(value, NUMBERS):
        return None
    if comparator == "<":
        return False if value <= limit else None
    if comparator == "<=":
        return False if value < limit else None
    return True if value >= limit else None if comparator else False


def _unit(seen: Observation) -> units.Unit | None:
    field = FIELDS.get(measured_as(seen.field))
    return field.find_unit(seen.unit or "") if field else None


def is_flagged(seen: Observation) -> bool:
    """Whether its laboratory calls it critical, and it may be a glucose."""
    return seen.critical and seen.field in (*loinc.ANY_GLUCOSE, loinc.UNKNOWN_TEST)


def has_critical_value(seen: Observation, pregnant: bool) -> bool:
    value, usual = seen.value, _NEVER_CRITICAL.get(seen.unit)
    if usual and isinstance(value, NUMBERS) and usual[0] < value < usual[1]:
        return False
    # Urine is often sent under the bare name of glucose, and its usual result is 0.
    if seen.field not in GLUCOSE and not (seen.field == loinc.OTHER_GLUCOSE and value):
        return False
    high = CRITICAL_HIGH_IN_PREGNANCY if pregnant else CRITICAL_HIGH
    if unit := _unit(seen):
        limits = [(CRITICAL_LOW.limit(unit), high.limit(unit))]
    elif units.fold(seen.unit or "") == "g/l":
        limits = [(CRITICAL_LOW.limit(units.MG_DL) / 100, high.limit(units.MG_DL) / 100)]
    elif not seen.unit:  # It counts if it is critical whichever unit was meant.
        limits = [(CRITICAL_LOW.limit(u), high.limit(u)) for u in (units.MG_DL, units.MMOL_L)]
    else:
        return False
    return all(_meets(seen, low) is False or _meets(seen, top) for low, top in limits)


def may_be_critical(seen: Observation) -> bool:
    """Whatever else is known of her."""
    return is_flagged(seen) or has_critical_value(seen, pregnant=True)


def newest_first(rows: Iterable[Candidate]) -> list[Candidate]:
    return sorted(rows, key=_moment, reverse=True)


def showing_glycosuria(dipsticks: list[Candidate]) -> Iterator[Candidate]:
    """NICE's rule: 2+ once, or 1+ on two days of what can be one pregnancy. Newest first."""
    for row in dipsticks:
        earlier = (0 < row.day - other.day <= TERM.days for other in dipsticks[:_MAX_DIPSTICKS])
        if not row.seen.problem and (row.seen.value != 1 or any(earlier)):
            yield row
