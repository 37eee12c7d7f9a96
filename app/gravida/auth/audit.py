"""Writing and reading the audit trail."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from gravida.auth.tables import audit_events, audit_reasons
from gravida.platform.database import now
from gravida.platform.paging import Page, PageQuery, read_page


@dataclass(frozen=True, slots=True)
class Actor:
    id: str
    name: str


COMMAND_LINE = Actor("cli", "command line")
SYSTEM = Actor("system", "Gravida")


class Event(BaseModel):
    id: int
    at: datetime
    actor_id: str
    actor: str
    action: str
    subject: str
    details: dict[str, Any]


def record(
    connection: sa.Connection, actor: Actor, action: str, subject: str, /, **details: Any
) -> int:
    """Add an event in the transaction that does the deed. `action` reads like "key.revoked".

    Events can never be erased, so they hold no patient's identifier and none of her values.
    Returns the event's id.
    """
    event = {"actor_id": actor.id, "actor": actor.name, "action": action, "subject": subject}
    added = connection.execute(audit_events.insert(), event | {"at": now(), "details": details})
    assert added.inserted_primary_key
    return int(added.inserted_primary_key[0])


def add_reason(
    connection: sa.Connection, event_id: int, reason: str, record_ids: tuple[str, str]
) -> None:
    """Text that may describe a patient. It is among the event's details until she is erased."""
    about = {"record_id": record_ids[0], "other_record_id": record_ids[1]}
    connection.execute(audit_reasons.insert(), about | {"event_id": event_id, "reason": reason})


def erase_reasons(connection: sa.Connection, record_ids: Collection[str]) -> None:
    c = audit_reasons.c
    hers = c.record_id.in_(record_ids) | c.other_record_id.in_(record_ids)
    connection.execute(audit_reasons.delete().where(hers))


def events(connection: sa.Connection, action: str | None, paging: PageQuery) -> Page[Event]:
    """The newest events first."""
    reason = sa.select(audit_reasons.c.reason).where(audit_reasons.c.event_id == audit_events.c.id)
    query = sa.select(audit_events, reason.scalar_subquery().label("reason"))
    if action:
        query = query.where(audit_events.c.action == action)
    return read_page(connection, query, [audit_events.c.id], paging, _event, descending=True)


def _event(row: sa.Row[Any]) -> Event:
    event = Event.model_validate(row._asdict())
    if row.reason is not None:
        event.details["reason"] = row.reason
    return event
