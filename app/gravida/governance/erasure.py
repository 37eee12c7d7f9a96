"""Erasing one patient, wherever she is held."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field

from gravida.audit import trail
from gravida.database import WAIT_SECONDS, Database
from gravida.datasets import store as datasets
from gravida.errors import Unavailable
from gravida.governance.holders import Holder, delete_batch
from gravida.predictions.ids import first_id_at
from gravida.predictions.tables import predictions, retries
from gravida.training import out_of_fold
from gravida.training.tables import training_rows


class Erased(BaseModel):
    erased: dict[str, int] = Field(description="The rows removed from each store.")


def core_holders() -> list[Holder]:
    """Outcomes go with their predictions."""
    return [
        Holder("predictions", _erase_answers, _expire_answers),
        Holder(
            "datasets",
            lambda connection, id: datasets.erase_patient(connection, id).rows,
            datasets.delete_before,
        ),
        Holder(
            "training_rows",
            out_of_fold.erase_patient,
            lambda connection, cutoff: delete_batch(connection, training_rows.c.created_at, cutoff),
        ),
    ]


def erase_patient(
    database: Database, actor: trail.Actor, patient_id: str, reason: str, holders: Iterable[Holder]
) -> Erased:
    """All or nothing. The audit trail is for ever, so her id is kept out of it."""
    reason = re.sub(rf"(?<!\w){re.escape(patient_id)}(?!\w)", "[her id]", reason, flags=re.I)
    with database.write() as connection:
        erased = {holder.name: holder.erase(connection, patient_id) for holder in holders}
        trail.record(connection, actor, "patient.erased", "one patient", reason=reason, **erased)
    if database.is_sqlite:
        _empty_write_ahead_log(database)
    return Erased(erased=erased)


def _erase_answers(connection: sa.Connection, patient_id: str) -> int:
    hers = predictions.c.patient_id == patient_id
    return connection.execute(predictions.delete().where(hers)).rowcount


def _expire_answers(connection: sa.Connection, cutoff: datetime) -> int:
    answers = delete_batch(connection, predictions.c.id, first_id_at(cutoff))
    return answers or delete_batch(connection, retries.c.created_at, cutoff)


def _empty_write_ahead_log(database: Database) -> None:
    """Old pages linger there. Writers wait while this waits for readers, so it gives up soon."""
    with suppress(Unavailable), database.read() as connection:
        connection.exec_driver_sql("PRAGMA busy_timeout=200")
        try:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={WAIT_SECONDS * 1000}")
