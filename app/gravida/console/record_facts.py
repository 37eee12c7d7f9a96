"""Who she is and where she stands, in words, for her page and for her assessment form."""

from datetime import date
from typing import NamedTuple

from gravida.clinical.diagnosed import Diagnosed, Kind
from gravida.clinical.fields import FIELDS, RESULTS, label
from gravida.clinical.observation import Person
from gravida.clinical.patient import Patient
from gravida.clinical.pregnancy import Pregnancy
from gravida.clinical.submission import Submission
from gravida.clinical.timeline import DAYS_IN_YEAR, Timeline
from gravida.console import given
from gravida.records.identity import PatientId
from gravida.records.keeper import RecordKeeper
from gravida.records.record import Record

DIAGNOSIS_LABELS: dict[Kind, str] = {
    "gestational_diabetes": "Gestational diabetes",
    "diabetes_range": "Diabetes range in pregnancy",
    "diabetes": "Diabetes",
}
WEEKS_TOLD_SINCE_END = 26
"""For this long, the time since a pregnancy is told in weeks."""
_ORDER = {
    name: place for place, name in enumerate(sorted(FIELDS, key=lambda n: FIELDS[n].kind == "flag"))
}
_IN_THE_HEADING = ("patient_id", "sex", "age", "birth_date", "pregnant")


class Identity(NamedTuple):
    record_id: str
    name: str | None
    identifiers: list[PatientId]
    """The site's own come first, a merged record's after this one's, and a sender's own last."""
    sex: str | None
    birth_date: date | None
    """Only where the whole date is known."""
    age: float | None
    died: date | bool

    @property
    def title(self) -> str:
        return self.name or (self.identifiers[0].value if self.identifiers else "No identifier")


class Stage(NamedTuple):
    title: str
    detail: str = ""
    weeks: float | None = None
    """Her gestation today."""
    due_date: date | None = None


class Diagnosis(NamedTuple):
    title: str
    day: date
    source: str
    is_reported: bool
    is_current: bool


class Known(NamedTuple):
    """A value that an assessment made today would borrow."""

    field: str
    title: str
    text: str
    day: str
    source: str


def lending_timeline(record: Record, keeper: RecordKeeper) -> Timeline:
    """Her record as a request that said nothing would read it, so that all of it is borrowed."""
    now = keeper.clock.local(keeper.clock.now())
    return Timeline(
        record.submissions(), keeper.guideline, now.date(), Submission(Person(), (), now)
    )


def identity(record: Record, timeline: Timeline) -> Identity:
    def order(id: PatientId) -> tuple[bool, str, bool, str]:
        return id.is_private, id.system, record.identifiers[id] != record.id, id.value

    person = timeline.person
    return Identity(
        record.id,
        person.name,
        sorted(record.identifiers, key=order),
        person.sex,
        person.birth_date if person.birth_date_is_exact else None,
        timeline.age_on(timeline.today.toordinal()),
        person.died or False,
    )


def stage(timeline: Timeline) -> Stage:
    today, pregnancies = timeline.today.toordinal(), timeline.pregnancies
    if died := timeline.person.died:
        return Stage("Died" if died is True else f"Died on {given.day(died)}")
    if (pregnancy := pregnancies.holding(today)) and pregnancy.goes_on(today):
        return _in_pregnancy(pregnancy, today)
    last = pregnancies.before(today)
    if last is None:
        is_denied = pregnancies.is_pregnant(today) is False or not timeline.is_fertile(today)
        return Stage("Not pregnant" if is_denied else "No pregnancy is recorded")
    if not last.is_timed:
        return Stage("No pregnancy is recorded now", "Her last one has no due date and no end.")
    since, ended = _time_since(today - last.ended), given.day(ordinal_day(last.ended))
    if last.end is None:
        detail = f"No birth or loss was reported, so it is taken to have ended on {ended}."
        return Stage(f"{since} since her pregnancy is presumed over", detail)
    return Stage(f"{since} since her pregnancy", f"It ended on {ended}.")


def _in_pregnancy(pregnancy: Pregnancy, today: int) -> Stage:
    dating, due = pregnancy.dating, pregnancy.due_date
    if not (dating and due):
        return Stage("Pregnant", "Her gestation is not known. Assess her with it, or a due date.")
    weeks = dating.weeks_on(today)
    late = " That has passed, and no birth has been reported." * (due.toordinal() < today)
    return Stage(f"{gestation(weeks)} pregnant", f"Due on {given.day(due)}.{late}", weeks, due)


def gestation(weeks: float) -> str:
    return "{}+{} weeks".format(*divmod(round(7 * weeks), 7))


def ordinal_day(ordinal: int) -> date:
    return date.fromordinal(max(ordinal, 1))


def _time_since(days: int) -> str:
    months = int(12 * days / DAYS_IN_YEAR)
    if days < 14:
        return f"{days} day{'s' * (days != 1)}"
    if days <= 7 * WEEKS_TOLD_SINCE_END:
        return f"{days // 7} weeks"
    return f"{months} months" if months < 24 else f"{months // 12} years"


def diabetes(timeline: Timeline) -> Diagnosed | None:
    """Her diabetes, from whichever came first of a report and a confirming test."""
    diagnoses = timeline.diagnoses
    both = (diagnoses.reported_diabetes(timeline.today.toordinal()), diagnoses.confirmed)
    return min(filter(None, both), key=lambda one: one.day, default=None)


def diagnoses(timeline: Timeline) -> list[Diagnosis]:
    """Those that hold now, and then those of earlier pregnancies."""
    today, found = timeline.today.toordinal(), []
    if known := diabetes(timeline):
        found.append(_diagnosis(known, DIAGNOSIS_LABELS["diabetes"], True))
    for pregnancy in reversed(timeline.pregnancies.all):
        if one := timeline.diagnoses.of(pregnancy):
            found.append(_diagnosis(one, DIAGNOSIS_LABELS[one.kind], pregnancy.goes_on(today)))
    prior = timeline.diagnoses.prior_gdm(today)
    if prior and prior not in timeline.diagnoses.before(today):
        found.append(_diagnosis(prior, label("prior_gdm"), False))
    return found


def _diagnosis(one: Diagnosed, title: str, is_current: bool) -> Diagnosis:
    day, source = ordinal_day(one.day), one.submission.source
    return Diagnosis(title, day, source, one.test is None, is_current)


def known(patient: Patient, with_results: bool) -> list[Known]:
    """`patient` was selected from a `lending_timeline`. Her heading and her stage tell the rest."""
    found = [
        Known(name, label(name), given.given(value, name), one["observed_at"], one["source"])
        for one in patient.borrowed
        if (name := one["field"]) not in (*_IN_THE_HEADING, "gestational_weeks")
        and (with_results or name not in (*RESULTS, "ogtt_load"))
        and (value := patient.given.get(name)) is not None
    ]
    weight = next((one for one in found if one.field == "weight"), None)
    if weight and "bmi" in patient.values and "bmi" not in patient.given:
        bmi = given.given(round(patient.values["bmi"], 1), "bmi")
        found.append(weight._replace(field="bmi", title=label("bmi"), text=bmi))
    return sorted(found, key=lambda one: _ORDER.get(one.field, len(_ORDER)))
