"""Results that a clinician must look at on the day, as tasks. A day has one of each sort."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

from gravida.clinical import ogtt
from gravida.clinical.answer import Severity
from gravida.clinical.candidate import Candidate
from gravida.clinical.fields import GLUCOSE
from gravida.clinical.guidelines import DIABETES
from gravida.clinical.loinc import NEVER_USED, OTHER_GLUCOSE, OTHER_HBA1C
from gravida.clinical.observation import WITHDRAWN
from gravida.clinical.pathway import DIABETES_RANGE_IN_PREGNANCY
from gravida.clinical.patient import Patient, patient_or_error
from gravida.clinical.selection_log import CRITICAL_DAYS, YEAR
from gravida.clinical.severity import DIAGNOSES, gravest
from gravida.clinical.situation import situation_of
from gravida.clinical.task import NEVER, Task
from gravida.clinical.timeline import Timeline
from gravida.clinical.verdict import Verdict, judge

CRITICAL_VALUE = "critical_value"
HIGH_RANDOM = "random_glucose"
POSSIBLE_DIAGNOSIS = "possible_diagnosis"
CRITICAL_IN_CONFLICT = "critical_in_conflict"
NOT_WORKED_OUT = "tasks_not_worked_out"


class _Concern(NamedTuple):
    row: Candidate
    because: str
    severity: Severity
    lapses_on: int = NEVER
    unanswered: tuple[str, ...] = ()


def same_day_reviews(timeline: Timeline) -> list[Task]:
    """What makes an answer a `same_day_review`, whether or not that answer could use the value."""
    concerns = _alarming_values(timeline)
    for test in timeline.diagnoses.in_diabetes_range:
        if test.verdict.overt and test.pregnancy:
            row, until = test.rows[test.in_diabetes_range[0]], test.pregnancy.over_on
            concerns.append(_Concern(row, DIABETES_RANGE_IN_PREGNANCY, "urgent", until))
    return list(_one_a_day(timeline, concerns)) if concerns else []


def context_reviews(timeline: Timeline) -> list[Task]:
    """Results that may be a diagnosis. Once their context is known, there is no such task."""
    readings: list[tuple[Candidate, Verdict]] = []
    for day in timeline.diagnoses.days_to_read:
        for test in timeline.tests_on(day) if _may_lack_context(timeline, day) else ():
            if test.verdict.possible:
                readings.append((next(iter(test.rows.values())), test.verdict))
    if OTHER_GLUCOSE in timeline.rows:
        readings += _untimed(timeline)
    doubtful = [
        (row, verdict.unknowns)
        for row, verdict in readings
        if verdict.finding not in DIAGNOSES and not set(DIAGNOSES).isdisjoint(verdict.possible)
    ]
    if OTHER_HBA1C in timeline.rows:
        doubtful += [(row, ()) for row in _unread_hba1cs(timeline)]
    concerns = []
    for row, unknowns in doubtful:
        pregnancy = timeline.pregnancies.holding(row.day)
        until = timeline.diagnoses.screened_until(pregnancy) if pregnancy else NEVER
        concerns.append(_Concern(row, POSSIBLE_DIAGNOSIS, "warning", until, unknowns))
    return list(_one_a_day(timeline, concerns)) if concerns else []


def _may_lack_context(timeline: Timeline, day: int) -> bool:
    """Outside pregnancy a lone result has only one reading."""
    pregnancies = timeline.pregnancies
    if day in timeline.days_after_a_load or pregnancies.holding(day):
        return True
    return pregnancies.is_pregnant(day) is not False


def conflict_reviews(held: Timeline) -> Iterator[Task]:
    """`held` is what contradicted her record. Whoever's a critical value is, it cannot wait."""
    critical = (one for one in _alarming_values(held) if one.severity == "critical")
    return _one_a_day(held, [one._replace(because=CRITICAL_IN_CONFLICT) for one in critical])


def review_by_hand(day: int) -> Task:
    """For a record whose tasks could not be worked out. It may hold a critical value."""
    return Task("review", day, day, day, day, because=(NOT_WORKED_OUT,), severity="urgent")


def _alarming_values(timeline: Timeline) -> list[_Concern]:
    found, concerns = timeline.notable, []
    if not timeline.mentioned.isdisjoint(NEVER_USED):
        found = found + [row for field in NEVER_USED for row in timeline.rows.get(field, ())]
    for row in found:
        if row.is_critical() and row.is_critical(timeline.may_be_pregnant(row.day)):
            concern = _Concern(row, CRITICAL_VALUE, "critical")
        elif row.field == HIGH_RANDOM and row.meets(DIABETES[HIGH_RANDOM]) and row.is_sound:
            concern = _Concern(row, HIGH_RANDOM, "urgent")
        else:
            continue
        rows = timeline.rows[row.seen.field]
        if row.seen.status not in WITHDRAWN and not row.is_corrected_in(rows):
            concerns.append(concern)
    return concerns


def _untimed(timeline: Timeline) -> Iterator[tuple[Candidate, Verdict]]:
    """Each glucose that was given with no timing, and has not been given again with one."""
    for row in timeline.rows.get(OTHER_GLUCOSE, ()):
        seen, day = row.seen, row.day
        timed = (one for field in GLUCOSE for one in timeline.rows.get(field, ()))
        if seen.status in WITHDRAWN or any(
            o.day >= day and o.seen[1:3] == seen[1:3] for o in timed
        ):
            continue
        # A laboratory's glucose that no guideline reads may have been taken at any time.
        if (seen.code or seen.name) and not row.meets(DIABETES["random_glucose"]):
            continue
        value = {"value": seen.value, "unit": seen.unit, "comparator": seen.comparator}
        given: dict[str, Any] = {"glucose": {k: v for k, v in value.items() if v is not None}}
        if pregnancy := timeline.pregnancies.holding(day):
            dating = pregnancy.dating_on(day)
            weeks = ogtt.possible_weeks(dating.weeks_on(day)) if dating else None
            given |= {"pregnant": True, "gestational_weeks": weeks}
        elif not timeline.may_be_pregnant(day):
            given["pregnant"] = False
        patient = patient_or_error(given, date.fromordinal(day))
        if isinstance(patient, Patient):
            yield row, judge(situation_of(patient, timeline.guideline))


def _unread_hba1cs(timeline: Timeline) -> Iterator[Candidate]:
    """Each in the diabetes range whose code is not read, until she has one that is."""
    rows, last = timeline.rows[OTHER_HBA1C], next(timeline.sound("hba1c"), None)
    for row in rows:
        is_void = row.seen.status in WITHDRAWN or row.is_corrected_in(rows)
        if row.meets(DIABETES["hba1c"]) and not (is_void or (last and last.day >= row.day)):
            yield row


def _one_a_day(timeline: Timeline, concerns: list[_Concern]) -> Iterator[Task]:
    days: dict[int, list[_Concern]] = defaultdict(list)
    for concern in concerns:
        row = concern.row
        sender = row.sender
        sent = sender.at.toordinal()
        # A chart brings her past with it. What was long over when it came needs no review now.
        rest = (one for one in timeline.rows[row.seen.field] if one.sender is sender)
        is_past = sent - row.day > CRITICAL_DAYS and next(rest).day > row.day
        if sent - row.day <= YEAR and not is_past:
            is_ahead = row.day == sent + 1 or row.day > timeline.today.toordinal()
            days[sent if is_ahead else row.day].append(concern)
    for day, found in days.items():
        yield Task(
            "review",
            about=day,
            starts_on=day,
            due_from=day,
            due_by=day,
            lapses_on=max(one.lapses_on for one in found),
            because=tuple(dict.fromkeys(one.because for one in found)),
            unanswered=tuple(dict.fromkeys(name for one in found for name in one.unanswered)),
            severity=gravest(one.severity for one in found),
            grounds=tuple(sorted({f"{one.because} {one.row.seen.value}" for one in found})),
        )
