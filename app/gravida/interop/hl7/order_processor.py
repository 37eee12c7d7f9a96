"""Within one transaction: messages applied to their orders, and filed in records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple
from weakref import WeakSet

import sqlalchemy as sa

from gravida.auth.audit import Actor
from gravida.clinical.facts import Facts, voided
from gravida.clinical.observation import Observation
from gravida.clinical.submission import Submission
from gravida.interop.hl7.deletions import deleted_in, no_longer_in
from gravida.interop.hl7.identity import patient_id_of
from gravida.interop.hl7.order_cases import arrival_of
from gravida.interop.hl7.order_reader import OrderReader, reads_whole_record
from gravida.interop.hl7.orders import (
    OF_ONE_ORDER,
    SOURCE,
    Order,
    Stamp,
    corrects,
    is_test,
)
from gravida.interop.hl7.person import read_ethnicity
from gravida.interop.hl7.results import MAX_RESULTS, OrderReport, Oru, Subject
from gravida.interop.hl7.wire import MessageRefused
from gravida.interop.hl7.workload import MANY_ORDERS, NearestValues
from gravida.platform.services import Services
from gravida.records.filing import Arrival, Filing, RecordBatch
from gravida.records.identity import traits_of
from gravida.records.keeper import RecordKeeper
from gravida.records.record import Filed, Record, with_facts


class Sent(NamedTuple):
    """A message, with who sent it and when it arrived."""

    oru: Oru
    id: str
    sender_id: str
    caller: Actor
    received_at: datetime


class Taken(NamedTuple):
    notes: list[str]
    """For the sender."""
    record_ids: list[str | None]
    """Where each of its patients was filed."""


class _Unread(NamedTuple):
    order: Order
    caller: Actor
    revised: bool
    context: Sequence[Observation]


class RecordFollower:
    """Keeps readings in step with records, whichever interface changes them."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self.followed: WeakSet[Record] = WeakSet()
        """Changed by an `OrderProcessor`, which has read their orders again itself."""

    def __call__(self, connection: sa.Connection, changed: Sequence[Record]) -> None:
        tested = [one for one in changed if any(filed.subject for filed in one.filed)]
        if records := [one for one in tested if one not in self.followed]:
            reader = OrderReader(self._services, connection)
            for record in records:
                reader.follow(record)
            reader.write()


@contextmanager
def processing(services: Services, connection: sa.Connection) -> Iterator["OrderProcessor"]:
    """Takes the records' lock. The block must end with `write`."""
    with services.get(RecordKeeper).changing(connection) as batch:
        yield OrderProcessor(services, batch)


class OrderProcessor:
    def __init__(self, services: Services, batch: RecordBatch) -> None:
        self.batch, self.reader = batch, OrderReader(services, batch.connection)
        self.orders, self._clock = self.reader.orders, services.clock
        self._follower = services.get(RecordFollower)
        self._filings: dict[str, Filing | None] = {}
        self._unread: dict[str, _Unread] = {}

    def load(self, messages: Sequence[Sent]) -> None:
        """Read the orders and the records of all these, before taking any."""
        real = (sent for sent in messages if not sent.oru.is_test)
        self.batch.load([self._about(one, sent) for sent in real for one in sent.oru.subjects])
        self.load_orders(id for sent in messages for id in sent.oru.order_ids)
        subjects = (subject for sent in messages for subject in sent.oru.subjects)
        self.orders.load_numbers(
            {one.number_key for her in subjects for one in her.reports.values()}
        )

    def records_in(self, sent: Sent) -> Iterator[tuple[Record, int]]:
        """The stored records that a loaded message names, each with its number of orders."""
        for subject in sent.oru.subjects:
            if record := self._record_of(subject, sent):
                yield record, len(subject.reports)

    def _record_of(self, subject: Subject, sent: Sent) -> Record | None:
        own_id = patient_id_of(subject.person, sent.sender_id, self.reader.profiles[sent.sender_id])
        return self.batch.named(own_id.under(self.batch.aliases)) if own_id else None

    def load_orders(self, ids: Iterable[str]) -> None:
        real = [order for order in self.orders.load(ids) if not is_test(order.heading)]
        self.batch.load([self._arrival(order) for order in real])

    def _arrival(self, order: Order) -> Arrival:
        return arrival_of(order, self.reader.profile(order), self._clock.zone)

    def _about(self, subject: Subject, sent: Sent) -> Arrival:
        """What a message says of her, apart from any order."""
        person, ethnicity = subject.person, read_ethnicity(subject.pid)
        observed = [Observation("ethnicity", ethnicity)] if ethnicity else []
        observed += subject.observed
        at = self._clock.local(sent.oru.sent or sent.received_at)
        own_id = patient_id_of(person, sent.sender_id, self.reader.profiles[sent.sender_id])
        return Arrival(Submission(person, observed, at, SOURCE), own_id, sent.caller.id)

    def take(self, sent: Sent, again: bool = False) -> Taken:
        """Apply a message that has been loaded. Read `again`, it gives only its results anew."""
        oru = sent.oru
        for order in filter(None, map(self.orders.get, oru.order_ids)):
            if len(order.slots) > MAX_RESULTS:
                raise MessageRefused(207, f"An order is over the limit of {MAX_RESULTS} results.")
        taken = [self._take_subject(one, sent, again) for one in oru.subjects]
        notes = sorted({note for hers, _ in taken for note in hers})
        if count := len(oru.unread):
            notes.append(f"Results not read, as their code or unit is not mapped: {count}.")
        return Taken(notes, [record_id for _, record_id in taken])

    def _take_subject(
        self, subject: Subject, sent: Sent, again: bool
    ) -> tuple[set[str], str | None]:
        """Returns what to tell the sender, and the record that she was filed in."""
        stamp = Stamp(sent.oru.sent.timestamp() if sent.oru.sent else None, sent.id)
        notes, taken = set[str](), []
        told = self._record_of(subject, sent) if again else None
        if (subject.deletions or subject.denied) and not (again or sent.oru.is_test):
            self._delete_diagnoses(subject, sent)
        for report in subject.reports.values():
            if moved := self._corrected_already(report, stamp, sent):
                notes |= self._take_late(moved, report, stamp, sent)
                report = replace(report, results=[])
            order, former = self.orders.get(report.order_id), self._former(subject, report, sent)
            if not (order or former or report.results or report.cancelled or report.partly_read):
                continue
            order = order or self._new_order(subject, report, stamp, sent)
            with_pending, is_new_to_her = self.reader.minds_pending(order), not order.stands
            before = order.content(with_pending) if order.slots else None
            if former:
                same_person = former.id in self._her_orders_numbered(subject, report.number, sent)
                former.give_to(order, stamp, same_person)
                self.change(former, sent.caller, revised=True)
            if not corrects(report):
                if order.has_corrected(stamp):
                    order.corrected_at = None  # The original was hers too.
            elif is_new_to_her:
                order.corrected_at = stamp.sent
            order.take_heading(subject.person, report, stamp)
            notes |= order.take(report, stamp)
            if told:
                order.forget(no_longer_in(told, order, subject, sent.id))
            taken.append((order, before is None or before != order.content(with_pending)))
        filings = [self.change(order, sent.caller, revised) for order, revised in taken]
        self._share_context([order for order, _ in taken])
        filing = next(filter(None, filings), None)
        if filing is None and not (told or sent.oru.is_test):
            filing = self.batch.add(self._about(subject, sent))
        record_id = filing.filed.home_id if filing else None
        for order, _ in taken:
            order.record_id = order.record_id or record_id
        return notes, record_id

    def _delete_diagnoses(self, subject: Subject, sent: Sent) -> None:
        record, about = self._record_of(subject, sent), self._about(subject, sent)
        if record is None:
            return
        traits = traits_of(about.submission)
        found = list(deleted_in(record, subject, sent.sender_id, traits))
        self.load_orders(filed.subject for filed, _ in found if filed.subject)
        unordered: dict[tuple[str, str | None], tuple[Filed, Facts]] = {}
        for filed, facts in found:
            if filed.sender_id != sent.caller.id and not reads_whole_record(sent.caller):
                continue
            if not filed.subject:
                key = filed.sender_id, filed.conflict_id
                unordered.setdefault(key, (filed, []))[1].extend(facts)
            elif order := self.orders.get(filed.subject):
                order.delete(facts, sent.id)
                self.change(order, sent.caller, revised=False)
        for filed, facts in unordered.values():
            # A fact is replaced only under the key that sent it, which must learn nothing new.
            void = about.submission
            if filed.sender_id != sent.caller.id:
                void = void._replace(person=filed.submission.person._replace(died=None))
            void = with_facts(void, voided(facts))
            self.batch.add(about._replace(submission=void, sender_id=filed.sender_id))

    def _new_order(self, subject: Subject, report: OrderReport, stamp: Stamp, sent: Sent) -> Order:
        return Order(
            id=report.order_id,
            sender_id=sent.sender_id,
            number_key=report.number_key,
            person=subject.person,
            heading=report.heading,
            stamp=stamp,
            day=sent.oru.sent.date() if sent.oru.sent else self._clock.day_of(sent.received_at),
            caller_id=sent.caller.id,
        )

    def _corrected_already(self, report: OrderReport, stamp: Stamp, sent: Sent) -> Order | None:
        """Another patient's order, if its correction has overtaken this, its original."""
        order = self.orders.get(report.order_id)
        ids = self.orders.ids_with_number(report.number_key) - {report.order_id}
        if not ids or corrects(report) or (order and order.stands):
            return None
        self.load_orders(ids)
        found = [one for one in filter(None, map(self.orders.get, ids)) if one.stands]
        return found[0] if len(found) == 1 and found[0].has_corrected(stamp) else None

    def _take_late(self, order: Order, report: OrderReport, stamp: Stamp, sent: Sent) -> set[str]:
        """The order gains the results that it would have had, had they come in turn."""
        tests = [one for one in report.results if one.observed.field in OF_ONE_ORDER]
        with_pending = self.reader.minds_pending(order)
        before = order.content(with_pending)
        notes = order.take(replace(report, results=tests), stamp)
        self.change(order, sent.caller, revised=before != order.content(with_pending))
        return notes

    def _former(self, subject: Subject, report: OrderReport, sent: Sent) -> Order | None:
        """The order that this report takes over from another patient, or from her old number.

        If several patients have its number, the number tells nothing.
        """
        order, ids = (
            self.orders.get(report.order_id),
            self.orders.ids_with_number(report.number_key),
        )
        if not ids or (order and order.stands):
            return None
        hers = self._her_orders_numbered(subject, report.number, sent)
        self.load_orders(ids := ids & hers or (ids if corrects(report) else set()))
        found = [one for one in filter(None, map(self.orders.get, ids)) if one.stands]
        return found[0] if len(found) == 1 and found[0].stamp.message_id < sent.id else None

    def _her_orders_numbered(self, subject: Subject, number: str, sent: Sent) -> set[str]:
        record = self._record_of(subject, sent)
        return {
            one.subject
            for one in (record.filed if record else ())
            if one.subject and (seen := one.submission.observations) and seen[0].order == number
        }

    def change(self, order: Order, caller: Actor, revised: bool) -> Filing | None:
        """File an order as it now stands, and have it read. `revised` says that it has changed."""
        if order.caller_id != caller.id:
            order.caller_id = ""
        self.orders.keep(order)
        revised |= order.id in self._unread and self._unread[order.id].revised
        last = self.orders.latest.get(order.id)
        if last and last.status == "rejected" and not (revised or order.id in self._filings):
            return None
        self._unread[order.id] = _Unread(order, caller, revised, ())
        filing = None
        if order.stands and not is_test(order.heading):
            filing = self.batch.add(self._arrival(order))
        elif filed := self.batch.about(order.id):
            self.batch.void(filed.record, [filed.filed], "withdrawn")
        if filing:
            order.record_id = filing.filed.home_id
        self._filings[order.id] = filing
        return filing

    def _share_context(self, orders: Sequence[Order]) -> None:
        """Where she has no record, her gestation still holds for her other orders here."""
        for order in orders if len(orders) > 1 else ():
            filing = self._filings.get(order.id)
            if order.id in self._unread and (filing is None or filing.conflict):
                others = (seen for one in orders if one is not order for seen in one.observations)
                context = [seen for seen in others if seen.field not in OF_ONE_ORDER]
                self._unread[order.id] = self._unread[order.id]._replace(context=context)

    def read(self) -> list[str]:
        """Read the orders that have changed. Returns why any gives no reading."""
        notes: list[str] = []
        by_record: dict[Record | None, list[_Unread]] = defaultdict(list)
        for id, unread in self._unread.items():
            filing = self._filings[id]
            by_record[filing.record if filing else None].append(unread)
        for record, hers in by_record.items():
            nearest = None
            if record and len(hers) > MANY_ORDERS:
                nearest = NearestValues(record.accepted, len(self._unread))
            for order, caller, revised, context in hers:
                filing = self._filings[order.id]
                why = self.reader.read(order, filing, caller, revised, context, nearest)
                if order.stands or not order.moved:  # Results that moved are read where they went.
                    notes += why
        self._unread.clear()
        return notes

    def write(self) -> None:
        self.read()
        self.batch.write()
        for record in self.batch.changed.values():
            self.reader.follow(record)
        self._follower.followed.update(self.batch.changed.values())
        self.reader.write()
