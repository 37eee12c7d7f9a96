"""One version over one period: volume, missing inputs, drift, and accuracy against outcomes."""

from datetime import date
from itertools import repeat
from typing import Any

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from gravida.assessments.entries import read_patient
from gravida.assessments.log import Instant
from gravida.clinical.fields import phrase
from gravida.clinical.guidelines import Guideline
from gravida.clinical.interpretation import listed
from gravida.clinical.outcome_rules import for_guideline, with_another_outcome
from gravida.learn.fitting.inputs import matrix
from gravida.platform.clock import Clock
from gravida.platform.database import Database
from gravida.platform.errors import Conflict
from gravida.registry import objections, store
from gravida.registry.site import Site
from gravida.registry.training import half_tests
from gravida.reports.monitoring.answers import Answers, Interval
from gravida.reports.monitoring.drift import FEWEST_VALUES, Drift, drift
from gravida.scoring import metrics
from gravida.scoring.card import SMALLEST_GROUP, CalibrationPoint, Card, Performance
from gravida.scoring.document import ModelDocument
from gravida.scoring.names import VersionNumber
from gravida.tabular.cohort import Cohort

MORE_OFTEN_MISSING = 0.25


class Period(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: VersionNumber | None = Field(None, description="By default, the active one.")
    guideline: str | None = Field(None, description="Whose outcome. By default, the site's.")
    since: Instant | None = None
    until: Instant | None = None


class Volume(BaseModel):
    start: date
    volume: int


class MonitoringReport(BaseModel):
    model: str
    version: int
    volume: int = Field(description="Live answers with a risk from this version.")
    interval: Interval
    series: list[Volume]
    sampled: int = Field(description="The answers that `inputs` and `risk` are measured on.")
    drifted: bool = Field(description="Whether any input is flagged.")
    inputs: list[Drift]
    risk: Drift
    outcomes: int = Field(description="The answers that `performance` is measured on.")
    outcomes_sampled: bool
    superseded: int = Field(description="Outcomes left out, since the risk was no prediction.")
    outcomes_skewed: str | None = Field(
        description="Why the outcomes would mislead, if so. There is then no `performance`."
    )
    recalibration_advised: bool = Field(
        False, description="Calibration is clearly off, and there are enough cases to mend it."
    )
    performance: Performance | None = None
    calibration: list[CalibrationPoint] = []
    notes: list[str] = []


def report(
    database: Database, clock: Clock, guideline: Guideline, name: str, period: Period
) -> MonitoringReport:
    with database.read() as connection:
        version = period.version or store.model(connection, name).active_version
        if version is None:
            raise Conflict(f"The model {name} has no active version: name one with version.")
        whole = store.load(connection, name, version)
        document, others = for_guideline(whole, guideline), with_another_outcome(whole, guideline)
        answers = Answers(connection, name, version, period.since, period.until)
        interval, volumes = answers.volumes(clock)
        volume = sum(volumes.values())
        sample = answers.sample(volume)
        known = answers.with_outcomes(volume, others)
        are_enough = len(known.risks) >= SMALLEST_GROUP
        skew = (
            _skew(connection, Site(guideline, clock), name, whole, sample) if are_enough else None
        )

    card = document.card
    inputs = _input_drift(sample, card, clock)
    risks = np.array([row.probability for row in sample if row.guideline not in others], float)
    found = MonitoringReport(
        model=name,
        version=version,
        volume=volume,
        interval=interval,
        series=[Volume(start=start, volume=count) for start, count in volumes.items()],
        sampled=len(sample),
        drifted=any(one.flagged for one in inputs),
        inputs=inputs,
        risk=drift("risk", risks, card.risk_distribution, card.data.rows),
        outcomes=len(known.risks),
        outcomes_sampled=known.sampled,
        superseded=known.superseded,
        outcomes_skewed=skew,
    )
    if are_enough and not skew:
        found.performance = metrics.performance(known.outcomes, known.risks, document.threshold)
        found.calibration = metrics.calibration_curve(known.outcomes, known.risks)
        found.recalibration_advised = _is_miscalibrated(found.performance)
    found.notes = _notes(found)
    if len(risks) < len(sample):
        found.notes.append(
            f"Risk and accuracy leave out answers under {listed(others, 'or')}, which were of "
            "another outcome."
        )
    return found


def miscalibration(
    database: Database, clock: Clock, guideline: Guideline, name: str, version: int
) -> Performance | None:
    """The version's figures over all time, if they call for a recalibration.

    An outcome comes months after its answer, so a recent period has too few to tell.
    """
    with database.read() as connection:
        whole = store.load(connection, name, version)
        answers = Answers(connection, name, version, None, None)
        known = answers.with_outcomes(None, with_another_outcome(whole, guideline))
        figures = metrics.performance(known.outcomes, known.risks) if known.risks else None
        if not (figures and _is_miscalibrated(figures)):
            return None
        sample = answers.sample(answers.rough_volume())
        return None if _skew(connection, Site(guideline, clock), name, whole, sample) else figures


def _skew(
    connection: sa.Connection,
    site: Site,
    name: str,
    document: ModelDocument,
    sample: list[sa.Row[Any]],
) -> str | None:
    """Why the outcomes of the women in the sample would mislead, if they would."""
    if not document.meaning.pregnant:
        return None
    sample = sample[:: max(len(sample) // half_tests.SAMPLE, 1)]
    found = half_tests.among(connection, site, name, {row.record_id for row in sample} - {None})
    with_no_record = sum(row.outcome is False and not row.record_id for row in sample)
    found = found._replace(non_cases=found.non_cases + with_no_record)
    return f"In a sample of {len(sample):,}, {found}" if found.are_many else None


def _is_miscalibrated(figures: Performance) -> bool:
    """A whole interval lies outside the gate's limits, on as many women as the gate asks for."""
    checks = (
        (figures.observed_over_expected, objections.OBSERVED_OVER_EXPECTED),
        (figures.calibration_slope, objections.SLOPES),
    )
    return min(figures.cases, figures.rows - figures.cases) >= objections.FEWEST_OF_EACH and any(
        one and (one.high < low or one.low > high) for one, (low, high) in checks
    )


def _input_drift(sample: list[sa.Row[Any]], card: Card, clock: Clock) -> list[Drift]:
    patients = (read_patient(row, clock) for row in sample)
    women = Cohort.from_patients(patients, repeat(False), "The log")
    table = matrix(women, [one.name for one in card.inputs])
    return [
        drift(one.name, values, one.distribution, card.data.rows)
        for one, values in zip(card.inputs, table.T, strict=True)
    ]


def _notes(found: MonitoringReport) -> list[str]:
    notes = []
    if found.sampled < FEWEST_VALUES:
        notes.append(f"Drift needs {FEWEST_VALUES} women, and has {found.sampled}.")
    elif absent := [
        phrase(one.name)
        for one in found.inputs
        if (one.missing or 0) - one.missing_in_training >= MORE_OFTEN_MISSING
    ]:
        notes.append(f"Missing far more often than in training: {listed(absent)}.")
    if moved := [phrase(one.name) for one in found.inputs if one.flagged]:
        notes.append(f"Unlike training: {listed(moved)}. Check the units, then the calibration.")
    if found.sampled < found.volume:
        notes.append(f"Drift is measured on {found.sampled:,} women, drawn evenly from all.")
    if found.superseded:
        notes.append(
            f"Accuracy leaves out {found.superseded:,} whose own results had settled the outcome."
        )
    if found.outcomes_skewed:
        return [*notes, "Accuracy is not measured, since the known outcomes would mislead."]
    if found.performance is None:
        notes.append(f"Accuracy needs {SMALLEST_GROUP} outcomes, and has {found.outcomes}.")
        return notes
    if found.recalibration_advised:
        notes.append("Its risks are clearly off for these women: consider recalibrating.")
    if found.outcomes_sampled:
        notes.append(f"Accuracy is measured on an even sample of {found.outcomes:,} outcomes.")
    notes.append("Accuracy holds only for women like those whose outcome is known.")
    return notes
