"""Stored messages: looking at them, and removing a patient from them."""

from collections import defaultdict
from datetime import datetime
from functools import partial
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from gravida.assessments.tables import predictions
from gravida.auth import audit
from gravida.auth.audit import Actor
from gravida.interop.hl7 import order_state
from gravida.interop.hl7.person import identifiers_in
from gravida.interop.hl7.senders import profile_of
from gravida.interop.hl7.tables import LOCK, messages, orders, outbox, readings, subjects
from gravida.interop.hl7.wire import Message, Segment, lines
from gravida.platform.database import Database, lock
from gravida.platform.errors import NotFound
from gravida.platform.ids import first_id_at
from gravida.platform.paging import Page, PageQuery, read_page
from gravida.records.identity import PatientId
from gravida.records.stores import BATCH, Erasing, PatientDataStore, delete_batch

_IDENTIFIER_FIELDS = {"PID": (2, 3, 4), "MRG": (1, 4)}


class Stored(BaseModel):
    id: str
    received_at: datetime
    sender_id: str
    control_id: str
    caller: str
    held: bool
    notes: list[str]


def page(
    database: Database,
    caller: Actor,
    sender_id: str | None,
    held: bool | None,
    paging: PageQuery,
) -> Page[Stored]:
    """The newest first."""
    query = sa.select(*(messages.c[name] for name in Stored.model_fields))
    if sender_id:
        query = query.where(messages.c.sender_id == sender_id)
    if held is not None:
        query = query.where(messages.c.held == held)
    with database.read() as connection:
        found = read_page(connection, query, [messages.c.id], paging, _described, descending=True)
    if ids := [message.id for message in found.items]:
        with database.write() as connection:
            audit.record(connection, caller, "hl7.messages.listed", f"{len(ids)} messages", ids=ids)
    return found


def _described(row: sa.Row[Any]) -> Stored:
    return Stored.model_validate({**row._mapping, "notes": row.notes.splitlines()})


def text(database: Database, caller: Actor, id: str) -> str:
    """The message as it arrived, a segment to a line."""
    with database.write() as connection:
        row = connection.execute(sa.select(messages).where(messages.c.id == id)).first()
        if row is None:
            raise NotFound(f"There is no message {id[:40]!r}.")
        charset = profile_of(connection, row.sender_id).charset
        audit.record(connection, caller, "hl7.message.read", id)
    encoding = Message(row.raw).encoding_under(charset)
    return b"\n".join([*lines(row.raw), b""]).decode(encoding, "replace")


def _hers(table: sa.Table, erasing: Erasing) -> sa.ColumnElement[bool]:
    return table.c.record_id.in_(erasing.record_ids) | table.c.patient_id.in_(erasing.patient_ids)


def _places_naming_her(raw: bytes, sender_id: str, erasing: Erasing) -> set[int]:
    """The patients in a message who have one of her identifiers, as a number or a former one."""
    # Only these are parsed, since 0.1.0 stored messages that are over today's limits.
    wanted = b"\r".join(line for line in lines(raw) if line[:3] in (b"MSH", b"PID", b"MRG"))
    places, place = set(), 0
    for segment in map(Segment, Message(wanted).segments()):
        place += segment[0] == "PID"
        for field in _IDENTIFIER_FIELDS.get(segment[0], ()):
            for value, system, _ in identifiers_in(segment[field]):
                if str(PatientId.of_hl7(value, sender_id, system)) in erasing.patient_ids:
                    places.add(place)
    return places


def _her_places(connection: sa.Connection, erasing: Erasing) -> dict[str, set[int]]:
    """In each message that is about her, which of its patients she is."""
    found: dict[str, set[int]] = defaultdict(set)
    query = sa.select(*subjects.c["message_id", "place"]).where(_hers(subjects, erasing))
    for id, place in connection.execute(query):
        found[id].add(place)
    # A test message is in no record, so nothing but its text has the other numbers that it gives.
    record = subjects.c.record_id
    others = sa.select(subjects.c.message_id).where(
        record.in_(erasing.held.record_ids) | record.is_(None)
    )
    of_others = sa.select(*messages.c["id", "raw", "sender_id"]).where(messages.c.id.in_(others))
    for id, raw, sender_id in connection.execute(of_others):
        if places := _places_naming_her(raw, sender_id, erasing):
            found[id] |= places
    return found


def _erase_unfiled_orders(
    connection: sa.Connection, patient_id: str, message_ids: set[str]
) -> None:
    """Those that these messages gave under another number and in no record, with their answers."""
    unfiled = sa.select(orders.c.state).filter_by(patient_id=patient_id, record_id=None)
    found = map(order_state.load, connection.scalars(unfiled))
    ids = [order.id for order in found if not message_ids.isdisjoint(order.messages)]
    for start in range(0, len(ids), BATCH):
        some = ids[start : start + BATCH]
        is_read = sa.exists().where(
            readings.c.id == predictions.c.id, readings.c.order_id.in_(some)
        )
        connection.execute(
            predictions.delete().where(predictions.c.patient_id == patient_id, is_read)
        )
        connection.execute(outbox.delete().where(outbox.c.order_id.in_(some)))
        connection.execute(orders.delete().where(orders.c.id.in_(some)))


def _erase_messages(connection: sa.Connection, erasing: Erasing) -> int:
    """A message about her alone is deleted. In any other, only a bare PID is left of her."""
    hers = _her_places(connection, erasing)
    unfiled: dict[str, set[str]] = defaultdict(set)
    for id, places in hers.items():
        about, row = subjects.c.message_id == id, messages.c.id == id
        gone = subjects.delete().where(about, subjects.c.place.in_(places))
        filed_as = connection.execute(gone.returning(*subjects.c["patient_id", "record_id"]))
        for number, record_id in filed_as.all():
            if number and not record_id and number not in erasing.patient_ids:
                unfiled[number].add(id)
        if connection.scalar(sa.select(sa.exists().where(about))):
            raw = _without(
                connection.execute(sa.select(messages.c.raw).where(row)).scalar_one(), places
            )
            connection.execute(messages.update().where(row).values(raw=raw, notes=""))
        else:
            connection.execute(messages.delete().where(row))
    for number, ids in unfiled.items():
        _erase_unfiled_orders(connection, number, ids)
    return len(hers)


def _without(raw: bytes, places: set[int]) -> bytes:
    kept, place = [], 0
    for line in lines(raw):
        if line[:4] in (b"PID" + raw[3:4], b"PID"):
            place += 1
            kept.append(b"PID" if place in places else line)
        elif place not in places:
            kept.append(line)
    return b"\r".join(kept)


def _erase_outbox(connection: sa.Connection, erasing: Erasing) -> int:
    of_her_orders = outbox.c.order_id.in_(sa.select(orders.c.id).where(_hers(orders, erasing)))
    others = sa.select(orders.c.id).where(orders.c.record_id.in_(erasing.held.record_ids))
    of_others = sa.select(*outbox.c["id", "message", "sender_id"]).where(
        outbox.c.order_id.in_(others)
    )
    found = connection.execute(of_others)
    naming_her = [
        id for id, text, sender in found if _places_naming_her(text.encode(), sender, erasing)
    ]
    hers = (
        of_her_orders | outbox.c.patient_id.in_(erasing.patient_ids) | outbox.c.id.in_(naming_her)
    )
    return connection.execute(outbox.delete().where(hers)).rowcount


def _erase_orders(connection: sa.Connection, erasing: Erasing) -> int:
    hers = _hers(orders, erasing) | orders.c.id.in_(erasing.held.subjects)
    return connection.execute(orders.delete().where(hers)).rowcount


def _expire(column: sa.Column[Any], connection: sa.Connection, cutoff: datetime) -> int:
    lock(connection, LOCK)
    return delete_batch(connection, column, first_id_at(cutoff) if column.primary_key else cutoff)


# Readings go with their predictions. Her outbox is found by her orders, so it goes first.
STORES = (
    PatientDataStore("hl7_messages", _erase_messages, partial(_expire, messages.c.id)),
    PatientDataStore("hl7_outbox", _erase_outbox, partial(_expire, outbox.c.created_at)),
    PatientDataStore("hl7_orders", _erase_orders, partial(_expire, orders.c.updated_at)),
)
