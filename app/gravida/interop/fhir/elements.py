"""FHIR's data types, read from JSON of any shape. An element of the wrong type counts as absent."""

import re
from calendar import monthrange
from datetime import date, datetime
from typing import Any

from gravida.clinical import diagnosis_codes

Json = dict[str, Any]

LOINC = "http://loinc.org"
SNOMED = diagnosis_codes.SNOMED
SYSTEM = "urn:gravida:"
"""Gravida's own code systems begin with this."""
UCUM = "http://unitsofmeasure.org"
MAX_TEXT = 300

_NOTHING: Json = {}
_SYSTEMS = {
    "urn:oid:2.16.840.1.113883.6.1": LOINC,
    "https://loinc.org": LOINC,
    "http://loinc.org/": LOINC,
    "urn:oid:2.16.840.1.113883.6.96": SNOMED,
    "urn:oid:2.16.840.1.113883.6.90": diagnosis_codes.ICD_10,
    "urn:oid:2.16.840.1.113883.6.3": diagnosis_codes.ICD_10,
    "http://hl7.org/fhir/sid/icd-10": diagnosis_codes.ICD_10,
    "http://hl7.org/fhir/sid/icd-10-am": diagnosis_codes.ICD_10,
    "http://id.who.int/icd/release/10": diagnosis_codes.ICD_10,
    "http://fhir.de/CodeSystem/bfarm/icd-10-gm": diagnosis_codes.ICD_10,
    "urn:oid:2.16.840.1.113883.6.4": diagnosis_codes.ICD_10_PCS,
    "urn:oid:2.16.840.1.113883.6.12": diagnosis_codes.CPT,
}
_PARTIAL_DATE = re.compile(r"(\d{4})(?:-(\d\d))?", re.ASCII)


def part(parent: Json, name: str) -> Json:
    value = parent.get(name)
    return value if type(value) is dict else _NOTHING


def parts(parent: Json, name: str) -> list[Json]:
    value = parent.get(name)
    return [one for one in value if type(one) is dict] if type(value) is list else []


def loose_parts(element: object, inner: str = "") -> list[Json]:
    """An element's parts and their `inner` ones, in a list or not. Bare text counts as a code."""
    found: list[Json] = []
    rest = [element]
    for one in rest:
        if type(one) is dict:
            found.append(one)
            rest.append(one.get(inner))
        elif type(one) is list:
            rest += one
        elif type(one) is str:
            found.append({"code": one})
    return found


def text(parent: Json, name: str) -> str | None:
    value = parent.get(name)
    return value[:MAX_TEXT] or None if type(value) is str else None


def codes(parent: Json, name: str, system: str | None = None) -> list[str]:
    """The codes of a CodeableConcept, in one system or in any."""
    return [
        code
        for coding in parts(part(parent, name), "coding")
        if type(code := coding.get("code")) is str
        and (
            system is None
            or (given := coding.get("system")) == system
            or (type(given) is str and _SYSTEMS.get(given) == system)
        )
    ]


def system_of(coding: Json) -> str:
    """A known system goes by its usual name."""
    system = text(coding, "system") or ""
    return _SYSTEMS.get(system, system)


def codings(parent: Json, name: str) -> list[diagnosis_codes.Coding]:
    """Each system and code of a CodeableConcept."""
    return [
        (system_of(coding), code)
        for coding in parts(part(parent, name), "coding")
        if (code := text(coding, "code"))
    ]


def words(concept: Json) -> list[str]:
    """A CodeableConcept's text, then its displays."""
    said = [text(concept, "text"), *(text(one, "display") for one in parts(concept, "coding"))]
    return [one for one in said if one]


def printable(written: str, length: int = 100) -> str:
    """A sender's text, fit to store and to show."""
    return " ".join("".join(c if c.isprintable() else " " for c in written[:length]).split())


def is_partial(written: str) -> bool:
    return len(written) < len("2000-01-01") and bool(_PARTIAL_DATE.fullmatch(written))


def moment(written: str | None, latest: bool = False) -> datetime | None:
    """A dateTime. A year or a month alone gives its first day, or with `latest` its last."""
    if written is None:
        return None
    try:
        if not is_partial(written):
            return datetime.fromisoformat(written)
        year, month = int(written[:4]), int(written[5:] or (12 if latest else 1))
        return datetime(year, month, monthrange(year, month)[1] if latest else 1)  # noqa: DTZ001
    except ValueError:
        return None


def day(written: str | None, latest: bool = False) -> date | None:
    found = moment(written, latest)
    return found.date() if found else None


def last_name(reference: str) -> str:
    """The id at the end of a relative or absolute reference, or of a urn:uuid."""
    return reference.partition("/_history/")[0].rpartition("/")[2].removeprefix("urn:uuid:")


def concept(system: str, code: str, display: str) -> Json:
    return {"coding": [{"system": system, "code": code, "display": display}], "text": display}
