"""Which outcome a version predicts, and the logged answers whose outcome is known."""

from contextlib import suppress
from functools import cache
from typing import Any

import orjson
import sqlalchemy as sa

from gravida.assessments.entries import PATIENT, read_answer, read_patient
from gravida.assessments.tables import outcomes, predictions
from gravida.clinical.history import History
from gravida.clinical.outcome_rules import for_guideline, with_another_outcome
from gravida.clinical.patient import Patient
from gravida.clinical.scorer import FASTING_FROM_WEEK
from gravida.platform.errors import Conflict, Invalid
from gravida.platform.paging import in_pieces
from gravida.registry import store
from gravida.registry.site import Site
from gravida.scoring.document import Meaning
from gravida.tabular.cohort import Cohort


def as_diagnosed_here(meaning: Meaning) -> Meaning:
    """What a successor means when its admin names no outcome.

    A bundled outcome names the rule of another population's study, which this site's labels may
    not follow. The successor keeps the disease and makes no claim about the rule.
    """
    if not meaning.rule and meaning.outcome not in _bundled_outcomes():
        return meaning
    disease = "gestational diabetes" if meaning.pregnant else "diabetes"
    words = f"{disease} as this site diagnoses it"
    return meaning.model_copy(update={"outcome": words, "rule": None})


def same_disease(one: Meaning, other: Meaning) -> bool:
    """Diabetes in pregnancy, outside it and years ahead are three, whatever the words."""
    return one.future == other.future and {one.pregnant, other.pregnant} != {True, False}


def same_outcome(one: Meaning, other: Meaning) -> bool:
    same_words = _words(as_diagnosed_here(one)) == _words(as_diagnosed_here(other))
    return same_words and same_disease(one, other)


def logged_cohort(
    connection: sa.Connection,
    site: Site,
    name: str,
    meaning: Meaning,
    *where: sa.ColumnElement[bool],
) -> Cohort:
    """Of each version that meant the same, the answers that stand for a known outcome."""
    wanted, guideline = [], site.guideline
    for info in store.model(connection, name).versions:
        with suppress(Conflict):  # Nothing is known of what a damaged version meant.
            document = store.load(connection, name, info.version)
            served = for_guideline(document, guideline).meaning
            if info.status != "candidate" and same_outcome(served, meaning):
                wanted.append(
                    (predictions.c.version == info.version)
                    & predictions.c.guideline.not_in(with_another_outcome(document, guideline))
                )
    query = (
        sa.select(*PATIENT, predictions.c.answer, outcomes.c.outcome)
        .join_from(outcomes, predictions)
        .where(predictions.c.model == name, sa.or_(sa.false(), *wanted), predictions.c.live)
        .where(outcomes.c.counts, *where)
        .order_by(outcomes.c.prediction_id)
    )
    pieces = in_pieces(connection, outcomes.c.prediction_id)
    rows = [row for piece in pieces for row in connection.execute(query.where(piece)).all()]
    if not rows:
        raise Invalid(
            f"No live answer of {name} has an outcome yet. Wait for test results, record "
            "some, or train from a table.",
            field="from_outcomes",
        )
    patients = (_as_scored(row, site) for row in rows)
    source = f"This site's logged answers of {name}, one for each pregnancy, with their outcomes."
    return Cohort.from_patients(patients, (row.outcome for row in rows), source)


def _as_scored(row: sa.Row[*tuple[Any, ...]], site: Site) -> Patient:
    """Only the answer tells that a fasting glucose from her record was drawn weeks before."""
    patient = read_patient(row, site.clock)
    codes = {notice["code"] for notice in read_answer(row.answer)["notices"]}
    is_early_now = patient.values.get("gestational_weeks", FASTING_FROM_WEEK) < FASTING_FROM_WEEK
    if "fasting_glucose_not_modelled" in codes and not is_early_now:
        patient.history = History(early_fasting_glucose=True)
    return patient


def _words(meaning: Meaning) -> list[str]:
    return meaning.outcome.casefold().rstrip(".").split()


@cache
def _bundled_outcomes() -> set[str]:
    return {orjson.loads(text)["meaning"]["outcome"] for text in store.bundled_documents().values()}
