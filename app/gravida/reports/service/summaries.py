"""Keeping each pregnancy's row for the service report in step with her record and her tasks."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from gravida.assessments.outcomes import Forecast, Outcomes
from gravida.clinical.labels import Label, pregnancy_label
from gravida.clinical.pregnancy import Pregnancy
from gravida.clinical.pregnancy_signs import TERM_DAYS
from gravida.clinical.task import NEVER, Closure, Task, TaskKind
from gravida.clinical.timeline import Timeline
from gravida.platform.database import insert_many
from gravida.platform.prepared import KEYS, PreparedChange, PreparedQuery
from gravida.records.identity import PatientId
from gravida.records.record import Record
from gravida.records.task_keeper import Rebuilt
from gravida.reports.service.measures import AGE_BANDS, STEPS, WAITS
from gravida.reports.service.tables import summaries

TESTED_BY_DAY = 28 * 7

_COLUMNS = tuple(summaries.c.keys())
_RECORD = _COLUMNS.index("record_id")
_OF_RECORDS = PreparedQuery(sa.select(summaries).where(summaries.c.record_id.in_(KEYS)))
_DELETE = PreparedChange(summaries.delete().where(summaries.c.record_id == sa.bindparam("id")))
_AGES = list(AGE_BANDS)
_privacy_and_system: Callable[[PatientId], tuple[bool, str]] = attrgetter("is_private", "system")

Worked = tuple[Task, Closure | None]


class Step(NamedTuple):
    """With neither, it does not apply to her."""

    done: bool = False
    missed_from: int = NEVER


_NOT_HERS = Step()
_DONE = Step(done=True)


class Summaries:
    def __init__(self, outcomes: Outcomes) -> None:
        self._outcomes = outcomes

    def rebuild(self, connection: sa.Connection, changed: Sequence[Rebuilt]) -> None:
        """Outcomes come first, since calibration needs them. Only rows that differ are written."""
        forecasts = self._outcomes.relabel(connection, changed)
        wanted = {row for one in changed for row in _rows(one, forecasts)}
        ids = [one.record.id for one in changed if not one.record.is_new]
        held = set(map(tuple, _OF_RECORDS.rows_for(connection, ids)))
        differing = {row[_RECORD] for row in wanted ^ held}
        if stale := differing.intersection(row[_RECORD] for row in held):
            _DELETE.run(connection, [{"id": id} for id in stale])
        new = [row for row in wanted if row[_RECORD] in differing]
        insert_many(connection, summaries, new, _COLUMNS)


def _rows(of: Rebuilt, forecasts: Mapping[Pregnancy, Forecast]) -> Iterator[tuple[Any, ...]]:
    record, timeline, _ = of
    for number, pregnancy in enumerate(timeline.pregnancies.all):
        worked, booked = _tasks_of(of, pregnancy), bool(pregnancy.signs)
        if not (booked or worked):
            continue
        label = pregnancy_label(timeline, pregnancy) if booked else None
        steps, waits = _measure(timeline, pregnancy, label, worked)
        due = _due_date(pregnancy)
        age = timeline.age_on(pregnancy.signs[0].day if booked else pregnancy.last)
        ethnicity = next(timeline.sound("ethnicity"), None)
        yield (
            f"{due.year} Q{(due.month + 2) // 3}",
            "" if age is None else AGE_BANDS[_AGES[bisect_right(_AGES, age) - 1]],
            " ".join(ethnicity.given.split()) if ethnicity else "",
            _system(record),
            record.id,
            number,
            due.toordinal(),
            booked,
            bool(label and label.outcome),
            *forecasts.get(pregnancy, (None, None)),
            *map(waits.get, WAITS),
            *chain.from_iterable(map(steps.get, STEPS, repeat(_NOT_HERS))),
        )


def _due_date(pregnancy: Pregnancy) -> date:
    """With no dating, the day that it ended, or else the latest that it can be due."""
    day = pregnancy.last if pregnancy.end else pregnancy.first + TERM_DAYS
    return pregnancy.due_date or date.fromordinal(max(day, 1))


def _system(record: Record) -> str:
    """The site's own if she has such a number, and a sender's own only if she has no other."""
    return min(map(_privacy_and_system, record.identifiers))[1]


def _tasks_of(of: Rebuilt, pregnancy: Pregnancy) -> dict[TaskKind, list[Worked]]:
    """Those of the pregnancy, and the regular tests from its end until the next begins."""
    until = of.timeline.pregnancies.next_begins(pregnancy)
    found: dict[TaskKind, list[Worked]] = {}
    for task, closure in of.tasks:
        if (
            pregnancy.over_on <= task.starts_on < until
            if task.kind == "periodic_test"
            else task.span and pregnancy.earliest <= task.about <= pregnancy.last
        ):
            found.setdefault(task.kind, []).append((task, closure))
    return found


def _measure(
    timeline: Timeline,
    pregnancy: Pregnancy,
    label: Label | None,
    worked: dict[TaskKind, list[Worked]],
) -> tuple[dict[str, Step], dict[str, int]]:
    main = worked["gdm_test"][0] if "gdm_test" in worked else None
    steps = _testing(timeline, pregnancy, label, main) if pregnancy.signs else {}
    waits = {}
    for kind, found in worked.items():
        task, closure = found[0]
        if kind in ("early_test", "postpartum_test"):
            steps[kind] = _step(task, closure)
        elif kind == "periodic_test":
            steps[kind] = _up_to_date([_step(*one) for one in found])
        if kind == "referral":
            step, wait, since = "referred", "days_to_referral", task.about
        elif task.because == ("challenge_glucose",):
            step, wait, since = "ogtt_after_screen", "days_to_ogtt", task.due_from
        else:
            continue
        steps[step] = _step(task, closure)
        if (done_on := _done_on(task, closure)) is not None:
            waits[wait] = max(done_on - since, 0)
    return steps, waits


def _up_to_date(regular: list[Step]) -> Step:
    last_done = max((place for place, one in enumerate(regular) if one.done), default=-1)
    missed_from = min((one.missed_from for one in regular[last_done + 1 :]), default=NEVER)
    return Step(last_done >= 0, missed_from)


def _testing(
    timeline: Timeline, pregnancy: Pregnancy, label: Label | None, main: Worked | None
) -> dict[str, Step]:
    """One that ended by 28 weeks missed nothing, nor did a woman known to have diabetes."""
    dating, (task, closure) = pregnancy.dating, main or (None, None)
    closes = (dating.start if dating else pregnancy.first) + TESTED_BY_DAY
    is_excused = (
        min(pregnancy.over_on, task.lapses_on if task else NEVER) <= closes
        or (closure and closure.ends_follow_up)
        or timeline.diagnoses.reported_diabetes(closes)
    )
    missed = _NOT_HERS if is_excused else Step(False, closes + 1)
    steps = {"tested": _DONE if label else missed}
    if dating and task and (task.because or task.unanswered):
        steps["tested_by_28_weeks"] = _DONE if label and label.day <= closes else missed
    return steps


def _done_on(task: Task, closure: Closure | None) -> int | None:
    return task.done_on or (closure.day if closure and closure.reason == "done" else None)


def _step(task: Task, closure: Closure | None) -> Step:
    """A task that stopped applying before its window closed was not missed."""
    if _done_on(task, closure):
        return _DONE
    missed_from = max(min(task.due_by + 1, NEVER), task.starts_on)
    if task.lapses_on < missed_from or (closure and closure.ends_follow_up):
        return _NOT_HERS
    return Step(False, missed_from)
