"""The queue of messages for each sender's destination."""

from datetime import datetime
from typing import Literal, NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel

from gravida.auth import audit
from gravida.auth.audit import Actor
from gravida.interop.hl7.acks import new_control_id
from gravida.interop.hl7.outgoing import OutboundResult, write_oru
from gravida.interop.hl7.profile import Profile
from gravida.interop.hl7.senders import find
from gravida.interop.hl7.tables import LOCK, outbox, senders
from gravida.platform.database import Database, lock, now, stored_moment
from gravida.platform.errors import Conflict
from gravida.platform.paging import Page, PageQuery, read_page

Status = Literal["waiting", "sent", "refused", "overtaken"]
Kind = Literal["preliminary", "final", "withdrawal", "acknowledgement"]

_KINDS: dict[str, Kind] = {"P": "preliminary", "F": "final", "C": "final", "W": "withdrawal"}
_NOT_WAITING = "That message is no longer waiting: it has been sent, or set aside."


class Outgoing(BaseModel):
    id: int
    sender_id: str
    reading_id: str | None
    kind: Kind
    control_id: str
    status: Status
    attempts: int
    error: str | None
    created_at: datetime
    sent_at: datetime | None


class OutboxRow(NamedTuple):
    created_at: str
    sender_id: str
    control_id: str
    message: str
    kind: Kind
    order_id: str | None = None
    reading_id: str | None = None
    patient_id: str | None = None
    status: Status = "waiting"
    attempts: int = 0
    rejections: int = 0


def ack_row(sender_id: str, control_id: str, message: str) -> OutboxRow:
    return OutboxRow(stored_moment(now()), sender_id, control_id, message, "acknowledgement")


def reading_row(
    sender_id: str,
    profile: Profile,
    outbound: OutboundResult,
    reading_id: str,
    patient_id: str | None,
) -> OutboxRow:
    control_id, at = new_control_id(), now()
    return OutboxRow(
        created_at=stored_moment(at),
        sender_id=sender_id,
        control_id=control_id,
        message=write_oru([outbound], control_id, at, profile.charset),
        kind=_KINDS[outbound.status],
        order_id=outbound.order_id,
        reading_id=reading_id,
        patient_id=patient_id,
    )


def page(
    database: Database, sender_id: str | None, status: Status | None, paging: PageQuery
) -> Page[Outgoing]:
    """The newest first, without the messages themselves."""
    query = sa.select(*(outbox.c[name] for name in Outgoing.model_fields))
    if sender_id:
        query = query.where(outbox.c.sender_id == sender_id)
    if status:
        query = query.where(outbox.c.status == status)
    with database.read() as connection:
        return read_page(
            connection,
            query,
            [outbox.c.id],
            paging,
            lambda row: Outgoing(**row._mapping),
            descending=True,
        )


def retry(database: Database, caller: Actor, sender_id: str) -> int:
    """Try the destination now, and queue again what it refused. Returns how many that is.

    One whose order has a later message is never sent, as it would overwrite the later one.
    """
    later = outbox.alias("later")
    overtaken = sa.exists().where(later.c.order_id == outbox.c.order_id, later.c.id > outbox.c.id)
    refused = outbox.update().where(outbox.c.sender_id == sender_id, outbox.c.status == "refused")
    with database.write() as connection:
        lock(connection, LOCK)
        find(connection, sender_id)
        connection.execute(refused.where(overtaken).values(status="overtaken"))
        queued = connection.execute(refused.values(status="waiting", rejections=0)).rowcount
        _end_pause(connection, sender_id)
        audit.record(connection, caller, "hl7.outbox.retried", sender_id, messages=queued)
    return queued


def set_aside(database: Database, caller: Actor, id: int) -> None:
    """Let the queue go on without a message that the destination never answers."""
    update = outbox.update().where(outbox.c.id == id, outbox.c.status == "waiting")
    update = update.values(status="refused", error=f"Set aside by {caller.name}.")
    with database.write() as connection:
        lock(connection, LOCK)
        sender_id = connection.scalar(update.returning(outbox.c.sender_id))
        if sender_id is None:
            raise Conflict(f"No message {id} is waiting in the outbox.", plain=_NOT_WAITING)
        _end_pause(connection, sender_id)
        audit.record(connection, caller, "hl7.outbox.set_aside", str(id))


def _end_pause(connection: sa.Connection, sender_id: str) -> None:
    paused = senders.update().where(senders.c.id == sender_id, senders.c.lease_holder.is_(None))
    connection.execute(paused.values(pause_seconds=0))
