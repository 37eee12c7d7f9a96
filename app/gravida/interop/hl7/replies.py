"""The readings that go back in place of an ACK, to a caller that asks for them."""

from collections.abc import Iterator, Sequence

import orjson
import sqlalchemy as sa

from gravida.assessments.entries import Origin, Selected, read_answer
from gravida.assessments.service import AssessmentService
from gravida.assessments.tables import predictions
from gravida.auth.audit import Actor
from gravida.clinical.answer import Answer
from gravida.interop.hl7 import acks, readings
from gravida.interop.hl7.acks import Receipt
from gravida.interop.hl7.order_processor import OrderProcessor, Sent
from gravida.interop.hl7.order_reader import reads_whole_record
from gravida.interop.hl7.orders import SOURCE, Order
from gravida.interop.hl7.outgoing import OutboundResult, write_oru
from gravida.interop.hl7.workload import MANY_ORDERS, NearestValues
from gravida.platform.ids import millisecond_of
from gravida.records.filing import Filing

_NOT_ITS_OWN = "Another caller sent part of an order, so only a clinician may see its reading."


def add_readings(
    assessments: AssessmentService, work: OrderProcessor, asked: Sequence[tuple[Sent, Receipt]]
) -> None:
    """A `client` gets a reading of what it alone has sent, and learns nothing of her record."""
    latest = work.orders.latest
    ids = {latest[id].id for sent, _ in asked for id in sent.oru.order_ids if id in latest}
    stored = readings.outbound_results(work.batch.connection, ids)
    for sent, receipt in asked:
        orders = list(filter(None, map(work.orders.get, dict.fromkeys(sent.oru.order_ids))))
        found = {one.id: stored.get(latest[one.id].id) for one in orders if one.id in latest}
        if not reads_whole_record(sent.caller):
            own = [one for one in orders if one.caller_id == sent.caller.id]
            if len(own) < len(orders):
                receipt.notes = [_NOT_ITS_OWN, *receipt.notes]
            found = {one.id: found.get(one.id) for one in own}
            named = [one for one in own if one.record_id]
            found |= _own_readings(assessments, work, named, sent.caller)
        if results := [one for one in found.values() if one]:
            receipt.interpretation = write_oru(results, acks.new_control_id(), work.batch.now, None)
    work.orders.write(work.batch.now)


def _own_readings(
    assessments: AssessmentService, work: OrderProcessor, orders: list[Order], caller: Actor
) -> dict[str, OutboundResult | None]:
    """For orders that name a record, made or withdrawn the same way whatever else it holds.

    Each is preliminary, since what a clinician approves is the reading of her whole record. That
    is the one that counts, so any other is logged as not live.
    """
    origin, connection = Origin(caller, SOURCE, live=False), work.batch.connection
    found = {
        one.id: OutboundResult(one.id, one.heading, "W") if one.was_reported_to_client else None
        for one in orders
    }
    for order, filing in _as_sent_alone(work, orders):
        selected, is_reported, _ = work.reader.select(order, filing, origin, False)
        if selected and is_reported:
            answer = _logged_before(connection, selected)
            answer = answer or assessments.log(connection, [selected])[0].answer
            replaces = len(order.messages) > 1
            found[order.id] = OutboundResult(order.id, order.heading, "P", answer, replaces)
            work.reader.note_reported_to_client(order)
        elif selected:
            found[order.id] = None
    return found


def _as_sent_alone(
    work: OrderProcessor, orders: list[Order]
) -> Iterator[tuple[Order, Filing | None]]:
    """Of many orders, each has only the nearest of its sender's values to be read with."""
    nearest: dict[str, NearestValues] = {}
    for order in orders:
        last = work.orders.latest.get(order.id)
        if not order.stands or (last and last.status == "rejected"):
            continue
        filing = work.batch.about(order.id)  # None if her record is full.
        if filing and len(orders) > MANY_ORDERS:
            if filing.filed.id not in nearest and (sent := filing.senders_own()):
                nearest |= dict.fromkeys((one.id for one in sent), NearestValues(sent, len(orders)))
            if (values := nearest.get(filing.filed.id)) and not values.are_all:
                filing = values.around(order.tested_on, filing._replace(linked=()))
        yield order, filing


def _logged_before(connection: sa.Connection, selected: Selected) -> Answer | None:
    """A new id for an order that is only sent again would show that others have sent more."""
    if (link := selected.link) is None or link.submission_id is None:
        return None
    query = sa.select(predictions.c.answer).where(
        predictions.c.record_id == link.home_id,
        # An answer is no older than its submission.
        predictions.c.id > millisecond_of(link.submission_id),
        predictions.c.submission_id == link.submission_id,
        predictions.c.caller_id == selected.origin.caller.id,
        predictions.c.guideline == selected.guideline.name,
        predictions.c.inputs == orjson.dumps(selected.patient.given).decode(),
    )
    text = connection.scalar(query.order_by(predictions.c.id).limit(1))
    return read_answer(text) if text else None
