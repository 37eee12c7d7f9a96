"""The tests that lie ahead of her, by her guideline's rules.

`steps_ahead` reads hashable facts and gives windows as offsets. `plan` puts dates on them.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from gravida.clinical import pathway_rules as rules
from gravida.clinical.answer import Band, Test
from gravida.clinical.dates import PRESUMED_OVER_WEEK, TERM
from gravida.clinical.guidelines import TESTING_WEEK, Guideline
from gravida.clinical.pathway_rules import PATHWAYS, WEEK, Criteria, Factor, Pathway, Rule, Window
from gravida.clinical.patient import Patient
from gravida.clinical.severity import DIAGNOSES
from gravida.clinical.situation import Situation, situation_of
from gravida.clinical.verdict import Verdict, judge

StepKind = Literal["early_test", "gdm_test", "postpartum_test", "periodic_test", "other_test"]
"""`other_test` is one that a result, a symptom or a risk calls for, outside the usual round."""
Anchor = Literal["pregnancy_start", "pregnancy_end", "last_test", "today"]
Status = Literal["upcoming", "due", "overdue"]

EVERYONE = "everyone"
MODEL_RISK = "model_risk"
DIABETES_RANGE_IN_PREGNANCY = "diabetes_range_in_pregnancy"
WITH_A_LOAD: tuple[Test, ...] = ("ogtt_75", "ogtt_100", "challenge_50")
DIABETES_TESTS = frozenset(("fasting_glucose", "glucose_2h", "hba1c"))
LAPSES: dict[StepKind, int] = {
    "early_test": TESTING_WEEK * WEEK,
    "gdm_test": PRESUMED_OVER_WEEK * WEEK,
}
"""The day of pregnancy from which a step no longer applies. Both lapse if it ends sooner."""
_ROUNDING_DAYS = 1e-6  # 24 weeks and 3 days, as a float, can be just short of day 171.


class Step(NamedTuple):
    kind: StepKind
    test: Test | None
    """None where bariatric surgery makes the usual test unsafe."""
    because: tuple[str, ...]
    anchor: Anchor
    window: Window | None
    status: Status
    unanswered: tuple[str, ...] = ()
    """The risk factors that are unknown, where no known one calls for the test."""
    alternative: Test | None = None


class DatedStep(NamedTuple):
    step: Step
    due_from: date | None
    due_by: date | None
    lapses_on: date | None


class Facts(NamedTuple):
    """All that decides her steps. Days are rounded down to the last one on which a rule changes."""

    verdict: Verdict
    day: int | None
    """Of this pregnancy, or else since the last one ended."""
    factors: frozenset[Factor] = frozenset()
    unanswered: tuple[str, ...] = ()
    higher_risk: bool = False
    days_since_test: int | None = None
    done: frozenset[StepKind] = frozenset()
    after: tuple[str, ...] = ()
    """What a past pregnancy showed that calls for tests now."""
    old_prediabetes: tuple[str, ...] = ()
    """The results that call for a yearly test, and that an answer no longer reads."""
    unconfirmed: tuple[str, ...] = ()
    """This and the four below are as in `History`."""
    diabetes_range_this_pregnancy: bool = False
    glycosuria_since_test: bool = False
    screen_awaits_ogtt: bool = False
    steroids_over: bool = False

    @property
    def is_early(self) -> bool:
        """She is not known to have reached 24 weeks. Her results may be from an earlier day."""
        return self.day is None or self.day < LAPSES["early_test"]


@cache
def _factors(pathway: Pathway) -> tuple[Factor, ...]:
    """Those of a pathway's factors that are not results."""
    groups = (group for rule in pathway.rules for group in rule.criteria)
    return tuple({one: None for group in groups for one in group if not one.threshold})


@cache
def questions(guideline: Guideline) -> tuple[str, ...]:
    """The fields that this guideline asks about at booking."""
    return tuple(dict.fromkeys(one.field for one in _factors(PATHWAYS[guideline.name])))


@cache
def _deciding_factors(pathway: Pathway) -> tuple[Factor, ...]:
    """Those that must all be known to be absent before she goes without the main test."""
    return tuple(one for group in pathway.gdm[0].criteria for one in group)


@cache
def _turning_days(pathway: Pathway) -> list[int]:
    windows = [rule.window for rule in (*pathway.rules, rules.PREDIABETES_RETEST)]
    edges = (day for window in windows for day in (window.opens, window.closes + 1))
    return sorted({0, rules.ANY_POSTPARTUM_TEST_DAY, *LAPSES.values(), *edges})


def turning_values(guideline: Guideline) -> Iterator[tuple[str, float]]:
    """Each field that `facts_of` compares, with each value from which her facts differ."""
    pathway = PATHWAYS[guideline.name]
    yield "parity", 1
    yield from ((one.field, one.least) for one in _factors(pathway))
    for name in ("gestational_weeks", "weeks_postpartum"):
        yield from ((name, (day - _ROUNDING_DAYS) / WEEK) for day in _turning_days(pathway)[1:])


def _day_of(patient: Patient) -> int | None:
    """Today's day of her pregnancy, or else the days since the last one ended.

    A date outranks a count of weeks, which from a chart is that on the day of her test.
    """
    values, today = patient.values, patient.as_of
    pregnant = values.get("pregnant")
    known: date | None = values.get("due_date" if pregnant else "pregnancy_end_date")
    if today and known and (pregnant or known <= today):
        return (today - (known - TERM if pregnant else known)).days
    weeks = values.get("gestational_weeks" if pregnant else "weeks_postpartum")
    return None if weeks is None else int(weeks * WEEK + _ROUNDING_DAYS)


def _rounded(days: int, pathway: Pathway) -> int:
    turns = _turning_days(pathway)
    return turns[bisect_right(turns, days, 1) - 1]


def facts_of(patient: Patient, verdict: Verdict, band: Band | None) -> Facts:
    situation, values, history = verdict.situation, patient.values, patient.history
    get = values.get
    pathway = PATHWAYS[situation.guideline.name]
    day = _day_of(patient)
    day = None if day is None else _rounded(day, pathway)
    done = _done(history.early_test_done, history.gdm_test_done, history.postpartum_test_done)
    if situation.pregnant:
        factors = [
            one
            for one in _factors(pathway)
            if one.field in values and values[one.field] >= one.least
        ]
        if history.diabetes_range_in_pregnancy:
            factors.append(rules.PRIOR_GDM)
        unanswered = []
        for one in _deciding_factors(pathway):
            if one.field not in values and not (one in rules.NEEDS_A_BIRTH and get("parity") == 0):
                unanswered.append(one.field)
        return Facts(
            verdict,
            day,
            frozenset(factors),
            tuple(unanswered),
            higher_risk=band == "higher",
            done=done,
            unconfirmed=history.unconfirmed,
            diabetes_range_this_pregnancy=history.diabetes_range_this_pregnancy,
            glycosuria_since_test=history.glycosuria_since_test,
            screen_awaits_ogtt=history.screen_awaits_ogtt,
            steroids_over=history.steroids_over,
        )

    since = None
    if patient.as_of and (tested := _last_tested(patient)):
        since = _rounded((patient.as_of - tested).days, pathway)
    elif not DIABETES_TESTS.isdisjoint(patient.values):
        since = 0
    after: tuple[str, ...] = ("prior_gdm",) if get("prior_gdm") else ()
    if history.diabetes_range_in_pregnancy:
        after += (DIABETES_RANGE_IN_PREGNANCY,)
    return Facts(
        verdict,
        day,
        days_since_test=since,
        done=done,
        after=after,
        old_prediabetes=history.in_prediabetes_range,
        unconfirmed=history.unconfirmed,
    )


@cache
def _done(early: bool, gdm: bool, postpartum: bool) -> frozenset[StepKind]:
    kinds: dict[StepKind, bool] = {
        "early_test": early,
        "gdm_test": gdm,
        "postpartum_test": postpartum,
    }
    return frozenset(kind for kind, is_done in kinds.items() if is_done)


def _last_tested(patient: Patient) -> date | None:
    history = patient.history
    is_new = not (DIABETES_TESTS - history.old_results).isdisjoint(patient.values)
    return history.last_tested_on or (patient.as_of if is_new else None)


@lru_cache(maxsize=8192)
def steps_ahead(facts: Facts) -> tuple[Step, ...]:
    """The steps that apply to her and are not done, the soonest first."""
    situation = facts.verdict.situation
    if situation.known_diabetes:
        return ()
    steps = _in_pregnancy(facts) if situation.pregnant else _outside_pregnancy(facts)
    return tuple(made_safe(step, situation) for step in steps if step)


def made_safe(step: Step, situation: Situation) -> Step:
    """A glucose load is unsafe after bariatric surgery."""
    return step._replace(test=None) if situation.bariatric and step.test in WITH_A_LOAD else step


def _ogtt_after_screen(situation: Situation) -> Test:
    """The tolerance test that this site does after a 50 g screen."""
    return "ogtt_100" if 100 in situation.guideline.loads else "ogtt_75"


def _in_pregnancy(facts: Facts) -> list[Step | None]:
    verdict, situation = facts.verdict, facts.verdict.situation
    if situation.current_gdm or verdict.finding in DIAGNOSES or facts.diabetes_range_this_pregnancy:
        is_gdm = situation.current_gdm or verdict.finding == "gestational_diabetes"
        because = ("current_gdm" if is_gdm else DIABETES_RANGE_IN_PREGNANCY,)
        return [postpartum_step(facts._replace(day=0, after=because))]
    awaits_ogtt = facts.screen_awaits_ogtt
    if "gdm_test" in facts.done or (is_completed("gdm_test", facts) and not awaits_ogtt):
        return []
    main = gdm_step(facts)
    if awaits_ogtt or verdict.interpretations[0].positive_screen:
        follow = step_after_screen(facts)
        return [follow, main if follow.kind == "early_test" else None]
    if not facts.is_early or "early_test" in facts.done or is_completed("early_test", facts):
        return [main]
    return [early_step(facts), main]


def _pathway(facts: Facts) -> Pathway:
    return PATHWAYS[facts.verdict.situation.guideline.name]


@lru_cache(maxsize=8192)
def early_step(facts: Facts) -> Step | None:
    """Like the four below, it gives the step that is set for her, whether or not it is done."""
    fitting = _first_fitting(_pathway(facts).early, facts)
    return _step("early_test", *fitting, facts) if fitting else None


def step_after_screen(facts: Facts) -> Step:
    kind: StepKind = "early_test" if facts.day is not None and facts.is_early else "gdm_test"
    test = _ogtt_after_screen(facts.verdict.situation)
    return Step(kind, test, ("challenge_glucose",), "today", rules.AFTER_A_SCREEN, "due")


@lru_cache(maxsize=8192)
def gdm_step(facts: Facts) -> Step | None:
    situation, pathway = facts.verdict.situation, _pathway(facts)
    usual = pathway.gdm[0]
    if fitting := _first_fitting(pathway.gdm, facts):
        step = _step("gdm_test", *fitting, facts)
    elif situation.guideline.practice.universal_screening:
        step = _step("gdm_test", usual, (EVERYONE,), facts)
    elif facts.higher_risk or facts.unanswered:
        because = (MODEL_RISK,) if facts.higher_risk else ()
        step = _step("gdm_test", usual, because, facts)._replace(unanswered=facts.unanswered)
    else:
        return None
    # A screen cannot rule out what a raised result, or a screen already taken, has left open.
    is_open = facts.verdict.settled or situation.has("challenge_glucose")
    if step.test == "challenge_50" and situation.late and is_open:
        return step._replace(test=_ogtt_after_screen(situation))
    return step


def postpartum_step(facts: Facts) -> Step:
    return _step("postpartum_test", _pathway(facts).postpartum, facts.after, facts)


def periodic_step(facts: Facts) -> Step | None:
    verdict = facts.verdict
    if raised := facts.old_prediabetes or verdict.in_prediabetes_range:
        because = (*raised, *facts.after)
        step = _step("periodic_test", rules.PREDIABETES_RETEST, because, facts)
        reads_hba1c = "hba1c" in verdict.situation.guideline.bands
        return step if reads_hba1c else step._replace(test="fasting_glucose")
    rule = _pathway(facts).periodic
    return _step("periodic_test", rule, facts.after, facts) if facts.after else None


def _outside_pregnancy(facts: Facts) -> list[Step | None]:
    if facts.verdict.finding in DIAGNOSES:
        return []
    is_done = "postpartum_test" in facts.done or is_completed("postpartum_test", facts)
    if facts.after and facts.day is not None and not is_done:
        return [postpartum_step(facts)]
    return [periodic_step(facts)]


def _first_fitting(options: tuple[Rule, ...], facts: Facts) -> tuple[Rule, tuple[str, ...]] | None:
    for rule in options:
        if because := _fields_met(rule.criteria, facts) if rule.criteria else (EVERYONE,):
            return rule, because
    return None


def _fields_met(criteria: Criteria, facts: Facts) -> tuple[str, ...]:
    def has(factor: Factor) -> bool:
        situation = facts.verdict.situation
        return factor in facts.factors or situation.meets(factor.field, factor.threshold)

    met = (group for group in criteria if all(map(has, group)))
    return tuple(dict.fromkeys(one.field for group in met for one in group))


_ANCHORS: dict[StepKind, Anchor] = {
    "early_test": "pregnancy_start",
    "gdm_test": "pregnancy_start",
    "postpartum_test": "pregnancy_end",
    "periodic_test": "last_test",
}


def _step(kind: StepKind, rule: Rule, because: tuple[str, ...], facts: Facts) -> Step:
    day = facts.days_since_test if kind == "periodic_test" else facts.day
    window = rule.window
    status: Status
    if day is None:
        status = "upcoming" if kind == "gdm_test" else "due"
        window = window._replace(words=rules.NOW.words) if kind == "early_test" else window
    else:
        status = "upcoming" if day < window.opens else "due" if day <= window.closes else "overdue"
    test = rule.test_under(facts.verdict.situation.guideline.practice)
    if rule.late_test and (day is None or status == "overdue"):
        test = rule.late_test
    alternative = rule.late_alternative if status == "overdue" else None
    return Step(kind, test, because, _ANCHORS[kind], window, status, (), alternative)


def tests_everyone(guideline: Guideline) -> bool:
    """Whether every pregnant woman has the test at 24 to 28 weeks, whatever her risk."""
    is_for_all = any(not rule.criteria for rule in PATHWAYS[guideline.name].gdm)
    return is_for_all or guideline.practice.universal_screening


def retests_for_glycosuria(guideline: Guideline) -> bool:
    """Whether glycosuria is a reason to test at any time, even after a normal test."""
    return any((rules.GLYCOSURIA,) in rule.criteria for rule in PATHWAYS[guideline.name].gdm)


def confirming_test(raised: Sequence[str], situation: Situation) -> Test:
    """The test that repeats these results in the diabetes range."""
    may_load = PATHWAYS[situation.guideline.name].ogtt_outside_pregnancy and not situation.bariatric
    if list(raised) == ["glucose_2h"] and may_load:
        return "ogtt_75"
    return "hba1c" if list(raised) == ["hba1c"] else "fasting_glucose"


@lru_cache(maxsize=8192)
def is_completed(kind: StepKind, facts: Facts) -> bool:
    """Whether the results in these facts finish a step."""
    verdict, situation = facts.verdict, facts.verdict.situation
    pathway, readings = PATHWAYS[situation.guideline.name], verdict.interpretations
    if kind in ("postpartum_test", "periodic_test"):
        # Her history says whether an older result was taken when it counts.
        taken = {name for name in DIABETES_TESTS - situation.old if situation.has(name)}
        accepted = DIABETES_TESTS if kind == "periodic_test" else _postpartum_results(facts)
        return not situation.pregnant and not taken.isdisjoint(accepted)
    if not situation.pregnant or not readings or any(one.after_steroids for one in readings):
        return False
    if bool(situation.late) != (kind == "gdm_test"):
        return False
    if verdict.finding in DIAGNOSES or (readings[0].complete and not verdict.unknowns):
        return True
    if kind == "gdm_test":
        return verdict.finding == "normal"
    rule, because = _first_fitting(pathway.early, facts) or (pathway.early[-1], ())
    test = _step(kind, rule, because, facts).test
    return test != "ogtt_75" and (
        situation.has("fasting_glucose") or (test == "hba1c" and situation.has("hba1c"))
    )


def _postpartum_results(facts: Facts) -> frozenset[str]:
    situation = facts.verdict.situation
    step = postpartum_step(facts)
    if step.status == "upcoming":
        return frozenset()
    if (facts.day or 0) >= rules.ANY_POSTPARTUM_TEST_DAY or not made_safe(step, situation).test:
        return DIABETES_TESTS
    return DIABETES_TESTS & {"glucose_2h", step.test, step.alternative}


def completes(kind: StepKind, patient: Patient, guideline: Guideline) -> bool:
    """Whether her results finish a step. `patient` is as she was on the day of those results."""
    return is_completed(kind, facts_of(patient, judge(situation_of(patient, guideline)), None))


def plan(patient: Patient, guideline: Guideline, band: Band | None = None) -> list[DatedStep]:
    """The steps ahead of her, with their dates where they can be known."""
    facts = facts_of(patient, judge(situation_of(patient, guideline)), band)
    return [_dated(step, patient) for step in steps_ahead(facts)]


def _dated(step: Step, patient: Patient) -> DatedStep:
    start = anchor_day("pregnancy_start", patient) if step.kind in LAPSES else None
    lapses_on = start + timedelta(LAPSES[step.kind]) if start else None
    return DatedStep(step, *due_dates(step, patient), lapses_on)


def due_dates(step: Step, patient: Patient) -> tuple[date | None, date | None]:
    return window_dates(step, anchor_day(step.anchor, patient))


def window_dates(step: Step, anchor: date | None) -> tuple[date | None, date | None]:
    window = step.window
    if anchor is None or window is None:
        return None, None
    return anchor + timedelta(window.opens), anchor + timedelta(window.closes)


def anchor_day(anchor: Anchor, patient: Patient) -> date | None:
    """While she is pregnant, the end of the pregnancy is taken to be its due date."""
    today = patient.as_of
    if today is None or anchor == "today":
        return today
    if anchor == "last_test":
        return _last_tested(patient)
    day, pregnant = _day_of(patient), bool(patient.values.get("pregnant"))
    if day is None or (anchor == "pregnancy_start" and not pregnant):
        return None
    since = today - timedelta(day)
    return max(since + TERM, today) if pregnant and anchor == "pregnancy_end" else since
