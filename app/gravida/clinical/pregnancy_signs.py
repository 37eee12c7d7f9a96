"""The signs of a pregnancy, and the ends of one, that values and conditions give.

Days are ordinals.
"""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from math import inf
from typing import NamedTuple

from gravida.clinical.candidate import Candidate
from gravida.clinical.dates import PRESUMED_OVER_WEEK, TERM
from gravida.clinical.loinc import DUE_DATE
from gravida.clinical.observation import Condition

TERM_DAYS = TERM.days
LONGEST_DAYS = 7 * PRESUMED_OVER_WEEK
AFTER_TEST_DAYS = 140
AFTER_GDM_DAYS = 182
"""How long a pregnancy's own test, or its diagnosis, is a sign that she is still pregnant."""
BEFORE_ONSET_DAYS = 28
"""A pregnancy is counted from the last period, and its recorded onset is often later."""
SAME_END_DAYS = 60
"""Two ends that are this close are one end, told twice."""

Rows = Mapping[str, Sequence[Candidate]]
"""Sound values by field, newest first."""


class Dating:
    """She was at `weeks` on `day`."""

    __slots__ = ("day", "row", "start", "weeks")

    def __init__(self, row: Candidate, day: int, weeks: float) -> None:
        self.row, self.day, self.weeks = row, day, weeks
        self.start = round(day - 7 * weeks)

    def weeks_on(self, day: int) -> float:
        return self.weeks if day == self.day else round(self.weeks + (day - self.day) / 7, 6)


class Strength(IntEnum):
    PRESUMED = 0
    """A sender says that all its patients are pregnant."""
    IMPLIED = 1
    """A test or a diagnosis that only a pregnancy has."""
    STATED = 2


class Sign(NamedTuple):
    """Something that shows a pregnancy on `day`, and can be believed `until` another."""

    day: int
    moment: float
    until: int
    strength: Strength = Strength.STATED
    dating: Dating | None = None
    is_onset: bool = False
    is_gdm_flag: bool = False
    """It is `current_gdm`, which an EHR may go on sending after the birth."""


class Precision(IntEnum):
    OVER_BY = 0
    ESTIMATED = 1
    RECORDED = 2


class End(NamedTuple):
    day: int
    moment: float
    precision: Precision
    start: int | None = None
    """The first day that is surely in the pregnancy. None if it tells of no pregnancy."""
    listed: bool = False
    """It is from a chart that lists her pregnancies, and so would list a new one."""
    row: Candidate | None = None

    @property
    def is_denial(self) -> bool:
        """It is only a "not pregnant", with no birth or loss behind it."""
        return self.start is None


def sign_of(row: Candidate, days: int, strength: Strength = Strength.STATED) -> Sign:
    return Sign(row.day, _moment(row), row.day + days, strength)


def end_by_denial(row: Candidate) -> End:
    return End(row.day, _moment(row), Precision.OVER_BY, row=row)


def _moment(row: Candidate) -> float:
    return row.moment if row.seen.time else row.day


def is_open(condition: Condition) -> bool:
    return condition.kind == "pregnancy" and condition.active


def stated_signs(rows: Rows) -> list[Sign]:
    signs = []
    for row in rows.get("pregnant", ()):
        if row.given:
            signs.append(sign_of(row, LONGEST_DAYS))
    for row in rows.get("current_gdm", ()):
        if row.given:
            signs.append(sign_of(row, AFTER_GDM_DAYS, Strength.IMPLIED)._replace(is_gdm_flag=True))
    for row in rows.get("gestational_weeks", ()):
        signs.append(_dating_sign(Dating(row, row.day, row.amount)))
    for row in rows.get(DUE_DATE, ()):
        signs.append(_dating_sign(Dating(row, row.given.toordinal() - TERM_DAYS, 0)))
    return signs


def _dating_sign(dating: Dating) -> Sign:
    last = max(dating.start + LONGEST_DAYS, dating.day)
    day = min(dating.row.day, last)
    return Sign(day, min(_moment(dating.row), day + 1), last, Strength.STATED, dating)


def stated_ends(rows: Rows) -> list[End]:
    """An end closes its whole day. Of two dates for one end, the later statement stands."""
    ends: list[End] = []
    for row in (*rows.get("pregnancy_end_date", ()), *rows.get("weeks_postpartum", ())):
        if row.field == "pregnancy_end_date":
            day, precision = row.given.toordinal(), Precision.RECORDED
        else:
            day, precision = row.day - round(7 * row.amount), Precision.ESTIMATED
        if all(abs(day - other.day) > SAME_END_DAYS for other in ends):
            ends.append(End(day, inf, precision, day, row=row))
    return ends


def listed_ends(conditions: Sequence[tuple[Condition, int]], signs: list[Sign]) -> Iterator[End]:
    opened = [one.onset.toordinal() for one, _ in conditions if is_open(one) and one.onset]
    starts = [*opened, *(sign.dating.start for sign in signs if sign.dating)]
    for condition, sent in conditions:
        if condition.kind != "pregnancy" or condition.active:
            continue
        first = condition.onset and condition.onset.toordinal()
        if condition.end:
            last = condition.end.toordinal()
            precision = Precision.OVER_BY if condition.over_by else Precision.RECORDED
            yield End(last, inf, precision, first or last - TERM_DAYS, listed=True)
        elif first and not any(first - TERM_DAYS < day <= first for day in opened):
            # It lasted no longer than a term, and was over when the next one began.
            later = (day - 1 for day in starts if day > first + BEFORE_ONSET_DAYS)
            last = min(first + TERM_DAYS, sent, *later)
            yield End(last, -inf, Precision.OVER_BY, first, listed=True)


def diagnosed_signs(conditions: Sequence[tuple[Condition, int]], ends: list[End]) -> list[Sign]:
    signs = []
    for condition, sent in conditions:
        day = condition.onset.toordinal() if condition.onset else None
        if is_open(condition) and day:
            signs.append(Sign(day, day, day + LONGEST_DAYS, is_onset=not condition.noted))
        elif is_open(condition) and all(end.day < sent - TERM_DAYS for end in ends):
            signs.append(Sign(sent, sent, sent + AFTER_TEST_DAYS))
        # Undated gestational diabetes is no sign: problem lists keep it active for years.
        elif condition.kind == "gdm" and condition.active and day:
            signs.append(Sign(day, day, day + AFTER_GDM_DAYS, Strength.IMPLIED))
    return signs
