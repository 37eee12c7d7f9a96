"""What a message of results says: its patients, their orders, and what Gravida reads in them."""

import hashlib
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

from gravida.clinical import loinc, unread
from gravida.clinical.candidate import may_be_critical, meets
from gravida.clinical.diagnosis_codes import read_diagnosis, without_repeated_ends
from gravida.clinical.facts import Denial, Fact, Facts
from gravida.clinical.fields import GLUCOSE, RESULTS
from gravida.clinical.guidelines import DIABETES
from gravida.clinical.observation import Condition, Observation, Person
from gravida.interop.hl7.codes import Codebook, Meaning, Unread, as_name, described, read_value
from gravida.interop.hl7.groups import OrderGroup, PatientGroup, read_groups
from gravida.interop.hl7.person import (
    denied_by,
    is_deleted,
    name_of,
    read_dg1,
    read_ethnicity,
    read_person,
)
from gravida.interop.hl7.wire import (
    MAX_FIELD,
    Message,
    MessageRefused,
    Segment,
    echo,
    part,
    read_time,
)

MAX_RESULTS = 200
"""Of the results that Gravida reads, the most for one patient in a message, or in one order."""
MAX_MESSAGE_RESULTS = 2000
MAX_ORDERS = 50
"""Of orders with such results, the most for one patient in a message."""
MAX_MESSAGE_ORDERS = 200
"""A message is stored whole in one transaction, for which other callers wait."""
MAX_PATIENTS = 200
MAX_DIAGNOSES = 50

_STATUSES = {
    **dict.fromkeys("FUV", "final"),
    "C": "corrected",
    **dict.fromkeys("AB", "amended"),
    **dict.fromkeys("PRS", "preliminary"),
    **dict.fromkeys("DW", "entered-in-error"),
    "X": "cancelled",
    **dict.fromkeys("INO", "registered"),
}
_CANCELLED = ("CA", "OC", "CR")
_AMENDING = ("corrected", "amended", "entered-in-error")


@dataclass
class Result:
    code: str
    sub_id: str
    panel: str
    observed: Observation
    confirms: bool = False
    """Status U or V: the value sent earlier is now final."""
    sent_as: str = ""
    """OBX-3 as it came. Unlike `code`, it does not change with the sender's mappings."""

    def but(self, **changes: Any) -> "Result":
        """A copy, with these members of its observation changed."""
        return replace(self, observed=self.observed._replace(**changes))


class Heading(NamedTuple):
    """The segments that a reading answers, cut down to the fields that it repeats."""

    msh: str
    pid: str
    obr: str


@dataclass(slots=True)
class OrderReport:
    """What one message says of one order."""

    order_id: str
    number: str
    number_key: str
    """Names the order whoever its patient is. It has the day, as laboratories reuse numbers."""
    heading: Heading
    results: list[Result] = field(default_factory=list)
    mentions: list[Result] = field(default_factory=list)
    """Unmapped results that count only as new versions of ones that the order has."""
    cancelled: list[str] = field(default_factory=list)
    """The panels, by OBR-4, that the laboratory has cancelled."""
    partly_read: bool = False
    corrected: bool = False
    """OBR-25 says that the report corrects an earlier one."""
    collected: datetime | None = None


class Deletion(NamedTuple):
    """What a DG1 said before it was deleted."""

    fact: Fact
    is_dated: bool


@dataclass(slots=True)
class Subject:
    pid: Segment
    place: int
    """Which PID of the message this is, from 1. Results before any PID have 0."""
    person: Person
    identity: str
    """Who she is, in a form that no setting changes."""
    reports: dict[str, OrderReport] = field(default_factory=dict)
    observed: list[Observation] = field(default_factory=list)
    """What her diagnoses give, where no order has results to go with it."""
    deletions: list[Deletion] = field(default_factory=list)
    denied: list[Denial] = field(default_factory=list)
    """By DG1-20. The source of each is the start of those that it denies."""
    order_count: int = 0
    result_count: int = 0


@dataclass(slots=True)
class _Group:
    """An OBR, with what holds for each OBX that follows it."""

    subject: Subject
    orc: Segment
    obr: Segment
    panel: str
    load: int | None
    time: datetime | None
    cancelled: bool
    report: OrderReport | None = None
    has_unmapped: bool = False
    mentions: list[Result] = field(default_factory=list)
    """Results that are not used, and are no reason for a reading of their own."""


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def is_diagnosis_from(source: str | None, sender_id: str) -> bool:
    return source is not None and source.startswith("DG1") and source.endswith(sender_id)


class Oru:
    """Reads a message by its sender's profile. Raises `MessageRefused` if it makes no sense."""

    def __init__(
        self, message: Message, sender_id: str, codebook: Codebook, zone: tzinfo = UTC
    ) -> None:
        """A time with no offset takes that of MSH-7, or else is in `zone`."""
        self.subjects: list[Subject] = []
        self.unread: list[Unread] = []
        self.sent = read_time(message.header.text(7), zone)
        self.is_test = message.processing_id != "P"
        self._message, self._sender_id = message, sender_id
        self._codebook, self._profile = codebook, codebook.profile
        self._control_id = as_name(message.control_id)
        self._zone: tzinfo = (self.sent and self.sent.tzinfo) or zone
        self._times: dict[str, datetime | None] = {"": None}
        self._result_count = self._order_count = 0
        specimen_first = message.type == "OUL" and message.event != "R21"
        patients = read_groups(message.segments(self._profile.charset), specimen_first)
        _within(len(patients), MAX_PATIENTS, "patients")
        for patient in patients:
            self._read_patient(patient)
        if message.type == "ADT":
            if not any(subject.person.id for subject in self.subjects):
                raise MessageRefused(
                    101, "The message has no PID-3 to say whom it is about.", "PID", 3
                )
        elif not any(subject.order_count for subject in self.subjects):
            raise MessageRefused(
                100, "The message has no OBR segment, so it reports no order.", "OBR"
            )
        self.order_ids = [id for subject in self.subjects for id in subject.reports]

    def _time(self, text: str) -> datetime | None:
        """The results of a message share few times."""
        if text not in self._times:
            self._times[text] = read_time(text, self._zone)
        return self._times[text]

    def _read_patient(self, patient: PatientGroup) -> None:
        person, identity = read_person(patient.pid, patient.place, self._profile.patient_authority)
        if person.died is False and self._message.type != "ADT":
            person = person._replace(died=None)  # A laboratory may not have heard of her death.
        subject = Subject(patient.pid, patient.place, person, identity)
        self.subjects.append(subject)
        groups = [self._read_order(subject, order) for order in patient.orders]
        read = sum(bool(one.results or one.cancelled) for one in subject.reports.values())
        _within(read, MAX_ORDERS, "orders for one patient")
        self._order_count += read
        _within(self._order_count, MAX_MESSAGE_ORDERS, "orders")
        for order, group in zip(patient.orders, groups, strict=True):
            fasted = order.fasted() if group.report and group.report.results else None
            if group.report and fasted is False:
                _read_as(group.report, group.panel, "fasting_glucose", "random_glucose")
            elif group.report and fasted and not group.load and not order.is_timed():
                # The draws of a tolerance test can share one untimed code.
                results = (one for report in subject.reports.values() for one in report.results)
                if sum(one.observed.field in GLUCOSE for one in results) == 1:
                    _read_as(group.report, group.panel, "random_glucose", "fasting_glucose")
        self._read_context(subject, patient, groups)

    def _read_order(self, subject: Subject, order: OrderGroup) -> _Group:
        orc, obr = order.orc, order.obr
        subject.order_count += bool(obr[0])
        cancelled = obr[25] == "X" or orc[1] in _CANCELLED or orc[5] == "CA"
        time = self._time(obr.text(7) or order.spm.text(17).partition("&")[0])
        group = _Group(subject, orc, obr, *self._codebook.panel(obr[4]), time, cancelled)
        if cancelled:
            self._report(group).cancelled.append(group.panel)
        for place, obx, of_specimen in order.results:
            meaning, lacking = self._codebook.look_up(obx[3], obx[6])
            if meaning and (meaning.field in RESULTS or not of_specimen):
                self._read_result(group, obx, place, meaning, lacking)
            elif lacking and not meaning:
                told = self._read_unmapped(group, obx, place, lacking, order.specimen())
                if told or not of_specimen:
                    self.unread.append(lacking)
                    group.has_unmapped = True
        if group.report:
            group.report.results += group.mentions[: max(MAX_RESULTS - subject.result_count, 0)]
        else:
            self._report(group).mentions += group.mentions
        # Even with nothing to read, it may hold back or correct an order that is already known.
        report = group.report or self._report(group)
        report.partly_read |= group.has_unmapped and self._profile.hold_unmapped
        report.corrected |= obr[25] == "C"
        return group

    def _read_context(self, subject: Subject, patient: PatientGroup, groups: list[_Group]) -> None:
        """Her diagnoses and her ethnicity."""
        time = next((group.time for group in groups if group.time), self.sent)
        day = time.date() if time else None
        has_results = any(report.results for report in subject.reports.values())
        facts: Facts = []
        for place, dg1 in enumerate(patient.diagnoses[:MAX_DIAGNOSES], 1):
            if name := name_of(dg1, patient.visit()):
                subject.denied += denied_by(dg1, name, self._codebook.own_codes)
            start = name or f"DG1 {place} of message "
            source = f"{start}{self._control_id} from {self._sender_id}"
            diagnosis = read_dg1(dg1, source, day)
            for fact in read_diagnosis(diagnosis, self._codebook.own_codes):
                if is_deleted(dg1):
                    subject.deletions.append(Deletion(fact, diagnosis.of_visit))
                elif has_results or isinstance(fact, Condition):
                    facts.append(fact)
                elif diagnosis.of_visit:
                    subject.observed.append(fact)
                else:  # A visit may be coded weeks later, so an undated week dates nothing.
                    facts.append(Condition("pregnancy", True, day, None, fact.code, source, True))
        if ethnicity := read_ethnicity(patient.pid):
            source = f"PID of message {self._control_id}"
            facts.append(Observation("ethnicity", ethnicity, time=time, source=source))
        if not facts:
            return
        if conditions := [fact for fact in facts if isinstance(fact, Condition)]:
            subject.person = subject.person._replace(conditions=without_repeated_ends(conditions))
        observed = {fact.field: fact for fact in facts if isinstance(fact, Observation)}
        for report in subject.reports.values():
            if report.results:
                panel = report.results[0].panel
                report.results += [Result(name, "", panel, one) for name, one in observed.items()]

    def _report(self, group: _Group) -> OrderReport:
        subject, orc, obr, header = group.subject, group.orc, group.obr, self._message.header
        kind, number = _order_number(orc, obr, self._profile.order_number)
        if kind == "filler":
            key = number
        elif number:  # A standing order keeps its placer's number from one visit to the next.
            key = f"{number}|{obr.text(7)[:8]}"
        elif obr.text(7) and subject.person.id:
            key = f"|{obr.text(4)}|{obr.text(7)}"
        else:
            key = f"||{header[7]}|{header[10]}|{subject.place}|{subject.order_count}"
        feed = self._sender_id, self._message.processing_id
        id = digest(*feed, subject.identity, kind, key)
        if id not in subject.reports:
            obr[2:4] = obr[2] or orc[2], obr[3] or orc[3]
            heading = Heading(
                _keep("MSH|^~\\&|{3}|{4}|{5}|{6}|||||{11}|{12}", header),
                _keep("PID||{2}|{3}|{4}|{5}||{7}|{8}||||||||||{18}", subject.pid)
                if subject.place
                else "",
                _keep("OBR||{2}|{3}||||{7}|||||||||{16}", obr),
            )
            number = as_name(number) or id
            number_key = digest(*feed, number, obr.text(7)[:8])
            subject.reports[id] = OrderReport(id, number, number_key, heading, collected=group.time)
        group.report = subject.reports[id]
        return group.report

    def _read_result(
        self, group: _Group, obx: Segment, place: int, meaning: Meaning, lacking: Unread | None
    ) -> None:
        result = self._result(group, obx, place, meaning)
        if (
            lacking
            and result.observed.value is not None
            and result.observed.unit == (meaning.unit or None)
        ):
            self.unread.append(lacking)
            group.has_unmapped = True
        self._add(group, result)

    def _read_unmapped(
        self, group: _Group, obx: Segment, place: int, lacking: Unread, specimen: str
    ) -> bool:
        """Keep a result that may be a glucose, to be named. Returns whether it may be one."""
        code, name = described(obx[3])
        flagged = _is_critical(obx, loinc.UNKNOWN_TEST)
        kind = unread.unread_kind(code, name, lacking.unit, specimen, flagged)
        amends = _STATUSES.get(obx.text(11).upper()) in _AMENDING
        if kind is None and amends:  # It may take back a flag that was all that spoke for it.
            kind = unread.unread_kind(code, name, lacking.unit, specimen, True)
        if kind is None or (unread.is_dipstick(obx.text(5)) and not flagged):
            return False
        result = self._result(
            group, obx, place, Meaning(lacking.code, kind, lacking.unit, None, code)
        )
        result = result.but(problem=unread.why_unread(code), name=lacking.text or lacking.code)
        seen = result.observed
        if amends or may_be_critical(seen) or meets(seen, DIABETES.get(loinc.measured_as(kind))):
            self._add(group, result)
        else:
            group.mentions.append(result)
        return True

    def _add(self, group: _Group, result: Result) -> None:
        group.subject.result_count += 1
        self._result_count += 1
        _within(group.subject.result_count, MAX_RESULTS, "results for one patient")
        _within(self._result_count, MAX_MESSAGE_RESULTS, "results")
        (group.report or self._report(group)).results.append(result)

    def _result(self, group: _Group, obx: Segment, place: int, meaning: Meaning) -> Result:
        value = read_value(obx, meaning.field, meaning.unit)
        letter, sent = obx.text(11).upper(), obx[5].strip()
        status = _STATUSES.get(letter, "unknown")
        if sent == '""':
            status = "entered-in-error"
        elif group.cancelled:
            status = "cancelled"
        elif status == "final" and not sent:
            status = "registered"
        # Some laboratories put the time of the result in OBX-14. Collection is never later.
        time = self._time(obx.text(14))
        observed = Observation(
            meaning.field,
            value.value,
            value.unit or None,
            value.comparator,
            min(time, group.time) if time and group.time else time or group.time,
            status,
            None
            if meaning.field in loinc.NEVER_USED
            else (group.report or self._report(group)).number,
            meaning.loinc,
            meaning.load or group.load,
            f"OBX {place} ({meaning.code}) of message {self._control_id}",
            value.problem,
            critical=_is_critical(obx, meaning.field),
        )
        confirms = letter in ("U", "V") and status == "registered"
        sub_id, sent_as = as_name(obx.text(4)), as_name(obx[3])
        return Result(meaning.code, sub_id, group.panel, observed, confirms, sent_as)


def _is_critical(obx: Segment, name: str) -> bool:
    if obx[8] in ("", "N") and obx[5][-1:].isdigit():
        return False
    flags = [part(flag, n) for flag in obx[8].split("~", 5) for n in (1, 2)]
    return unread.is_critical(flags, obx.text(5), name)


def _read_as(report: OrderReport, panel: str, coded: str, meant: str) -> None:
    for place, result in enumerate(report.results):
        if (result.panel, result.observed.field) == (panel, coded):
            report.results[place] = result.but(field=meant)


def _within(count: int, limit: int, what: str) -> None:
    if count > limit:
        text = f"Of what Gravida reads, the message is over the limit of {limit} {what}: split it."
        raise MessageRefused(207, text)


def _keep(template: str, segment: Segment) -> str:
    if len(kept := template.format(*segment)) > MAX_FIELD:
        kept = template.format(*(field[:MAX_FIELD] for field in segment))
    return echo(kept)


def _order_number(orc: Segment, obr: Segment, wanted: str) -> tuple[str, str]:
    numbers = {
        "filler": obr[3] if obr.text(3) else orc[3],
        "placer": obr[2] if obr.text(2) else orc[2],
        "group": orc[4],
    }
    for kind in (wanted, "filler", "placer"):
        if number := part(numbers[kind]):
            return kind, f"{number}^{part(numbers[kind], 2)}".rstrip("^")
    return "", ""
