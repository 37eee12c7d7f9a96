"""The promotion gate: whether a version is fit to answer, and the figures that say so."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, Field, computed_field

from gravida.clinical.fields import phrase
from gravida.clinical.guidelines import Guideline
from gravida.clinical.interpretation import listed
from gravida.clinical.outcome_rules import for_guideline
from gravida.platform.database import Database
from gravida.platform.errors import Conflict, Invalid, NotFound
from gravida.registry import objections, store
from gravida.registry.datasets import store as datasets
from gravida.registry.objections import Objection
from gravida.registry.site import Site
from gravida.registry.training import out_of_fold
from gravida.registry.training.outcomes import logged_cohort, same_disease, same_outcome
from gravida.scoring import metrics
from gravida.scoring.card import Data, Estimate, Performance
from gravida.scoring.document import ModelDocument
from gravida.tabular.cohort import Cohort, untested


class Review(BaseModel):
    model: str
    version: int
    active_version: int | None = Field(description="At the time of the review.")
    dataset_id: str | None
    refusals: list[Objection] = []
    notes: list[str] = []
    candidate: Performance | None = None
    active: Performance | None = Field(None, description="On the same rows as the candidate.")
    auc_difference: Estimate | None = Field(None, description="Candidate minus active, paired.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.refusals


class _Version(NamedTuple):
    info: store.VersionInfo
    guideline: Guideline
    document: ModelDocument
    own_rows: out_of_fold.Rows | None
    learned_from: list[Data]
    """Tables that its network was fitted on, and for which it holds no out-of-fold risks."""
    parent: out_of_fold.Parent | None

    def knows(self, cohort: Cohort) -> bool:
        """The counts still match when a table has been saved again in another form."""
        counts = (len(cohort), cohort.outcome.sum())
        return any(
            data.sha256 == cohort.sha256 or (data.rows, data.cases) == counts
            for data in self.learned_from
        )

    def risks(self, cohort: Cohort) -> metrics.Floats:
        return out_of_fold.fair_risks(
            self.document, self.own_rows, cohort, self.guideline, self.parent
        )


def review(
    database: Database, site: Site, name: str, version: int, dataset_id: str | None = None
) -> Review:
    """Judge a version on its own dataset, or on the one named. Changes nothing.

    A version with an outcome for each rule is judged on that of the guideline.
    """
    with database.read() as connection:
        candidate = _read(connection, site.guideline, name, version)
        active_version = store.active_version(connection, name)
        active = None
        if active_version and active_version != version:
            with suppress(Conflict):  # A damaged version must not stand in its successor's way.
                active = _read(connection, site.guideline, name, active_version)
        cohort = _cohort(connection, site, candidate, dataset_id)
    cohort = cohort and cohort.population_of(candidate.document.meaning)

    found = Review(
        model=name,
        version=version,
        active_version=active_version,
        dataset_id=dataset_id or candidate.info.dataset_id,
    )
    rival = _rival(found, candidate, active, cohort)
    if cohort:
        own_data = found.dataset_id == candidate.info.dataset_id
        prevalence = candidate.document.card.data.stated_prevalence if own_data else None
        _measure(found, candidate, rival, cohort, prevalence)
    else:
        _go_by_card(found, candidate, rival)
    found.refusals += objections.to_leaks(candidate.document.card)
    if active:
        found.refusals += objections.to_changes(candidate.document, active.document)
    return found


def _read(connection: sa.Connection, guideline: Guideline, name: str, version: int) -> _Version:
    whole = store.load(connection, name, version)
    document = for_guideline(whole, guideline)
    info = store.version_info(connection, name, version)
    own_rows, learned_from = out_of_fold.load(connection, name, version), []
    if info.origin in ("bundled", "imported") or (info.origin == "trained" and not own_rows):
        learned_from = [one.card.data for one in whole.outcomes]
    parent = None
    if info.origin == "recalibrated" and not (
        parent := out_of_fold.parent_of(connection, name, document)
    ):
        for other in store.model(connection, name).versions[:version]:
            if other.origin != "recalibrated":
                with suppress(Conflict):
                    earlier = store.load(connection, name, other.version)
                    if earlier.network.scaling == document.network.scaling:
                        learned_from += [one.card.data for one in earlier.outcomes]
    return _Version(info, guideline, document, own_rows, learned_from, parent)


def _cohort(
    connection: sa.Connection, site: Site, candidate: _Version, named: str | None
) -> Cohort | None:
    if named:
        return datasets.load(connection, named)
    info = candidate.info
    with suppress(NotFound, Invalid):  # Its rows have been deleted since.
        if candidate.own_rows and info.dataset_id:
            return datasets.load(connection, info.dataset_id)
        if candidate.own_rows:
            return logged_cohort(connection, site, info.model, candidate.document.meaning)
    return None


def _rival(
    found: Review, candidate: _Version, active: _Version | None, cohort: Cohort | None
) -> _Version | None:
    """The active version, if it is fair to compare with it. If not, a note says why."""
    if active is None:
        reason = "there is no other active version that works"
    elif not same_disease(candidate.document.meaning, active.document.meaning):
        reason = "the active version predicts another outcome"
    elif cohort and active.knows(cohort):
        reason = "the active version was trained elsewhere on this same data, which flatters it"
    elif not cohort and candidate.info.origin == "bundled":
        reason = "a bundled version's data is not here; name a dataset to compare on"
    else:
        return active
    found.notes.append(f"No comparison was made: {reason}.")
    return None


def _measure(
    found: Review,
    candidate: _Version,
    rival: _Version | None,
    cohort: Cohort,
    prevalence: float | None,
) -> None:
    outcome, risks = cohort.outcome, candidate.risks(cohort)
    found.candidate = metrics.performance(outcome, risks, candidate.document.threshold, prevalence)
    cases, others = (len(np.unique(cohort.groups[rows])) for rows in (outcome, ~outcome))
    found.refusals += objections.to_figures(found.candidate, cases, others)
    found.refusals += objections.to_perfection(candidate.document, outcome, risks)
    if not candidate.document.meaning.future and (lack := untested(cohort.columns, outcome)):
        found.notes.append(lack[0])
    if candidate.knows(cohort):
        found.notes.append("It was trained elsewhere on this same data, so its figures flatter it.")
    if rival is None:
        return
    found.notes += _unfair_to(rival.document, candidate.document, cohort)
    theirs = rival.risks(cohort)
    found.active = metrics.performance(outcome, theirs, rival.document.threshold, prevalence)
    gap = found.auc_difference = metrics.auc_difference(outcome, risks, theirs)
    found.refusals += objections.to_gap(gap)


def _unfair_to(active: ModelDocument, candidate: ModelDocument, cohort: Cohort) -> Iterator[str]:
    if not same_outcome(candidate.meaning, active.meaning):
        yield (
            "The active version is scored on this table's labels, though it predicts "
            f'"{active.meaning.outcome}". If their rules differ, so will its calibration.'
        )
    absent = (one.field for one in active.inputs if np.isnan(cohort.column(one.name)).all())
    if names := [phrase(name) for name in dict.fromkeys(absent)]:
        note = f"The table has no {listed(names, 'or')}, so the active version is scored without."
        auc = active.card.overall.model.auc
        yield note + (f" With every input, its card gives an AUC of {auc:.2f}." if auc else "")


def _go_by_card(found: Review, candidate: _Version, rival: _Version | None) -> None:
    """An imported card could say anything, so only a card that was made here or shipped counts."""
    imported = candidate.info.origin == "imported"
    if not imported:
        figures = found.candidate = candidate.document.card.overall.model
        found.refusals += objections.to_figures(
            figures, figures.cases, figures.rows - figures.cases
        )
        found.refusals += objections.to_perfection(candidate.document)
        found.notes.append("The figures are those of its card.")
    if imported or rival:
        why = "It was imported" if imported else "Its training data has been deleted"
        text = f"{why}, so it must be judged on a table of this site's: name one to compare on."
        found.refusals.append(Objection(code="needs_dataset", text=text))
