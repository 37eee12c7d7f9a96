"""One finding from the readings under every context that the patient could be in."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

from gravida.clinical.answer import Finding, Notice
from gravida.clinical.fields import POST_LOAD, phrase
from gravida.clinical.guidelines import GDM_TARGETS
from gravida.clinical.interpretation import (
    FLAGGED,
    LATER_TEST,
    SERIOUSNESS,
    Comparison,
    Context,
    Interpretation,
    interpret,
    listed,
)
from gravida.clinical.severity import DIAGNOSES
from gravida.clinical.situation import Situation

TIMING = "glucose_timing"
TARGET = "over target"
_UNKNOWNS = ("pregnant", "gestational_weeks", "ogtt_load", "challenge_glucose")
"""The field that would settle each member of a `Context`."""
_RAISED = {*DIAGNOSES, "abnormal"}
_IN_WORDS = {"diabetes": "diabetes range", "gestational_diabetes": "gestational diabetes"}


@dataclass(frozen=True, eq=False)
class Verdict:
    situation: Situation
    interpretations: list[Interpretation]
    """The readings that still stand."""
    finding: Finding
    summary: str
    comparisons: tuple[Comparison, ...]
    needs: tuple[str, ...] = ()
    possible: tuple[Finding, ...] = ()
    unknowns: tuple[str, ...] = ()
    """The unknown context that decides the finding."""
    critical: str = ""
    """The critical values in words, or empty."""
    overt: bool = False
    """She is pregnant and in the diabetes range, diagnosed already or not."""
    over_target: tuple[str, ...] = ()
    """The results that are over the target for her gestational diabetes."""
    settled: bool = False
    """The results already say more than a risk of today's outcome could."""
    notices: tuple[Notice, ...] = ()

    @property
    def in_prediabetes_range(self) -> list[str]:
        """The results to retest every year, unless she turns out to be pregnant."""
        if not self.interpretations or self.interpretations[0].in_diabetes_range:
            return []
        return self.interpretations[0].in_prediabetes_range


@lru_cache(maxsize=8192)
def judge(situation: Situation) -> Verdict:
    every = [interpret(situation, context) for context in _contexts(situation)]
    if situation.known_diabetes or situation.current_gdm:
        return _when_known(situation, every)
    interpretations = every
    if situation.pregnant is None and not any(
        one.finding == "gestational_diabetes" or one.after_steroids for one in every
    ):
        interpretations = every[:1]
    findings = sorted({one.finding for one in interpretations}, key=SERIOUSNESS.index)
    unknowns = _deciding_unknowns(interpretations)
    critical = _critical(every)
    shown = [one for interpretation in interpretations for one in _telling(interpretation)]

    finding: Finding
    if critical and not unknowns and findings[0] not in _RAISED:
        finding, summary = (
            "abnormal",
            "A critical value is abnormal, whatever the other results are.",
        )
    elif not unknowns:
        finding, summary = findings[0], _agreed_summary(interpretations)
    else:
        finding = findings[-1] if set(findings) <= _RAISED else "incomplete"
        summary = _each_interpretation(interpretations, unknowns)
    needs = unknowns or _needs(situation, interpretations)
    possible = set(findings if unknowns else ())
    if by_timing := _findings_by_timing(situation) - {finding, *possible}:
        needs, unknowns = (TIMING, *needs), (*unknowns, TIMING)
        possible = (possible or {finding}) | by_timing
        others = (_IN_WORDS.get(one, one) for one in SERIOUSNESS if one in by_timing)
        summary += f" With its timing, the glucose could make the finding {listed(others, 'or')}."
    alarm = _alarm(situation, critical)
    return Verdict(
        situation=situation,
        interpretations=interpretations,
        finding=finding,
        summary=f"{alarm} {summary}".strip(),
        comparisons=tuple(dict.fromkeys([*critical, *shown])),
        needs=needs,
        possible=tuple(one for one in SERIOUSNESS if one in possible),
        unknowns=unknowns,
        critical=alarm,
        overt=_is_overt(situation, every),
        settled=finding in DIAGNOSES
        or any(one.meets_pregnancy_threshold for one in interpretations),
        notices=tuple(_notices(situation, interpretations)),
    )


def _when_known(situation: Situation, every: list[Interpretation]) -> Verdict:
    critical, overt = _critical(every), _is_overt(situation, every)
    alarm = _alarm(situation, critical)
    name = "Gestational diabetes" if situation.current_gdm else "Diabetes"
    summary = f"{alarm} {name} is already diagnosed."
    targets = Interpretation(every[0].context)
    over = targets.compare(situation, GDM_TARGETS if situation.current_gdm else {}, TARGET)
    shown = targets.comparisons
    if overt:
        summary += f" {every[0].summary}"
        shown = [one for reading in every for one in _telling(reading) if one.met]
    elif over:
        summary += f" She is over her target for {listed(map(phrase, over))}."
    return Verdict(
        situation=situation,
        interpretations=[],
        finding="known_diabetes",
        summary=summary.strip(),
        comparisons=tuple(dict.fromkeys([*critical, *shown])),
        critical=alarm,
        overt=overt,
        over_target=tuple(over),
        notices=tuple(_untimed_notice(situation)),
    )


def _critical(every: list[Interpretation]) -> list[Comparison]:
    """A value that is critical only in pregnancy counts unless she is known not to be pregnant."""
    return list({one.field: one for r in reversed(every) for one in r.critical}.values())


def _alarm(situation: Situation, critical: list[Comparison]) -> str:
    recent = (one for one in critical if one.field not in situation.old)
    return " ".join(f"CRITICAL: the {phrase(one.field)} is {one.rule}." for one in recent)


def _is_overt(situation: Situation, every: list[Interpretation]) -> bool:
    return bool(situation.pregnant) and all(
        set(one.in_diabetes_range) - situation.old for one in every
    )


def _findings_by_timing(situation: Situation) -> set[Finding]:
    """Each finding that a glucose with no timing could lead to."""
    findings: set[Finding] = set()
    for result in situation.untimed:
        is_impossible = (result.field == "challenge_glucose" and not situation.pregnant) or (
            result.field == "glucose_3h" and situation.load != 100
        )
        if not is_impossible and not situation.has(result.field):
            timed = judge(situation._replace(results=(*situation.results, result), untimed=()))
            findings.update(timed.possible or [timed.finding])
    return findings - {"incomplete"}


def _contexts(situation: Situation) -> Iterator[Context]:
    """Each context that she could be in, starting with not being pregnant."""
    if not situation.pregnant:
        yield Context(pregnant=False)
    if situation.pregnant is not False:
        for late in (True, False) if situation.late is None else (situation.late,):
            for load in (int(situation.load),) if situation.load else situation.guideline.loads:
                for one_step in _one_step(situation) if load == 75 else (False,):
                    yield Context(True, late, load, one_step)


def _one_step(situation: Situation) -> tuple[bool, ...]:
    """Whether the thresholds for a 75 g test with no screen hold: both, if that is unknown."""
    guideline = situation.guideline
    if not guideline.one_step_test or situation.meets("challenge_glucose", guideline.screen):
        return (False,)
    if guideline.practice.screening or situation.has("challenge_glucose"):
        return (guideline.practice.screening == "one-step",)
    return (False, True)


def _deciding_unknowns(interpretations: list[Interpretation]) -> tuple[str, ...]:
    deciding = set()
    for one, other in combinations(interpretations, 2):
        if one.finding == other.finding:
            continue
        pairs = zip(_UNKNOWNS, one.context, other.context, strict=True)
        differing = [name for name, this, that in pairs if this != that]
        if differing[0] == "pregnant" or len(differing) == 1:
            deciding.add(differing[0])
    return tuple(name for name in _UNKNOWNS if name in deciding)


def _agreed_summary(interpretations: list[Interpretation]) -> str:
    first = interpretations[0]
    loads = {one.context.load for one in interpretations if one.summary != first.summary}
    same_either_way = first.finding not in ("incomplete", "normal") and loads - {first.context.load}
    return first.summary + (" The finding is the same after either load." * bool(same_either_way))


def _each_interpretation(interpretations: list[Interpretation], unknowns: tuple[str, ...]) -> str:
    cases: dict[str, Finding] = {}
    for one in interpretations:
        pregnant, late, load, one_step = one.context
        parts = ["if pregnant" if pregnant else "if not pregnant"] if "pregnant" in unknowns else []
        if pregnant and "gestational_weeks" in unknowns:
            parts.append("from 24 weeks" if late else "before 24 weeks")
        if pregnant and "ogtt_load" in unknowns:
            parts.append(f"in a {load} g test")
        if pregnant and "challenge_glucose" in unknowns:
            parts.append("with no screen" if one_step else "after a positive screen")
        cases[" ".join(parts)] = one.finding
    # "Incomplete" says nothing, so those cases are named together at the end.
    told = [f"{_IN_WORDS.get(f, f)} {case}" for case, f in cases.items() if f != "incomplete"]
    if "incomplete" in cases.values():
        told.append("otherwise incomplete")
    return f"The finding depends on {in_words(unknowns)}: {'; '.join(told)}."


def in_words(needs: tuple[str, ...]) -> str:
    return listed(
        "whether she is pregnant" if name == "pregnant" else f"the {phrase(name)}" for name in needs
    )


def _needs(situation: Situation, interpretations: list[Interpretation]) -> tuple[str, ...]:
    needs = interpretations[0].needs if interpretations else []
    if not needs or needs == [LATER_TEST]:
        return tuple(needs)
    context = []
    if len({one.context.late for one in interpretations if one.context.pregnant}) > 1:
        context.append("gestational_weeks")
    if len({one.context.load for one in interpretations}) > 1 and any(
        map(situation.has, POST_LOAD)
    ):
        context.append("ogtt_load")
    return (*needs, *context)


def _telling(interpretation: Interpretation) -> list[Comparison]:
    """For each result, the gravest threshold that it meets, or else the first that it does not."""
    chosen: dict[str, Comparison] = {}
    for one in interpretation.comparisons:
        held = chosen.setdefault(one.field, one)
        if one.met and (
            not held.met or one.rule != FLAGGED or interpretation.finding == "abnormal"
        ):
            chosen[one.field] = one
    return list(chosen.values())


def _untimed_notice(situation: Situation) -> Iterator[Notice]:
    if situation.untimed:
        text = "The glucose has no timing, so only a critical value can be read from it alone."
        yield {"code": "glucose_not_timed", "text": text}


def _notices(situation: Situation, interpretations: list[Interpretation]) -> Iterator[Notice]:
    yield from _untimed_notice(situation)
    if situation.pregnant is None and len(interpretations) == 1:
        text = "Pregnancy was not stated, so she is read as not pregnant. Say so if she is."
        yield {"code": "assumed_not_pregnant", "text": text}
    if situation.pregnant and situation.has("hba1c"):
        text = "HbA1c reads low from mid-pregnancy and never rules gestational diabetes out."
        yield {"code": "hba1c_in_pregnancy", "text": text}
    compared = {
        one.field for interpretation in interpretations for one in interpretation.comparisons
    }
    if unread := [phrase(one.field) for one in situation.results if one.field not in compared]:
        text = f"{situation.guideline.title} has no threshold here for the {listed(unread)}."
        yield {"code": "no_threshold", "text": text}
