"""An order's results as they stand, after every piece, correction and withdrawal so far."""

from dataclasses import dataclass, field
from datetime import date, datetime
from functools import lru_cache

from gravida.clinical.candidate import may_be_critical
from gravida.clinical.facts import END_TESTING, Fact, Facts
from gravida.clinical.loinc import ANY_RESULT
from gravida.clinical.observation import (
    CORRECTIONS,
    STANDING,
    WITHDRAWN,
    Condition,
    Observation,
    Person,
)
from gravida.interop.hl7.results import MAX_RESULTS, Heading, OrderReport, Result
from gravida.interop.hl7.wire import Segment

SOURCE = "hl7"
REVIEW = "review"
"""The origin of what a reviewer adds to an order."""
MAX_MESSAGES = 200
"""An order remembers this many of its latest messages."""

PASSED_OVER = "A result was passed over: a later message replaced it."
UNMATCHED = (
    "A correction or withdrawal fits none of the order's draws, so all of them still stand. "
    "Send it again with the time of its draw."
)

OF_ONE_ORDER = ANY_RESULT | {"ogtt_load", "insulin_2h"}
_AMENDING = (*CORRECTIONS, *WITHDRAWN)
_PENDING = ("preliminary", "registered", "unknown")


@dataclass(frozen=True)
class Stamp:
    """Places a message among the others of its order."""

    sent: float | None
    """MSH-7 in seconds, if it has one."""
    message_id: str
    """Ids rise in the order of arrival."""

    def sent_before(self, other: "Stamp") -> bool:
        if self.sent is None or other.sent is None or self.sent == other.sent:
            return self.arrived_before(other)
        return self.sent < other.sent

    def arrived_before(self, other: "Stamp") -> bool:
        return self.message_id < other.message_id


@dataclass
class Slot:
    """What stands for one code, sub-ID and time: several results, if one message gave several."""

    stamp: Stamp
    """Of the last message that changed it."""
    origin: str
    """The id of the message that gave its value."""
    results: list[Result]

    @property
    def status(self) -> str:
        return self.results[-1].observed.status

    def add(self, result: Result) -> None:
        """Another from the same message. The last of `results` gives the slot its status."""
        status, value = result.observed.status, result.observed.value
        if status in _PENDING or (status in WITHDRAWN and value not in (None, *self.values)):
            self.results.insert(0, result)
        elif status in _AMENDING and status != self.status:
            self.results = [*_restated(self.results, status), result]
        else:
            self.results += _restated([result], self.status) or [result]

    def repeats(self, other: "Slot") -> bool:
        """Whether only the message differs. Her record then keeps the order as it is."""
        mine, theirs = ([one.but(source="") for one in slot.results] for slot in (self, other))
        return mine == theirs

    @property
    def values(self) -> set[object]:
        return {one.observed.value for one in self.results}

    @property
    def times(self) -> set[datetime | None]:
        return {one.observed.time for one in self.results}

    def stands_beside(self, old: "Slot") -> bool:
        """Whether it is a repeat test, and not a new version of the old one."""
        is_late = _is_out_of_date(self, old)
        if (
            self.results[-1].observed.field not in ANY_RESULT
            or self.status not in ("final", "preliminary")
            or old.status not in (("final",) if is_late else STANDING)
            or self.values == old.values
        ):
            return False
        if self.times.isdisjoint(old.times) and None not in self.times | old.times:
            return True
        # Only a correction or a withdrawal takes back a critical value.
        loser, winner = (self, old) if is_late else (old, self)
        lost = (one.observed for one in loser.results if one.observed.value not in winner.values)
        return self.status == "final" and any(map(may_be_critical, lost))

    def left_by(self, other: "Slot") -> list["Slot"]:
        """The rest of its results, if the other withdraws only some of them by their values."""
        if other.status not in WITHDRAWN or not other.values < self.values:
            return []
        rest = [one for one in self.results if one.observed.value not in other.values]
        return [Slot(self.stamp, self.origin, rest)]

    def with_status(self, status: str, stamp: Stamp) -> "Slot":
        return Slot(stamp, self.origin, [one.but(status=status) for one in self.results])


@dataclass
class Order:
    id: str
    sender_id: str
    number_key: str
    person: Person
    heading: Heading
    stamp: Stamp
    """Of the message that gave its heading."""
    day: date
    """The day of its first message, for results that have no time."""
    caller_id: str
    """Empty once more than one caller has sent part of it."""
    collected: datetime | None = None
    slots: list[Slot] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    cancelled: dict[str, str] = field(default_factory=dict)
    """For each cancelled panel, the message that said so. A held result may be read after it."""
    moved: str = ""
    """The message that last gave the order to another patient."""
    corrected_at: float | None = None
    """MSH-7 of the correction that gave it to this patient. Its original may yet name another."""
    partly_read: list[str] = field(default_factory=list)
    """The messages in which it has results whose codes or units are not mapped."""
    deleted: dict[str, str] = field(default_factory=dict)
    """For each diagnosis that it has lost, the message that deleted it."""
    record_id: str | None = None
    """The record that it was filed in, for erasure."""
    meaning: list[str] = field(default_factory=list)
    """What its present reading says, in codes. Empty if it has none."""
    read_since: str = ""
    """The oldest submission in her record when that reading was made."""
    was_reported_to_client: bool = False
    """It has had a reading from what its `client` alone sent, so that client can be told of a
    withdrawal. The reading of her whole record may come and go with what others send."""

    def take_heading(self, person: Person, report: OrderReport, stamp: Stamp) -> None:
        is_older = stamp.sent_before(self.stamp)
        if is_older and not (corrects(report) and self.stamp.arrived_before(stamp)):
            return
        if self.person.conditions and not person.conditions:
            # A later piece or a correction often has no DG1. What would end her tests needs one.
            kept = (one for one in self.person.conditions if one.kind not in END_TESTING)
            person = person._replace(conditions=tuple(kept))
        if person != self.person and _without_sources(person) != _without_sources(self.person):
            self.person = person
        self.heading, self.stamp = report.heading, stamp
        self.collected = report.collected or self.collected

    def take(self, report: OrderReport, stamp: Stamp) -> set[str]:
        """Apply a report. Returns what to tell its sender.

        A message that is read again, under other mappings, first loses what it gave before.
        """
        id = stamp.message_id
        self.slots = [one for one in self.slots if one.origin != id]
        self.messages = [*_without(self.messages, id), id][-MAX_MESSAGES:]
        self.partly_read = _without(self.partly_read, id) + [id] * report.partly_read
        incoming: dict[tuple[str, str, datetime | None], Slot] = {}
        known = {one.results[0].sent_as for one in self.slots} if report.mentions else ()
        for result in (*report.results, *(one for one in report.mentions if one.sent_as in known)):
            if (key := (result.code, result.sub_id, result.observed.time)) in incoming:
                incoming[key].add(result)
            else:
                incoming[key] = Slot(stamp, id, [result])
        notes = {note for slot in incoming.values() if (note := self._put(slot, report))}
        for panel in report.cancelled:
            self.cancelled[panel] = max(id, self.cancelled.get(panel, ""))
        if self.moved or self.cancelled:
            self._apply_cancellations()
        return notes

    def delete(self, facts: Facts, message_id: str) -> None:
        self.deleted |= dict.fromkeys(map(_label, facts), message_id)
        self.forget(facts)

    def has_lost(self, fact: Fact, since: str) -> bool:
        """Whether a diagnosis was deleted after the message with this id."""
        return since < self.deleted.get(_label(fact), "")

    def forget(self, facts: Facts) -> None:
        """Diagnoses that came with it, and have been deleted."""
        kept = tuple(one for one in self.person.conditions if one not in facts)
        self.person = self.person._replace(conditions=kept)
        self.slots = [one for one in self.slots if one.results[0].observed not in facts]

    def give_to(self, other: "Order", stamp: Stamp, same_person: bool) -> None:
        """Its patient or her number has changed. What described another patient stays behind."""
        tests = [one for one in self.slots if one.results[0].observed.field in OF_ONE_ORDER]
        other.slots, other.moved = list(self.slots) if same_person else tests, ""
        other.caller_id = self.caller_id
        self.moved = stamp.message_id
        self._apply_cancellations()

    def has_corrected(self, stamp: Stamp) -> bool:
        """Whether a message was sent before the correction that gave it to this patient."""
        if self.corrected_at is None or stamp.sent is None:
            return False
        return stamp.sent <= self.corrected_at and stamp.message_id != self.stamp.message_id

    def _apply_cancellations(self) -> None:
        for place, slot in enumerate(self.slots):
            by = max(self.moved, self.cancelled.get(slot.results[0].panel, ""))
            if slot.stamp.message_id < by:
                self.slots[place] = slot.with_status("cancelled", Stamp(slot.stamp.sent, by))

    def _put(self, new: Slot, report: OrderReport) -> str | None:
        places = self._places_of(new, report)
        may_add = not report.corrected and len(self.slots) < MAX_RESULTS
        if not places or (may_add and any(new.stands_beside(self.slots[n]) for n in places)):
            self.slots.append(new)
            return UNMATCHED if places is None else None
        *others, place = places
        old = self.slots[place]
        if new.results[-1].confirms:
            if old.status == "preliminary":
                self.slots[place] = old.with_status("final", new.stamp)
        elif _is_out_of_date(new, old):
            self.slots += new.left_by(old)
            return PASSED_OVER
        elif new.status not in _PENDING or old.status not in STANDING:
            if new.repeats(old):
                new.results = old.results
            left = [rest for n in places for rest in self.slots[n].left_by(new)]
            self.slots[place] = new
            if _amends(new, report):
                self.slots = [one for n, one in enumerate(self.slots) if n not in others] + left
        return None

    def _places_of(self, new: Slot, report: OrderReport) -> list[int] | None:
        """The earlier results that it may be a version of. None if a guess could lose a draw."""
        result = new.results[-1]
        by_sub_id: dict[str, dict[int, Slot]] = {}
        times: set[datetime | None] = set()
        for place, slot in enumerate(self.slots):
            known = slot.results[0]
            # A code that is mapped between two messages still names the same result.
            is_same_code = known.code == result.code or known.sent_as == result.sent_as != ""
            if is_same_code and known.sub_id == result.sub_id:
                times |= slot.times
            if is_same_code and slot.origin != new.origin:
                by_sub_id.setdefault(known.sub_id, {})[place] = slot
        found = by_sub_id.get(result.sub_id, {})
        # A correction still finds the only result of its code if just one of them has a sub-ID.
        if len(by_sub_id) == 1 and (new.status in _AMENDING or result.confirms):
            [(sub_id, only)] = by_sub_id.items()
            found = found if sub_id and result.sub_id else only
        # Of several draws, it is about those of its time, or else the last.
        places = [n for n, one in found.items() if one.times & new.times]
        if found and not places and _amends(new, report):
            places = [n for n, one in found.items() if new.values <= one.values]
            if not places and len(times.union(*(one.times for one in found.values()))) > 1:
                return None
        places = places or [*found][-1:]
        # Any but a correction names one of those by repeating its value.
        named = [n for n in places if found[n].values == new.values or found[n].left_by(new)]
        return named if named and new.status not in CORRECTIONS else places

    @property
    def stands(self) -> bool:
        """Whether it has a result that has not been withdrawn."""
        return any(one.status not in WITHDRAWN and one.origin != REVIEW for one in self.slots)

    @property
    def observations(self) -> list[Observation]:
        return [result.observed for slot in self.slots for result in slot.results]

    @property
    def tested_at(self) -> datetime | None:
        """When its last specimen was taken."""
        tests = [one for one in self.observations if one.field in ANY_RESULT]
        standing = [one for one in tests if one.status in (*STANDING, "preliminary")] or tests
        return max((one.time for one in standing if one.time), default=None)

    @property
    def tested_on(self) -> date:
        return at.date() if (at := self.tested_at) else self.day

    def content(self, with_pending: bool) -> tuple[object, ...]:
        """All that its reading shows of it. Sending the same again leaves this as it is."""
        used = (*STANDING, *_PENDING) if with_pending else STANDING
        values = {
            (one.field, one.value, one.unit, one.comparator, one.time, one.load, one.critical)
            for one in self.observations
            if one.status in used and (one.value is not None or one.problem or one.critical)
        }
        return _who(self.heading), values

    def add_from_review(self, observed: Observation) -> None:
        """What a reviewer knows of her pregnancy. It replaces what one said before."""
        slot = Slot(Stamp(None, max(self.messages)), REVIEW, [Result(REVIEW, "", "", observed)])
        self.slots = [*(one for one in self.slots if one.origin != REVIEW), slot]


def _label(fact: Fact) -> str:
    return f"{fact.code} {fact.onset if isinstance(fact, Condition) else fact.time}"


def is_test(heading: Heading) -> bool:
    return _processing_id(heading.msh) != "P"


@lru_cache(maxsize=256)
def _processing_id(msh: str) -> str:
    return Segment(msh).text(11)


def _who(heading: Heading) -> tuple[str, ...]:
    pid = Segment(heading.pid)
    return pid.text(5), pid.text(5, 2), pid.text(7)[:8], pid.text(8)


def _without_sources(person: Person) -> Person:
    return person._replace(conditions=tuple(one._replace(source="") for one in person.conditions))


def _without(ids: list[str], id: str) -> list[str]:
    return [one for one in ids if one != id]


def _restated(results: list[Result], beside: str) -> list[Result]:
    """A final critical value that comes with a correction is another draw, and just as current."""
    final = (one for one in results if one.observed.status == "final" and beside in CORRECTIONS)
    return [one.but(status=beside) for one in final if may_be_critical(one.observed)]


def _amends(new: Slot, report: OrderReport) -> bool:
    return new.status in _AMENDING or (report.corrected and new.status == "final")


def _is_out_of_date(new: Slot, old: Slot) -> bool:
    """Messages overtake each other, and clocks go back: a correction outranks what it corrects."""
    earlier = new.stamp.sent_before(old.stamp)
    if new.status in _AMENDING and old.status not in _AMENDING:
        return earlier and new.stamp.arrived_before(old.stamp)
    if new.status == "final" and old.status in CORRECTIONS:
        return earlier or new.stamp.sent == old.stamp.sent
    return earlier and (old.status not in _PENDING or new.status in _PENDING)


def corrects(report: OrderReport) -> bool:
    return report.corrected or any(one.observed.status in CORRECTIONS for one in report.results)
