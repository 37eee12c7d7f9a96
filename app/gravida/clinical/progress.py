"""Which of her tests finished each step of her pathway."""

from collections.abc import Iterator
from datetime import date
from itertools import chain
from math import inf
from typing import Any

from gravida.clinical.candidate import showing_glycosuria
from gravida.clinical.fields import POST_LOAD
from gravida.clinical.guidelines import TESTING_WEEK
from gravida.clinical.loinc import URINE_GLUCOSE
from gravida.clinical.observation import STANDING
from gravida.clinical.ogtt import may_be_late
from gravida.clinical.pathway import DIABETES_TESTS, LAPSES, StepKind
from gravida.clinical.pathway_rules import PREDIABETES_RETEST
from gravida.clinical.pregnancy import LATE_ANSWER_DAYS, Pregnancy
from gravida.clinical.selection_log import YEAR
from gravida.clinical.tested import DatedTest
from gravida.clinical.timeline import Timeline


def finishing_test(timeline: Timeline, kind: StepKind, pregnancy: Pregnancy) -> DatedTest | None:
    """The first test to finish that pregnancy's `early_test`, `gdm_test` or `postpartum_test`."""
    if (key := (kind, pregnancy)) not in timeline.finishing_tests:
        timeline.finishing_tests[key] = _first_finishing(timeline, kind, pregnancy)
    return timeline.finishing_tests[key]


def _first_finishing(timeline: Timeline, kind: StepKind, pregnancy: Pregnancy) -> DatedTest | None:
    if kind == "postpartum_test":
        until = timeline.pregnancies.next_begins(pregnancy)
        days = [d for d in timeline.days_with(*DIABETES_TESTS) if pregnancy.last < d < until]
    elif kind == "gdm_test":
        # A lone result finishes this step only by a diagnosis.
        found = timeline.diagnoses.found_in(pregnancy)
        days = timeline.days_after_a_load
        days = list(filter(pregnancy.holds, sorted({*days, found.day}) if found else days))
    else:
        dating = pregnancy.dating
        tested = timeline.days_with("challenge_glucose", *DIABETES_TESTS)
        days = [
            d
            for d in tested
            if pregnancy.holds(d) and not (dating and dating.weeks_on(d) > TESTING_WEEK + 1)
        ]
    if kind == "postpartum_test" and not pregnancy.is_timed:
        # With no day of the birth there is no window, and an answer advises the regular test.
        kind = "periodic_test"
    for day in days:
        for test in timeline.tests_on(day):
            if test.completes(kind) and not _is_screen_overturned(timeline, test):
                return test
    return None


def _is_screen_overturned(timeline: Timeline, test: DatedTest) -> bool:
    """Whether only a negative 50 g screen makes it normal, and an OGTT is still called for.

    A positive screen from 24 weeks calls for one, and so does an earlier test that steroids raised.
    """
    verdict = test.verdict
    if not test.pregnancy or verdict.finding != "normal" or verdict.interpretations[0].complete:
        return False
    days = filter(test.pregnancy.holds, timeline.diagnoses.days_to_read)
    earlier = (one for day in days if day <= test.day for one in timeline.tests_on(day))
    raised = (one for one in earlier if one.is_raised_by_steroids)
    screens = _positive_screens(timeline, test.pregnancy)
    return any(one.verdict.situation.late for one in chain(screens, raised))


def _positive_screens(timeline: Timeline, pregnancy: Pregnancy) -> Iterator[DatedTest]:
    for day in filter(pregnancy.holds, timeline.days_after_a_load):
        yield from (test for test in timeline.tests_on(day) if test.is_positive_screen)


def screen_and_ogtt(
    timeline: Timeline, pregnancy: Pregnancy
) -> tuple[DatedTest, int | None] | None:
    """The positive 50 g screen that calls for an OGTT, and the day of that OGTT.

    It is the first in that pregnancy, taking one from 24 weeks before an early one.
    """
    if not (screens := list(_positive_screens(timeline, pregnancy))):
        return None
    if finished := finishing_test(timeline, "gdm_test", pregnancy):
        screens = [one for one in screens if one.day <= finished.day]
    if not screens:
        return None
    screen = next((one for one in screens if one.verdict.situation.late), screens[0])
    return screen, _first_ogtt(timeline, screen.day, pregnancy)


def _first_ogtt(timeline: Timeline, since: int, pregnancy: Pregnancy) -> int | None:
    days = (d for d in timeline.days_with("glucose_2h") if since <= d <= pregnancy.last)
    return next((d for d in days if any(test.is_whole_ogtt for test in timeline.tests_on(d))), None)


def screens_after_test(
    timeline: Timeline, pregnancy: Pregnancy
) -> Iterator[tuple[DatedTest, int | None]]:
    """Each positive 50 g screen that follows her finished test, and the day of its own OGTT."""
    if len(timeline.days_after_a_load) < 2:
        return
    if not (finished := finishing_test(timeline, "gdm_test", pregnancy)):
        return
    tested: float = finished.day
    earlier: list[object] = []
    for screen in _positive_screens(timeline, pregnancy):
        row = screen.rows["challenge_glucose"]
        # The screen that led to a test may be sent after it, or sent again.
        is_told_late = may_be_late(row) and (
            row.given in earlier if earlier else screen.day <= tested + LATE_ANSWER_DAYS
        )
        if tested < screen.day < timeline.diagnoses.screened_until(pregnancy) and not is_told_late:
            followed = _first_ogtt(timeline, screen.day, pregnancy)
            yield screen, followed
            tested = followed or inf
        earlier.append(row.given)


def screen_since_test(timeline: Timeline, pregnancy: Pregnancy, day: int) -> DatedTest | None:
    """The one of those that awaits its OGTT on that day."""
    screens = screens_after_test(timeline, pregnancy)
    return next((one for one, followed in screens if one.day <= day < (followed or inf)), None)


def did_not_recur(timeline: Timeline, pregnancy: Pregnancy) -> bool:
    """Her gestational diabetes was in an earlier pregnancy, so this one needs no test after it."""
    diagnoses, dating = timeline.diagnoses, pregnancy.dating
    if not dating or diagnoses.of(pregnancy) or not diagnoses.prior_gdm(pregnancy.last - 1):
        return False
    ended_early = dating.weeks_on(pregnancy.last) < TESTING_WEEK
    return ended_early or finishing_test(timeline, "gdm_test", pregnancy) is not None


def days_tested(timeline: Timeline, last: int) -> Iterator[int]:
    """The days up to `last` that a regular test can be counted from, the latest first."""
    for day in reversed(timeline.days_with(*DIABETES_TESTS)):
        if day > last:
            continue
        pregnancy = timeline.pregnancies.holding(day)
        counts = not pregnancy or did_not_recur(timeline, pregnancy)
        if counts and not DIABETES_TESTS.isdisjoint(timeline.fields_tested(day)):
            yield day


def glycosuria_retest(timeline: Timeline, pregnancy: Pregnancy) -> tuple[int, int | None] | None:
    """The day of glycosuria that came after a finished test, and that of the OGTT which followed.

    Only the first in a pregnancy counts, since an EHR goes on sending it.
    """
    if timeline.mentioned.isdisjoint(("glycosuria", URINE_GLUCOSE)):
        return None
    noted = min(filter(pregnancy.holds, _days_of_glycosuria(timeline)), default=None)
    if noted is None:
        return None
    finished = (finishing_test(timeline, kind, pregnancy) for kind in LAPSES)
    if not any(test and test.day < noted for test in finished):
        return None
    repeats = (
        day
        for day in timeline.days_with(*POST_LOAD)
        if noted <= day <= pregnancy.last
        for test in timeline.tests_on(day)
        if any(map(test.completes, LAPSES))
    )
    return noted, next(repeats, None)


def _days_of_glycosuria(timeline: Timeline) -> Iterator[int]:
    yield from (row.day for row in timeline.sound("glycosuria") if row.given)
    dipsticks = timeline.rows.get(URINE_GLUCOSE, ())
    positive = [row for row in dipsticks if row.seen.value and row.seen.status in STANDING]
    yield from (row.day for row in showing_glycosuria(positive))
    listed = (one for one in timeline.conditions if one.condition.kind == "glycosuria")
    yield from (one.day for one in listed if one.condition.onset)


def _unconfirmed(timeline: Timeline, day: int) -> tuple[str, ...]:
    """The last results in the diabetes range that had not been repeated by that day."""
    for test, repeated in reversed(timeline.diagnoses.repeats):
        if test.day <= day < (repeated or inf):
            return tuple(test.in_diabetes_range)
    return ()


def showing_prediabetes(timeline: Timeline, tested: int, before: float = inf) -> tuple[str, ...]:
    """The results from `before` a day that still showed it when she was `tested`.

    One in the diabetes range counts too, from its repeat until the next year's test.
    """
    last = timeline.pregnancies.before(tested)
    since = max(tested - YEAR, last.last + 1 if last else 0)
    raised: list[str] = []
    repeated: set[str] = set()
    for day in days_tested(timeline, tested) if since < before else ():
        if day < since:
            break
        for test in timeline.tests_on(day) if day < before else ():
            raised += (name for name in test.verdict.in_prediabetes_range if name not in repeated)
        repeated.update(timeline.fields_tested(day))
    for test, day_repeated in timeline.diagnoses.repeats:
        if day_repeated and test.day <= tested < day_repeated + PREDIABETES_RETEST.window.opens:
            raised += test.in_diabetes_range
    return tuple(dict.fromkeys(raised))


def _is_done(timeline: Timeline, kind: StepKind, pregnancy: Pregnancy, day: int) -> bool:
    test = finishing_test(timeline, kind, pregnancy)
    return test is not None and test.day <= day


def progress_on(timeline: Timeline, pregnancy: Pregnancy | None, day: int) -> dict[str, Any]:
    """The members of `History` that say what was done, in her pregnancy or else since her last."""
    if pregnancy:
        noted, retested = glycosuria_retest(timeline, pregnancy) or (None, None)
        found = timeline.diagnoses.found_in(pregnancy)
        is_overt = bool(found and found.kind == "diabetes_range" and found.day <= day)
        screen, followed = screen_and_ogtt(timeline, pregnancy) or (None, None)
        is_reopened = screen_since_test(timeline, pregnancy, day) is not None
        return {
            "unconfirmed": _unconfirmed(timeline, day),
            "screen_awaits_ogtt": is_reopened
            or (screen is not None and screen.day <= day < (followed or inf)),
            "diabetes_range_this_pregnancy": is_overt,
            "early_test_done": _is_done(timeline, "early_test", pregnancy, day),
            "gdm_test_done": _is_done(timeline, "gdm_test", pregnancy, day) and not is_reopened,
            "glycosuria_since_test": noted is not None and noted <= day < (retested or inf),
        }
    last = timeline.pregnancies.before(day)
    tested = next(days_tested(timeline, day), None)
    # An answer reads no result from over a year ago, or from before her last pregnancy.
    oldest_read = max(day - YEAR, last.first if last else 0)
    raised = showing_prediabetes(timeline, tested, oldest_read) if tested else ()
    return {
        "in_prediabetes_range": raised,
        "unconfirmed": _unconfirmed(timeline, day),
        "postpartum_test_done": last is not None
        and (_is_done(timeline, "postpartum_test", last, day) or did_not_recur(timeline, last)),
        "last_tested_on": date.fromordinal(tested) if tested else None,
    }
