"""An answer's logged inputs in words, for its page and for a note."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from gravida.assessments.log import Logged
from gravida.clinical.answer import Borrowed
from gravida.clinical.fields import COLUMN_FIELDS, DATE_FIELDS, label, phrase
from gravida.clinical.ogtt import DRAWS
from gravida.records.identity import PatientId

SOURCES = {
    "batch": "Batch",
    "cds-hooks": "EHR, by CDS Hooks",
    "console": "Console",
    "fhir": "FHIR",
    "hl7": "HL7",
    "rest": "REST API",
    "smart": "EHR, by SMART",
}


def source(name: str) -> str:
    """What people call the interface that something came through."""
    return SOURCES.get(name, name)


def patient_number(patient_id: str) -> str:
    """Without the system of a sender's own id, which means nothing to people."""
    id = PatientId.parse(patient_id)
    return id.value if id.is_private else patient_id


def day(one: date | str) -> str:
    one = date.fromisoformat(one[:10]) if isinstance(one, str) else one
    return f"{one.day} {one:%b %Y}"


def given(value: Any, name: str) -> str:
    """A logged input with its unit."""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, str):
        return day(value) if name in DATE_FIELDS else value
    field = COLUMN_FIELDS.get(name)
    if isinstance(value, dict):
        number, unit = f"{value.get('comparator') or ''}{value['value']:g}", value["unit"]
    else:
        number = _weeks(value) if name == "gestational_weeks" else f"{value:g}"
        unit = field.units[0].name if field and field.units else ""
    return number + unit if unit in ("", "%") else f"{number} {unit}"


def _weeks(weeks: float) -> str:
    """A gestation that was worked out from dates is a whole number of days, but for rounding."""
    whole, days = divmod(round(7 * weeks), 7)
    is_whole_days = abs(7 * (weeks - whole) - days) < 0.001
    return f"{whole}+{days}" if days and is_whole_days else f"{weeks:.4g}"


def gestation_day(answer: Logged, as_of: date | None) -> date | None:
    """A logged gestation is that on the day of her test. This is that day, if it is earlier."""
    used = answer["provenance"]["used"] if answer["provenance"] else ()
    drawn = [one.get("time") for one in used if one["field"] in (*DRAWS, "challenge_glucose")]
    if not (as_of and drawn and all(drawn)) or answer["inputs"].get("gestational_weeks") is None:
        return None
    tested = date.fromisoformat(max(drawn)[:10])
    return tested if tested < as_of else None


def values(inputs: Mapping[str, Any], gestation_on: date | None) -> list[tuple[str, str]]:
    """Each input's label and value, but for the patient's id and what is only yes or no."""
    dated = {"gestational_weeks": f" on {day(gestation_on)}"} if gestation_on else {}
    own = [(name, given(value, "")) for name, value in _known(inputs.get("extra") or {})]
    return [
        (label(name) + dated.get(name, ""), given(value, name))
        for name, value in _known(inputs)
        if name not in ("patient_id", "extra") and not isinstance(value, bool)
    ] + own


def with_derived(inputs: Mapping[str, Any], derived: Mapping[str, Any]) -> dict[str, Any]:
    """Adds the age and gestation that followed from dates, and the BMI from height and weight."""
    known = dict(_known(inputs))
    for name in ("age", "gestational_weeks", "bmi"):
        if name in derived:
            known.setdefault(name, round(derived[name], 1) if name == "bmi" else derived[name])
    return known


def answered(inputs: Mapping[str, Any]) -> list[tuple[str, str]]:
    """What was answered yes, and what no. A question that is in neither was left unknown."""
    groups = (
        (title, ", ".join(phrase(name) for name, value in inputs.items() if value is answer))
        for title, answer in (("Yes", True), ("No", False))
    )
    return [(title, names) for title, names in groups if names]


def borrowed(from_record: Sequence[Borrowed]) -> list[tuple[str, str]]:
    """Which of the values came from the record, and the day of each."""
    dated = ", ".join(f"{phrase(one['field'])} ({day(one['observed_at'])})" for one in from_record)
    return [("From the record", dated)] if dated else []


def by_origin(from_record: Sequence[Borrowed]) -> dict[tuple[str, str], list[str]]:
    """The borrowed fields under the day and the source of each, the latest first."""
    found: dict[tuple[str, str], list[str]] = {}
    for one in sorted(from_record, key=lambda one: one["observed_at"], reverse=True):
        found.setdefault((day(one["observed_at"]), source(one["source"])), []).append(one["field"])
    return found


def _known(inputs: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in inputs.items() if value is not None]
