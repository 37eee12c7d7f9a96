"""Glucose tolerance tests: which draws belong together, and which test is read."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gravida.clinical.candidate import UNDATED, Candidate, newest_first
from gravida.clinical.fields import FIELDS, LOADS, POST_LOAD
from gravida.clinical.guidelines import DIABETES
from gravida.clinical.pregnancy import LATE_ANSWER_DAYS
from gravida.clinical.selection_log import SelectionLog

DRAWS = ("fasting_glucose", *POST_LOAD)
_DRAWN = (*DRAWS, "challenge_glucose")
_READ_LOADS = (None, *LOADS)
_MOST_WEEKS = FIELDS["gestational_weeks"].high
SPAN_HOURS = 5
"""Draws this close are of one test even across midnight, as they can be in UTC."""
MAX_DRAWS = 100
"""Only this many of a field's newest values are sorted into tests."""

Test = dict[str, Candidate]
"""One test's draws, by field."""
SeverityRank = Callable[[Test], int]
"""How serious a test's finding is. Lower is graver."""


def together(one: Candidate, other: Candidate) -> bool:
    order = one.seen.order
    if order and other.seen.order and order != other.seen.order:
        return False
    if one.moment == UNDATED or other.moment == UNDATED:
        return one.moment == other.moment
    return one.day == other.day or abs(one.moment - other.moment) * 24 <= SPAN_HOURS


def sound_draws(log: SelectionLog, rows: dict[str, list[Candidate]]) -> list[Candidate]:
    """Takes the draws and the 50 g screens out of `rows`, each with the load stated beside it."""
    loads = (
        list(filter(log.check, rows.pop("ogtt_load")[:MAX_DRAWS])) if "ogtt_load" in rows else ()
    )
    draws: list[Candidate] = []
    for field in filter(rows.__contains__, _DRAWN):
        found = rows.pop(field)
        draws += filter(log.check, found[:MAX_DRAWS])
        if len(found) > MAX_DRAWS:
            log.drop(found[MAX_DRAWS:], "superseded", "there is a later one")
    late = [stated for stated in loads if not _give_load(log, stated, stated, draws)]
    for stated in late:
        if not ((last := _awaiting_load(stated, draws)) and _give_load(log, stated, last, draws)):
            log.drop([stated], "superseded", "no draw belongs to it")
    for row in draws:
        if row.load == 50 and row.field == "glucose_1h":
            row.field = "challenge_glucose"
        if row.field == "challenge_glucose" or (row.load == 50 and row.field == DRAWS[0]):
            row.load = None
    read = []
    for row in draws:
        if row.load not in _READ_LOADS or (
            row.field == "glucose_3h" and _lacks_its_load(row, draws)
        ):
            log.drop([row], "contradiction", "no guideline reads that draw after that load")
        else:
            read.append(row)
    return newest_first(read) if len(read) > 1 else read


def _give_load(log: SelectionLog, stated: Candidate, to: Candidate, draws: list[Candidate]) -> bool:
    """To the draws that are together with `to`. False if there are none."""
    grams, beside = stated.amount, []
    for row in draws:
        if row.field in DRAWS and together(row, to):
            if row.load is not None and row.load != grams:
                log.drop([stated], "contradiction", "the codes of the draws name another load")
                return True
            beside.append(row)
    for row in beside:
        row.load, row.dose = int(grams), stated
    return bool(beside)


def may_be_late(row: Candidate) -> bool:
    """An answer asks for a test's load or screen, which often comes dated by the day it is sent.

    One that a laboratory or a chart reports is of its own day, even if no draw has come yet.
    """
    return not (row.seen.order or row.seen.code)


def day_of_load(load: Candidate, days: Mapping[int, Mapping[str, object]]) -> int:
    """A load that is sent with no draw goes with her last tolerance test, if that is recent.

    `days` has the fields that she was tested for on each day.
    """
    day = load.day
    if not may_be_late(load) or any(name in days.get(day, ()) for name in DRAWS):
        return day
    recent = (one for one in range(day, day - LATE_ANSWER_DAYS - 1, -1) if one in days)
    return next((one for one in recent if any(name in days[one] for name in POST_LOAD)), day)


def _awaiting_load(stated: Candidate, draws: list[Candidate]) -> Candidate | None:
    recent = (row for row in draws if 0 < stated.day - row.day <= LATE_ANSWER_DAYS)
    found = newest_first(row for row in recent if row.field in POST_LOAD)
    return found[0] if found and found[0].load is None and may_be_late(stated) else None


def _lacks_its_load(row: Candidate, draws: list[Candidate]) -> bool:
    """A 3-hour value implies 100 g, unless another draw of its test says otherwise."""
    return row.load != 100 and any(one.load == 75 and together(row, one) for one in draws)


def draws_and_screens(rows: list[Candidate]) -> tuple[list[Candidate], list[Candidate]]:
    draws: list[Candidate] = []
    screens: list[Candidate] = []
    for row in rows:
        (draws if row.field in DRAWS else screens).append(row)
    return draws, screens


def needs_pregnancy(row: Candidate, usual_load: int | None = None) -> bool:
    """Whether only a pregnant woman is given this test."""
    load = row.load or (usual_load if row.field == "glucose_1h" else None)
    return load == 100 or row.field in ("challenge_glucose", "glucose_3h")


def choose_test(log: SelectionLog, draws: list[Candidate], severity_rank: SeverityRank) -> Test:
    """The latest test, unless it lacks a draw that made an earlier one graver."""
    if len(found := groups(draws)) < 2:
        return latest_of_each(log, found[0]) if found else {}
    tests: list[Test] = []
    covered: set[str] = set()
    for group in found:
        fields = dict.fromkeys(row.field for row in group)
        if covered.issuperset(fields):
            log.drop(group, "superseded", "there is a later test")
            continue
        covered.update(fields)
        tests.append(latest_of_each(log, group))
    if len(tests) < 2:
        return tests[0]
    latest = tests[0]
    alarming = any(row.is_critical() for row in latest.values())
    best = latest if alarming else min(tests, key=severity_rank)
    for test in tests:
        if test is not best:
            log.drop(test.values(), "other_test", "it is from another order or day than the rest")
    return best


def latest_of_each(log: SelectionLog, rows: list[Candidate]) -> Test:
    """`rows` have passed their checks."""
    test = {row.field: row for row in rows}
    if len(test) == len(rows):
        return test
    by_field = ([row for row in rows if row.field == field] for field in test)
    return {row.field: row for row in map(log.latest, by_field) if row}


def replaced_in_diabetes_range(test: Test, rows: list[Candidate]) -> Test:
    """Those that a lower result of the same day would hide. Only a correction takes one back."""
    hidden: Test = {}
    for row in rows:
        last = test[row.field]
        # A high random glucose diagnoses nothing by itself, and has its own review.
        if row.moment < last.moment and row.field != "random_glucose":
            limit = DIABETES.get(row.field)
            if row.meets(limit) and not (last.meets(limit) or row.is_corrected_in(rows)):
                hidden.setdefault(row.field, row)
    return hidden


def possible_weeks(weeks: float) -> float:
    return 0 if weeks < 0 else _MOST_WEEKS if weeks > _MOST_WEEKS else weeks


def groups(draws: list[Candidate]) -> list[list[Candidate]]:
    found: list[list[Candidate]] = []
    for row in draws:
        for group in found:
            if _belongs(row, group):
                group.append(row)
                break
        else:
            found.append([row])
    return found


def _belongs(row: Candidate, group: list[Candidate]) -> bool:
    for other in group:
        if not together(row, other) or (row.load and other.load and row.load != other.load):
            return False
    return True


def as_fields(
    rows: Iterable[Candidate], usual_load: int | None, pregnant: bool | None
) -> dict[str, Any]:
    """The results as fields of a patient, with their load if it is stated or usual."""
    given, load = {}, None
    for row in rows:
        given[row.field] = row.given
        load = load or row.load
    if usual_load and not (load or "glucose_3h" in given or given.keys().isdisjoint(DRAWS)):
        # Outside pregnancy the load is 75 g, whatever is usual within it.
        load = usual_load if pregnant or (pregnant is None and usual_load == 75) else None
    if load:
        given["ogtt_load"] = load
    return given
