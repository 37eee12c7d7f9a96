"""Making one record of two, and undoing that."""

import sqlalchemy as sa

from gravida.auth import audit
from gravida.platform.database import Database, upsert
from gravida.platform.errors import Conflict, Invalid
from gravida.records import store
from gravida.records.filing import RecordBatch
from gravida.records.identity import SITE, PatientId, contradiction
from gravida.records.keeper import RecordKeeper
from gravida.records.reasons import without_identifiers
from gravida.records.record import Record
from gravida.records.tables import conflicts, identifiers, records, submissions, system_aliases

PAIRS_AT_A_TIME = 100


def merge(batch: RecordBatch, actor: audit.Actor, id: str, into: str, reason: str) -> Record:
    """Returns the record that survives."""
    connection = batch.connection
    batch.write()
    into = store.surviving_id(connection, into)
    if store.surviving_id(connection, id) != id:
        raise Conflict("This record has been merged already.")
    if id == into:
        raise Invalid("A record cannot be merged into itself.", field="into")
    connection.execute(records.update().where(records.c.id == id).values(merged_into=into))
    for table in (identifiers, submissions):
        connection.execute(table.update().where(table.c.record_id == id).values(record_id=into))
    members = store.member_ids(connection, into)
    settled = conflicts.c.record_id.in_(members) & conflicts.c.other_record_id.in_(members)
    accept(batch, actor, settled & (conflicts.c.status == "open"))
    _, survivor = batch.reload(id, into)
    event = audit.record(connection, actor, "record.merged", id, into=into)
    audit.add_reason(connection, event, without_identifiers(reason, survivor.names), (id, into))
    return survivor


def accept(batch: RecordBatch, actor: audit.Actor, which: sa.ColumnElement[bool]) -> None:
    """Let in what these conflicts kept out. The caller reloads the record."""
    held = submissions.c.conflict_id.in_(sa.select(conflicts.c.id).where(which))
    batch.connection.execute(submissions.update().where(held).values(conflict_id=None))
    resolved = {"status": "same_person", "resolved_at": batch.now, "resolved_by": actor.name}
    batch.connection.execute(conflicts.update().where(which).values(resolved))


def unmerge(batch: RecordBatch, actor: audit.Actor, id: str, reason: str) -> Record:
    """Take a record back out, with all that was ever sent under its identifiers."""
    connection = batch.connection
    survivor = store.surviving_id(connection, id)
    if survivor == id:
        merged = store.member_ids(connection, id)[1:]
        raise Conflict(
            "This record is not merged into another. Unmerge one that was merged into it."
            if merged
            else "This record is not merged into another.",
            merged=merged,
        )
    connection.execute(records.update().where(records.c.id == id).values(merged_into=None))
    members = store.member_ids(connection, id)
    for table in (identifiers, submissions):
        hers = (table.c.record_id == survivor) & table.c.home_id.in_(members)
        connection.execute(table.update().where(hers).values(record_id=id))
    left, record = batch.reload(survivor, id)
    reason = without_identifiers(reason, [*left.names, *record.names])
    event = audit.record(connection, actor, "record.unmerged", id, out_of=survivor)
    audit.add_reason(connection, event, reason, (id, survivor))
    return record


def join(
    batch: RecordBatch, actor: audit.Actor, old: PatientId, new: PatientId, reason: str
) -> Record | None:
    """A system says that two numbers are one person's. Both go on naming her.

    Records that contradict each other stay apart, and are listed for an admin. Returns her
    record, or None if they do.
    """
    old, new = old.under(batch.aliases), new.under(batch.aliases)
    batch.load_named([old, new])
    survivor = batch.named(new)
    if survivor is None:
        record = batch.named(old) or batch.start_record(old)
        if old != new:
            batch.name(record, new, record.identifiers[old])
            audit.record(batch.connection, actor, "record.renumbered", record.id, reason=reason)
        return record
    if (other := batch.named(old)) is None:
        # A record of its own, so that this merge too can be undone.
        other = batch.start_record(old)
    if other is survivor:
        return survivor
    return _merge_if_alike(batch, actor, other, survivor, reason)


def are_alike(one: Record, other: Record) -> bool:
    known = [filed.traits for filed in other.accepted]
    return not any(contradiction(filed.traits, known) for filed in one.accepted)


def _merge_if_alike(
    batch: RecordBatch, actor: audit.Actor, record: Record, into: Record, reason: str
) -> Record | None:
    if are_alike(record, into):
        return merge(batch, actor, record.id, into.id, reason)
    said = record.accepted[-1].submission
    batch.note_conflict(record, into, "two_records", list(record.identifiers), said)
    return None


def link_system(
    keeper: RecordKeeper, database: Database, actor: audit.Actor, name: str, system: str = SITE
) -> None:
    """Make `name` another name for `system`, and merge the records that share a number in them."""
    after = ""
    while True:
        with database.write() as connection, keeper.changing(connection) as batch:
            if not after:
                add_alias(batch, actor, name, system)
            if not (after := merge_linked(batch, actor, name, after)):
                return


def add_alias(batch: RecordBatch, actor: audit.Actor, name: str, system: str = SITE) -> None:
    """The first step of `link_system`. Call `merge_linked` next, until it is done."""
    connection, system = batch.connection, batch.aliases.get(system, system)
    if batch.aliases.get(name, name) == system:
        return
    if name == SITE or name in batch.aliases:
        raise Conflict(f"{name or 'The site'} is already a system of its own, or another's name.")
    batch.write()
    renamed = system_aliases.update().where(system_aliases.c.system == name)
    connection.execute(renamed.values(system=system))
    connection.execute(upsert(connection, system_aliases), {"name": name, "system": system})
    twin = identifiers.alias()
    taken = sa.exists().where(twin.c.value == identifiers.c.value, twin.c.system == system)
    free = identifiers.update().where(identifiers.c.system == name, ~taken)
    connection.execute(free.values(system=system))
    batch.aliases = store.aliases(connection)
    batch.reload(*batch.records)
    audit.record(connection, actor, "identifier_system.linked", name, system=system or "the site")


def merge_linked(batch: RecordBatch, actor: audit.Actor, name: str, after: str = "") -> str:
    """Merge some of the records that an alias has joined. Returns where to go on from, or ""."""
    if name not in batch.aliases:
        return ""
    twin, system = identifiers.alias(), batch.aliases[name]
    query = sa.select(identifiers.c.value).where(
        identifiers.c.system == name,
        identifiers.c.value > after,
        twin.c.value == identifiers.c.value,
        twin.c.system == system,
        twin.c.record_id != identifiers.c.record_id,
    )
    values = batch.connection.scalars(query.order_by(identifiers.c.value).limit(PAIRS_AT_A_TIME))
    pairs = [(PatientId(value, name), PatientId(value, system)) for value in values]
    batch.load_named([id for pair in pairs for id in pair])
    for old, new in pairs:
        record, into = batch.named(old), batch.named(new)
        if record and into and record is not into:
            _merge_if_alike(batch, actor, record, into, "Their systems of numbers were linked.")
    return pairs[-1][0].value if len(pairs) == PAIRS_AT_A_TIME else ""
