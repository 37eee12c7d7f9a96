"""Every value and condition in her submissions: placed in time, checked once, and sorted."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date
from operator import attrgetter
from typing import NamedTuple

from gravida.clinical.candidate import UNDATED, Candidate, moment_of
from gravida.clinical.fields import DATE_FIELDS
from gravida.clinical.loinc import DATES, DUE_DATE
from gravida.clinical.observation import USABLE, Condition, Observation, Person
from gravida.clinical.patient import NUMBERS
from gravida.clinical.pregnancy_signs import TERM_DAYS
from gravida.clinical.submission import Submission
from gravida.clinical.value_checks import checked

_LONG_AGO = date(1880, 1, 1).toordinal()
"""Systems write an earlier date to mean that they have none."""
_DATES = DATE_FIELDS.union(DATES)
_moment = attrgetter("moment")


class SentCondition(NamedTuple):
    condition: Condition
    submission: Submission

    @property
    def day(self) -> int:
        return (self.condition.onset or self.submission.at).toordinal()


class Gathered:
    def __init__(
        self, submissions: Sequence[Submission], own: Submission | None, today: date
    ) -> None:
        """A value that `own`, the request, sends again counts as its own."""
        self.rows: dict[str, list[Candidate]] = {}
        self.own_rows: dict[str, list[Candidate]] = {}
        self.reads_as_record = True
        """False if the request has undated or repeated values, which a record reads differently."""
        self._own, self._tomorrow = own, today.toordinal() + 1
        self._sent: Collection[Observation] = ()
        if own:
            self._sent = dict.fromkeys(own.observations)
            self.reads_as_record = len(self._sent) == len(own.observations)
            self._add((own,))
            self.own_rows = {field: found.copy() for field, found in self.rows.items()}
        if submissions:
            self._add(reversed(submissions))
        for field in _DATES.intersection(self.rows):
            for row in self.rows[field]:
                row.is_sound = row.is_sound and _is_possible_date(row)

    def _add(self, senders: Iterable[Submission]) -> None:
        rows, own_rows, unsorted = self.rows, self.own_rows, set()
        for sender in senders:
            is_own = sender is self._own
            time: object = sender  # No value's time, so that the first is placed.
            for seen in self._sent if is_own else sender.observations:
                field = seen.field
                if field in own_rows and seen in self._sent:
                    self.reads_as_record = False
                    continue
                if seen.time is not time:  # Most share the last one's, and it is slow to place.
                    if not (seen.time or is_own):
                        seen = seen._replace(time=sender.at)
                    time, day = seen.time, (seen.time or sender.at).toordinal()
                    moment = moment_of(seen.time) if seen.time else UNDATED
                    if not time:
                        self.reads_as_record = False
                    is_in_time = _LONG_AGO <= day <= self._tomorrow
                    statuses = USABLE[sender.defaults.preliminary] if is_in_time else ()
                given = checked(seen)
                is_sound = given is not None and seen.status in statuses
                row = Candidate(seen, sender, day, moment, given, is_sound)
                if found := rows.get(field):
                    if found[-1].moment <= moment:
                        unsorted.add(field)
                    found.append(row)
                else:
                    rows[field] = [row]
        for field in unsorted:
            _sort(rows[field])


def _sort(rows: list[Candidate]) -> None:
    """Newest first. Values of one moment are ordered by size, and never by their arrival."""
    is_tied = len(set(map(_moment, rows))) < len(rows)
    rows.sort(key=_moment_and_size if is_tied else _moment, reverse=True)


def _moment_and_size(row: Candidate) -> tuple[float, float]:
    value = row.seen.value
    size = value.toordinal() if isinstance(value, date) else value
    return row.moment, size if isinstance(size, NUMBERS) else 0


def _is_possible_date(row: Candidate) -> bool:
    day = row.given.toordinal()
    return day >= _LONG_AGO and (row.field != DUE_DATE or day - TERM_DAYS <= row.day)


def conditions_of(submissions: Sequence[Submission]) -> list[SentCondition]:
    """Each once, with the last submission to have it."""
    found, met = [], set()
    for submission in reversed(submissions):
        for condition in submission.person.conditions:
            if condition not in met and not condition.refuted:
                met.add(condition)
                if _is_long_ago(condition.onset) or _is_long_ago(condition.end):
                    condition = condition._replace(onset=None, end=None)
                found.append(SentCondition(condition, submission))
    return found


def _is_long_ago(day: date | None) -> bool:
    return day is not None and day.toordinal() < _LONG_AGO


def merged_person(submissions: Sequence[Submission]) -> Person:
    """The latest word on each thing, from the oldest statement to the newest."""
    sex = birth_date = name = None
    exact = False
    for submission in submissions:
        one = submission.person
        sex, name = one.sex or sex, one.name or name
        if one.birth_date and (one.birth_date_is_exact or not exact):
            birth_date, exact = one.birth_date, one.birth_date_is_exact
    return Person(
        None, sex, birth_date, (), exact or not birth_date, (), name, death_in(submissions)
    )


def death_in(submissions: Iterable[Submission]) -> date | bool:
    """By the last to be sent that tells of her death or denies it, since messages may be late."""
    died: date | bool = False
    since = UNDATED
    for one in submissions:
        if (said := one.person.died) is None:
            continue
        sent = moment_of(one.at)
        is_whole_day = not (one.at.hour or one.at.minute)  # An order is dated by its day alone.
        if sent + is_whole_day >= since:
            died, since = died if said is True and died else said, max(sent, since)
    return died
