"""The diagnoses in her record: those that someone reported, and those that her tests make."""

from bisect import bisect_right
from datetime import datetime
from functools import cache, cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple
from weakref import proxy

from gravida.clinical.candidate import Candidate
from gravida.clinical.guidelines import DIABETES, Guideline, Threshold
from gravida.clinical.pathway import DIABETES_TESTS
from gravida.clinical.pregnancy import Pregnancy
from gravida.clinical.submission import Submission
from gravida.clinical.tested import DatedTest
from gravida.clinical.units import MMOL_L

if TYPE_CHECKING:
    from gravida.clinical.timeline import Timeline

CONFIRM_WITHIN_DAYS = 183
"""Two results in the diabetes range confirm each other within 6 months."""

Kind = Literal["gestational_diabetes", "diabetes_range", "diabetes"]
_KINDS: dict[str, Kind] = {
    "gestational_diabetes": "gestational_diabetes",
    "diabetes": "diabetes_range",
}
"""The diagnosis that a finding makes in pregnancy."""


class Diagnosed(NamedTuple):
    kind: Kind
    """`diabetes_range` is one result in pregnancy. `diabetes` is confirmed or reported."""
    day: int
    submission: Submission
    test: DatedTest | None = None
    """None where it was reported."""

    @property
    def time(self) -> datetime:
        taken = self.test and next(iter(self.test.rows.values())).seen.time
        return taken or datetime.fromordinal(self.day)


class Diagnoses:
    def __init__(self, timeline: "Timeline") -> None:
        # A strong reference would make a cycle, and leave each record to the garbage collector.
        self._timeline: Timeline = proxy(timeline)
        self._latest_first = timeline.pregnancies.all[::-1]
        self.may_be_told_of_gdm = not timeline.mentioned.isdisjoint(("prior_gdm", "gdm"))
        self._found: dict[Pregnancy, Diagnosed | None] = {}
        self._known: dict[Pregnancy, Diagnosed | None] = {}
        loaded = timeline.days_after_a_load
        days = timeline.days_meeting(_least_diagnostic(timeline.guideline))
        self.days_to_read = sorted({*days, *loaded}) if days else loaded
        """Most results of a long record are too low to diagnose, and need not be read."""
        self.days_raised = timeline.days_meeting(DIABETES) if days else days
        """The days that may hold a result in the diabetes range."""
        if not self.days_raised:  # Python 3.11 takes a lock to fill a cached property.
            self.in_diabetes_range, self.repeats, self.confirmed = [], [], None

    def found_in(self, pregnancy: Pregnancy) -> Diagnosed | None:
        """The first test of that pregnancy to show gestational diabetes or the diabetes range."""
        if pregnancy not in self._found:
            self._found[pregnancy] = self._first_diagnostic(pregnancy)
        return self._found[pregnancy]

    def reported_in(self, pregnancy: Pregnancy) -> Diagnosed | None:
        """The first report of gestational diabetes in that pregnancy, unless it was taken back."""
        timeline = self._timeline
        if timeline.mentioned.isdisjoint(("current_gdm", "gdm")):
            return None
        said = [row for row in timeline.sound("current_gdm") if self._is_about(pregnancy, row)]
        reports = [
            Diagnosed("gestational_diabetes", row.day, row.sender) for row in said if row.given
        ]
        reports = reports if said and said[0].given else []
        reports += [
            Diagnosed("gestational_diabetes", one.day, one.submission)
            for one in timeline.conditions
            if one.condition.kind == "gdm"
            and (one.condition.onset or one.condition.active)
            and pregnancy.earliest <= one.day <= pregnancy.last
        ]
        return min(reports, key=lambda one: one.day, default=None)

    def _is_about(self, pregnancy: Pregnancy, flag: Candidate) -> bool:
        """From the birth on, `current_gdm` can still report a diagnosis, but not take one back."""
        if not flag.given:
            return pregnancy.first <= flag.day < pregnancy.ended
        pregnancies = self._timeline.pregnancies
        if (holding := pregnancies.holding(flag.day)) and flag.day >= holding.flagged_from:
            return holding is pregnancy
        return pregnancies.before(flag.day) is pregnancy

    def of(self, pregnancy: Pregnancy) -> Diagnosed | None:
        """Its diagnosis, however that became known."""
        if pregnancy not in self._known:
            found, reported = self.found_in(pregnancy), self.reported_in(pregnancy)
            is_earlier = reported and not (found and found.day <= reported.day)
            self._known[pregnancy] = reported if is_earlier else found
        return self._known[pregnancy]

    def screened_until(self, pregnancy: Pregnancy) -> int:
        """The day from which it needs no test: that of its diagnosis, or of its end."""
        diagnosed = self.of(pregnancy)
        return min(pregnancy.over_on, diagnosed.day) if diagnosed else pregnancy.over_on

    def before(self, day: int) -> list[Diagnosed]:
        """The diagnosis of each pregnancy whose last day was earlier, the latest first."""
        found = []
        for pregnancy in self._latest_first:
            if pregnancy.last < day and (diagnosed := self.of(pregnancy)):
                found.append(diagnosed)
        return found

    def had_diabetes_range(self, day: int) -> bool:
        """Whether it was found in a pregnancy that was over on that day."""
        if not self.days_raised:
            return False
        return any(one.kind == "diabetes_range" for one in self.before(day))

    def prior_gdm(self, day: int) -> Diagnosed | None:
        """Gestational diabetes in a pregnancy that was over on that day."""
        timeline = self._timeline
        for diagnosed in self.before(day):
            if diagnosed.kind == "gestational_diabetes":
                return diagnosed
        if not self.may_be_told_of_gdm:
            return None
        if (row := timeline.stated("prior_gdm", day)) and row.given:
            return Diagnosed("gestational_diabetes", row.day, row.sender)
        pregnancy = timeline.pregnancies.holding(day)
        for one in timeline.conditions_on(day):
            kind = one.condition.kind
            if kind == "prior_gdm" or (
                kind == "gdm" and not (pregnancy and one.day >= pregnancy.earliest)
            ):
                return Diagnosed("gestational_diabetes", one.day, one.submission)
        return None

    def reported_diabetes(self, day: int) -> Diagnosed | None:
        timeline = self._timeline
        if "known_diabetes" not in timeline.mentioned:
            return None
        if (row := timeline.stated("known_diabetes", day)) and row.given:
            first = [one for one in timeline.sound("known_diabetes") if one.given][-1]
            return Diagnosed("diabetes", first.day, first.sender)
        for one in timeline.conditions_on(day):
            if one.condition.kind == "known_diabetes" and one.condition.active:
                return Diagnosed("diabetes", one.day, one.submission)
        return None

    @cached_property
    def in_diabetes_range(self) -> list[DatedTest]:
        """Oldest first. A value that was sent again with no time is not taken for a new test."""
        found: list[DatedTest] = []
        for day in self.days_raised:
            for test in self._timeline.tests_on(day):
                if test.in_diabetes_range and not any(_repeats(test, one) for one in found[-3:]):
                    found.append(test)
        return found

    @cached_property
    def repeats(self) -> list[tuple[DatedTest, int | None]]:
        """Each of those outside pregnancy, and the day of its repeat or of the next raised one.

        A normal result of another test leaves the raised one standing.
        """
        timeline, raised = self._timeline, set(map(id, self.in_diabetes_range))
        # A random glucose is no repeat, unless it is in the diabetes range itself.
        days_raised = (test.day for test in self.in_diabetes_range)
        days = sorted({*timeline.days_with(*DIABETES_TESTS), *days_raised})

        def repeated_on(test: DatedTest) -> int | None:
            telling = {test.confirming_test, *test.in_diabetes_range}
            for place in range(bisect_right(days, test.day), len(days)):
                for later in timeline.tests_on(days[place]):
                    is_clear = not (later.in_diabetes_range or telling.isdisjoint(later.rows))
                    # An old result that was sent again with no time is neither.
                    if is_clear or id(later) in raised:
                        return days[place]
            return None

        return [(test, repeated_on(test)) for test in self.in_diabetes_range if not test.pregnancy]

    @cached_property
    def confirmed(self) -> Diagnosed | None:
        """The second of two results in the diabetes range, outside pregnancy."""
        earlier = None
        for test in self.in_diabetes_range:
            twice = len(test.in_diabetes_range) > 1
            if not test.pregnancy and (
                twice or (earlier and test.day - earlier.day <= CONFIRM_WITHIN_DAYS)
            ):
                return Diagnosed("diabetes", test.day, test.submission, test)
            earlier = test
        return None

    def _first_diagnostic(self, pregnancy: Pregnancy) -> Diagnosed | None:
        for day in self.days_to_read:
            if not pregnancy.holds(day) or self.reported_diabetes(day):
                continue
            for test in self._timeline.tests_on(day):
                if test.pregnancy is pregnancy and (kind := _KINDS.get(test.verdict.finding)):
                    return Diagnosed(kind, test.day, test.submission, test)
        return None


@cache
def _least_diagnostic(guideline: Guideline) -> dict[str, Threshold]:
    """The diabetes range, but for the lowest fasting glucose that any of its tests counts."""
    tests = filter(None, (*guideline.tests.values(), guideline.one_step_test))
    thresholds = (test.draws["fasting_glucose"] for test in tests)
    return DIABETES | {"fasting_glucose": min(thresholds, key=lambda one: one.limit(MMOL_L))}


def _repeats(test: DatedTest, earlier: DatedTest) -> bool:
    """Once it is too late to confirm the earlier one, it is safer taken for a new test."""
    if not test.submission.time_assumed or test.day - earlier.day > CONFIRM_WITHIN_DAYS:
        return False
    return all(
        name in earlier.rows and earlier.rows[name].given == test.rows[name].given
        for name in test.in_diabetes_range
    )
