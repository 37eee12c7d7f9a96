"""The outcome that her record gives to an earlier answer. An untested woman has none."""

from typing import NamedTuple

from gravida.clinical.diagnosed import Diagnosed
from gravida.clinical.guidelines import GUIDELINES, Guideline
from gravida.clinical.outcome_rules import OUTCOME_RULES, rule_of
from gravida.clinical.pregnancy import Pregnancy
from gravida.clinical.progress import finishing_test
from gravida.clinical.severity import DIAGNOSES
from gravida.clinical.submission import Submission
from gravida.clinical.tested import DatedTest
from gravida.clinical.timeline import Timeline
from gravida.clinical.units import MMOL_L

WITHIN_DAYS = 90
"""Outside pregnancy, a test labels the answers of this many days before it."""

_FASTING = [rule.test.draws["fasting_glucose"] for rule in OUTCOME_RULES.values()]
_LEAST_FASTING = {"fasting_glucose": min(_FASTING, key=lambda one: one.limit(MMOL_L))}
"""Under this, a fasting glucose alone settles nothing, whichever rule a model predicts."""


class Target(NamedTuple):
    """What a model predicts, where a record can show it."""

    gestational: bool
    rule: str | None = None
    """A key of `OUTCOME_RULES`. With none, it is gestational diabetes as the site diagnoses it."""
    defined_by: frozenset[str] = frozenset()
    """Outside pregnancy, the results that make it diabetes if one is in the diabetes range."""


class Label(NamedTuple):
    outcome: bool
    day: int
    submission: Submission


def may_have_label(timeline: Timeline) -> bool:
    """False for most records, at next to no cost. Outside pregnancy it takes a tolerance test."""
    if timeline.days_after_a_load:
        return True
    pregnancies, diagnoses = timeline.pregnancies.all, timeline.diagnoses
    return bool(
        pregnancies
        and (
            diagnoses.days_to_read
            or timeline.days_meeting(_LEAST_FASTING)
            or any(map(diagnoses.reported_in, pregnancies))
        )
    )


def may_settle_after(timeline: Timeline, day: int) -> bool:
    """Whether anything in her record is of a later day, and so could give a later label."""
    days = [row.day for rows in timeline.rows.values() for row in rows]
    return max(days + [one.day for one in timeline.conditions], default=day) > day


def pregnancy_label(timeline: Timeline, pregnancy: Pregnancy) -> Label | None:
    """By the timeline's guideline: any diagnosis, or else the test at 24 to 28 weeks."""
    return _pregnancy_label(timeline, pregnancy, timeline.diagnoses.of(pregnancy))


def _pregnancy_label(
    timeline: Timeline, pregnancy: Pregnancy, diagnosed: Diagnosed | None
) -> Label | None:
    if diagnosed:
        return Label(True, diagnosed.day, diagnosed.submission)
    test = finishing_test(timeline, "gdm_test", pregnancy)
    # A raised test that made no diagnosis is of a woman who had diabetes already.
    return _label(False, test) if test and test.verdict.finding not in DIAGNOSES else None


class Labels:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._found: dict[tuple[Pregnancy, str | None], Label | None] = {}

    def of(self, target: Target, day: int) -> Label | None:
        """For an answer about that day."""
        pregnancy = self._timeline.pregnancies.holding(day)
        if not target.gestational:
            is_pregnant = pregnancy and pregnancy.goes_on(day)
            return None if is_pregnant else self._outside_pregnancy(target.defined_by, day)
        if pregnancy is None:
            return None
        if (key := (pregnancy, target.rule)) not in self._found:
            self._found[key] = self._by_rule(*key)
        return self._found[key]

    def _by_rule(self, pregnancy: Pregnancy, rule: str | None) -> Label | None:
        """A reported diagnosis was made by the site's rule, and says nothing of another."""
        ours = self._timeline
        if rule in (None, rule_of(ours.guideline).name):
            return pregnancy_label(ours, pregnancy)
        theirs = Timeline(ours.submissions, _guideline_with(rule), ours.today)
        pregnancy = theirs.pregnancies.all[ours.pregnancies.all.index(pregnancy)]
        return _pregnancy_label(theirs, pregnancy, theirs.diagnoses.found_in(pregnancy))

    def _outside_pregnancy(self, defined_by: frozenset[str], day: int) -> Label | None:
        timeline = self._timeline
        days = (one for one in timeline.days_with("glucose_2h") if 0 <= one - day <= WITHIN_DAYS)
        for test in (test for one in days for test in timeline.tests_on(one)):
            values, raised = test.patient.values, not defined_by.isdisjoint(test.in_diabetes_range)
            is_complete = "glucose_2h" in values and defined_by <= values.keys()
            if (
                is_complete
                and not test.pregnancy
                and not (raised and values.get("corticosteroids"))
            ):
                return _label(raised, test)
        return None


def _label(outcome: bool, test: DatedTest) -> Label:
    return Label(outcome, test.day, test.submission)


def _guideline_with(rule: str | None) -> Guideline:
    """One that reads a 75 g test by the rule, and diagnoses by no other test."""
    plain = (one for one in GUIDELINES.values() if not one.accepts_screen)
    return next(one for one in plain if rule_of(one).name == rule)
