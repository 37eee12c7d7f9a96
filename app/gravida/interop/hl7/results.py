"""What an ORU says: its patients, their orders, and the results that Gravida reads."""

import hashlib
import re
from calendar import monthrange
from dataclasses import dataclass, field
from datetime import UTC, date, tzinfo
from decimal import Decimal
from typing import Literal, NamedTuple

from gravida.clinical import loinc
from gravida.clinical.fields import FIELDS
from gravida.clinical.patient import check_value, weeks_from_text
from gravida.errors import Invalid
from gravida.interop.hl7.profile import (
    DATES,
    FRACTION,
    IGNORE,
    CodeMapping,
    Profile,
    is_unit_of,
    measure_of,
)
from gravida.interop.hl7.wire import Message, Refusal, Segment, echo, part, read_time
from gravida.interop.observed import Observed, Person

MAX_RESULTS = 200
"""Of the results that Gravida reads, the most for one patient in a message, or in one order."""
MAX_NAME = 200

_LOINC_SYSTEMS = ("LN", "LOINC", "2.16.840.1.113883.6.1", "HTTP://LOINC.ORG")
_STATUSES = {
    "F": "final",
    "U": "final",
    "C": "corrected",
    "A": "amended",
    **dict.fromkeys("PRS", "preliminary"),
    **dict.fromkeys("DW", "entered-in-error"),
    "X": "cancelled",
    **dict.fromkeys("INO", "registered"),
}
_CANCELLED = ("CA", "OC", "CR")
_FLAGS = {"Y": True, "YES": True, "TRUE": True, "N": False, "NO": False, "FALSE": False}
_SEXES: dict[str, Literal["female", "male"]] = {"F": "female", "M": "male"}
# A comma before three digits could mark thousands, so it is not read as a point.
_NUMBER = re.compile(
    r"(<=|>=|<|>|=)?\s*([+-]?(?:\d{1,15}(?:\.\d{0,20}|,\d\d?)?|\.\d{1,20}))", re.ASCII
)
_NO_SEGMENT = Segment("")


class Result(NamedTuple):
    code: str
    sub_id: str
    panel: str
    observed: Observed
    confirms: bool = False
    """Status U: the value sent earlier is now final."""


class Heading(NamedTuple):
    """The segments that a reading answers, cut down to the fields that it repeats."""

    msh: str
    pid: str
    obr: str


@dataclass(slots=True)
class Report:
    """What one message says of one order."""

    order_id: str
    number: str
    heading: Heading
    results: list[Result] = field(default_factory=list)
    cancelled: list[str] = field(default_factory=list)
    """The panels, by OBR-4, that the laboratory has cancelled."""


@dataclass(slots=True)
class Subject:
    pid: Segment
    place: int
    """Which PID of the message this is, from 1. Results before any PID have 0."""
    person: Person
    identity: str
    """Who she is, in a form that no setting changes."""
    reports: dict[str, Report] = field(default_factory=dict)
    order_count: int = 0
    result_count: int = 0


class Unread(NamedTuple):
    """A result that a change to the sender's profile could make readable."""

    code: str
    text: str
    unit: str
    problem: Literal["code", "unit"]


def digest(*parts: str | bytes) -> str:
    joined = b"\0".join(one if isinstance(one, bytes) else one.encode() for one in parts)
    return hashlib.sha256(joined).hexdigest()[:32]


class Oru:
    """Reads a message as its sender's profile says to. Raises `Refusal` if it makes no sense."""

    def __init__(self, message: Message, sender_id: str, profile: Profile) -> None:
        self.subjects: list[Subject] = []
        self.unread: list[Unread] = []
        self.sent = read_time(message.header.text(7))
        self._header, self._sender_id, self._profile = message.header, sender_id, profile
        self._zone: tzinfo = (self.sent and self.sent.tzinfo) or UTC
        self._read(message.segments(profile.charset))

    def _read(self, lines: list[str]) -> None:
        subject, orc, obr = None, _NO_SEGMENT, None
        next_orc, results, of_specimen = _NO_SEGMENT, 0, False
        for line in lines:
            name = line[:3] if line[3:4] in ("|", "") else ""
            if name == "OBX":
                results += 1
                if subject is None or (obr is None and not subject.place):
                    raise Refusal(100, "An OBX comes before any PID or OBR.", "OBX", 0, results)
                if not of_specimen:
                    self._read_result(subject, orc, obr or _NO_SEGMENT, line, results)
            elif name == "PID":
                subject = self._add_subject(Segment(line), subject.place + 1 if subject else 1)
                orc, next_orc, obr, of_specimen = _NO_SEGMENT, _NO_SEGMENT, None, False
            elif name == "ORC":
                next_orc = Segment(line)
            elif name == "OBR":
                subject = subject or self._add_subject(_NO_SEGMENT, 0)
                orc, next_orc, obr, of_specimen = next_orc, _NO_SEGMENT, Segment(line), False
                subject.order_count += 1
                if _is_cancelled(orc, obr):
                    self._report(subject, orc, obr).cancelled.append(_name(obr.text(4)))
            elif name == "SPM":
                of_specimen = True
        if not any(subject.order_count for subject in self.subjects):
            raise Refusal(100, "The message has no OBR segment, so it reports no order.", "OBR")

    def _add_subject(self, pid: Segment, place: int) -> Subject:
        identity, patient_id = _identify(pid, self._profile.patient_authority)
        try:
            if patient_id:
                check_value("patient_id", patient_id)
        except Invalid as error:
            raise Refusal(102, f"In PID-3, the {error}", "PID", 3, place) from None
        born, exact = _birth_date(pid.text(7))
        person = Person(patient_id or None, _SEXES.get(pid.text(8).upper()), born, (), exact)
        self.subjects.append(Subject(pid, place, person, identity or f"|{pid[5]}|{pid[7]}"))
        return self.subjects[-1]

    def _report(self, subject: Subject, orc: Segment, obr: Segment) -> Report:
        kind, number = _order_number(orc, obr, self._profile.order_number)
        if kind == "filler":
            key = number
        elif number:  # A standing order keeps its placer's number from one visit to the next.
            key = f"{number}|{obr.text(7)[:8]}"
        elif obr.text(7) and subject.person.id:
            key = f"|{obr.text(4)}|{obr.text(7)}"
        else:
            key = f"||{self._header[7]}|{self._header[10]}|{subject.place}|{subject.order_count}"
        header, pid = self._header, subject.pid
        id = digest(self._sender_id, header.text(11), subject.identity, kind, key)
        if id not in subject.reports:
            fields = {2: obr[2] or orc[2], 3: obr[3] or orc[3], 7: obr[7], 16: obr[16]}
            heading = Heading(
                "MSH|^~\\&|" + _keep(header, 3, (3, 4, 5, 6, 11, 12)),
                "PID|" + _keep(pid, 1, (2, 3, 4, 5, 7, 8, 18)) if subject.place else "",
                "OBR|" + "|".join(echo(fields.get(n, "")[:1000]) for n in range(1, 17)),
            )
            subject.reports[id] = Report(id, _name(number) or id, heading)
        return subject.reports[id]

    def _read_result(
        self, subject: Subject, orc: Segment, obr: Segment, line: str, place: int
    ) -> None:
        obx, profile = Segment(line), self._profile
        code, meaning, loinc_code = _meaning(obx, profile)
        if meaning is None:
            if obx[3].strip("^ ") and loinc_code not in loinc.LOOK_ALIKES:
                self._note_unread(obx, "code")
            return
        if meaning.field == IGNORE:
            return
        subject.result_count += 1
        if subject.result_count > MAX_RESULTS:
            text = f"One patient has over the limit of {MAX_RESULTS} results that Gravida reads."
            raise Refusal(207, text, "OBX", 0, place)
        unit = _unit(obx, meaning, profile)
        value, comparator, unit = _value(obx, meaning.field, unit)
        if value is not None and measure_of(meaning.field) and not is_unit_of(meaning.field, unit):
            self._note_unread(obx, "unit")
        letter = obx.text(11).upper()
        status = _STATUSES.get(letter, "unknown")
        if obx[5].strip() == '""':
            status = "entered-in-error"
        elif _is_cancelled(orc, obr):
            status = "cancelled"
        elif status == "final" and not obx[5].strip():
            status = "registered"
        # Some laboratories put the time of the result in OBX-14. Collection is never later.
        times = (read_time(obr.text(7), self._zone), read_time(obx.text(14), self._zone))
        report, panel = self._report(subject, orc, obr), _name(obr.text(4))
        observed = Observed(
            meaning.field,
            value,
            _name(unit) or None,
            comparator,
            min(filter(None, times), default=None),
            status,
            report.number,
            loinc_code,
            meaning.load or profile.order_loads.get(panel) or _panel_load(obr),
            f"OBX {place} ({_name(code)}) of message {_name(self._header.text(10))}",
            "its value cannot be read" if value is None and obx[5].strip() else None,
        )
        confirms = letter == "U" and status == "registered"
        report.results.append(Result(code, _name(obx.text(4)), panel, observed, confirms))

    def _note_unread(self, obx: Segment, problem: Literal["code", "unit"]) -> None:
        code, unit = obx.text(3) or obx.text(3, 4), obx.text(6) or obx.text(6, 2)
        self.unread.append(Unread(_name(code), _name(obx.text(3, 2)), _name(unit), problem))


def _name(text: str) -> str:
    return echo(text)[:MAX_NAME]


def _keep(segment: Segment, first: int, kept: tuple[int, ...]) -> str:
    numbers = range(first, kept[-1] + 1)
    return "|".join([echo(segment[n][:1000]) if n in kept else "" for n in numbers])


def _is_cancelled(orc: Segment, obr: Segment) -> bool:
    return obr[25] == "X" or orc[1] in _CANCELLED or orc[5] == "CA"


def _identify(pid: Segment, own_authority: str | None) -> tuple[str, str]:
    """Her record number with its authority, and the id under which she is logged."""
    repeats = (one for n in (3, 2, 4) if pid[n] for one in pid[n].split("~", 20) if part(one))
    found = []
    for one in repeats:
        authority = next(filter(None, part(one, 4).split("&")), "")
        rank = {"MR": 0, "SS": 2}.get(part(one, 5), 1)
        found.append((rank, part(one), authority))
    if not found:
        return "", ""
    found.sort(key=lambda one: one[0])
    _, number, authority = found[0]
    identity = f"{number}^^^{authority}" if authority else number
    own = (number for _, number, authority in found if authority == own_authority)
    return identity, next(own, identity)


def _birth_date(text: str) -> tuple[date | None, bool]:
    born = read_time(text[:8])
    if born is None or len(text) >= 8:
        return born and born.date(), True
    month = born.month if len(text) == 6 else 12
    return date(born.year, month, monthrange(born.year, month)[1]), False


def _order_number(orc: Segment, obr: Segment, wanted: str) -> tuple[str, str]:
    numbers = {
        "filler": obr[3] if obr.text(3) else orc[3],
        "placer": obr[2] if obr.text(2) else orc[2],
        "group": orc[4],
    }
    for kind in (wanted, "filler", "placer"):
        if part(numbers[kind]):
            return kind, f"{part(numbers[kind])}^{part(numbers[kind], 2)}".rstrip("^")
    return "", ""


def _loinc_code(coded: str) -> str | None:
    """The LOINC in either triplet. A local code can look like one, so the system must allow it."""
    first, system = part(coded), part(coded, 3).upper()
    if system in _LOINC_SYSTEMS:
        return first
    if part(coded, 6).upper() in _LOINC_SYSTEMS:
        return part(coded, 4)
    # The full name of a LOINC has a hat in it, which pushes the rest of it into the system.
    return first if not system or system.count(":") >= 3 else None


def _panel_load(obr: Segment) -> int | None:
    return loinc.ORDER_LOADS.get(_loinc_code(obr[4]) or "")


_BY_LOINC = {
    code: CodeMapping.model_validate({"field": known.field, "load": known.load})
    for code, known in loinc.LOINC.items()
}


def _meaning(obx: Segment, profile: Profile) -> tuple[str, CodeMapping | None, str | None]:
    """The code that says what a result is, what it says, and the LOINC if that agrees."""
    loinc_code = _loinc_code(obx[3])
    standard = _BY_LOINC.get(loinc_code or "")
    first = obx.text(3)
    if profile.codes:
        for code in (f"{first}^{obx.text(3, 2)}", first, obx.text(3, 4)):
            if mapped := profile.codes.get(code):
                agrees = standard and standard.field == mapped.field
                return code, mapped, loinc_code if agrees else None
    return (
        (loinc_code if standard and loinc_code else first or obx.text(3, 4)),
        standard,
        loinc_code,
    )


def _unit(obx: Segment, meaning: CodeMapping, profile: Profile) -> str:
    """The first spelling in OBX-6 that is known. The whole field is one, for `kg/m^2`."""
    if is_unit_of(meaning.field, first := obx.text(6)) and first not in profile.units:
        return first
    sent = [
        one for one in (first, obx.text(6, 2), obx.text(6, 4), obx[6].strip()) if one.strip("^")
    ]
    spellings = [profile.units.get(one, one) for one in sent] or [meaning.unit or ""]
    return next((one for one in spellings if is_unit_of(meaning.field, one)), spellings[0])


def _value(obx: Segment, name: str, unit: str) -> tuple[float | date | None, str | None, str]:
    """The value, its comparator and its unit. The value is None if it cannot be read."""
    text = obx.text(5)
    if "~" in obx[5].rstrip("~"):
        return None, None, unit
    if name in DATES:
        day = read_time(text) if len(text) >= 8 else None
        return day and day.date(), None, unit
    if name in FIELDS and FIELDS[name].kind == "flag":
        answers = _FLAGS | (loinc.PREGNANCY_ANSWERS if name == "pregnant" else {})
        return answers.get(text.upper(), answers.get(obx.text(5, 4))), None, unit
    if name == "gestational_weeks" and (weeks := weeks_from_text(text)) is not None:
        return weeks, None, "weeks"
    if "^" in obx[5]:  # SN: a comparator, a number, then a separator if it is a range or ratio.
        if obx.text(5, 3) or obx.text(5, 4) or (text.strip("<=>") and obx.text(5, 2)):
            return None, None, unit
        text += obx.text(5, 2)
    if not (match := _NUMBER.fullmatch(text)):
        return None, None, unit
    number, comparator = Decimal(match[2].replace(",", ".")), match[1] != "=" and match[1]
    if unit == FRACTION and name == "hba1c":
        number, unit = number * 100, "%"
    return float(number), comparator or None, unit
