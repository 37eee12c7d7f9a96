"""From a request to a registered candidate. Workers and `gravida train` both come this way."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from gravida.assessments.tables import outcomes, predictions
from gravida.auth.audit import Actor
from gravida.clinical.guidelines import Guideline
from gravida.learn.fitting.fit import Progress, fit
from gravida.learn.fitting.meaning import decide_meaning
from gravida.learn.fitting.recalibrate import recalibrate
from gravida.platform.database import Database, lock
from gravida.platform.errors import Conflict, Invalid, NotFound
from gravida.records.erasure import erasures_so_far
from gravida.registry import store
from gravida.registry.datasets import store as datasets
from gravida.registry.site import Site
from gravida.registry.training import half_tests, out_of_fold
from gravida.registry.training.jobs import TrainRequest, check
from gravida.registry.training.outcomes import as_diagnosed_here, logged_cohort
from gravida.scoring.document import ModelDocument
from gravida.tabular.cohort import Cohort


class Candidate(NamedTuple):
    document: ModelDocument
    rows: out_of_fold.Rows
    rows_read: int
    """Before any were left out, so that an erasure from the dataset can be told."""
    erasures: int
    """How many there had been when the rows were read."""


def make(database: Database, site: Site, request: TrainRequest, progress: Progress) -> Candidate:
    """The slow part, which writes nothing and holds no transaction."""
    with database.read() as connection:
        check(connection, request)
        erasures = erasures_so_far(connection)
        active = _active_document(connection, site.guideline, request)
        cohort = _cohort(connection, site, request, active)
        parent = None
        if active and request.recalibrate:
            parent = out_of_fold.parent_of(connection, request.model, active)
    rows_read = len(cohort)
    request = request.model_copy(update={"source": request.source or cohort.name})
    if active and not request.outcome:
        active = active.model_copy(update={"meaning": as_diagnosed_here(active.meaning)})
    replaces = active.meaning if active else None
    if active and request.recalibrate:
        cohort = cohort.population_of(active.meaning)
        unlearning = parent.unlearning(cohort, site.guideline) if parent else None
        fitted = recalibrate(active, cohort, request, progress, unlearning)
    else:
        cohort = cohort.population_of(decide_meaning(cohort, request, replaces)[0])
        fitted = fit(cohort, request, progress, replaces)
    rows = out_of_fold.rows_of(fitted.document, cohort, fitted.out_of_fold)
    return Candidate(fitted.document, rows, rows_read, erasures)


def register(
    connection: sa.Connection, actor: Actor, request: TrainRequest, candidate: Candidate
) -> int:
    version = store.register(
        connection,
        actor,
        request.model,
        candidate.document,
        "recalibrated" if request.recalibrate else "trained",
        dataset_id=request.dataset_id,
    )
    lock(connection, out_of_fold.LOCK)  # An erasure has now either ended, or will see these rows.
    if rows := _not_erased(connection, request, candidate):
        out_of_fold.keep(connection, request.model, version, rows)
    return version


def _not_erased(
    connection: sa.Connection, request: TrainRequest, candidate: Candidate
) -> out_of_fold.Rows | None:
    """The rows of the women who are still in its source. None if the dataset has gone."""
    if request.dataset_id:
        try:
            if datasets.rows(connection, request.dataset_id) == candidate.rows_read:
                return candidate.rows
            held = datasets.load(connection, request.dataset_id).patient_ids.tolist()
        except NotFound:
            return None
    elif erasures_so_far(connection) == candidate.erasures:
        return candidate.rows  # Reading a long log again would keep other writes waiting.
    else:
        logged = sa.select(predictions.c.patient_id).join_from(outcomes, predictions)
        held = filter(None, connection.scalars(logged.where(predictions.c.model == request.model)))
    return candidate.rows.take(np.isin(candidate.rows.women, out_of_fold.hashes({"", *held})))


def _active_document(
    connection: sa.Connection, guideline: Guideline, request: TrainRequest
) -> ModelDocument | None:
    """A damaged active version stops only the jobs that build on it."""
    if version := store.active_version(connection, request.model):
        if request.recalibrate or request.from_outcomes:
            return store.load_for(connection, request.model, version, guideline)
        with suppress(Conflict):
            return store.load_for(connection, request.model, version, guideline)
    return None


def _cohort(
    connection: sa.Connection,
    site: Site,
    request: TrainRequest,
    active: ModelDocument | None,
) -> Cohort:
    if request.dataset_id:
        return datasets.load(connection, request.dataset_id)
    assert active
    cohort = logged_cohort(connection, site, request.model, active.meaning)
    if active.meaning.pregnant:
        halves = half_tests.left_out_of(cohort, connection, site, request.model)
        if halves.are_many:
            raise Invalid(f"{halves} Until then, train from a table.", field="from_outcomes")
    return cohort
