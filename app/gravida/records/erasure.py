"""Erasing one patient, by any of her identifiers, wherever she is held."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations

import sqlalchemy as sa
from pydantic import BaseModel, Field

from gravida.auth import audit
from gravida.auth.tables import audit_events
from gravida.platform.database import Database, lock
from gravida.platform.errors import Conflict
from gravida.records import claims, store
from gravida.records.identity import PatientId
from gravida.records.merging import are_alike
from gravida.records.reasons import spellings, without_identifiers
from gravida.records.record import Record
from gravida.records.stores import (
    Erasing,
    HeldElsewhere,
    Parts,
    PatientDataStore,
)
from gravida.records.tables import LOCK, conflicts, submissions

ERASED = "patient.erased"


class Erased(BaseModel):
    erased: dict[str, int] = Field(description="The rows removed from each store.")


def erase_patient(
    database: Database,
    actor: audit.Actor,
    patient_id: str,
    reason: str,
    stores: Sequence[PatientDataStore],
) -> Erased:
    """Large parts go first, one at a time, and then all else in one transaction.

    Her identifiers go in that last one, so an erasure that fails can simply be asked for again.
    """
    erased = dict.fromkeys((one.name for one in stores), 0)
    done: set[Hashable] = set()
    while True:
        with database.write() as connection:
            lock(connection, LOCK)
            hers = records_named(connection, patient_id)
            erasing = all_of_her(connection, patient_id, hers)
            # Meanwhile a part may have been added, or a merge have given her another number.
            ids = tuple(erasing.patient_ids)
            left = [
                (one.name, one.erase, key)
                for one in stores
                if isinstance(one.erase, Parts)
                for key in one.erase.keys(connection)
                if (one.name, key, ids) not in done
            ]
            if not left:
                erasing = erasing._replace(held=_held_elsewhere(connection, erasing))
                for one in stores:
                    if not isinstance(one.erase, Parts):
                        erased[one.name] = one.erase(connection, erasing)
                _record(connection, actor, reason, patient_id, hers, erased)
                break
        for name, parts, key in left:
            erased[name] += parts.erase(database, key, erasing)
            done.add((name, key, ids))
    database.scrub()
    return Erased(erased=erased)


def erasures_so_far(connection: sa.Connection) -> int:
    erasures = sa.select(sa.func.count()).where(audit_events.c.action == ERASED)
    return connection.execute(erasures).scalar_one()


def _record(
    connection: sa.Connection,
    actor: audit.Actor,
    reason: str,
    patient_id: str,
    hers: Sequence[Record],
    erased: dict[str, int],
) -> None:
    """This reason must outlive her record, so her numbers, name and birth date are kept out."""
    names = [PatientId.parse(patient_id).value, *(name for one in hers for name in one.names)]
    births = {filed.traits.born for one in hers for filed in one.filed}
    reason = without_identifiers(reason, spellings(names, filter(None, births)))
    audit.record(connection, actor, ERASED, "one patient", reason=reason, **erased)


def records_named(connection: sa.Connection, patient_id: str) -> list[Record]:
    """A bare number can name the site's record and a sender's own, which must be one person's."""
    found = list(store.load(connection, store.search(connection, patient_id)).values())
    if all(are_alike(*pair) for pair in combinations(found, 2)):
        return found
    value = PatientId.parse(patient_id).value
    names = [id.exact for one in found for id in one.identifiers if id.value == value]
    raise Conflict(
        f"That number is more than one person's. Give one of: {', '.join(names)}.",
        field="patient_id",
    )


def all_of_her(connection: sa.Connection, patient_id: str, hers: Sequence[Record]) -> Erasing:
    ids = [id for record in hers for id in record.identifiers] or [PatientId.parse(patient_id)]
    aliases, own = store.aliases(connection), {record.id for record in hers}
    holders = store.holders(connection, {id.value for id in ids})
    others = {id.value for id, holder in holders.items() if holder not in own and _is_bare(id)}
    texts = {patient_id, *(text for id in ids for text in _spellings(id.under(aliases), aliases))}
    members = [member for record in hers for member in store.member_ids(connection, record.id)]
    return Erasing(members, sorted(texts - others))


def _is_bare(id: PatientId) -> bool:
    return id.is_private or not id.system


def _spellings(id: PatientId, aliases: dict[str, str]) -> Iterator[str]:
    """Each text that an interface may have logged her under."""
    yield str(id)
    yield from (str(id._replace(system=name)) for name, to in aliases.items() if to == id.system)
    if id.is_private:
        yield id.value


def her_conflicts(connection: sa.Connection, erasing: Erasing) -> sa.ColumnElement[bool]:
    naming_her = claims.conflicts_naming(connection, {*map(PatientId.parse, erasing.patient_ids)})
    c, ids = conflicts.c, erasing.record_ids
    return c.record_id.in_(ids) | c.other_record_id.in_(ids) | c.id.in_(naming_her)


def _held_elsewhere(connection: sa.Connection, erasing: Erasing) -> HeldElsewhere:
    hers, c = her_conflicts(connection, erasing), submissions.c
    pairs = connection.execute(sa.select(*conflicts.c["record_id", "other_record_id"]).where(hers))
    others = {id for pair in pairs.all() for id in pair if id} - set(erasing.record_ids)
    survivors = {store.surviving_id(connection, id) for id in others}
    members = [member for id in survivors for member in store.member_ids(connection, id)]
    is_held = c.conflict_id.in_(sa.select(conflicts.c.id).where(hers))
    query = sa.select(c.id, c.subject).where(is_held, c.record_id.in_(survivors))
    held: dict[str, str | None] = dict(connection.execute(query).all())
    subjects = set(filter(None, held.values()))
    standing = sa.select(c.id, c.subject).where(c.subject.in_(subjects), c.void.is_(None))
    subjects -= {subject for id, subject in connection.execute(standing) if id not in held}
    return HeldElsewhere(members, list(held), list(subjects))
