"""What her pathway offers her as on some day of her record, before that becomes a task."""

from collections.abc import Callable
from datetime import date
from functools import cache, lru_cache
from typing import NamedTuple, cast

from gravida.clinical import pathway
from gravida.clinical.answer import Test
from gravida.clinical.fields import FIELDS
from gravida.clinical.guidelines import Guideline
from gravida.clinical.pathway import Facts, Step, StepKind
from gravida.clinical.pathway_rules import PATHWAYS, Window
from gravida.clinical.patient import Patient, parse_patient
from gravida.clinical.selection import select
from gravida.clinical.situation import SITUATION_FIELDS, situation_of
from gravida.clinical.task import Task, TaskKind
from gravida.clinical.timeline import Timeline
from gravida.clinical.verdict import judge

StepRule = Callable[[Facts], Step | None]

_SURGERY = frozenset(("bariatric_surgery",))
"""Of all that is known of her, only this changes a step that is for everyone."""


class Offer(NamedTuple):
    """A step, with the test that it calls for in its window and after it."""

    kind: TaskKind
    window: Window
    test: Test | None
    late_test: Test | None
    because: tuple[str, ...]
    unanswered: tuple[str, ...]

    def task(
        self,
        anchor: int,
        about: int,
        starts_on: int,
        lapses_on: int,
        done_on: int | None = None,
        is_dated: bool = True,
        grounds: tuple[str, ...] = (),
        span: tuple[int, int] | None = None,
    ) -> Task:
        """With its window counted from `anchor`."""
        kind, window, test, late_test, because, unanswered = self
        days = about, starts_on, anchor + window.opens, anchor + window.closes, lapses_on, done_on
        return Task(
            kind, *days, test, late_test, because, unanswered, is_dated, "info", grounds, span
        )


@lru_cache(maxsize=8192)
def offer(
    rule: StepRule, facts: Facts, day: int | None, after: tuple[str, ...] = ()
) -> Offer | None:
    """What a rule sets for her. `day` and `after` take the place of those in her facts."""
    facts = facts._replace(day=day, after=after)
    step = rule(facts)
    if step is None or step.window is None:
        return None
    is_timed = day is not None and step.anchor != "today"
    late = rule(facts._replace(day=step.window.closes + 1)) if is_timed else None
    test, late_test = (
        pathway.made_safe(one, facts.verdict.situation).test for one in (step, late or step)
    )
    kind = cast(TaskKind, step.kind)
    return Offer(kind, step.window, test, late_test, step.because, step.unanswered)


@cache
def deciding_fields(guideline: Guideline, *kinds: StepKind) -> frozenset[str]:
    """The fields that can change which steps of these kinds are set for her on a known day."""
    rules, fields = PATHWAYS[guideline.name], set(_SURGERY)
    if "early_test" in kinds:
        for one in (one for rule in rules.early for group in rule.criteria for one in group):
            fields |= SITUATION_FIELDS if one.threshold else {one.field}
    if "gdm_test" in kinds:
        usual = rules.gdm[0]
        if usual.criteria:
            fields |= FIELDS.keys()  # A model may be asked, and it can take any.
        if usual.test_under(guideline.practice) == "challenge_50":
            fields |= SITUATION_FIELDS  # A raised result calls for the OGTT instead.
    if "periodic_test" in kinds:
        fields |= SITUATION_FIELDS
    return frozenset(fields)


def as_on(timeline: Timeline, day: int, fields: frozenset[str] | None) -> tuple[Patient, Facts]:
    """What an answer on that day would rest on. `fields` is as for `select`."""
    if fields == _SURGERY and timeline.mentioned.isdisjoint(_SURGERY):
        return _anyone(timeline.guideline)
    return _judged(
        select(timeline, date.fromordinal(max(day, 1)), None, fields), timeline.guideline
    )


def _judged(patient: Patient, guideline: Guideline) -> tuple[Patient, Facts]:
    return patient, pathway.facts_of(patient, judge(situation_of(patient, guideline)), None)


@cache
def _anyone(guideline: Guideline) -> tuple[Patient, Facts]:
    return _judged(parse_patient({}), guideline)


def last_news(timeline: Timeline, first: int, last: int) -> int:
    """The last of these days on which anything is dated, or else the first of them."""
    day, last = first, min(last, timeline.today.toordinal() + 1)
    for one in timeline.conditions:
        if day < one.day <= last:
            day = one.day
    for rows in timeline.rows.values():
        for row in rows:
            if row.day <= last:
                if row.day > day:
                    day = row.day
                break
    return day
