"""What to do next. The first rule that fits decides."""

from functools import lru_cache
from typing import NamedTuple

from gravida.clinical import pathway_rules as rules
from gravida.clinical.answer import Action, Severity, Test
from gravida.clinical.fields import phrase
from gravida.clinical.guidelines import DIABETES, RANDOM_IN_PREGNANCY
from gravida.clinical.interpretation import CRITICALLY_LOW, listed
from gravida.clinical.pathway import (
    DIABETES_TESTS,
    MODEL_RISK,
    WITH_A_LOAD,
    Facts,
    Step,
    confirming_test,
    made_safe,
    retests_for_glycosuria,
    steps_ahead,
)
from gravida.clinical.pathway_rules import PATHWAYS, Window
from gravida.clinical.severity import DIAGNOSES, gravest, severity_of
from gravida.clinical.situation import Situation
from gravida.clinical.step_wording import UNSAFE_LOAD, a_test, instruction
from gravida.clinical.verdict import TIMING, Verdict, in_words

CALL_NOW = "Contact the clinician now, for review today."
_LIFESTYLE = "Offer support with diet and activity."
# Dennison 2021, PMC7610694.
_LONG_TERM_RISK = "After gestational diabetes, about a third develop diabetes within 15 years."


class Advice(NamedTuple):
    action: Action
    text: str
    step: Step | None = None
    """The next test."""


_REFER_IN_PREGNANCY = Advice(
    "refer",
    "Refer her to the diabetes team at once, if that is not yet done: she is pregnant, and an "
    "earlier result is in the diabetes range.",
)


@lru_cache(maxsize=16384)
def advise(facts: Facts, elevated: bool) -> tuple[Advice, Severity]:
    verdict = facts.verdict
    advice = _for_a_grave_result(verdict) or _with_lasting_advice(
        _otherwise(facts, elevated), facts
    )
    critical = bool(verdict.critical)
    severity = severity_of(verdict.finding, verdict.possible, advice.action, critical)
    if advice.action == "review" and verdict.situation.symptoms:
        severity = gravest((severity, "warning"))  # Even beside prediabetes.
    return advice, severity


def with_unused_result(advice: Advice, verdict: Verdict, severity: Severity, notice: str) -> Advice:
    """The advice, once the gravest result that could not be used is counted."""
    is_idle = advice.action in ("routine", "none")
    if severity == "critical" and not verdict.critical:
        rest = "" if is_idle else f" {advice.text}"
        text = f"CRITICAL: {notice} {CALL_NOW}{rest}"
        return Advice("same_day_review", text, None if is_idle else advice.step)
    # Outside pregnancy, the diabetes range is no news in someone known to have diabetes.
    is_expected = verdict.situation.known_diabetes and not verdict.situation.pregnant
    if severity == "warning" and is_idle and not is_expected:
        return Advice("review", f"{notice} Review it.")
    return advice


def _for_a_grave_result(verdict: Verdict) -> Advice | None:
    if urgent := _urgent(verdict):
        return Advice("same_day_review", urgent)
    if verdict.finding == "known_diabetes":
        return _when_known(verdict)
    return _after_diagnosis(verdict) if verdict.finding in DIAGNOSES else None


def _urgent(verdict: Verdict) -> str | None:
    situation = verdict.situation
    if verdict.critical:
        lows = (one for one in verdict.comparisons if one.rule == CRITICALLY_LOW)
        if any(one.field not in situation.old for one in lows):
            return (
                f"{verdict.critical} Contact the clinician now, to treat the low glucose at once."
            )
        return f"{verdict.critical} {CALL_NOW}"
    is_high = situation.meets("random_glucose", DIABETES["random_glucose"])
    if is_high and "random_glucose" not in situation.old:
        return "Review today: the random glucose is high."
    if verdict.overt:
        return "Review today with the diabetes team: she is pregnant, and in the diabetes range."
    return None


def _when_known(verdict: Verdict) -> Advice:
    if verdict.over_target:
        names = listed(map(phrase, verdict.over_target))
        text = "Review the treatment of her gestational diabetes"
        return Advice("review", f"{text}, because she is over her target for {names}.")
    if verdict.situation.symptoms:
        return Advice("review", "Review the treatment, because of symptoms of high glucose.")
    if verdict.situation.current_gdm:
        return Advice("none", "No test is suggested: continue her gestational diabetes care.")
    return Advice("none", "No test is suggested: continue diabetes care.")


def _after_diagnosis(verdict: Verdict) -> Advice:
    situation = verdict.situation
    if verdict.finding == "gestational_diabetes":
        text = "Refer her to the diabetes and antenatal team within a week."
        return Advice("refer", text + _if_diabetes(verdict))
    if situation.pregnant:
        return _REFER_IN_PREGNANCY
    caveat = " If she is pregnant, review her today." if situation.pregnant is None else ""
    raised = verdict.interpretations[0].in_diabetes_range
    if len(raised) > 1 or situation.earlier_in_diabetes_range:
        text = "Refer for diabetes care, because two results are in the diabetes range."
        return Advice("refer", text + caveat)
    test = confirming_test(raised, situation)
    text = f"Confirm the result {rules.TO_CONFIRM.words}, with {a_test(test)} or another test."
    return Advice("confirm", text + caveat, _extra(test, raised[0], rules.TO_CONFIRM, situation))


def _if_diabetes(verdict: Verdict) -> str:
    if "diabetes" not in verdict.possible:
        return ""
    by_load = verdict.situation.meets("glucose_2h", DIABETES["glucose_2h"])
    if TIMING in verdict.unknowns and not by_load:
        text = " The glucose may be in the diabetes range, depending on its timing."
        untimed = verdict.situation.untimed
        if any(DIABETES["random_glucose"] in one.met for one in untimed):
            return f"{text} If it is a random glucose, review today."
        return text + " If so, review her today." * bool(verdict.situation.pregnant)
    return " If the load was 75 g she is in the diabetes range: in pregnancy, review her today."


def _with_lasting_advice(advice: Advice, facts: Facts) -> Advice:
    """Advice to test never displaces these."""
    verdict, sentences = facts.verdict, [advice.text]
    if verdict.finding == "prediabetes" or facts.old_prediabetes or facts.after:
        sentences.append(_LIFESTYLE)
    if "prior_gdm" in facts.after:
        sentences.append(_LONG_TERM_RISK)
    return advice._replace(text=" ".join(sentences))


def _otherwise(facts: Facts, elevated: bool) -> Advice:
    verdict, situation = facts.verdict, facts.verdict.situation
    if facts.diabetes_range_this_pregnancy:
        return _REFER_IN_PREGNANCY
    missing = _for_missing_information(verdict)
    if missing and verdict.unknowns != (TIMING,):
        return missing
    if advice := _after_steroids(facts):
        return advice
    steps = steps_ahead(facts)
    if prompt := _prompt_test(facts, steps):
        # A test that is due anyway is the same visit's, so only those still ahead are added.
        steps = (
            prompt,
            *(one for one in steps if one.status == "upcoming" or one.test != prompt.test),
        )
    if facts.unconfirmed:
        return _still_unconfirmed(facts, steps)
    if not (prompt or situation.symptoms) and (for_risk := _test_for_risk(facts, elevated, steps)):
        steps = (for_risk, *steps)
    step = steps[0] if steps else None
    ahead = " ".join(_told(one, facts) for one in steps)
    if missing:
        return Advice(missing.action, f"{missing.text} {ahead}".strip(), step)
    has_symptoms_alone = situation.symptoms and not prompt and not _follows_a_screen(step)
    if step and step.status != "upcoming" and not has_symptoms_alone:
        return Advice(_action_for(step.test), ahead, step)
    if review := _review(verdict):
        return Advice("review", f"{review} {ahead}".strip(), step)
    return Advice("routine", f"{_routine(facts, step)} {ahead}".strip(), step)


def _action_for(test: Test | None) -> Action:
    return "review" if test is None else "ogtt" if test in ("ogtt_75", "ogtt_100") else "test"


def _told(step: Step, facts: Facts) -> str:
    if step.kind == "gdm_test" and step.status == "upcoming" and facts.day is None:
        return f"{instruction(step)} If she is past 24 weeks, it is due now."
    if facts.verdict.situation.steroids and step.test in WITH_A_LOAD and step.status != "upcoming":
        return f"{instruction(step)} Book it for a week after the last dose of corticosteroids."
    return instruction(step)


def _for_missing_information(verdict: Verdict) -> Advice | None:
    situation = verdict.situation
    if verdict.unknowns:
        text = f"Supply {in_words(verdict.unknowns)}, then assess again."
        if (
            verdict.unknowns == ("challenge_glucose",)
            and "gestational_diabetes" in verdict.possible
        ):
            text += " If she had no screen, this is gestational diabetes: refer her."
        return Advice("supply_information", text + _if_diabetes(verdict))
    if verdict.interpretations[0].under_way:
        text = f"Supply {in_words(verdict.needs)}, then assess again."
        cure = UNSAFE_LOAD if situation.bariatric else "If the test was not finished, repeat it."
        return Advice("supply_information", f"{text} {cure}")
    return None


def _still_unconfirmed(facts: Facts, steps: tuple[Step, ...]) -> Advice:
    raised = facts.unconfirmed
    test = confirming_test(raised, facts.verdict.situation)
    text = (
        f"Arrange {a_test(test)} now, because the last {listed(map(phrase, raised))} was in the "
        "diabetes range and was never repeated."
    )
    others = (_told(one, facts) for one in steps if one.test != test)
    step = _extra(test, raised[0], rules.NOW, facts.verdict.situation)
    return Advice("confirm", " ".join([text, *others]), step)


def _after_steroids(facts: Facts) -> Advice | None:
    situation, reading = facts.verdict.situation, facts.verdict.interpretations[0]
    if not reading.after_steroids:
        return None
    test: Test = "ogtt_100" if reading.context.load == 100 else "ogtt_75"
    step = _extra(test, "corticosteroids", rules.NOW if facts.steroids_over else None, situation)
    if facts.steroids_over and step.test:
        text = f"Repeat the test now, as {a_test(test)}, because corticosteroids may have raised it"
        return Advice("ogtt", f"{text} and a week has passed. Watch her glucose until then.", step)
    repeat = f"Repeat the test, as {a_test(test)}, a week after the last dose."
    text = "Review, and watch her glucose, because corticosteroids may have raised it."
    return Advice("review", f"{text} {repeat if step.test else UNSAFE_LOAD}", step)


def _extra(test: Test, because: str, window: Window | None, situation: Situation) -> Step:
    return made_safe(Step("other_test", test, (because,), "today", window, "due"), situation)


def _follows_a_screen(step: Step | None) -> bool:
    return step is not None and step.because == ("challenge_glucose",)


def _prompt_test(facts: Facts, steps: tuple[Step, ...]) -> Step | None:
    """The test that a raised random glucose, symptoms or new glycosuria call for today."""
    situation = facts.verdict.situation
    if steps and _follows_a_screen(steps[0]):
        return None
    is_raised = situation.pregnant and situation.meets("random_glucose", RANDOM_IN_PREGNANCY)
    if is_raised and not _tested_since_random(facts):
        needs_load = not facts.is_early or situation.has("fasting_glucose")
        ogtt: Test = "ogtt_75" if 75 in situation.guideline.loads else "ogtt_100"
        test: Test = ogtt if needs_load and not situation.bariatric else "fasting_glucose"
        return _extra(test, "random_glucose", rules.NOW, situation)
    if situation.symptoms and not (situation.has("fasting_glucose") or situation.has("hba1c")):
        return _extra("fasting_glucose", "symptoms", rules.NOW, situation)
    is_test_due = any(one.status != "upcoming" for one in steps)
    if (
        facts.glycosuria_since_test
        and not is_test_due
        and retests_for_glycosuria(situation.guideline)
    ):
        return _extra("ogtt_75", "glycosuria", rules.NOW, situation)
    return None


def _tested_since_random(facts: Facts) -> bool:
    situation, is_complete = facts.verdict.situation, facts.verdict.interpretations[0].complete
    if "random_glucose" in situation.old:
        return is_complete or situation.has("fasting_glucose") or "gdm_test" in facts.done
    return is_complete and "fasting_glucose" not in situation.old


def _test_for_risk(facts: Facts, elevated: bool, steps: tuple[Step, ...]) -> Step | None:
    """Outside pregnancy: an HbA1c first, and an OGTT if the risk is still elevated after it."""
    situation = facts.verdict.situation
    pathway = PATHWAYS[situation.guideline.name]
    if situation.pregnant or not elevated or situation.has("glucose_2h"):
        return None
    if any(one.kind == "postpartum_test" or one.status != "upcoming" for one in steps):
        return None
    if any(map(situation.has, DIABETES_TESTS)):
        ogtt = _extra("ogtt_75", MODEL_RISK, rules.FOR_RISK, situation)
        return ogtt if pathway.ogtt_outside_pregnancy else None
    since = facts.days_since_test
    if since is not None and since < pathway.periodic.window.opens:
        return None
    return _extra("hba1c", MODEL_RISK, rules.FOR_RISK, situation)


def _review(verdict: Verdict) -> str | None:
    situation = verdict.situation
    if verdict.finding == "abnormal":
        return "Review the abnormal result, and decide on monitoring or a retest."
    if situation.symptoms:
        return "Review, because of symptoms of high glucose."
    if verdict.finding == "prediabetes":
        return "Review the prediabetes."
    if situation.load and situation.load not in situation.guideline.tests and situation.results:
        return (
            f"Review the results by hand: this guideline cannot read a {situation.load:g} g test."
        )
    return None


def _routine(facts: Facts, step: Step | None) -> str:
    verdict = facts.verdict
    if not verdict.situation.pregnant:
        is_untested = verdict.finding == "incomplete" and not step
        return "Continue routine care." + is_untested * (
            " A fasting glucose or HbA1c would give a finding."
        )
    text = "Continue routine antenatal care."
    if step:
        return text
    if verdict.finding == "normal" or "gdm_test" in facts.done:
        again = " Repeat it if the glycosuria is new since then." * (
            rules.GLYCOSURIA in facts.factors
        )
        return f"{text} Her test for gestational diabetes is done.{again}"
    return f"{text} No test is due, because she has none of this guideline's risk factors."
