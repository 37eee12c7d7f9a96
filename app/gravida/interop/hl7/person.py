"""Who a message is about: her PID segment, and her diagnoses in DG1."""

from calendar import monthrange
from datetime import date
from typing import Literal, NamedTuple

from gravida.clinical import diagnosis_codes
from gravida.clinical.facts import Denial
from gravida.clinical.observation import Identifier, Person, identifier_kind
from gravida.clinical.patient import check_value
from gravida.interop.hl7.codes import as_name
from gravida.interop.hl7.wire import MessageRefused, Segment, part, read_time
from gravida.platform.errors import Invalid
from gravida.records.identity import MAX_IDENTIFIERS

_SEXES: dict[str, Literal["female", "male"]] = {"F": "female", "M": "male"}
_SYSTEMS = {
    **dict.fromkeys(("I10", "I10C", "ICD10", "ICD10CM", "ICD10AM", ""), diagnosis_codes.ICD_10),
    **dict.fromkeys(("SCT", "SNM", "SNOMED", "SNOMEDCT"), diagnosis_codes.SNOMED),
}
_RANKS = {"MR": 0, "SS": 2}


class _Number(NamedTuple):
    """One repeat of a CX field."""

    value: str
    authority: str
    type: str


def read_person(pid: Segment, place: int, own_authority: str | None) -> tuple[Person, str]:
    """Her details, and who she is in a form that no setting changes."""
    fields = [_numbers_in(pid[n]) for n in (3, 2, 4) if pid[n]]
    identity, patient_id = _identify([one for field in fields for one in field], own_authority)
    try:
        if patient_id:
            check_value("patient_id", patient_id)
    except Invalid as error:
        raise MessageRefused(102, f"In PID-3, the {error}", "PID", 3, place) from None
    born, exact = _birth_date(pid.text(7))
    sex = _SEXES.get(pid.text(8).upper())
    identifiers = _identifiers(fields[0]) if fields else ()
    person = Person(patient_id or None, sex, born, (), exact, identifiers, _name(pid), _died(pid))
    return person, identity or f"|{pid[5]}|{pid[7]}"


def read_ethnicity(pid: Segment) -> str:
    """Her ethnic group, or else her race, in words where the sender gives them."""
    return as_name(pid.text(22, 2) or pid.text(22) or pid.text(10, 2) or pid.text(10))


def read_dg1(dg1: Segment, source: str, ordered: date | None) -> diagnosis_codes.Diagnosis:
    """On an order, a diagnosis is often only what the test is to rule out, unless it is final."""
    made = read_time(dg1.text(5))
    # A deletion need not repeat the type of what it deletes.
    kind = dg1.text(6).upper() or ("F" if is_deleted(dg1) else "")
    return diagnosis_codes.Diagnosis(
        _codings(dg1),
        source,
        recorded=made.date() if made else ordered,
        suspected=kind != "F",
        of_visit=made is not None,
    )


def _codings(dg1: Segment) -> list[diagnosis_codes.Coding]:
    codings = []
    for first in (1, 4):
        if code := as_name(dg1.text(3, first)):
            system = dg1.text(3, first + 2) or dg1.text(2)
            codings.append((_SYSTEMS.get(system.upper().replace("-", ""), system), code))
    return codings


def is_deleted(dg1: Segment) -> bool:
    return dg1.text(21).upper() == "D"


def denied_by(dg1: Segment, name: str, own: diagnosis_codes.OwnCodes) -> list[Denial]:
    """What it takes back from earlier diagnoses of the same name."""
    if is_deleted(dg1):
        return [Denial(name)]
    if dg1.text(21).upper() != "U":
        return []
    codings, suspected = _codings(dg1), dg1.text(6).upper() not in ("", "F")
    return [Denial(name, kind) for kind in diagnosis_codes.taken_back(codings, suspected, own)]


def name_of(dg1: Segment, visit: str) -> str | None:
    """What later messages know it by. DG1-20 is unique only within a visit."""
    id = dg1.text(20)
    return f"DG1 {as_name(id)} of visit {as_name(visit)} in message " if id and visit else None


def identifiers_in(field: str) -> tuple[Identifier, ...]:
    return _identifiers(_numbers_in(field))


def _numbers_in(field: str) -> list[_Number]:
    return [
        _Number(number, next(filter(None, part(one, 4).split("&")), ""), part(one, 5))
        for one in field.split("~", MAX_IDENTIFIERS)
        if (number := part(one))
    ]


def _identify(numbers: list[_Number], own_authority: str | None) -> tuple[str, str]:
    """Her record number with its authority, and the id under which she is logged."""
    if not numbers:
        return "", ""
    numbers.sort(key=lambda one: _RANKS.get(one.type, 1))
    value, authority, _ = numbers[0]
    identity = f"{value}^^^{authority}" if authority else value
    own = [one.value for one in numbers if one.authority == own_authority]
    return identity, own[0] if own else identity


def _identifiers(numbers: list[_Number]) -> tuple[Identifier, ...]:
    found = [
        Identifier(as_name(value), as_name(authority), identifier_kind(type.split()))
        for value, authority, type in numbers[:MAX_IDENTIFIERS]
    ]
    return tuple(dict.fromkeys(found))


def _name(pid: Segment) -> str | None:
    family = pid.text(5).partition("&")[0]
    return as_name(" ".join(filter(None, (pid.text(5, 2), pid.text(5, 3), family)))) or None


def _died(pid: Segment) -> date | bool | None:
    time = read_time(pid.text(29))
    return time.date() if time else {"Y": True, "N": False}.get(pid.text(30).upper())


def _birth_date(text: str) -> tuple[date | None, bool]:
    born = read_time(text[:8])
    if born is None or len(text) >= 8:
        return born and born.date(), True
    month = born.month if len(text) == 6 else 12
    return date(born.year, month, monthrange(born.year, month)[1]), False
