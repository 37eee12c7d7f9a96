"""A record as the API gives it."""

from datetime import date
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field

from gravida.clinical.answer import Finding
from gravida.clinical.borrowing import written_time
from gravida.clinical.candidate import Candidate
from gravida.clinical.diagnosed import Diagnosed, Kind
from gravida.clinical.fields import RESULTS
from gravida.clinical.pregnancy import Pregnancy
from gravida.clinical.selection import select
from gravida.clinical.timeline import Timeline
from gravida.records import store, task_list
from gravida.records.record import Record
from gravida.records.task_list import TaskView


class RecordSummary(BaseModel):
    id: str
    identifiers: list[str]
    name: str | None
    sex: str | None
    birth_date: date | None
    died: date | bool


class ObservationView(BaseModel):
    field: str
    value: Any
    unit: str | None
    comparator: str | None
    status: str
    observed_at: str
    received_at: str
    source: str


class ConditionView(BaseModel):
    kind: str
    active: bool
    onset: date | None
    end: date | None
    code: str | None
    source: str


class TestView(BaseModel):
    observed_on: date
    gestational_weeks: float | None
    finding: Finding
    values: dict[str, Any]


class DiagnosisView(BaseModel):
    kind: Kind
    diagnosed_on: date
    source: str


class PregnancyView(BaseModel):
    due_date: date | None
    booking_bmi: float | None
    results: list[TestView]
    diagnosis: DiagnosisView | None
    end_date: date | None = Field(description="Null while it goes on, or if no one knows.")
    ongoing: bool
    end_presumed: bool = Field(description="No end was reported, so `end_date` is the due date.")


class RecordView(RecordSummary):
    merged: list[str] = Field(description="The records that were merged into this one.")
    pregnancies: list[PregnancyView]
    observations: list[ObservationView] = Field(description="The oldest first.")
    conditions: list[ConditionView]
    tasks: list[TaskView]


def summary(record: Record, timeline: Timeline) -> RecordSummary:
    person = timeline.person
    return RecordSummary(
        id=record.id,
        identifiers=sorted(map(str, record.identifiers)),
        name=person.name,
        sex=person.sex,
        birth_date=person.birth_date,
        died=person.died or False,
    )


def view(connection: sa.Connection, record: Record, timeline: Timeline) -> RecordView:
    rows = list({row.seen: row for found in timeline.rows.values() for row in found}.values())
    rows.sort(key=lambda row: (row.day, row.moment, row.field, repr(row.seen.value)))
    conditions = sorted(timeline.conditions, key=lambda one: (one.day, one.condition.kind))
    return RecordView(
        **dict(summary(record, timeline)),
        merged=store.member_ids(connection, record.id)[1:],
        pregnancies=[pregnancy_view(timeline, one) for one in timeline.pregnancies.all],
        observations=[_observation(row) for row in rows],
        conditions=[
            ConditionView(**one.condition._asdict() | {"source": one.submission.source})
            for one in conditions
        ],
        tasks=task_list.of_record(connection, record.id, timeline.today),
    )


def _observation(row: Candidate) -> ObservationView:
    seen, sender = row.seen, row.sender
    assert seen.time
    return ObservationView(
        field=seen.field,
        value=seen.value,
        unit=seen.unit,
        comparator=seen.comparator,
        status=seen.status,
        observed_at=written_time(seen.time),
        received_at=sender.at.isoformat(),
        source=sender.source,
    )


def pregnancy_view(timeline: Timeline, pregnancy: Pregnancy) -> PregnancyView:
    today = timeline.today.toordinal()
    ongoing = pregnancy.goes_on(max(today, pregnancy.first))
    last_day = max(min(today, pregnancy.last - 1), pregnancy.first, 1)
    bmi = select(timeline, date.fromordinal(last_day)).values.get("bmi")
    tests = [
        TestView(
            observed_on=date.fromordinal(test.day),
            gestational_weeks=test.patient.values.get("gestational_weeks"),
            finding=test.verdict.finding,
            values={name: row.given for name, row in test.rows.items()},
        )
        for day in timeline.days_with(*RESULTS)
        if pregnancy.holds(day)
        for test in timeline.tests_on(day)
    ]
    is_dated = pregnancy.is_timed and not ongoing
    return PregnancyView(
        due_date=pregnancy.due_date,
        booking_bmi=bmi and round(bmi, 1),
        results=tests,
        diagnosis=_diagnosis(timeline.diagnoses.of(pregnancy)),
        end_date=date.fromordinal(max(pregnancy.ended, 1)) if is_dated else None,
        ongoing=ongoing,
        end_presumed=not ongoing and pregnancy.end is None,
    )


def _diagnosis(diagnosed: Diagnosed | None) -> DiagnosisView | None:
    if diagnosed is None:
        return None
    day, source = date.fromordinal(diagnosed.day), diagnosed.submission.source
    return DiagnosisView(kind=diagnosed.kind, diagnosed_on=day, source=source)
