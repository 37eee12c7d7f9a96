"""The one way from patients to assessments.

Whatever many patients share is decided once and remembered. Only numbers and dates are her own.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

from gravida.clinical.advice import Advice, advise, with_unused_result
from gravida.clinical.answer import Assessment, Evidence, Notice, Recommendation, Risk, Severity
from gravida.clinical.fields import COLUMN_FIELDS, EXTRA
from gravida.clinical.guidelines import Guideline
from gravida.clinical.interpretation import Comparison
from gravida.clinical.outline import Outline, Outliner, stand_in
from gravida.clinical.pathway import Facts, Step, anchor_day, facts_of, window_dates
from gravida.clinical.patient import Patient, Reported
from gravida.clinical.risk import (
    Fit,
    ModelVersion,
    estimate,
    fit_of,
    notices_of,
    risk_like,
    unused_extras,
)
from gravida.clinical.scorer import BANDS, Marks
from gravida.clinical.severity import gravest, notice_severity, severity_rank
from gravida.clinical.situation import situation_of
from gravida.clinical.units import MMOL_L
from gravida.clinical.verdict import Verdict, judge

_REMEMBERED = 32_768


class Models(NamedTuple):
    """The model for pregnant patients, and the model for any other."""

    pregnant: ModelVersion | None
    other: ModelVersion | None

    @property
    def extras(self) -> list[str]:
        """The site's own inputs that either model takes."""
        inputs = (name for version in self if version for name in version.model.inputs)
        return [name for name in dict.fromkeys(inputs) if name.startswith(EXTRA)]


@dataclass(frozen=True, slots=True, eq=False)
class Profile:
    """All that decides her answer, but for her risk. Patients who are alike share one object."""

    facts: Facts
    fit: Fit


class Conclusion(NamedTuple):
    advice: Advice
    severity: Severity
    summary: str
    notices: tuple[Notice, ...]


class Profiler:
    def __init__(self, models: Models, guideline: Guideline) -> None:
        self._models, self._guideline = models, guideline
        meanings = [one.scorer(guideline).model.document.meaning for one in models if one]
        self.outliner = Outliner(guideline, (name for one in meanings for name in one.defined_by))
        self._shared = lru_cache(_REMEMBERED)(Profile)
        self._of_outline = lru_cache(_REMEMBERED)(self._of_stand_in)

    def profile_of(self, patient: Patient) -> Profile:
        outline = self.outliner.outline_of(patient)
        return self._of(patient) if outline is None else self._of_outline(outline, patient.as_of)

    def _of_stand_in(self, outline: Outline, as_of: date | None) -> Profile:
        return self._of(stand_in(outline, as_of))

    def _of(self, patient: Patient) -> Profile:
        values, models = patient.values, self._models
        verdict = judge(situation_of(patient, self._guideline))
        version = models.pregnant if values.get("pregnant") else models.other
        fit = fit_of(values, version, self._guideline, verdict.settled)
        return self._shared(facts_of(patient, verdict, None), fit)


profiler_for = lru_cache(maxsize=32)(Profiler)


def assess(patients: Sequence[Patient], models: Models, guideline: Guideline) -> list[Assessment]:
    profiles = list(map(profiler_for(models, guideline).profile_of, patients))
    rows_by_version: dict[ModelVersion | None, list[int]] = defaultdict(list)
    for row, profile in enumerate(profiles):
        rows_by_version[profile.fit.version].append(row)
    risks: list[Risk | None] = [None] * len(patients)
    marks = [b""] * len(patients)
    for version, rows in rows_by_version.items():
        if version:
            estimates = estimate([patients[row] for row in rows], version, guideline)
            for row, risk, marked in zip(rows, *estimates, strict=True):
                risks[row], marks[row] = risk, marked
    return list(map(_assessment, patients, profiles, risks, map(_conclusion, profiles, marks)))


@lru_cache(maxsize=_REMEMBERED)
def _conclusion(profile: Profile, packed_marks: bytes) -> Conclusion:
    facts, marks = profile.facts, Marks.unpack(packed_marks)
    if BANDS[marks.band] == "higher":
        facts = facts._replace(higher_risk=True)
    verdict = facts.verdict
    notices = (*verdict.notices, *notices_of(profile.fit, marks, verdict.situation.guideline))
    return Conclusion(*advise(facts, marks.elevated), verdict.summary, notices)


def _assessment(
    patient: Patient, profile: Profile, risk: Risk | None, conclusion: Conclusion
) -> Assessment:
    verdict, values, reported = profile.facts.verdict, patient.values, patient.reported
    if "extra" in patient.given:
        conclusion = _with_extras(conclusion, profile, values)
    if patient.notices:
        conclusion = _with_notices(conclusion, verdict, patient.notices)
    evidence = [
        evidence_of(one, reported.get(one[0]) or values[one[0]]) for one in verdict.comparisons
    ]
    test = recommendation_of(conclusion.advice.step, patient).copy()
    return _assembled(profile, conclusion, values.get("patient_id"), evidence, risk, test)


def assessment_like(
    profile: Profile, packed_marks: bytes, blank: Any, extras: Iterable[str] = ()
) -> Assessment:
    """What all with this profile and these marks are told, with `blank` for their own parts."""
    risk: Any = None
    if version := profile.fit.version:
        shared = risk_like(version, profile.facts.verdict.situation.guideline, packed_marks)
        risk = {name: blank if value is None else value for name, value in shared.items()}
    conclusion = _with_extras(_conclusion(profile, packed_marks), profile, extras)
    return _assembled(profile, conclusion, blank, blank, risk, blank)


def step_of(profile: Profile, packed_marks: bytes) -> Step | None:
    return _conclusion(profile, packed_marks).advice.step


def _with_extras(conclusion: Conclusion, profile: Profile, names: Iterable[str]) -> Conclusion:
    if not (names and (version := profile.fit.version)):
        return conclusion
    unused = unused_extras(names, version.scorer(profile.facts.verdict.situation.guideline))
    return conclusion._replace(notices=(*conclusion.notices, *unused))


def _with_notices(conclusion: Conclusion, verdict: Verdict, told: list[Notice]) -> Conclusion:
    """`told` are about how her values were read. One may tell of a grave result that was not."""
    advice, severity, summary, notices = conclusion
    place = len(verdict.notices)
    notices = (*notices[:place], *told, *notices[place:])
    if (unused := gravest(map(notice_severity, told))) != "none":
        notices = tuple(sorted(notices, key=lambda one: -severity_rank(notice_severity(one))))
        advice = with_unused_result(advice, verdict, unused, notices[0]["text"])
        severity = gravest((severity, unused))
        if unused == "critical" and not verdict.critical:
            summary = (
                f"CRITICAL: there is a critical result that this finding leaves out. {summary}"
            )
    return Conclusion(advice, severity, summary, notices)


def _assembled(
    profile: Profile,
    conclusion: Conclusion,
    patient_id: str | None,
    evidence: list[Evidence],
    risk: Risk | None,
    recommendation: Recommendation,
) -> Assessment:
    verdict = profile.facts.verdict
    (action, next_step, _), severity, summary, notices = conclusion
    if risk and profile.fit.superseded:
        risk["superseded"] = True
    return {
        "patient_id": patient_id,
        "diagnosis": {
            "finding": verdict.finding,
            "guideline": verdict.situation.guideline.name,
            "summary": summary,
            "evidence": evidence,
            "needs": verdict.needs,
            "possible": verdict.possible,
        },
        "risk": risk,
        "severity": severity,
        "action": action,
        "recommendation": recommendation,
        "next_step": next_step,
        "critical": severity == "critical",
        "notices": [*notices],
    }


def recommendation_of(step: Step | None, patient: Patient) -> Recommendation:
    return _recommendation(step, step and anchor_day(step.anchor, patient))


@lru_cache(maxsize=_REMEMBERED)
def _recommendation(step: Step | None, anchor: date | None) -> Recommendation:
    if step is None:
        return {"test": None, "due_from": None, "due_by": None, "because": (), "unanswered": ()}
    due_from, due_by = window_dates(step, anchor)
    return {
        "test": step.test,
        "due_from": due_from.isoformat() if due_from else None,
        "due_by": due_by.isoformat() if due_by else None,
        "because": step.because,
        "unanswered": step.unanswered,
    }


def evidence_of(comparison: Comparison, result: float | Reported) -> Evidence:
    field, threshold, met, rule = comparison
    value, unit, comparator = (
        result if isinstance(result, Reported) else (result, COLUMN_FIELDS[field].units[0], None)
    )
    if unit not in threshold.published:
        value, unit = round(MMOL_L.from_default(value), 1), MMOL_L
    evidence: Evidence = {
        "field": field,
        "value": value,
        "unit": unit.name,
        "threshold": threshold.published[unit],
        "met": met,
        "rule": rule,
    }
    if comparator:
        evidence["comparator"] = comparator
    return evidence
