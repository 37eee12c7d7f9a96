"""All that one request or message says about one person. Her record is a list of these."""

from collections.abc import Sequence
from datetime import date, datetime, time, tzinfo
from typing import Any, NamedTuple

from gravida.clinical.dates import RECENT_END_WEEKS
from gravida.clinical.fields import FIELDS, RESULTS
from gravida.clinical.loinc import OTHER_GLUCOSE
from gravida.clinical.observation import Defaults, Observation, Person
from gravida.clinical.patient import Patient

_ABOUT_HER = ("patient_id", "sex", "birth_date", "observed_at")
_DEFAULT_UNITS = {
    name: field.units[0].name if field.units else None
    for name, field in FIELDS.items()
    if name not in _ABOUT_HER
} | {"glucose": FIELDS["random_glucose"].units[0].name}


class Submission(NamedTuple):
    person: Person
    observations: Sequence[Observation]
    at: datetime
    """When it was sent, in the site's zone. What has no date of its own is dated by this."""
    source: str = ""
    """The interface that it came through."""
    defaults: Defaults = Defaults()
    time_assumed: bool = False
    """It gave no time, so a value that it repeats may be an old result and not a new test."""
    sent_under: tuple[tuple[str, str], ...] = ()
    """Once it is in a record: for each identifier that it gave, a digest and the system."""


def observed_at(patient: Patient, zone: tzinfo | None) -> date | None:
    """The time in the site's zone, or the whole day, that her values are said to be of."""
    when: date | None = patient.values.get("observed_at")
    if not isinstance(when, datetime):
        return when
    return when.astimezone(zone) if when.tzinfo else when.replace(tzinfo=zone)


def _said(patient: Patient) -> dict[str, Any]:
    values, given = patient.values, patient.given
    said = {
        name: value
        for name, value in values.items()
        if name in _DEFAULT_UNITS and (given.get(name) is not None or name in RESULTS)
    }
    if given.get("current_gdm") and not values["current_gdm"]:
        # It is of the pregnancy that has ended. Long after that, a record would take it for a sign
        # of the next one.
        del said["current_gdm"]
        is_recent = values["weeks_postpartum"] <= RECENT_END_WEEKS
        said["current_gdm" if is_recent else "prior_gdm"] = True
    return said


def submission_of(patient: Patient, now: datetime, source: str) -> Submission:
    """Flat values as dated observations. What was only derived from them is left out."""
    values = patient.values
    when = observed_at(patient, now.tzinfo) or now
    # A whole day has no zone, as a date in FHIR or HL7 has none.
    taken = when if isinstance(when, datetime) else datetime.combine(when, time())
    observations = []
    for name, value in _said(patient).items():
        field = OTHER_GLUCOSE if name == "glucose" else name
        if reported := patient.reported.get(name):
            value, unit, comparator = reported
            observations.append(Observation(field, value, unit.name, comparator, taken))
        else:
            observations.append(Observation(field, value, _DEFAULT_UNITS[name], None, taken))
    person = Person(values.get("patient_id"), values.get("sex"), values.get("birth_date"))
    return Submission(person, observations, now, source, time_assumed="observed_at" not in values)
