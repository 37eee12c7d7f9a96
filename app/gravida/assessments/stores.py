"""Erasing a patient from the log, and expiring old answers. Outcomes go with their answers."""

from datetime import datetime

import sqlalchemy as sa

from gravida.assessments.tables import predictions, retries
from gravida.platform.ids import first_id_at
from gravida.records.stores import Erasing, PatientDataStore, delete_batch


def _erase(connection: sa.Connection, erasing: Erasing) -> int:
    record = predictions.c.record_id
    in_record = record.in_(erasing.record_ids) & record.is_not(None)
    by_number = predictions.c.patient_id.in_(erasing.patient_ids) & record.is_(None)
    held = record.in_(erasing.held.record_ids) & record.is_not(None)
    held &= predictions.c.submission_id.in_(erasing.held.submission_ids)
    deletes = (predictions.delete().where(hers) for hers in (in_record, by_number, held))
    return sum(connection.execute(delete).rowcount for delete in deletes)


def _expire(connection: sa.Connection, cutoff: datetime) -> int:
    answers = delete_batch(connection, predictions.c.id, first_id_at(cutoff))
    return answers or delete_batch(connection, retries.c.created_at, cutoff)


STORES = (PatientDataStore("predictions", _erase, _expire),)
