"""Reading records from the database, many in one query."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from gravida.platform.errors import NotFound
from gravida.platform.prepared import KEYS, PreparedQuery
from gravida.records.encoding import decode
from gravida.records.identity import PatientId
from gravida.records.record import Filed, Record
from gravida.records.tables import identifiers, records, submissions, system_aliases

_ALIASES = PreparedQuery(sa.select(*system_aliases.c["name", "system"]))
_BY_VALUE = PreparedQuery(
    sa.select(*identifiers.c["value", "system", "record_id"]).where(identifiers.c.value.in_(KEYS))
)
_IDENTIFIERS = PreparedQuery(
    sa.select(*identifiers.c["record_id", "value", "system", "home_id"]).where(
        identifiers.c.record_id.in_(KEYS)
    )
)
_FILED = PreparedQuery(
    sa.select(
        *submissions.c[
            "record_id", "id", "home_id", "sender_id", "digest", "subject", "conflict_id", "content"
        ]
    ).where(submissions.c.record_id.in_(KEYS), submissions.c.void.is_(None))
)
_MERGED = PreparedQuery(
    sa.select(records.c.id).where(records.c.id.in_(KEYS), records.c.merged_into.is_not(None))
)


def aliases(connection: sa.Connection) -> dict[str, str]:
    return dict(_ALIASES.rows(connection))


def holders(connection: sa.Connection, values: Collection[str]) -> dict[PatientId, str]:
    """Every identifier with one of these values, in any system, and the record that it names."""
    found = _BY_VALUE.rows_for(connection, values)
    return {PatientId(value, system): record_id for value, system, record_id in found}


def load(connection: sa.Connection, ids: Iterable[str]) -> dict[str, Record]:
    found = {id: Record(id) for id in ids}
    for record_id, value, system, home_id in _IDENTIFIERS.rows_for(connection, found):
        found[record_id].identifiers[PatientId(value, system)] = home_id
    for record_id, *about, content in _FILED.rows_for(connection, found):
        id, home_id, sender_id, digest, subject, conflict_id = about
        filed = Filed(id, home_id, sender_id, digest, subject, conflict_id, decode(content))
        found[record_id].filed.append(filed)
    for record in found.values():
        record.filed.sort(key=lambda one: one.id)
    return found


def surviving_id(connection: sa.Connection, id: str) -> str:
    """The record that holds this one now: itself, unless it was merged."""
    while True:
        row = connection.execute(sa.select(records).where(records.c.id == id)).first()
        if row is None:
            raise NotFound(f"There is no record {id[:40]!r}.", plain="There is no such record.")
        if row.merged_into is None:
            return id
        id = row.merged_into


def survivors(connection: sa.Connection, ids: Collection[str]) -> dict[str, str]:
    """For those of these records that were merged, the one that holds each now."""
    return {id: surviving_id(connection, id) for (id,) in _MERGED.rows_for(connection, ids)}


def member_ids(connection: sa.Connection, id: str) -> list[str]:
    """This record, and every one that was merged into it."""
    found, newest = [id], [id]
    while newest:
        query = sa.select(records.c.id).where(records.c.merged_into.in_(newest))
        newest = list(connection.scalars(query))
        found += newest
    return found


def merged_into(connection: sa.Connection, id: str) -> dict[str, list[str]]:
    """Each record that was merged straight into this one, with its own `member_ids`."""
    query = sa.select(records.c.id).where(records.c.merged_into == id).order_by(records.c.id)
    return {one: member_ids(connection, one) for one in connection.scalars(query).all()}


def get(connection: sa.Connection, id: str) -> Record:
    id = surviving_id(connection, id)
    return load(connection, [id])[id]


def search(connection: sa.Connection, patient_id: str) -> list[str]:
    """The records that this text names. A bare number may be the site's, or a sender's own."""
    wanted = PatientId.parse(patient_id)
    exact, found = wanted.under(aliases(connection)), holders(connection, [wanted.value])
    ids = [found[exact]] if exact in found else []
    if "^^^" not in patient_id:
        ids += sorted(record_id for id, record_id in found.items() if id.is_private)
    return list(dict.fromkeys(ids))
