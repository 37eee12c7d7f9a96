"""The test that an answer advises for symptoms, a raised random glucose or corticosteroids."""

from collections.abc import Iterator, Sequence

from gravida.clinical.advice import Advice, advise
from gravida.clinical.borrowing import URGENT_DAYS
from gravida.clinical.guidelines import RANDOM_IN_PREGNANCY
from gravida.clinical.offers import as_on
from gravida.clinical.pathway import DIABETES_TESTS, Step
from gravida.clinical.pathway_rules import WEEK
from gravida.clinical.selection_log import MAX_AGE_DAYS
from gravida.clinical.task import NEVER, RETEST, Task, TaskKind
from gravida.clinical.tested import DatedTest
from gravida.clinical.timeline import Timeline
from gravida.clinical.verdict import judge

_REASONS = (("random_glucose",), ("symptoms",), ("corticosteroids",))
_LONGEST_READ = max(MAX_AGE_DAYS[name] for (name,) in _REASONS)
_OGTTS = ("ogtt_75", "ogtt_100")


def prompt_tests(timeline: Timeline, others: Sequence[Task]) -> Iterator[Task]:
    """While one is open, a further reason adds to its grounds and makes no second task.

    A review on the day, or one of her `others` that has the test anyway, only puts it off: the
    answer is asked again once that is over.
    """
    reasons = _days_with_a_reason(timeline)
    days = {*reasons, *_turns_with_symptoms(timeline)} if reasons else set()
    while days:
        days.remove(day := min(days))
        if not any(0 <= day - one <= _LONGEST_READ for one in reasons):
            continue
        advice, is_early = _advice_on(timeline, day)
        if advice.action == "same_day_review":
            days.add(day + URGENT_DAYS + 1)
        elif not ((step := advice.step) and step.kind == "other_test" and step.because in _REASONS):
            continue
        elif instead := [one for one in others if _stands_in(one, advice, day)]:
            days.add(max(map(_end, instead)))
        else:
            # A sender's zone may be in the next day already.
            starts_on = min(day, timeline.today.toordinal()) if day in reasons else day
            task = _task_on(timeline, day, starts_on, step, is_early)
            noted = [day, *(one for one in reasons if day < one < _end(task))]
            days = {one for one in days if one >= _end(task)}
            yield task._replace(grounds=(RETEST, *(f"noted {one}" for one in noted)))


def _days_with_a_reason(timeline: Timeline) -> list[int]:
    if timeline.mentioned.isdisjoint(("symptoms", "random_glucose", "corticosteroids")):
        return []
    raised = timeline.days_meeting({"random_glucose": RANDOM_IN_PREGNANCY})
    for day in timeline.diagnoses.days_to_read:
        if timeline.is_on_steroids(day):
            raised.append(day)
    noted = (row.day for row in timeline.sound("symptoms") if row.given)
    return sorted({*filter(timeline.pregnancies.holding, raised), *noted})


def _turns_with_symptoms(timeline: Timeline) -> Iterator[int]:
    """Symptoms outlast the start or the end of a pregnancy, as her results and its tasks do not."""
    for pregnancy in timeline.pregnancies.all:
        for day in (pregnancy.first, pregnancy.over_on):
            if (row := timeline.stated("symptoms", day)) and row.given:
                yield day


def _advice_on(timeline: Timeline, day: int) -> tuple[Advice, bool]:
    """With whether she was under 24 weeks. Surgery that was reported later rules out a load too."""
    _, facts = as_on(timeline, day, None)
    if timeline.had_bariatric_surgery():
        facts = facts._replace(verdict=judge(facts.verdict.situation._replace(bariatric=True)))
    return advise(facts._replace(unconfirmed=()), False)[0], facts.is_early


def _stands_in(task: Task, advice: Advice, day: int) -> bool:
    """Whether it is due that day, with the test advised. An OGTT begins with a fasting glucose.

    A `confirm` task never lapses, and may have been closed long ago, so it hides no new reason.
    """
    if not advice.step or (task.kind == "confirm") != (advice.action == "confirm"):
        return False
    test = task.late_test if day > task.due_by else task.test
    return task.due_from <= day < _end(task) and test in (advice.step.test, *_OGTTS)


def _end(task: Task) -> int:
    return min(task.done_on or NEVER, task.lapses_on)


def _task_on(timeline: Timeline, day: int, starts_on: int, step: Step, is_early: bool) -> Task:
    kind: TaskKind = "review"
    lapses_on = NEVER
    if (pregnancy := timeline.pregnancies.holding(day)) and pregnancy.goes_on(day):
        kind = "early_test" if is_early else "gdm_test"
        lapses_on = timeline.diagnoses.screened_until(pregnancy)
    later = (one for one in timeline.days_with(*DIABETES_TESTS) if day < one <= lapses_on)
    done = (one for one in later if any(_finishes(step, test) for test in timeline.tests_on(one)))
    opens = starts_on
    while "corticosteroids" in step.because and timeline.is_on_steroids(max(day, opens)):
        opens += 1
    return Task(
        kind,
        about=day,
        starts_on=starts_on,
        due_from=opens,
        due_by=day if kind == "review" else max(day, opens) + WEEK,
        lapses_on=lapses_on,
        done_on=next(done, None),
        test=step.test,
        late_test=step.test,
        because=step.because,
    )


def _finishes(step: Step, test: DatedTest) -> bool:
    if step.test in _OGTTS:
        return test.is_whole_ogtt
    return "fasting_glucose" in test.rows or ("symptoms" in step.because and "hba1c" in test.rows)
