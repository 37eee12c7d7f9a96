"""The test that an answer advises for symptoms, a raised random glucose or corticosteroids."""

from collections.abc import Iterator

from gravida.clinical import pathway
from gravida.clinical.advice import advise
from gravida.clinical.guidelines import RANDOM_IN_PREGNANCY
from gravida.clinical.offers import as_on
from gravida.clinical.pathway import DIABETES_TESTS, Facts, Step
from gravida.clinical.pathway_rules import WEEK
from gravida.clinical.task import NEVER, RETEST, Task, TaskKind
from gravida.clinical.tested import DatedTest
from gravida.clinical.timeline import Timeline

_REASONS = (("random_glucose",), ("symptoms",), ("corticosteroids",))
_OGTTS = ("ogtt_75", "ogtt_100")


def prompt_tests(timeline: Timeline) -> Iterator[Task]:
    """While one is open, a further reason adds to its grounds and makes no second task."""
    days = _days_with_a_reason(timeline)
    while days:
        day = days.pop(0)
        if task := _task_on(timeline, day):
            until = min(task.done_on or NEVER, task.lapses_on)
            reasons = [day, *(one for one in days if one < until)]
            days = [one for one in days if one >= until]
            yield task._replace(grounds=(RETEST, *(f"noted {one}" for one in reasons)))


def _days_with_a_reason(timeline: Timeline) -> list[int]:
    if timeline.mentioned.isdisjoint(("symptoms", "random_glucose", "corticosteroids")):
        return []
    raised = timeline.days_meeting({"random_glucose": RANDOM_IN_PREGNANCY})
    for day in timeline.diagnoses.days_to_read:
        if timeline.is_on_steroids(day):
            raised.append(day)
    noted = (row.day for row in timeline.sound("symptoms") if row.given)
    return sorted({*filter(timeline.pregnancies.holding, raised), *noted})


def _task_on(timeline: Timeline, day: int) -> Task | None:
    _, facts = as_on(timeline, day, None)
    step = advise(facts._replace(unconfirmed=()), False)[0].step
    if not (step and step.because in _REASONS) or _is_due_anyway(step, facts):
        return None
    kind: TaskKind = "review"
    lapses_on = NEVER
    if pregnancy := timeline.pregnancies.holding(day):
        kind = "early_test" if facts.is_early else "gdm_test"
        lapses_on = timeline.diagnoses.screened_until(pregnancy)
    later = (one for one in timeline.days_with(*DIABETES_TESTS) if day < one <= lapses_on)
    done = (one for one in later if any(_finishes(step, test) for test in timeline.tests_on(one)))
    opens = starts_on = min(day, timeline.today.toordinal())
    while "corticosteroids" in step.because and timeline.is_on_steroids(max(day, opens)):
        opens += 1
    return Task(
        kind,
        about=day,
        starts_on=starts_on,
        due_from=opens,
        due_by=max(day, opens) + WEEK if pregnancy else day,
        lapses_on=lapses_on,
        done_on=next(done, None),
        test=step.test,
        late_test=step.test,
        because=step.because,
    )


def _is_due_anyway(step: Step, facts: Facts) -> bool:
    """A tolerance test begins with a fasting glucose."""
    due = (one for one in pathway.steps_ahead(facts) if one.status != "upcoming")
    return any(one.test in (step.test, *_OGTTS) for one in due)


def _finishes(step: Step, test: DatedTest) -> bool:
    if step.test in _OGTTS:
        return test.is_whole_ogtt
    return "fasting_glucose" in test.rows or ("symptoms" in step.because and "hba1c" in test.rows)
