"""Her timeline: results, pregnancies and answers, the newest first, a page at a time."""

import heapq
from collections.abc import Iterator
from datetime import date
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from gravida.assessments import log
from gravida.assessments.entries import WHAT_IF
from gravida.assessments.tables import predictions
from gravida.clinical.candidate import Candidate
from gravida.clinical.fields import RESULTS
from gravida.clinical.loinc import NEVER_USED
from gravida.clinical.observation import WITHDRAWN
from gravida.clinical.pregnancy import Pregnancy
from gravida.clinical.selection_log import SelectionLog
from gravida.clinical.timeline import Timeline
from gravida.console import given
from gravida.console.record_facts import gestation, ordinal_day
from gravida.console.record_results import ResultReader
from gravida.platform.clock import Clock

PAGE = 25

_moment = attrgetter("moment")


class Event(NamedTuple):
    day: date
    kind: Literal["answer", "pregnancy", "test", "followed", "unread"]
    source: str
    about: Any
    """By its kind: a logged answer, a sentence, a `ReadTest` or a `Candidate`."""
    repeats: int = 0
    """How many earlier answers of that day, from the same source, said the same."""
    is_critical: bool = False
    """Of a `Candidate`."""


class Events(NamedTuple):
    shown: list[Event]
    next_start: int | None


def page(
    connection: sa.Connection,
    record_id: str,
    timeline: Timeline,
    reader: ResultReader,
    clock: Clock,
    start: int,
) -> Events:
    newest_first = heapq.merge(
        _answers(connection, record_id, clock),
        sorted(_pregnancies(timeline), key=_day, reverse=True),
        _tests(timeline, reader),
        sorted(_unread(timeline), key=_day, reverse=True),
        key=_day,
        reverse=True,
    )
    found = list(islice(newest_first, start, start + PAGE + 1))
    ids = [one.about for one in found if one.kind == "answer"]
    rows = connection.execute(log.select(log.Filter()).where(predictions.c.id.in_(ids))).all()
    answers = {one["id"]: one for one in log.as_logged(connection, rows)}
    shown = [
        one._replace(about=answers[one.about]) if one.kind == "answer" else one
        for one in found[:PAGE]
        if one.kind != "answer" or one.about in answers
    ]
    return Events(shown, start + PAGE if len(found) > PAGE else None)


def _day(event: Event) -> date:
    return event.day


def _answers(connection: sa.Connection, record_id: str, clock: Clock) -> Iterator[Event]:
    """Each with only its id. An EHR asks at every chart view, so a run of like answers is one."""
    columns = predictions.c["id", "created_at", "source", "finding", "action", "live"]
    query = sa.select(*columns).where(
        log.in_record(connection, record_id), predictions.c.source != WHAT_IF
    )
    rows = connection.execute(query.order_by(predictions.c.id.desc())).all()
    for _, run in groupby(rows, lambda row: (clock.day_of(row.created_at), *row[2:])):
        newest, *earlier = run
        yield Event(
            clock.day_of(newest.created_at), "answer", newest.source, newest.id, len(earlier)
        )


def _pregnancies(timeline: Timeline) -> Iterator[Event]:
    for pregnancy in reversed(timeline.pregnancies.all):
        if not pregnancy.goes_on(timeline.today.toordinal()) and pregnancy.is_timed:
            yield _end(timeline, pregnancy)
        if dating := pregnancy.dating:
            words = f"Pregnancy began. Due on {given.day(pregnancy.due_date or '')}."
            yield Event(ordinal_day(dating.start), "pregnancy", _source(dating.row), words)
        elif pregnancy.signs:
            words = "First sign of a pregnancy. It has no due date."
            yield Event(ordinal_day(pregnancy.signs[0].day), "pregnancy", "", words)


def _end(timeline: Timeline, pregnancy: Pregnancy) -> Event:
    end, dating = pregnancy.end, pregnancy.dating
    words = "Pregnancy ended." if end else "Pregnancy presumed over: no end was reported."
    if end and dating and end.day == pregnancy.ended:
        words = f"Pregnancy ended at {gestation(dating.weeks_on(end.day))}."
    return Event(ordinal_day(pregnancy.ended), "pregnancy", _source(end and end.row), words)


def _tests(timeline: Timeline, reader: ResultReader) -> Iterator[Event]:
    for day in reversed(timeline.days_with(*RESULTS)):
        tests = reader.tests_on(day)
        for test in tests:
            yield Event(date.fromordinal(day), "test", test.source, test)
        for row in _followed(timeline, [one.row for test in tests for one in test.results]):
            yield _lone_value(timeline, "followed", row)


def _followed(timeline: Timeline, shown: list[Candidate]) -> Iterator[Candidate]:
    """A day's tests hold only its last result of a kind, and a low one is soon checked again."""
    log = SelectionLog(timeline.today, False)
    for last in {row.seen.field: row for row in sorted(shown, key=_moment)}.values():
        kind = last.seen.field
        told = [row for row in shown if row.seen.field == kind]
        earlier = (
            row
            for row in timeline.rows.get(kind, ())
            if row.day == last.day and row.moment < last.moment and row.is_sound
        )
        for moment, tied in groupby(earlier, _moment):
            row = log.latest(list(tied))
            if row and not any(one.moment == moment or one.amount == row.amount for one in told):
                yield row


def _unread(timeline: Timeline) -> Iterator[Event]:
    """Results that no test above shows, but that a clinician must still be able to see."""
    for field in (*RESULTS, *NEVER_USED):
        for row in timeline.rows.get(field, ()):
            if row.seen.status not in WITHDRAWN and not row.is_sound:
                yield _lone_value(timeline, "unread", row)


def _lone_value(timeline: Timeline, kind: Literal["followed", "unread"], row: Candidate) -> Event:
    is_critical = row.is_critical(timeline.may_be_pregnant(row.day))
    return Event(ordinal_day(row.day), kind, _source(row), row, is_critical=is_critical)


def _source(row: Candidate | None) -> str:
    return row.sender.source if row else ""
