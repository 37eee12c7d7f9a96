"""Erasing one patient, by any of her identifiers, wherever she is held."""

import re
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from datetime import date, datetime
from itertools import combinations, product

import sqlalchemy as sa
from pydantic import BaseModel, Field

from gravida.auth import audit
from gravida.auth.tables import audit_events
from gravida.clinical.task import NEVER
from gravida.platform.database import Database, lock
from gravida.platform.errors import Conflict
from gravida.platform.ids import first_id_at
from gravida.records import claims, store
from gravida.records.identity import PatientId, without_identifiers
from gravida.records.keeper import RecordKeeper
from gravida.records.merging import are_alike
from gravida.records.record import Record
from gravida.records.stores import (
    BATCH,
    Erasing,
    HeldElsewhere,
    Parts,
    PatientDataStore,
    delete_batch,
)
from gravida.records.tables import LOCK, conflicts, identifiers, records, submissions
from gravida.records.task_tables import task_events, tasks

ERASED = "patient.erased"

# The log is a layer above, so its table cannot be imported.
_answers = sa.table("predictions", *map(sa.column, ("id", "record_id", "submission_id")))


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
    names += [text for name in names for text in _ways_to_type(name)]
    births = {filed.traits.born for one in hers for filed in one.filed}
    names += [text for born in births if born for text in _ways_to_write(born)]
    reason = without_identifiers(reason, names)
    audit.record(connection, actor, ERASED, "one patient", reason=reason, **erased)


def _ways_to_type(name: str) -> Iterator[str]:
    """Without its accents, half of a double name, or a number without its letters."""
    letters = unicodedata.normalize("NFKD", name)
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    for text in (name, plain):
        yield from re.findall(r"[^\W\d_]{3,}|0*[1-9]\d{4,}", text)


def _ways_to_write(born: date) -> Iterator[str]:
    year = str(born.year)
    days = (str(born.day), f"{born:%d}", *(f"{born.day}{end}" for end in ("st", "nd", "rd", "th")))
    months = (str(born.month), f"{born:%m}", f"{born:%b}", f"{born:%B}")
    for day, month, gap in product(days, months, ("-", "/", ".", " ", "")):
        yield from map(gap.join, ((year, month, day), (day, month, year), (month, day, year)))
        yield f"{month} {day}, {year}"
        if gap:
            yield from map(gap.join, ((day, month, year[2:]), (month, day, year[2:])))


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


def _her_conflicts(connection: sa.Connection, erasing: Erasing) -> sa.ColumnElement[bool]:
    naming_her = claims.conflicts_naming(connection, {*map(PatientId.parse, erasing.patient_ids)})
    c, ids = conflicts.c, erasing.record_ids
    return c.record_id.in_(ids) | c.other_record_id.in_(ids) | c.id.in_(naming_her)


def _held_elsewhere(connection: sa.Connection, erasing: Erasing) -> HeldElsewhere:
    hers, c = _her_conflicts(connection, erasing), submissions.c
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


def _erase(connection: sa.Connection, erasing: Erasing) -> int:
    ids, about = erasing.record_ids, _her_conflicts(connection, erasing)
    audit.erase_reasons(connection, ids)
    # What was held because it also named her is about her too.
    held = submissions.c.conflict_id.in_(sa.select(conflicts.c.id).where(about))
    connection.execute(submissions.delete().where(held))
    connection.execute(conflicts.delete().where(about))
    for table in (submissions, identifiers, tasks):
        connection.execute(table.delete().where(table.c.record_id.in_(ids)))
    return connection.execute(records.delete().where(records.c.id.in_(ids))).rowcount


def _old_submissions(connection: sa.Connection, cutoff: datetime) -> dict[str, str]:
    """A batch of them, each with its record.

    One that was sent again stays as long as its newest answer, which erasure finds by her record.
    """
    c, answer, first_id = submissions.c, _answers.c, first_id_at(cutoff)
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


def record_store(keeper: RecordKeeper) -> PatientDataStore:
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
            found = _old_submissions(connection, cutoff)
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
