"""From messages to receipts. Messages that arrive together are stored in one transaction."""

import logging
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from itertools import chain, count, islice
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa
from prometheus_client import Counter

from gravida.assessments.service import AssessmentService
from gravida.auth.audit import Actor
from gravida.interop.hl7 import acks, adt, outbox, replies, senders
from gravida.interop.hl7.acks import Receipt
from gravida.interop.hl7.codebooks import Codebooks
from gravida.interop.hl7.codes import as_name
from gravida.interop.hl7.order_processor import OrderProcessor, Sent, processing
from gravida.interop.hl7.order_reader import reads_whole_record
from gravida.interop.hl7.results import Oru, digest
from gravida.interop.hl7.tables import messages, subjects
from gravida.interop.hl7.wire import Message, MessageRefused
from gravida.interop.hl7.workload import first_group, how_many_fit, work_of
from gravida.platform.batching import MicroBatcher
from gravida.platform.database import insert_many, stored_moment
from gravida.platform.errors import Unavailable
from gravida.platform.ids import new_ids
from gravida.platform.prepared import KEYS, PreparedQuery
from gravida.platform.problems import log_fault
from gravida.platform.services import Services

MAX_NOTES = 20
PATIENCE_SECONDS = 0.002
"""How long a transaction waits for the senders that were in the last one."""

_COUNTED = Counter("gravida_hl7_messages", "HL7 v2 messages received.", ["outcome"])
_EARLIER = PreparedQuery(
    sa.select(*messages.c["digest", "id", "received_at", "notes"]).where(
        messages.c.digest.in_(KEYS)
    )
)
_LAST_ID = PreparedQuery(sa.select(sa.func.max(messages.c.id)))
_work = attrgetter("work")

logger = logging.getLogger("gravida")


class _MessageRow(NamedTuple):
    id: str
    received_at: str
    digest: str
    sender_id: str
    control_id: str
    caller_id: str
    caller: str
    held: bool
    notes: str
    raw: bytes


class _SubjectRow(NamedTuple):
    message_id: str
    place: int
    patient_id: str | None
    record_id: str | None


class _Arrival(NamedTuple):
    message: Message
    caller: Actor
    wants_readings: bool
    work: int


class _Request(NamedTuple):
    turn: int
    arrivals: list[_Arrival]


class _Accepted(NamedTuple):
    place: int
    """Among the arrivals of its transaction."""
    arrival: _Arrival
    sent: Sent
    joins: list[adt.Join]
    receipt: Receipt
    digest: str
    """Of the whole message, so of its sender and MSH-10 too, whatever its line ends were."""


class Intake:
    def __init__(self, services: Services) -> None:
        self._services, self._database = services, services.database
        self._codebooks = services.get(Codebooks)
        self._groups = MicroBatcher(self._store_group, PATIENCE_SECONDS)
        self._turns = count()

    async def receive(
        self, received: Sequence[Message], caller: Actor, wants_readings: bool = False
    ) -> list[Receipt]:
        """Returns once all that was accepted is committed, and raises `Unavailable` if not."""
        arrivals = [_Arrival(one, caller, wants_readings, work_of(one.raw)) for one in received]
        receipts: list[Receipt] = []
        most = len(arrivals)
        while rest := arrivals[len(receipts) : len(receipts) + most]:
            request = _Request(next(self._turns), first_group(rest, _work))
            while not (done := await self._groups.submit(request)):
                pass
            receipts += done
            most = 2 * len(done)  # Messages that do not fit are parsed again, so offer few more.
        return receipts

    async def _store_group(self, requests: list[_Request]) -> list[list[Receipt]]:
        """One transaction's worth, from those that have waited longest. The rest come again."""
        in_turn = sorted(requests, key=lambda one: one.turn)
        arrivals = chain.from_iterable(one.arrivals for one in in_turn)
        receipts = iter(await self._commit(first_group(arrivals, _work)))
        done = {one.turn: list(islice(receipts, len(one.arrivals))) for one in in_turn}
        return [done[one.turn] for one in requests]

    async def _commit(self, arrivals: list[_Arrival]) -> list[Receipt]:
        """Stores the first of these, and as many more as fit."""
        try:
            receipts = await self._database.write_soon(partial(self._store, arrivals))
        except Unavailable:
            raise
        except Exception as error:
            if len(arrivals) > 1:  # One message's fault must not be its neighbours'.
                return await self._commit(arrivals[: len(arrivals) // 2])
            log_fault(error)
            refusal = MessageRefused(
                207, "A fault in Gravida stopped this message. Its log has more."
            )
            receipts = [Receipt(arrivals[0].message.header, refusal)]
        if refused := [receipt.refusal.code for receipt in receipts if receipt.refusal]:
            logger.warning("HL7: refused %d, with error codes %s.", len(refused), set(refused))
            _COUNTED.labels("refused").inc(len(refused))
        _COUNTED.labels("accepted").inc(len(receipts) - len(refused))
        return receipts

    def _store(self, arrivals: list[_Arrival], connection: sa.Connection) -> list[Receipt]:
        services = self._services
        with processing(services, connection) as work:
            receipts, accepted = self._read(work, arrivals)
            work.load([one.sent for one in accepted])
            fit = how_many_fit(work.records_in(one.sent) for one in accepted)
            if left := accepted[fit:]:
                receipts, accepted = receipts[: left[0].place], accepted[:fit]
            _store_accepted(work, accepted)
            asked = [
                (one.sent, one.receipt)
                for one in accepted
                if one.arrival.wants_readings and not one.receipt.refusal
            ]
            if asked and not services.settings.silent:
                replies.add_readings(services.get(AssessmentService), work, asked)
        return receipts

    def _read(
        self, work: OrderProcessor, arrivals: list[_Arrival]
    ) -> tuple[list[Receipt], list[_Accepted]]:
        """A receipt for each message, and those that make sense. A new sender is added."""
        connection, at = work.batch.connection, work.batch.now
        names = [senders.identify(one.message.header[3], one.message.header[4]) for one in arrivals]
        known = self._codebooks.current(connection, {name[0] for name in names})
        ids = _new_message_ids(connection, at, len(arrivals))
        receipts, accepted = [], []
        for one, name, id in zip(arrivals, names, ids, strict=True):
            sender_id, message = name[0], one.message
            codebook = known.get(sender_id, self._codebooks.of_new_senders)
            profile = codebook.profile
            encoding = message.encoding_under(profile.charset)
            receipt = Receipt(message.header, None, encoding, profile.acknowledgement == "original")
            receipts.append(receipt)
            try:
                acks.check_header(message)
                oru = Oru(message, sender_id, codebook, self._services.clock.zone)
                joins = adt.read_joins(message, profile)
            except MessageRefused as refusal:
                receipt.refusal = refusal
                continue
            if sender_id not in known:
                senders.add(connection, *name)
                known[sender_id] = codebook
            work.reader.profiles[sender_id] = profile
            content = digest(message.content.decode("latin-1"))
            sent = Sent(oru, id, sender_id, one.caller, at)
            accepted.append(_Accepted(len(receipts) - 1, one, sent, joins, receipt, content))
        return receipts, accepted


def _store_accepted(work: OrderProcessor, accepted: list[_Accepted]) -> None:
    connection = work.batch.connection
    found = _EARLIER.rows_for(connection, [one.digest for one in accepted])
    earlier = {content: rest for content, *rest in found}
    stored_at, rows, people, unread = stored_moment(work.batch.now), [], [], []
    for _, arrival, sent, joins, receipt, content in accepted:
        oru, id, sender_id, caller, at = sent
        profile, is_new = work.reader.profiles[sender_id], content not in earlier
        if is_new:
            for join in () if oru.is_test else joins:
                adt.apply(work.batch, join, sender_id, profile, caller, reads_whole_record(caller))
            try:
                notes, record_ids = work.take(sent)
            except MessageRefused as refusal:
                receipt.refusal = refusal
                continue
            text = "\n".join([*work.read(), *notes][:MAX_NOTES])
            earlier[content] = [id, at, text]
            rows.append(
                _MessageRow(
                    id=id,
                    received_at=stored_at,
                    digest=content,
                    sender_id=sender_id,
                    control_id=as_name(receipt.header[10]),
                    caller_id=caller.id,
                    caller=caller.name,
                    held=bool(oru.unread) and profile.hold_unmapped,
                    notes=text,
                    raw=arrival.message.raw,
                )
            )
            people += [
                _SubjectRow(id, subject.place, subject.person.id, record_id)
                for subject, record_id in zip(oru.subjects, record_ids, strict=True)
            ]
            unread += [(sender_id, result) for result in oru.unread]
        first_id, receipt.at, text = earlier[content]
        receipt.control_id, receipt.notes = digest(first_id)[:20], text.splitlines()
        if is_new and profile.destination and (ack := receipt.later(digest(id, "AA")[:20])):
            work.reader.queued.append(outbox.ack_row(sender_id, digest(id, "AA")[:20], ack))
    insert_many(connection, messages, rows)
    insert_many(connection, subjects, people)
    if unread:
        senders.note_unmapped(connection, unread)
    work.write()


def _new_message_ids(connection: sa.Connection, at: datetime, wanted: int) -> list[str]:
    """Ids above every stored one, even if the clock has been set back."""
    ids, [(last,)] = new_ids(at, wanted), _LAST_ID.rows(connection)
    if last is None or ids[0] > last:
        return ids
    prefix, _, number = last.rpartition("-")
    return [f"{prefix}-{int(number, 16) + step:012x}" for step in range(1, wanted + 1)]
