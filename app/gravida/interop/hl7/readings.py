"""Stored readings, and what their destination is told of them.

A reading's content never changes. A correction makes a new reading with a new id, so a decision
can only ever apply to the one that the clinician saw.
"""

from collections.abc import Collection
from typing import Any, Literal

import sqlalchemy as sa

from gravida.assessments.entries import read_answer
from gravida.assessments.tables import predictions
from gravida.clinical.answer import Answer
from gravida.clinical.severity import severity_rank
from gravida.interop.hl7 import order_state, outbox, tables
from gravida.interop.hl7.outgoing import OutboundResult
from gravida.interop.hl7.profile import Profile
from gravida.interop.hl7.tables import readings
from gravida.platform.database import insert_many

Status = Literal["preliminary", "final", "superseded", "withdrawn", "rejected", "unreported"]

_AFTER_REAL_READINGS = 100

WITH_ANSWER = sa.select(readings, *predictions.c["created_at", "patient_id", "answer"]).join(
    predictions, predictions.c.id == readings.c.id
)


def urgency(answer: Answer, test: bool) -> int:
    """A reading's place in the review queue. Lower is sooner."""
    rank = severity_rank("critical") - severity_rank(answer["severity"])
    return rank + _AFTER_REAL_READINGS * test


def _outbound(row: sa.Row[Any]) -> OutboundResult:
    """The reading as it now stands, for its receiver."""
    heading = order_state.load_heading(row.heading)
    if row.status not in ("preliminary", "final"):
        return OutboundResult(row.order_id, heading, "W")
    status = "P" if row.status == "preliminary" else "C" if row.corrects else "F"
    return OutboundResult(
        row.order_id, heading, status, read_answer(row.answer), bool(row.replaces), row.decided_by
    )


def outbound_results(connection: sa.Connection, ids: Collection[str]) -> dict[str, OutboundResult]:
    query = WITH_ANSWER.where(readings.c.id.in_(ids), readings.c.status != "unreported")
    return {row.id: _outbound(row) for row in connection.execute(query)}


def queue(connection: sa.Connection, profile: Profile, which: sa.ColumnElement[bool]) -> None:
    """Put these readings in the outbox as they now stand, the oldest first."""
    rows = connection.execute(WITH_ANSWER.where(which).order_by(readings.c.id))
    messages = [
        outbox.reading_row(row.sender_id, profile, _outbound(row), row.id, row.patient_id)
        for row in rows
    ]
    insert_many(connection, tables.outbox, messages)


def queue_awaiting_destination(connection: sa.Connection, sender_id: str, profile: Profile) -> None:
    waiting = (readings.c.sender_id == sender_id) & readings.c.awaits_destination
    queue(connection, profile, waiting)
    connection.execute(readings.update().where(waiting).values(awaits_destination=False))


def retire(connection: sa.Connection, ids: Collection[str], status: Status, silent: bool) -> None:
    """A reading that no longer stands counts in neither monitoring nor training.

    If it went to a destination that has since been removed, its withdrawal waits for the next.
    """
    was_queued = sa.exists().where(
        tables.outbox.c.order_id == readings.c.order_id, tables.outbox.c.reading_id == readings.c.id
    )
    has_no_destination = sa.exists().where(
        tables.senders.c.id == readings.c.sender_id, tables.DESTINATION.is_(None)
    )
    update = readings.update().where(readings.c.id.in_(ids))
    connection.execute(
        update.values(status=status, awaits_destination=was_queued & has_no_destination)
    )
    if silent:  # No withdrawal will follow what was queued before the service fell silent.
        unsent = tables.outbox.update().where(
            tables.outbox.c.status == "waiting", tables.outbox.c.reading_id.in_(ids)
        )
        connection.execute(unsent.values(status="overtaken"))
    connection.execute(predictions.update().where(predictions.c.id.in_(ids)).values(live=False))
