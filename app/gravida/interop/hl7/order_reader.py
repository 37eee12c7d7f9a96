"""Within one transaction: orders read with her record, and their readings replaced."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from gravida.assessments.cases import select_for
from gravida.assessments.entries import Origin, Selected
from gravida.assessments.service import AssessmentService
from gravida.auth.audit import Actor
from gravida.clinical.answer import Answer
from gravida.clinical.fields import RESULTS
from gravida.clinical.loinc import ANY_RESULT
from gravida.clinical.observation import Observation
from gravida.clinical.patient import Patient
from gravida.clinical.severity import NOTICE_SEVERITIES, grave_notices, is_grave
from gravida.clinical.situation import situation_of
from gravida.clinical.verdict import judge
from gravida.interop.hl7 import order_state, outbox, readings, tables
from gravida.interop.hl7.codebooks import Codebooks
from gravida.interop.hl7.order_cases import case_of
from gravida.interop.hl7.order_store import Latest, OrderStore
from gravida.interop.hl7.orders import SOURCE, Order, is_test
from gravida.interop.hl7.outgoing import OutboundResult
from gravida.interop.hl7.profile import Profile
from gravida.interop.hl7.results import Heading
from gravida.interop.hl7.workload import MANY_ORDERS, NearestValues, size_of
from gravida.platform.database import insert_many
from gravida.platform.ids import first_id_at
from gravida.platform.services import Services
from gravida.records.filing import Filing
from gravida.records.record import Filed, Record

MAX_READ_AGAIN = 20
"""When a record changes, at most this many of its latest orders are read again."""
READ_AGAIN_WORK = 5000
"""Fewer are, if their number times the record's observations would be more than this."""
KINDS_READ_AGAIN = 4
"""Even then, one is read for each kind of test that she has had, up to this many."""

_Kind = frozenset[tuple[str, str | None]]

_ON_CONTEXT = Actor(SOURCE, "Gravida, on a change to her record")


class _ReadingRow(NamedTuple):
    id: str
    order_id: str
    sender_id: str
    status: str
    urgency: int
    heading: str
    replaces: str | None
    corrects: bool


class Selection(NamedTuple):
    selected: Selected | None
    """None if the order has nothing to read."""
    is_reported: bool = False
    """An untimed glucose that is neither raised nor critical is logged, but interrupts no one."""
    notes: Sequence[str] = ()
    """Why it has nothing to read."""


class _Change(NamedTuple):
    order: Order
    heading: Heading
    selection: Selection


def reads_whole_record(caller: Actor) -> bool:
    """MLLP has no key, and so no way to fetch an answer."""
    return caller.id == tables.MLLP_CALLER_ID or Origin(caller, SOURCE).reads_whole_record


class OrderReader:
    def __init__(self, services: Services, connection: sa.Connection) -> None:
        self._services, self._connection = services, connection
        self._assessments, self._clock = services.get(AssessmentService), services.clock
        self._today = self._clock.today()
        self.orders = OrderStore(connection)
        self.profiles: dict[str, Profile] = {}
        self.queued: list[outbox.OutboxRow] = []
        self.new_readings: list[_ReadingRow] = []
        self._read_with: dict[str, tuple[int, str]] = {}
        """For each order that has been read, the state of her record then."""
        self._alone: dict[tuple[int, str], bool] = {}
        self._changes: list[_Change] = []
        self._retired: dict[readings.Status, list[str]] = defaultdict(list)

    def profile(self, order: Order) -> Profile:
        if (id := order.sender_id) not in self.profiles:
            codebooks = self._services.get(Codebooks).current(self._connection, [id])
            self.profiles[id] = codebooks[id].profile
        return self.profiles[id]

    def minds_pending(self, order: Order) -> bool:
        """Whether a change to a result that is not yet final calls for a new look at the order."""
        last = self.orders.latest.get(order.id)
        return (
            self.profile(order).accept_preliminary
            or (last is not None and last.status == "rejected")
            or any(is_grave(NOTICE_SEVERITIES.get(code, "none")) for code in order.meaning)
        )

    def read(
        self,
        order: Order,
        filing: Filing | None,
        caller: Actor,
        revised: bool,
        context: Sequence[Observation] = (),
        nearest: NearestValues | None = None,
    ) -> Sequence[str]:
        """Make a new reading if the order's own results are `revised`, or now mean something else.

        `context` stands in for a record where the order has none, and `nearest` for the whole of
        a large one. Returns why it gives no reading, as far as the caller may know.
        """
        is_client, is_callers = not reads_whole_record(caller), order.caller_id == caller.id
        whole = not (is_client and is_callers) or (
            filing is not None and not self._is_senders_alone(filing)
        )
        if whole and is_client:
            # A client can fetch the answers that are logged under its key.
            caller = Actor(SOURCE, caller.name)
        origin = Origin(caller, SOURCE, live=not is_test(order.heading))
        read_in = filing
        if filing and nearest and not nearest.are_all:
            read_in = nearest.around(order.tested_on, filing)
        selection = self.select(order, read_in, origin, whole, context)
        meaning = _meaning(selection)
        if filing and read_in is filing:
            self._read_with[order.id] = _state_of(filing.record)
        if (revised and meaning) or self._is_outdated(order, meaning):
            order.meaning = meaning
            order.read_since = filing.record.filed[0].id if filing else ""
            self.orders.keep(order)
            self._changes.append(_Change(order, order.heading, selection))
        if not is_client:
            return selection.notes
        if not is_callers:
            return ()
        if whole or nearest:
            # Which values are nearest depends on what others sent, so many orders are read alone.
            selection = self.select(order, None if nearest else filing, origin, whole=False)
        if selection.is_reported:
            self.note_reported_to_client(order)
        return selection.notes

    def note_reported_to_client(self, order: Order) -> None:
        if not order.was_reported_to_client:
            order.was_reported_to_client = True
            self.orders.keep(order)

    def _is_senders_alone(self, filing: Filing) -> bool:
        """It is the same for every order in a record, which may be large."""
        if not any(one is filing.filed for one in reversed(filing.record.filed)):
            return False
        if (state := _state_of(filing.record)) not in self._alone:
            self._alone[state] = filing.is_senders_alone
        return self._alone[state]

    def _is_outdated(self, order: Order, meaning: list[str]) -> bool:
        """An approved normal reading is not withdrawn just to say whether she is pregnant."""
        last = self.orders.latest.get(order.id)
        if last and last.status == "final" and meaning[:1] == ["normal"]:
            return bool(set(meaning).symmetric_difference(order.meaning) - {"pregnant"})
        return meaning != order.meaning

    def select(
        self,
        order: Order,
        filing: Filing | None,
        origin: Origin,
        whole: bool,
        context: Sequence[Observation] = (),
    ) -> Selection:
        profile = self.profile(order)
        if (case := case_of(order, profile, self._clock.zone, context)) is None:
            return Selection(None)
        # A result that is dated ahead must still be read: it may be critical.
        today = max(self._today, order.tested_on)
        guideline = self._assessments.guideline(profile.guideline)
        selected = select_for(case, filing, origin, guideline, today, whole)
        own = _own_results(selected.patient)
        if own - _UNTIMED:
            return Selection(selected, is_reported=True)
        # What her record holds is no reason for a reading of this order.
        alone = select_for(case, None, origin, guideline, today).patient
        if _alerts(alone) or _own_results(alone) - _UNTIMED:
            return Selection(selected, is_reported=True)
        if not (own or _own_results(alone)):
            return Selection(None, notes=[notice["text"] for notice in alone.notices])
        comparisons = judge(situation_of(selected.patient if own else alone, guideline)).comparisons
        return Selection(selected, any(one.met for one in comparisons if one.field in _UNTIMED))

    def follow(self, record: Record) -> None:
        """Read her latest orders again, as her record has changed. Those that wait come first."""
        state = _state_of(record)
        unread = [
            one for one in record.filed if one.subject and self._read_with.get(one.subject) != state
        ]
        if not unread or not (tested := _latest_of_each_kind(unread)[:MAX_READ_AGAIN]):
            return
        self.orders.load(one.subject for one in tested if one.subject)
        found = [(order, one) for one in tested if (order := self.orders.get(one.subject or ""))]
        found.sort(key=lambda pair: _WAITS not in pair[0].meaning)
        kinds = min(len(set(map(_kind_of, tested))), KINDS_READ_AGAIN)
        for order, filed in found[: max(_read_again_at_most(record), kinds)]:
            self._read_again(order, Filing(record, filed, None))

    def catch_up(self, order: Order, filing: Filing) -> None:
        """Read an order again if her record is too large to be sure that it was read whole."""
        record = filing.record
        orders = sum(bool(one.subject) for one in record.filed)
        if orders > min(_read_again_at_most(record), MANY_ORDERS):
            self._read_again(order, filing)

    def _read_again(self, order: Order, filing: Filing) -> None:
        if not self._has_outlived_its_context(order):
            self.read(order, filing, _ON_CONTEXT, revised=False)

    def _has_outlived_its_context(self, order: Order) -> bool:
        """Retention may have removed what its reading rests on, which makes that no less true."""
        if not (days := self._services.settings.retention_days):
            return False
        return "" < order.read_since < first_id_at(self._clock.now() - timedelta(days))

    def write(self) -> None:
        connection = self._connection
        selected = [one for change in self._changes if (one := change.selection.selected)]
        entries = iter(self._assessments.log(connection, selected) if selected else ())
        for change in self._changes:
            answer = next(entries).answer if change.selection.selected else None
            self._replace_reading(change, answer)
        insert_many(connection, tables.readings, self.new_readings)
        for status, ids in self._retired.items():
            readings.retire(connection, ids, status, self._services.settings.silent)
        self.orders.write(self._clock.now())
        insert_many(connection, tables.outbox, self.queued)

    def _replace_reading(self, change: _Change, answer: Answer | None) -> None:
        order, heading, (_, reported, _) = change
        latest = self.orders.latest
        last = latest.get(order.id)
        corrects = bool(last and (last.corrects or last.status == "final"))
        if last and last.status in ("preliminary", "final", "unreported"):
            # A preliminary result cannot overwrite a final one, which must be withdrawn first.
            if last.status == "final" or (last.status == "preliminary" and not reported):
                self._queue(order, OutboundResult(order.id, heading, "W"), last.id)
            withdrawn = last.status != "unreported" and not answer
            status: readings.Status = "withdrawn" if withdrawn else "superseded"
            self._retired[status].append(last.id)
            latest[order.id] = Latest(last.id, status, corrects)
        if answer is None:
            return
        id, status = answer["id"], "preliminary" if reported else "unreported"
        latest[order.id] = Latest(id, status, corrects)
        self.new_readings.append(
            _ReadingRow(
                id=id,
                order_id=order.id,
                sender_id=order.sender_id,
                status=status,
                urgency=readings.urgency(answer, is_test(heading)),
                heading=order_state.dump_heading(heading, order.collected),
                replaces=last.id if last else None,
                corrects=corrects,
            )
        )
        if reported:
            self._queue(order, OutboundResult(order.id, heading, "P", answer, bool(last)), id)

    def _queue(self, order: Order, outbound: OutboundResult, reading_id: str) -> None:
        profile = self.profile(order)
        if profile.destination and not self._services.settings.silent:
            row = outbox.reading_row(
                order.sender_id, profile, outbound, reading_id, order.person.id
            )
            self.queued.append(row)


_UNTIMED = {"random_glucose"}
_WAITS = "needs"
_TELLING_NOTICES = ("identity_conflict", "preliminary", "unmapped_results")


def _meaning(selection: Selection) -> list[str]:
    """What a reading says, in codes. A change to her record replaces it only if these change."""
    if (selected := selection.selected) is None:
        return []
    patient = selected.patient
    verdict = judge(situation_of(patient, selected.guideline))
    told = (notice["code"] for notice in patient.notices if notice["code"] in _TELLING_NOTICES)
    meaning = [verdict.finding, *sorted({*told, *_alerts(patient)})]
    if not selection.is_reported:
        meaning.append("unreported")
    if verdict.critical:
        meaning.append("critical")
    if patient.values.get("pregnant"):
        meaning.append("pregnant")
    if verdict.over_target:
        meaning.append("over_target")
    if patient.history.earlier_in_diabetes_range:
        meaning.append("confirmed")
    if verdict.needs:
        meaning += [_WAITS, *sorted({*verdict.needs, *verdict.possible})]
    return meaning


def _alerts(patient: Patient) -> set[str]:
    return {notice["code"] for notice in grave_notices(patient.notices)}


def _own_results(patient: Patient) -> set[str]:
    return (patient.values.keys() & RESULTS) - {one["field"] for one in patient.borrowed}


def _kind_of(order: Filed) -> _Kind:
    observed = order.submission.observations
    return frozenset((seen.field, seen.code) for seen in observed if seen.field in ANY_RESULT)


def _latest_of_each_kind(orders: list[Filed]) -> list[Filed]:
    """The kinds take turns, so that weeks of meter readings do not crowd out her tolerance test."""
    counts: Counter[_Kind] = Counter()
    turns = []
    for one in reversed(orders):
        if kind := _kind_of(one):
            counts[kind] += 1
            turns.append((counts[kind], one))
    return [one for _, one in sorted(turns, key=lambda turn: turn[0])]


def _read_again_at_most(record: Record) -> int:
    return max(min(READ_AGAIN_WORK // (size_of(record) or 1), MAX_READ_AGAIN), 1)


def _state_of(record: Record) -> tuple[int, str]:
    return len(record.filed), record.filed[-1].id if record.filed else ""
