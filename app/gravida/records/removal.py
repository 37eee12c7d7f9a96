"""Taking records out of the database, for an erasure or for their age."""

from datetime import datetime

import sqlalchemy as sa

from gravida.auth import audit
from gravida.clinical.task import NEVER
from gravida.platform.ids import first_id_at
from gravida.records import store
from gravida.records.erasure import her_conflicts
from gravida.records.keeper import RecordKeeper
from gravida.records.stores import BATCH, Erasing, PatientDataStore, delete_batch
from gravida.records.tables import conflicts, identifiers, records, submissions
from gravida.records.task_tables import task_events, tasks


def _erase(connection: sa.Connection, erasing: Erasing) -> int:
    ids, about = erasing.record_ids, her_conflicts(connection, erasing)
    audit.erase_reasons(connection, ids)
    # What was held because it also named her is about her too.
    held = submissions.c.conflict_id.in_(sa.select(conflicts.c.id).where(about))
    connection.execute(submissions.delete().where(held))
    connection.execute(conflicts.delete().where(about))
    for table in (submissions, identifiers, tasks):
        connection.execute(table.delete().where(table.c.record_id.in_(ids)))
    return connection.execute(records.delete().where(records.c.id.in_(ids))).rowcount


def _old_submissions(
    connection: sa.Connection, answers: sa.Table, cutoff: datetime
) -> dict[str, str]:
    """A batch of them, each with its record.

    One that was sent again stays as long as its newest answer, which erasure finds by her record.
    """
    c, answer, first_id = submissions.c, answers.c, first_id_at(cutoff)
    is_answered_since = sa.exists().where(
        answer.record_id == c.home_id, answer.id >= first_id, answer.submission_id == c.id
    )
    old = sa.select(c.id, c.record_id).where(c.id < first_id, ~is_answered_since)
    return dict(connection.execute(old.order_by(c.id).limit(BATCH // 5)).all())


def _expire_conflicts(connection: sa.Connection, cutoff: datetime) -> int:
    """A conflict has a name and a birth date, which must not outlast what it held."""
    holds_some = sa.exists().where(submissions.c.conflict_id == conflicts.c.id)
    old = sa.select(conflicts.c.id).where(conflicts.c.created_at < cutoff, ~holds_some).limit(BATCH)
    return connection.execute(conflicts.delete().where(conflicts.c.id.in_(old))).rowcount


def _expire_task_work(connection: sa.Connection, cutoff: datetime) -> int:
    """Old notes, and tasks that were kept only for what people did about them."""
    dormant = tasks.delete().where(tasks.c.starts_on == NEVER, tasks.c.worked_at < cutoff)
    notes = delete_batch(connection, task_events.c.id, first_id_at(cutoff))
    return notes or connection.execute(dormant).rowcount


def record_store(keeper: RecordKeeper, answers: sa.Table) -> PatientDataStore:
    """`answers` is the log, which stands above records."""

    def erase(connection: sa.Connection, erasing: Erasing) -> int:
        count = _erase(connection, erasing)
        if erasing.held.submission_ids:  # A held value may have given another record a task.
            with keeper.changing(connection) as batch:
                others = erasing.held.record_ids
                batch.reload(*{store.surviving_id(connection, id) for id in others})
        return count

    def expire(connection: sa.Connection, cutoff: datetime) -> int:
        """Old submissions go, and with its last one a record."""
        with keeper.changing(connection) as batch:
            found = _old_submissions(connection, answers, cutoff)
            batch.load_records(touched := set(found.values()))
            for record in map(batch.records.__getitem__, touched):
                batch.void(record, [one for one in record.filed if one.id in found], "superseded")
            connection.execute(submissions.delete().where(submissions.c.id.in_(found)))
            kept = sa.select(submissions.c.record_id).where(submissions.c.record_id.in_(touched))
            empty = touched - set(connection.scalars(kept))
        members = [member for id in empty for member in store.member_ids(connection, id)]
        _erase(connection, Erasing(members, []))
        return (
            len(found)
            or _expire_conflicts(connection, cutoff)
            or _expire_task_work(connection, cutoff)
        )

    return PatientDataStore("records", erase, expire)
