"""Stores of patient data. Each part that keeps any adds its own to `PatientDataStores`."""

from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from gravida.platform.database import Database

BATCH = 500
"""The most rows that one transaction expires, so that /predict never waits long behind it."""


class HeldElsewhere(NamedTuple):
    """What names her too, but was filed under someone else, where a conflict holds it."""

    record_ids: Sequence[str] = ()
    """The other records in her conflicts."""
    submission_ids: Sequence[str] = ()
    subjects: Sequence[str] = ()
    """What those submissions are about, such as orders, unless another now stands for it."""


class Erasing(NamedTuple):
    """One person, in each way that a store may know her."""

    record_ids: Sequence[str]
    patient_ids: Sequence[str]
    """Each text that she may be logged under, but for one that is someone else's too."""
    held: HeldElsewhere = HeldElsewhere()


class Parts(NamedTuple):
    """A store of large values, each of which must be rewritten whole to take her out."""

    keys: Callable[[sa.Connection], Sequence[Hashable]]
    """Lists them. No other may be added until this transaction ends."""
    erase: Callable[[Database, Any, Erasing], int]
    """Takes her out of one, holding the write lock only to save it."""


class PatientDataStore(NamedTuple):
    """Each function returns the number of rows that it removed."""

    name: str
    erase: Callable[[sa.Connection, Erasing], int] | Parts
    """Removes everything about her."""
    expire: Callable[[sa.Connection, datetime], int]
    """Removes a batch of what is older than this, and is called until it finds none."""


class PatientDataStores(list[PatientDataStore]):
    """Every store that erasure and retention must reach."""


def rows_of(name: str, patient: sa.Column[Any], time: sa.Column[Any]) -> PatientDataStore:
    """The store for a table in which each row is about one patient."""

    def erase(connection: sa.Connection, erasing: Erasing) -> int:
        hers = patient.in_(erasing.patient_ids)
        return connection.execute(patient.table.delete().where(hers)).rowcount

    return PatientDataStore(
        name, erase, lambda connection, cutoff: delete_batch(connection, time, cutoff)
    )


def delete_batch(connection: sa.Connection, column: sa.Column[Any], below: object) -> int:
    key = column.table.primary_key
    oldest = sa.select(*key).where(column < below).order_by(column).limit(BATCH)
    return connection.execute(column.table.delete().where(sa.tuple_(*key).in_(oldest))).rowcount
