"""What one answer takes from her record, and the account that it gives of that."""

from collections.abc import Collection, Iterable, Iterator
from datetime import date, datetime
from itertools import chain, islice
from math import inf
from operator import attrgetter
from typing import Any

from gravida.clinical import ogtt
from gravida.clinical.answer import Borrowed
from gravida.clinical.body_size import BODY_SIZE
from gravida.clinical.candidate import Candidate, moment_of
from gravida.clinical.diagnosed import CONFIRM_WITHIN_DAYS, Diagnosed
from gravida.clinical.fields import RESULTS
from gravida.clinical.history import History
from gravida.clinical.loinc import ANY_RESULT, NEVER_USED, OTHER_GLUCOSE, URINE_GLUCOSE
from gravida.clinical.patient import Patient
from gravida.clinical.pregnancy import PREGNANCY_FIELDS, Pregnancy
from gravida.clinical.selection_log import IN_RECORD, MAX_AGE_DAYS, SelectionLog
from gravida.clinical.submission import Submission
from gravida.clinical.timeline import Timeline

URGENT_DAYS = 3
"""A borrowed value makes an answer urgent for this long. After that her `review` task does."""
REFERRAL_DAYS = 7
"""For this long a diagnostic test is read again. After that she simply has the diagnosis."""
EARLY_FASTING_WEEK = 20
MAX_BORROWED = 12
"""Of one field's values in her record, an answer chooses among this many."""

_CHANGED_BY_A_BIRTH = ("parity", "pregnancies", "prior_gdm", "prior_macrosomia")
_FIELDS_OF_CONDITION = {"gdm": ("current_gdm", "prior_gdm"), "pregnancy": ("pregnant",)}
_NOT_CHOSEN = frozenset((*PREGNANCY_FIELDS, "age"))
"""The timeline works these out for any day."""
_day = attrgetter("day")
_is_sound = attrgetter("is_sound")


class Borrowing:
    def __init__(
        self, timeline: Timeline, as_of: date, pregnancy: Pregnancy | None, flat: bool
    ) -> None:
        """With `flat`, the request's values were given as fields and have been checked."""
        self._timeline, self._pregnancy = timeline, pregnancy
        self._day = as_of.toordinal()
        self._moment = moment_of(as_of) if isinstance(as_of, datetime) else inf
        self._over_by = self._day if pregnancy else self._day + 1
        """A pregnancy that ends today is over, unless this answer is read within it."""
        self._own = timeline.own_rows
        if flat and OTHER_GLUCOSE in self._own:
            self._own = {name: rows for name, rows in self._own.items() if name != OTHER_GLUCOSE}
        self._derived: dict[str, Diagnosed] = {}
        diagnoses = timeline.diagnoses
        self._diagnosed = self._standing_diagnosis() if diagnoses.days_to_read else None
        self.had_diabetes_range = diagnoses.had_diabetes_range(self._over_by)

    def _standing_diagnosis(self) -> Diagnosed | None:
        """A diagnosis that her tests made, once it is a week old or she has had another test."""
        timeline, diagnoses = self._timeline, self._timeline.diagnoses
        found = self._pregnancy and diagnoses.found_in(self._pregnancy)
        found = found if found and found.kind == "gestational_diabetes" else None
        for name, one in (("known_diabetes", diagnoses.confirmed), ("current_gdm", found)):
            if not (one and one.test) or one.day >= self._day:
                continue
            said = timeline.stated(name, self._day)
            is_denied_since = said and not said.given and said.day > one.day
            tested_since = any(one.day < day <= self._day for day in timeline.days_with(*RESULTS))
            # While the diagnosis is denied, its test is read again, unless another would hide it.
            would_be_hidden = one is found and tested_since
            if (is_denied_since and not would_be_hidden) or one.submission is timeline.own:
                continue
            if tested_since or self._day - one.day > REFERRAL_DAYS:
                self._derived[name] = one
                return one
        return None

    def offered(self, fields: Collection[str] | None = None) -> list[Candidate]:
        """The request's own values, and those of these fields, or of any, that could bear on it."""
        offered = list(chain.from_iterable(self._own.values()))
        for field, rows in self._timeline.rows.items():
            if field in _NOT_CHOSEN or (fields and field not in fields):
                continue
            if (own := self._own.get(field)) and len(own) == len(rows):
                continue
            if field in ANY_RESULT:
                offered += self._offered_results(field, self._fresh(field, rows))
            elif field in BODY_SIZE and self._pregnancy:
                offered += self._offered_sizes(self._pregnancy, field, self._fresh(field, rows))
            elif field == URINE_GLUCOSE:  # Earlier dipsticks count too: 1+ twice is glycosuria.
                offered += islice(self._fresh(field, rows), MAX_BORROWED)
            elif field == "ogtt_load" and own:  # An earlier test keeps the load that it had.
                earlier = (row for row in self._fresh(field, rows) if row.day != own[0].day)
                offered += islice(filter(_is_sound, earlier), MAX_BORROWED)
            elif field == "glycosuria" and (shown := self._glycosuria_in_pregnancy(rows)):
                offered.append(shown)
            elif not own or max(map(_day, rows)) > self._last_own_day(field):
                offered += islice(filter(self._may_borrow, self._fresh(field, rows)), MAX_BORROWED)
        return offered

    def _glycosuria_in_pregnancy(self, rows: list[Candidate]) -> Candidate | None:
        since = self._pregnancy.earliest if self._pregnancy else inf
        shown = (row for row in self._fresh("glycosuria", rows) if row.is_sound and row.given)
        return next((row for row in shown if row.day >= since), None)

    def _fresh(self, field: str, rows: list[Candidate]) -> Iterator[Candidate]:
        """Those from the record that are neither too old, nor later than the answer."""
        oldest = self._day - MAX_AGE_DAYS.get(field, inf)
        own = self._timeline.own if field in self._own else None
        for row in rows:
            if row.day < oldest:
                return
            is_later = row.moment > self._moment and row.seen.time and row.seen.time.tzinfo
            if row.day <= self._day and not is_later and row.sender is not own:
                yield row

    def _last_own_day(self, field: str) -> int:
        """Up to that day the request's own value stands, whichever was timed later."""
        for row in self._own.get(field, ()):
            if row.is_sound:
                return row.day
        return 0

    def _may_borrow(self, row: Candidate) -> bool:
        if not row.is_sound or (self._own and row.day <= self._last_own_day(row.field)):
            return False
        if row.field == "current_gdm" and self._pregnancy:
            return row.day >= self._pregnancy.flagged_from
        if row.field not in _CHANGED_BY_A_BIRTH:
            return True
        if row.given is True:  # A birth outdates a denial, but does not bring back what it denied.
            said = self._timeline.stated(row.field, self._day)
            return said is None or bool(said.given) or said.day <= row.day
        last = self._timeline.pregnancies.before(self._day)
        return not last or last is self._pregnancy or row.day > last.last

    def _offered_sizes(
        self, pregnancy: Pregnancy, field: str, rows: Iterable[Candidate]
    ) -> list[Candidate]:
        """The last from before the pregnancy, and the earliest in it."""
        last = self._timeline.pregnancies.before(pregnancy.first)
        since, own_days = last.last if last else 0, set(map(_day, self._own.get(field, ())))
        before: list[Candidate] = []
        within: list[Candidate] = []
        for row in rows:
            if row.is_sound and row.day > since and row.day not in own_days:
                (before if row.day <= pregnancy.first else within).append(row)
        return before[:MAX_BORROWED] + within[::-1][:MAX_BORROWED]

    def _offered_results(self, field: str, rows: Iterable[Candidate]) -> Iterator[Candidate]:
        """Those of this pregnancy or period. A request with a draw is about that draw's test."""
        pregnancy, room = self._pregnancy, MAX_BORROWED
        last = None if pregnancy else self._timeline.pregnancies.before(self._day)
        since = pregnancy.first if pregnancy else last.last + 1 if last else 0
        since = max(since, self._diagnosed.day + 1) if self._diagnosed else since
        for row in rows:
            is_recent = self._day - row.day <= URGENT_DAYS
            if field in self._own or field in NEVER_USED:
                room -= 1  # Few of these are offered, so even those passed over use up the room.
            if not is_recent and (row.day < since or room <= 0):
                return
            may_borrow = room > 0 and row.day >= since and self._may_borrow(row)
            if may_borrow and not (self._own and field in ogtt.DRAWS and self._is_apart(row)):
                room -= 1
                yield row
            elif is_recent and row.is_critical():
                yield row

    def _is_apart(self, draw: Candidate) -> bool:
        """Whether it is of another test than the request's own draws, and no later than they."""
        is_apart = False
        for name in ogtt.DRAWS:
            if name in self._own and (own := self._own[name][0]).is_sound:
                if ogtt.together(draw, own):
                    return False
                is_apart = is_apart or draw.day <= own.day
        return is_apart

    def diagnoses(self, log: SelectionLog, given: dict[str, Any]) -> dict[str, bool]:
        """What her earlier tests and pregnancies make true, though no one said so."""
        prior = self._timeline.diagnoses.prior_gdm(self._over_by)
        if prior and not given.get("prior_gdm"):
            self._derived["prior_gdm"] = prior
        for name, diagnosed in self._derived.items():
            if given.get(name) is False and log.used.pop(name).sender is self._timeline.own:
                when = date.fromordinal(diagnosed.day)
                text = f"Her record shows gestational diabetes on {when}, so that is counted."
                log.tell("record_disagrees", text)
        return dict.fromkeys(self._derived, True)

    def history(self, log: SelectionLog, progress: dict[str, Any]) -> History:
        """`progress` has its other members."""
        timeline, pregnancy, used = self._timeline, self._pregnancy, log.used
        results, old = [], []
        for name in filter(used.__contains__, RESULTS):
            results.append(used[name])
            if self._is_old(used[name]):
                old.append(name)
        fasting = used.get("fasting_glucose")
        dating = fasting and pregnancy and pregnancy.dating_on(fasting.day)
        return History(
            **progress,
            diabetes_range_in_pregnancy=self.had_diabetes_range,
            earlier_in_diabetes_range=self._confirm_another(results),
            steroids_over="corticosteroids" in used and not timeline.is_on_steroids(self._day),
            old_results=frozenset(old),
            early_fasting_glucose=bool(
                fasting and dating and dating.weeks_on(fasting.day) < EARLY_FASTING_WEEK
            ),
        )

    def _confirm_another(self, results: list[Candidate]) -> bool:
        """Whether these, and a test of another day within 6 months, are in the diabetes range."""
        if not (raised := self._timeline.diagnoses.in_diabetes_range):
            return False
        read = {id(row.seen) for row in results}
        # An old result that was sent again is not among `raised`, and so confirms nothing.
        days = [
            test.day for test in raised if any(id(row.seen) in read for row in test.rows.values())
        ]
        others = (test.day for test in raised if test.day <= self._day)
        return any(0 < abs(other - day) <= CONFIRM_WITHIN_DAYS for other in others for day in days)

    def named(self, log: SelectionLog, patient: Patient) -> list[Borrowed]:
        """Each value that the answer rests on and the request did not bring."""
        timeline, own = self._timeline, self._timeline.own
        if len(timeline.submissions) == 1:
            return []
        found: dict[str, tuple[date, Submission | None]] = {
            name: (row.seen.time or log.as_of, row.sender) for name, row in log.used.items()
        }
        for name, diagnosed in self._derived.items():
            found[name] = (diagnosed.time, diagnosed.submission)
        for sent in timeline.conditions:
            kind = sent.condition.kind
            names = _FIELDS_OF_CONDITION.get(kind, (kind,))
            for name in names if sent.condition in log.conditions else ():
                if name in patient.values:
                    found.setdefault(name, (date.fromordinal(sent.day), sent.submission))
        if timeline.person.sex:
            found["sex"] = self._last_told("sex")
        if timeline.person.birth_date and "age" not in self._own:
            found["birth_date"] = self._last_told("birth_date")
        elif "age" not in self._own and (row := next(timeline.sound("age"), None)):
            found["age"] = (row.seen.time or log.as_of, row.sender)
        if self._pregnancy and found.keys().isdisjoint(PREGNANCY_FIELDS):
            found |= self._first_sign(self._pregnancy)
        return [
            {"field": name, "observed_at": written_time(time), "source": sender.source}
            for name, (time, sender) in found.items()
            if sender and sender is not own
        ]

    def _last_told(self, trait: str) -> tuple[date, Submission]:
        told = (one for one in reversed(self._timeline.submissions) if getattr(one.person, trait))
        sender = next(told)
        return sender.at, sender

    def _first_sign(self, pregnancy: Pregnancy) -> dict[str, tuple[date, Submission | None]]:
        """With nothing stated, a pregnancy is known by a test that only a pregnancy has."""
        day = pregnancy.signs[0].day if pregnancy.signs else 0
        tests = self._timeline.tests_on(day)
        return {"pregnant": (date.fromordinal(day), tests[0].submission)} if tests else {}

    def forget_unused(self, log: SelectionLog) -> None:
        """What was only offered needs no account, unless it is a recent critical value."""
        own = self._timeline.own
        assert own
        for name, row in log.used.items():
            if row.seen.critical and self._is_old(row):
                log.used[name] = row.without_flag()
        if log.dropped:
            log.dropped = [
                (row, reason, why)
                for row, reason, why in log.dropped
                if row.sender is own or (not self._is_old(row) and row.is_critical())
            ]
        for place, condition in enumerate(log.conditions):
            if condition not in own.person.conditions:
                log.conditions[place] = condition._replace(source=IN_RECORD)

    def _is_old(self, row: Candidate) -> bool:
        return self._day - row.day > URGENT_DAYS and row.sender is not self._timeline.own


def written_time(time: date) -> str:
    """In ISO form. Midnight with no zone stands for the whole day."""
    if isinstance(time, datetime) and not time.tzinfo and time.time() == datetime.min.time():
        time = time.date()
    return time.isoformat()
