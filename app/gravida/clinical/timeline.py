"""Her record in order: who she is, her pregnancies, and each test read in its own context.

It is a pure function of her submissions, so the order in which they arrived cannot matter.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import lru_cache
from itertools import filterfalse
from math import inf
from operator import attrgetter
from typing import Any

from gravida.clinical import ogtt
from gravida.clinical.candidate import Candidate
from gravida.clinical.dates import whole_years
from gravida.clinical.diagnosed import Diagnoses
from gravida.clinical.fields import FIELDS, POST_LOAD, RESULTS
from gravida.clinical.gathering import (
    Gathered,
    SentCondition,
    conditions_of,
    merged_person,
)
from gravida.clinical.guidelines import (
    CRITICAL_LOW,
    GUIDELINES,
    TESTING_WEEK,
    Guideline,
    Threshold,
    thresholds_for,
)
from gravida.clinical.history import History
from gravida.clinical.patient import NUMBERS, parse_patient
from gravida.clinical.pregnancy import LATE_ANSWER_DAYS, PREGNANCY_FIELDS, Pregnancies, Pregnancy
from gravida.clinical.pregnancy_signs import AFTER_TEST_DAYS, Sign, Strength, sign_of
from gravida.clinical.selection_log import MAX_AGE_DAYS, SelectionLog
from gravida.clinical.situation import FERTILE_AGES, situation_of
from gravida.clinical.submission import Submission
from gravida.clinical.tested import DatedTest
from gravida.clinical.verdict import judge

DAYS_IN_YEAR = 365.25

_DATING = frozenset((*PREGNANCY_FIELDS, "current_gdm", "glucose_1h"))
_AGE = FIELDS["age"]
_LONE_RESULTS = ("hba1c", "random_glucose")
_FILED_BY_DAY = (*RESULTS, "ogtt_load")
_day = attrgetter("day")
_field = attrgetter("field")
_is_sound = attrgetter("is_sound")
_TEST_CONTEXT = ("symptoms", "corticosteroids")


@lru_cache(maxsize=256)
def _unremarkable(field: str, spelling: str | None) -> tuple[float, float]:
    """A result between these two is neither critical, nor raised by any guideline."""
    if not (unit := FIELDS[field].find_unit(spelling or "")):
        return inf, inf
    every = {one for each in GUIDELINES.values() for one in thresholds_for(each, field)}
    low = CRITICAL_LOW.limit(unit) if CRITICAL_LOW in every else -inf
    return low, min(one.limit(unit) for one in every - {CRITICAL_LOW})


@lru_cache(maxsize=1024)
def _limit(threshold: Threshold, field: str, spelling: str | None) -> float:
    unit = FIELDS[field].find_unit(spelling or "")
    return threshold.limit(unit) if unit else inf


class Timeline:
    def __init__(
        self,
        submissions: Sequence[Submission],
        guideline: Guideline,
        today: date,
        own: Submission | None = None,
    ) -> None:
        """`own` is the request that is being answered. The rest is what it may borrow from."""
        self.guideline, self.today, self.own = guideline, today, own
        self.submissions = [*submissions, own] if own else submissions
        self.person = merged_person(self.submissions)
        gathered = Gathered(submissions, own, today)
        self.rows = gathered.rows
        """Every value by field, newest first, sound or not."""
        self.own_rows = gathered.own_rows
        self.conditions = conditions_of(self.submissions)
        self.mentioned = set(self.rows)
        """Each field of which she has a value, sound or not, and each kind of her conditions."""
        for sent in self.conditions:
            self.mentioned.add(sent.condition.kind)
        self.notable: list[Candidate] = []
        """The few results that may be raised or critical, by field and then newest first."""
        self.finishing_tests: dict[tuple[str, Pregnancy], DatedTest | None] = {}
        """What `progress.finishing_test` has found, since answers, tasks and outcomes all ask."""
        self._reads_as_record = gathered.reads_as_record
        self._checks = SelectionLog(today, False)
        self._draws: dict[int, list[Candidate]] = {}
        self._tests: dict[int, list[DatedTest]] = {}
        self._by_day = self._file_by_day()
        self.days_after_a_load = self.days_with("challenge_glucose", *POST_LOAD)
        """The days of her 50 g screens and tolerance tests."""
        self.pregnancies = self._find_pregnancies()
        self.diagnoses = Diagnoses(self)

    def into_record(self) -> "Timeline | None":
        """Make the request, once answered, just another submission.

        None if it has undated or repeated values, which a record reads differently.
        """
        if not self._reads_as_record:
            return None
        self.own, self.own_rows = None, {}
        return self

    def sound(self, field: str) -> Iterator[Candidate]:
        return filter(_is_sound, self.rows.get(field, ()))

    def stated(self, field: str, day: int) -> Candidate | None:
        """What was last said of a field by that day, unless that is too old to hold."""
        for row in self.rows.get(field, ()):
            if row.day <= day and row.is_sound:
                return row if day - row.day <= MAX_AGE_DAYS.get(field, day) else None
        return None

    def age_on(self, day: int) -> float | None:
        """From her birth date, or else from the age that was last given."""
        if born := self.person.birth_date:
            age: float = whole_years(born, date.fromordinal(day))
        elif row := self.stated("age", day) or next(self.sound("age"), None):
            age = row.amount + int((day - row.day) / DAYS_IN_YEAR)
        else:
            return None
        return age if _AGE.low <= age <= _AGE.high else None

    def is_fertile(self, day: int) -> bool:
        age = self.age_on(day)
        in_range = age is None or FERTILE_AGES[0] <= age < FERTILE_AGES[1]
        return in_range and self.person.sex != "male"

    def may_be_pregnant(self, day: int) -> bool:
        """For a result of that day. One from the day of the birth belongs to the pregnancy."""
        if self.pregnancies.holding(day):
            return True
        return self.pregnancies.is_pregnant(day) is None and self.is_fertile(day)

    def conditions_on(self, day: int) -> list[SentCondition]:
        """Her conditions as they stood on that day."""
        found = []
        for sent in self.conditions:
            condition = sent.condition
            if condition.onset and condition.onset.toordinal() > day:
                continue
            if condition.end is None:
                found.append(sent)
            elif condition.end.toordinal() > day:
                found.append(sent._replace(condition=condition._replace(active=True, end=None)))
            else:
                found.append(sent._replace(condition=condition._replace(active=False)))
        return found

    def _find_pregnancies(self) -> Pregnancies:
        rows, conditions = {}, []
        for name in self.rows.keys() & _DATING:
            rows[name] = list(filter(_is_sound, self.rows[name]))
        for one in self.conditions_on(self._checks.today + 1):
            conditions.append((one.condition, one.submission.at.toordinal()))
        return Pregnancies(rows, conditions, self._implied_signs())

    def _implied_signs(self) -> list[Sign]:
        signs = []
        for day in self.days_after_a_load:
            for row in self._draws_on(day) if self.is_fertile(day) else ():
                defaults = row.sender.defaults
                if ogtt.needs_pregnancy(row, defaults.load) and defaults.pregnant is not False:
                    signs.append(sign_of(row, AFTER_TEST_DAYS, Strength.IMPLIED))
        for submission in self.submissions:
            if submission.defaults.pregnant:
                tested = (o.time for o in submission.observations if o.field in RESULTS and o.time)
                day = max(tested, key=date.toordinal, default=submission.at).toordinal()
                if self.is_fertile(day):
                    signs.append(Sign(day, day, day + AFTER_TEST_DAYS, Strength.PRESUMED))
        return signs

    def _file_by_day(self) -> dict[int, dict[str, list[Candidate]]]:
        """Results and loads, oldest day first. A draw just after midnight goes with its test.

        The same pass finds those that are `notable`.
        """
        days: dict[int, dict[str, list[Candidate]]] = {}
        for field in filter(self.rows.__contains__, _FILED_BY_DAY):
            for row in self.rows[field]:
                day = row.day
                if day - 1 in days and field in POST_LOAD:
                    draws = (one for name in ogtt.DRAWS for one in days[day - 1].get(name, ()))
                    day -= any(ogtt.together(row, one) for one in draws)
                if field == "ogtt_load":
                    day = ogtt.day_of_load(row, days)
                else:
                    value, (low, high) = row.seen.value, _unremarkable(field, row.seen.unit)
                    if row.seen.critical or (isinstance(value, NUMBERS) and not low < value < high):
                        self.notable.append(row)
                if day in days:
                    days[day].setdefault(field, []).append(row)
                else:
                    days[day] = {field: [row]}
        return dict(sorted(days.items())) if len(days) > 1 else days

    def days_with(self, *fields: str) -> list[int]:
        """The days of her tests that have any of these fields, oldest first."""
        days = []
        if not self.mentioned.isdisjoint(fields):
            for day, rows in self._by_day.items():
                if not rows.keys().isdisjoint(fields):
                    days.append(day)
        return days

    def days_meeting(self, thresholds: Mapping[str, Threshold]) -> list[int]:
        """The days that may hold a result at or above one of these, sound or not."""
        days = set()
        for row in self.notable:
            seen = row.seen
            threshold, value = thresholds.get(seen.field), seen.value
            if (
                threshold
                and isinstance(value, NUMBERS)
                and value >= _limit(threshold, seen.field, seen.unit)
            ):
                days.add(row.day)
                days.add(row.day - 1)  # A draw just after midnight is filed under the day before.
        return sorted(self._by_day.keys() & days) if days else []

    def _draws_on(self, day: int) -> list[Candidate]:
        if day not in self._draws:
            rows = {}
            for field, found in self._by_day.get(day, {}).items():
                rows[field] = list(filter(_is_sound, found))
            self._draws[day] = ogtt.sound_draws(self._checks, rows)
        return self._draws[day]

    def fields_tested(self, day: int) -> list[str]:
        """The fields of that day's tests, which is far less work than reading them."""
        fields, found = list(map(_field, self._draws_on(day))), self._by_day.get(day, {})
        for field in _LONE_RESULTS:
            if field in found and any(map(_is_sound, found[field])):
                fields.append(field)
        return fields

    def _results_on(self, day: int) -> list[ogtt.Test]:
        """Each tolerance test or lone fasting glucose, each screen, HbA1c and random glucose."""
        draws, screens = ogtt.draws_and_screens(self._draws_on(day))
        groups, found = [*ogtt.groups(draws), screens], self._by_day.get(day, {})
        for field in _LONE_RESULTS:
            if field in found:
                groups.append(list(filter(_is_sound, found[field])))
        tests = []
        for group in filter(None, groups):
            test = ogtt.latest_of_each(self._checks, group)
            if len(test) < len(group) and (earlier := ogtt.replaced_in_diabetes_range(test, group)):
                tests.append(earlier)
            tests.append(test)
        return tests

    def tests_on(self, day: int) -> list[DatedTest]:
        """That day's results, each read in its context."""
        if day not in self._tests:
            self._tests[day] = list(map(self._read, self._results_on(day)))
        return self._tests[day]

    def had_bariatric_surgery(self) -> bool:
        """At any date, since it is often reported only after the test that replaced an OGTT."""
        if "bariatric_surgery" not in self.mentioned:
            return False
        said = next(self.sound("bariatric_surgery"), None)
        listed = any(one.condition.kind == "bariatric_surgery" for one in self.conditions)
        return listed or bool(said and said.given)

    def _screen_before(self, day: int, pregnancy: Pregnancy) -> Candidate | None:
        """Some guidelines read a tolerance test by the screen that led to it.

        An answer then asks for the screen, which often comes dated by the day that it is sent.
        """
        for days in (0, LATE_ANSWER_DAYS) if self.guideline.one_step_test else (0,):
            if (row := self.stated("challenge_glucose", day + days)) and pregnancy.holds(row.day):
                return None if self.would_misdiagnose(row, pregnancy) else row
        return None

    def would_misdiagnose(self, screen: Candidate, pregnancy: Pregnancy) -> bool:
        """Beside a later test, a high screen that was early or after steroids would diagnose."""
        outright, dating = self.guideline.diagnostic_screen, pregnancy.dating_on(screen.day)
        is_early = dating and dating.weeks_on(screen.day) < TESTING_WEEK
        is_void = is_early or self.is_on_steroids(screen.day)
        return bool(outright and is_void and screen.meets(outright))

    def is_on_steroids(self, day: int) -> bool:
        row = self.stated("corticosteroids", day)
        return bool(row and row.given)

    def _read(self, test: ogtt.Test) -> DatedTest:
        rows, pregnancies = list(test.values()), self.pregnancies
        first, days = rows[0], sorted(map(_day, rows))
        day, eve, defaults = days[-1], days[0] - 1, first.sender.defaults
        pregnancy = pregnancies.holding(day)
        pregnant = True if pregnancy else pregnancies.is_pregnant(day)
        if pregnant is None and (defaults.pregnant is False or not self.is_fertile(day)):
            pregnant = False
        given: dict[str, Any]
        if first.field in _LONE_RESULTS:
            given = {first.field: first.given}
        else:
            read = rows if pregnant else list(filterfalse(ogtt.needs_pregnancy, rows))
            given = ogtt.as_fields(read, defaults.load, pregnant)
        given["pregnant"] = pregnant
        given["prior_gdm"] = True if self.diagnoses.prior_gdm(eve) else None
        for name in _TEST_CONTEXT:
            if name in self.rows and (row := self.stated(name, day)):
                given[name] = row.given
        if self.had_bariatric_surgery():
            given["bariatric_surgery"] = True
        if pregnancy and (dating := pregnancy.dating_on(day)):
            given["gestational_weeks"] = ogtt.possible_weeks(dating.weeks_on(day))
        elif not pregnancy and (last := pregnancies.surely_ended(day)):
            given["weeks_postpartum"] = last.weeks_since(day)
        is_ogtt = not test.keys().isdisjoint(POST_LOAD)
        if pregnancy and is_ogtt and (screen := self._screen_before(day, pregnancy)):
            given.setdefault("challenge_glucose", screen.given)
        patient = parse_patient(given, date.fromordinal(day), None, False)
        if self.diagnoses.had_diabetes_range(eve):
            patient.history = History(diabetes_range_in_pregnancy=True)
        verdict = judge(situation_of(patient, self.guideline))
        return DatedTest(day, test, first.sender, pregnancy, patient, verdict)
