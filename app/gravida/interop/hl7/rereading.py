"""Stored messages read again, once their sender's codes have been mapped or a mapping changed."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from gravida.auth import audit
from gravida.auth.audit import Actor
from gravida.interop.hl7 import senders
from gravida.interop.hl7.codebooks import Codebooks
from gravida.interop.hl7.codes import Codebook
from gravida.interop.hl7.order_processor import Sent, processing
from gravida.interop.hl7.profile import Profile
from gravida.interop.hl7.results import Oru
from gravida.interop.hl7.tables import LOCK, messages, unmapped
from gravida.interop.hl7.wire import Message, MessageRefused, Segment
from gravida.interop.hl7.workload import first_group, work_of
from gravida.platform.database import Database, lock
from gravida.platform.services import Services

MESSAGES_PER_QUERY = 200

_REMAPPED = "A mapping that it was read by has changed."


class Reprocessed(BaseModel):
    messages: int = 0
    readings: int = 0
    still_held: int = 0


def _after(sender_id: str, id: str) -> sa.Select[Any]:
    query = sa.select(messages).where(messages.c.sender_id == sender_id, messages.c.id > id)
    return query.order_by(messages.c.id).limit(MESSAGES_PER_QUERY)


def hold_remapped(
    database: Database, sender_id: str, old: Profile, new: Profile, first_mapped: Collection[str]
) -> None:
    """Hold each message that was read by a mapping which has now been changed or removed.

    A code in `first_mapped` was never read before, so there is no such message to look for.
    """
    changed = {
        name
        for before, after in zip(_mappings(old), _mappings(new), strict=True)
        for name in before.keys() | after.keys()
        if before.get(name) != after.get(name) and (name in before or name not in first_mapped)
    }
    # Only a plain name is sure to stand in the message byte for byte.
    names = [name.partition("^")[0] for name in changed]
    clues = {name.encode() if name.isascii() and name.isalnum() else b"" for name in names}
    codebooks, last = (Codebook(old), Codebook(new)), ""
    while clues:
        with database.read() as connection:
            rows = connection.execute(_after(sender_id, last)).all()
        if not rows:
            return
        last = rows[-1].id
        likely = (row for row in rows if any(clue in row.raw for clue in clues))
        if ids := [row.id for row in likely if any(_differences(row.raw, *codebooks))]:
            update = messages.update().where(messages.c.id.in_(ids))
            with database.write() as connection:
                lock(connection, LOCK)
                connection.execute(update.values(held=True, remapped=True, notes=_REMAPPED))


def _mappings(profile: Profile) -> tuple[dict[str, Any], ...]:
    return profile.codes, profile.units, profile.order_loads


def _differences(raw: bytes, old: Codebook, new: Codebook) -> Iterator[bool]:
    """For each order and each result that was read, whether it now means something else."""
    for segment in map(Segment, Message(raw).segments(new.profile.charset)):
        if segment[0] == "OBR":
            yield old.panel(segment[4]) != new.panel(segment[4])
        elif segment[0] == "OBX":
            before, unread = old.look_up(segment[3], segment[6])
            after, _ = new.look_up(segment[3], segment[6])
            if before and after:
                before = before._replace(code=after.code)
            yield not unread and before != after


async def read_held_again(services: Services, caller: Actor, sender_id: str) -> Reprocessed:
    """Read a sender's held messages, oldest first, under its profile as it now is."""
    write, done = services.database.write_soon, Reprocessed()
    last = await write(partial(_start, caller, sender_id))
    after: str | None = ""
    while after is not None:
        after = await write(partial(_read_some, services, sender_id, after, last, done))
    return done


def _start(caller: Actor, sender_id: str, connection: sa.Connection) -> str:
    """The unmapped codes are counted afresh. Returns the id of the last message to read."""
    lock(connection, LOCK)
    senders.find(connection, sender_id)
    connection.execute(unmapped.delete().where(unmapped.c.sender_id == sender_id))
    audit.record(connection, caller, "hl7.messages.reprocessed", sender_id)
    return connection.scalar(sa.select(sa.func.max(messages.c.id))) or ""


def _read_some(
    services: Services,
    sender_id: str,
    after: str,
    last: str,
    done: Reprocessed,
    connection: sa.Connection,
) -> str | None:
    """One transaction's worth. Returns the id to go on from, or None at the end."""
    with processing(services, connection) as work:
        codebook = services.get(Codebooks).current(connection, [sender_id])[sender_id]
        work.reader.profiles[sender_id], unread = codebook.profile, []
        held_messages = _after(sender_id, after).where(messages.c.held, messages.c.id <= last)
        with connection.execute(held_messages) as found:
            rows = first_group(found, lambda row: work_of(row.raw))
        for row in rows:
            try:
                oru = Oru(Message(row.raw), sender_id, codebook, services.clock.zone)
                sent = Sent(
                    oru, row.id, sender_id, Actor(row.caller_id, row.caller), row.received_at
                )
                work.load([sent])
                notes = work.take(sent, again=True).notes
            except MessageRefused as refusal:
                notes, held, remapped = [str(refusal)], True, row.remapped
            else:
                held, remapped = bool(oru.unread) and codebook.profile.hold_unmapped, False
                unread += [(sender_id, result) for result in oru.unread]
            changes = {"held": held, "remapped": remapped, "notes": "\n".join(notes)}
            connection.execute(messages.update().where(messages.c.id == row.id), changes)
            done.messages += 1
            done.still_held += held
        # Orders are read only now, so that a value which was later corrected is never reported.
        work.write()
    if unread:
        senders.note_unmapped(connection, unread)
    done.readings += len(work.reader.new_readings)
    return rows[-1].id if rows else None
