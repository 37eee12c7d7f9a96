"""What a version told its own training rows without having seen them. The gate needs it."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from gravida.clinical.adjustments import multiply_odds
from gravida.clinical.guidelines import Guideline
from gravida.clinical.scorer import Scorer
from gravida.learn.fitting.inputs import matrix
from gravida.platform.database import Database, lock, now
from gravida.platform.errors import Conflict
from gravida.records.stores import Erasing
from gravida.registry import store
from gravida.registry.training.tables import training_rows
from gravida.scoring.document import ModelDocument
from gravida.scoring.metrics import Floats, logit
from gravida.scoring.model import Model
from gravida.tabular.cohort import Cohort

LOCK = "training rows"


class Rows(NamedTuple):
    fingerprints: NDArray[np.uint64]
    women: NDArray[np.uint64]
    """A hash of each patient's id, by which erasure finds her."""
    risks: Floats

    def take(self, rows: NDArray[np.bool_]) -> "Rows":
        return Rows(self.fingerprints[rows], self.women[rows], self.risks[rows])


class Parent(NamedTuple):
    """The version that was trained here, and whose network a recalibration keeps."""

    document: ModelDocument
    rows: Rows

    def unlearning(self, cohort: Cohort, guideline: Guideline) -> Floats:
        """What to add to the network's log-odds of each row, for it not to have seen that row."""
        fair, seen = (
            fair_risks(self.document, own, cohort, guideline) for own in (self.rows, None)
        )
        return np.where((fair < 1) & (seen < 1), logit(fair) - logit(seen), 0)


def parent_of(connection: sa.Connection, name: str, document: ModelDocument) -> Parent | None:
    for info in store.model(connection, name).versions:
        if info.origin == "trained":
            with suppress(Conflict):
                other = store.load(connection, name, info.version)
                if other.network == document.network and (
                    rows := load(connection, name, info.version)
                ):
                    return Parent(other, rows)
    return None


def rows_of(document: ModelDocument, cohort: Cohort, risks: Floats) -> Rows:
    return Rows(_fingerprints(document, cohort), hashes(cohort.patient_ids), risks)


def keep(connection: sa.Connection, name: str, version: int, rows: Rows) -> None:
    key = {"model": name, "version": version, "created_at": now()}
    connection.execute(training_rows.insert(), key | _packed(rows))


def load(connection: sa.Connection, name: str, version: int) -> Rows | None:
    found = connection.execute(training_rows.select().where(_is(name, version))).first()
    return None if found is None else _unpacked(found)


def fair_risks(
    document: ModelDocument,
    own: Rows | None,
    cohort: Cohort,
    guideline: Guideline,
    parent: Parent | None = None,
) -> Floats:
    """Each row's risk as an answer would give it: out of fold where it was fitted on that row."""
    scorer = Scorer(Model(document), guideline.applies_early)
    risks = scorer.score(matrix(cohort, scorer.columns)).probability
    if parent:
        shift = document.recalibration.slope * parent.unlearning(cohort, guideline)
        risks = multiply_odds(risks, np.exp(shift))
    if own:
        _, here, there = np.intersect1d(
            _fingerprints(document, cohort), own.fingerprints, return_indices=True
        )
        risks[here] = own.risks[there]
    return risks


def versions(connection: sa.Connection) -> list[tuple[str, int]]:
    lock(connection, LOCK)
    found = connection.execute(sa.select(training_rows.c.model, training_rows.c.version))
    return [(name, version) for name, version in found]


def erase(database: Database, version: tuple[str, int], erasing: Erasing) -> int:
    while True:
        with database.read() as connection:
            rows = load(connection, *version)
        if rows is None or not (hers := np.isin(rows.women, hashes(erasing.patient_ids))).any():
            return 0
        # If someone else was erased from it meanwhile, this copy would bring her back.
        same_size = sa.func.length(training_rows.c.women) == rows.women.nbytes
        unchanged = training_rows.update().where(_is(*version), same_size)
        rest = _packed(rows.take(~hers))
        with database.write() as connection:
            if connection.execute(unchanged, rest).rowcount:
                return int(hers.sum())


def hashes(patient_ids: Iterable[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(_woman, patient_ids), np.uint64)


def was_fitted_on(document: ModelDocument, own: Rows, cohort: Cohort) -> NDArray[np.bool_]:
    """For each row, whether the version learned from it, or from another of the same woman."""
    hers = rows_of(document, cohort, np.empty(0))
    by_id = np.isin(hers.women, own.women) & (cohort.patient_ids != "")
    return np.asarray(by_id | np.isin(hers.fingerprints, own.fingerprints))


def _fingerprints(document: ModelDocument, cohort: Cohort) -> NDArray[np.uint64]:
    """Of the version's inputs alone, so a row is still known when other columns come and go."""
    names = [one.name for one in document.inputs]
    columns = dict(zip(names, matrix(cohort, names).T, strict=True))
    return replace(cohort, columns=columns).fingerprints


def _woman(patient_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(patient_id.encode(), digest_size=8).digest())


def _is(name: str, version: int) -> sa.ColumnElement[bool]:
    return (training_rows.c.model == name) & (training_rows.c.version == version)


def _packed(rows: Rows) -> dict[str, bytes]:
    return {name: values.tobytes() for name, values in rows._asdict().items()}


def _unpacked(row: sa.Row[Any]) -> Rows:
    return Rows(
        np.frombuffer(row.fingerprints, np.uint64),
        np.frombuffer(row.women, np.uint64),
        np.frombuffer(row.risks, np.float64),
    )
