"""The tests between her pregnancies, as tasks: after a birth, and every year or three."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import filterfalse, pairwise

from gravida.clinical import pathway
from gravida.clinical.offers import as_on, deciding_fields, last_news, offer
from gravida.clinical.pathway import (
    DIABETES_RANGE_IN_PREGNANCY,
)
from gravida.clinical.pathway_rules import PATHWAYS, PREDIABETES_RETEST, YEAR
from gravida.clinical.pregnancy import Pregnancy
from gravida.clinical.progress import (
    days_tested,
    did_not_recur,
    finishing_test,
    showing_prediabetes,
)
from gravida.clinical.task import NEVER, Closure, Closures, Task
from gravida.clinical.timeline import Timeline


def between_pregnancies(timeline: Timeline, closed: Closures) -> list[Task]:
    """The postpartum test, and once that is no longer open, the regular ones."""
    pregnancies, raised = timeline.pregnancies.all, _days_in_prediabetes_range(timeline)
    may_be_told = timeline.diagnoses.may_be_told_of_gdm
    if not (raised or may_be_told or any(map(timeline.diagnoses.of, pregnancies))):
        return []
    tasks = []
    for place, last in enumerate((None, *pregnancies)):
        until = pregnancies[place].first if place < len(pregnancies) else NEVER
        since, closure = last.over_on if last else 1, None
        if last and (task := _postpartum(timeline, last, until)):
            tasks.append(task)
            if task.done_on:
                since = task.done_on
            elif closure := closed(task):
                since = closure.day
            else:
                continue
        tasks += _periodic(timeline, since, until, raised, closure, closed)
    return tasks


def _history(timeline: Timeline, until: int) -> tuple[tuple[str, ...], int]:
    """What pregnancies before that day showed that calls for tests, and since when it is known."""
    diagnoses, known = timeline.diagnoses, {}
    if (prior := diagnoses.prior_gdm(until - 1)) and prior.day < until:
        told = (row.day for row in timeline.sound("prior_gdm") if row.given)
        known["prior_gdm"] = min([prior.day, *told])
    for one in diagnoses.before(until):
        if one.kind == "diabetes_range":
            known[DIABETES_RANGE_IN_PREGNANCY] = one.day
    return tuple(known), min(known.values()) if known else NEVER


def _postpartum(timeline: Timeline, pregnancy: Pregnancy, until: int) -> Task | None:
    after, known_on = _history(timeline, max(until, pregnancy.last + 2))
    if not after or did_not_recur(timeline, pregnancy):
        return None
    day, fields = (
        last_news(timeline, pregnancy.last, until - 1),
        deciding_fields(timeline.guideline, "postpartum_test"),
    )
    offered = offer(pathway.postpartum_step, as_on(timeline, day, fields)[1], 0, after)
    assert offered
    if not pregnancy.is_timed:
        # With no day of the birth, an answer advises the regular test, and any will do.
        test = PATHWAYS[timeline.guideline.name].periodic.test
        offered = offered._replace(test=test, late_test=test)
    done = finishing_test(timeline, "postpartum_test", pregnancy)
    return offered.task(
        pregnancy.ended,
        about=pregnancy.signs[0].day if pregnancy.signs else pregnancy.last,
        starts_on=max(pregnancy.over_on, known_on),
        lapses_on=until,
        done_on=done.day if done else None,
        is_dated=pregnancy.is_timed,
        span=(min(pregnancy.earliest, pregnancy.last - YEAR // 6), pregnancy.last + YEAR // 6),
    )


def _periodic(
    timeline: Timeline,
    since: int,
    until: int,
    raised: list[int],
    closure: Closure | None,
    closed: Closures,
) -> list[Task]:
    """One from each test to the next. A test that comes before the window only moves it on.

    `raised` are the days that may show prediabetes. `closure` is that of the postpartum test, from
    which the first is then counted.
    """
    history, known_on = _history(timeline, until)
    if since >= until or not (history or raised):
        return []
    days = list(days_tested(timeline, until - 1))[::-1]
    done = bisect_right(days, since)
    before, later = since if closure else days[done - 1] if done else None, days[done:]
    tasks: list[Task] = []
    for tested, following in pairwise((before, *later, None)):
        if tested == since and closure and closure.ends_follow_up:
            continue
        after = history if known_on < (following or until) else ()
        if tested and following and following - tested < PREDIABETES_RETEST.window.opens:
            continue
        if not (after or (tested and any(0 <= tested - day <= YEAR for day in raised))):
            continue
        if tested and _is_to_be_confirmed(timeline, tested, following):
            continue
        # On a day with no test, her history says what the last one showed.
        fields = deciding_fields(timeline.guideline, "periodic_test") if tested in days else None
        _, facts = as_on(timeline, tested or known_on, fields)
        if tested and raised and tested in days:
            facts = facts._replace(old_prediabetes=showing_prediabetes(timeline, tested))
        if not (offered := offer(pathway.periodic_step, facts, None, after)):
            continue
        start = max(since, tested or since, known_on if offered.because == after else since)
        task = offered.task(tested or 0, tested or max(since, known_on), start, until)
        if not tested:
            task = task._replace(due_from=start, due_by=NEVER, is_dated=False)
        tasks += _until_tested(task, offered.window.closes, following, closed)
    return tasks


def _is_to_be_confirmed(timeline: Timeline, day: int, following: int | None) -> bool:
    """Whether a `confirm` task stands in for the regular test, until her next one."""
    repeats = timeline.diagnoses.repeats
    return any(test.day == day and repeated in (None, following) for test, repeated in repeats)


def _until_tested(task: Task, period: int, tested: int | None, closed: Closures) -> Iterator[Task]:
    """A regular test that a person closed comes round again, counted from when they did."""
    month = PREDIABETES_RETEST.window.closes - PREDIABETES_RETEST.window.opens
    while (closure := closed(task)) and task.about < closure.day < (tested or NEVER):
        yield task
        if closure.ends_follow_up:
            return
        day, due_by = closure.day, closure.day + period
        task = task._replace(
            about=day, starts_on=day, due_from=due_by - month, due_by=due_by, is_dated=True
        )
    if tested is None:
        yield task
    elif tested >= task.due_from:
        yield task._replace(done_on=tested)


def _days_in_prediabetes_range(timeline: Timeline) -> list[int]:
    """Most results are under every band, and their days need not be read."""
    guideline, pregnancies = timeline.guideline, timeline.pregnancies
    days = timeline.days_meeting(guideline.bands)
    if guideline.bands_after_gdm:
        days += timeline.days_meeting(guideline.bands_after_gdm)
    days = list(filterfalse(pregnancies.holding, days)) if pregnancies.all else days
    for test, repeated in timeline.diagnoses.repeats:
        days += (test.day, repeated) if repeated else ()
    return days
