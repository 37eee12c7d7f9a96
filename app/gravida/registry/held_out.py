"""Two versions' accuracy on logged outcomes that neither of them learned from."""

from contextlib import suppress

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, Field

from gravida.assessments import log
from gravida.platform.errors import Conflict, Invalid
from gravida.registry import store
from gravida.registry.site import Site
from gravida.registry.training import half_tests, out_of_fold
from gravida.registry.training.outcomes import logged_cohort, same_disease
from gravida.scoring import metrics
from gravida.scoring.card import SMALLEST_GROUP, Estimate, Performance
from gravida.scoring.document import ModelDocument
from gravida.tabular.cohort import Cohort


class Accuracy(BaseModel):
    outcomes: int = Field(0, description="Those that it is measured on: one for each pregnancy.")
    learned_from: int = Field(0, description="Those left out because a version learned from them.")
    candidate: Performance | None = None
    active: Performance | None = None
    auc_difference: Estimate | None = Field(None, description="Candidate minus active, paired.")
    note: str | None = Field(None, description="Why there are no figures.")


def compare(
    connection: sa.Connection,
    site: Site,
    name: str,
    versions: tuple[int, int],
    where: sa.ColumnElement[bool],
) -> Accuracy:
    """`versions` are the candidate and the active one. `where` chooses among logged answers.

    The outcomes are those of what the active version predicts.
    """
    pair = [store.load_for(connection, name, one, site.guideline) for one in versions]
    if not same_disease(pair[0].meaning, pair[1].meaning):
        return Accuracy(note="The two versions predict different diseases.")
    try:
        cohort = logged_cohort(connection, site, name, pair[1].meaning, where & ~log.SUPERSEDED)
    except Invalid:
        return Accuracy(note="No answer has an outcome yet.")
    if pair[1].meaning.pregnant:
        halves = half_tests.left_out_of(cohort, connection, site, name, where)
        if halves.are_many:
            return Accuracy(note=str(halves))
    cohort = cohort.population_of(pair[0].meaning).population_of(pair[1].meaning)
    learned = _learned(connection, name, max(versions), pair, cohort)
    cohort = cohort.take(~learned)
    found = Accuracy(outcomes=len(cohort), learned_from=int(learned.sum()))
    if len(cohort) < SMALLEST_GROUP:
        found.note = (
            f"It takes {SMALLEST_GROUP} outcomes that neither version learned from, and there "
            f"are {len(cohort)}."
        )
        return found
    risks = [out_of_fold.fair_risks(one, None, cohort, site.guideline) for one in pair]
    found.candidate, found.active = (
        metrics.performance(cohort.outcome, told, one.threshold)
        for told, one in zip(risks, pair, strict=True)
    )
    found.auc_difference = metrics.auc_difference(cohort.outcome, *risks)
    return found


def _learned(
    connection: sa.Connection, name: str, newest: int, pair: list[ModelDocument], cohort: Cohort
) -> metrics.Flags:
    """A recalibration also knows the rows of each earlier version that has its network."""
    learned = np.zeros(len(cohort), bool)
    for info in store.model(connection, name).versions:
        if info.version <= newest and (rows := out_of_fold.load(connection, name, info.version)):
            with suppress(Conflict):
                document = store.load(connection, name, info.version)
                if any(document.network.scaling == one.network.scaling for one in pair):
                    learned |= out_of_fold.was_fitted_on(document, rows, cohort)
    return learned
