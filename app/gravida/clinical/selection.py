"""From all that is known of her to the `Patient` of one day. Every interface comes this way."""

from collections.abc import Iterator
from datetime import date, datetime
from functools import cache
from typing import Any

from gravida.clinical import ogtt
from gravida.clinical.body_size import (
    BODY_SIZE,
    choose_body_size,
    keep_adult_heights,
    keep_booking_size,
)
from gravida.clinical.borrowing import URGENT_DAYS, Borrowing
from gravida.clinical.candidate import Candidate
from gravida.clinical.chosen_test import ChosenTest
from gravida.clinical.dating_account import account_for_dating
from gravida.clinical.fields import FIELDS, GLUCOSE, RESULTS
from gravida.clinical.loinc import URINE_GLUCOSE, USUAL_WEIGHT
from gravida.clinical.observation import Defaults
from gravida.clinical.patient import Patient, parse_patient, sign_of_pregnancy
from gravida.clinical.pregnancy import PREGNANCY_FIELDS, Pregnancy
from gravida.clinical.progress import progress_on, screen_since_test
from gravida.clinical.selection_log import CRITICAL_DAYS, SelectionLog
from gravida.clinical.tested import DatedTest
from gravida.clinical.timeline import Timeline

MAX_CONDITIONS = 50

_OF_ONE_PREGNANCY = {*RESULTS, "insulin_2h", "glycosuria", "multiple_pregnancy", "current_gdm"}
_TAKEN_AS_USED = FIELDS.keys() - PREGNANCY_FIELDS
_ONLY_IF_CHOSEN = (*BODY_SIZE, "sex")
_WORKED_OUT_FROM = {"bmi": ("height", "weight", USUAL_WEIGHT), "glycosuria": (URINE_GLUCOSE,)}
_NO_DEFAULTS = Defaults()
_WHILE_ACTIVE = ("known_diabetes", "hypertension", "glycosuria", "multiple_pregnancy")
_UNDATED_GDM = (
    "Her gestational diabetes has no date, and is taken to be of this pregnancy. If it is from an "
    "earlier one, she still needs testing."
)


def select(
    timeline: Timeline,
    as_of: date | None = None,
    stated: Patient | None = None,
    fields: frozenset[str] | None = None,
) -> Patient:
    """Choose the values that describe her at `as_of`, a day or a time, or else now.

    `stated` is the request's own values, where it gave them flat. A value that cannot be used is
    dropped and accounted for. Only an unusable id raises `Invalid`.

    One step of her pathway needs less than an answer does. Given `fields`, only those are sure to
    be chosen, and her history leaves out which steps are done.
    """
    own = timeline.own
    day = as_of.date() if isinstance(as_of, datetime) else as_of or timeline.today
    defaults = own.defaults if own else _NO_DEFAULTS
    log = SelectionLog(day, defaults.preliminary, as_of is not None)
    pregnancy, pregnant = _pregnancy_on(timeline, log, defaults, stated)
    maybe_pregnant = pregnant or (pregnant is None and timeline.is_fertile(log.today))
    borrowing = Borrowing(timeline, as_of or day, pregnancy, stated is not None)
    rows = log.admit(borrowing.offered(fields and _with_sources(fields)))

    if timeline.diagnoses.repeats and not pregnancy:
        _drop_repeated(timeline, log, rows)

    given = _identity(timeline, log, rows)
    if pregnant is not None:
        given["pregnant"] = pregnant
    if pregnant and given.get("sex") == "male":
        del given["sex"]
        text = "The record says male, and also shows a pregnancy. It is read as a pregnancy."
        log.tell("sex_contradicts_pregnancy", text)
    if own:
        account_for_dating(timeline, log, rows, pregnancy)

    if draws := ogtt.sound_draws(log, rows):
        draws = within_pregnancy(timeline, log, draws, pregnancy)
        draws = draws if pregnant else _outside_pregnancy(log, draws)
        if pregnancy and "corticosteroids" in timeline.rows:
            draws = _without_misleading_screens(timeline, log, draws, pregnancy)
        if pregnancy and (screen := screen_since_test(timeline, pregnancy, log.today)):
            draws = _without_earlier_tests(log, draws, screen.day)
    given |= ChosenTest(log, given, pregnancy, timeline.guideline).among(draws)
    _choose_the_rest(timeline, log, rows, pregnancy)
    if not pregnant and (row := log.used.get("current_gdm")) and row.given:
        log.drop([log.used.pop("current_gdm")], "contradiction", "she is not pregnant")
    if "corticosteroids" in timeline.rows:
        _match_steroids_to_test(timeline, log, pregnancy)
    if log.dropped:
        _keep_critical(log, maybe_pregnant)
    for name, row in log.used.items():
        if name in _TAKEN_AS_USED:
            given[name] = row.given
    if timeline.conditions:
        given |= dict.fromkeys(_conditions(timeline, log, pregnancy), True)
    given |= borrowing.diagnoses(log, given)
    last = None if pregnancy else timeline.pregnancies.surely_ended(log.today)
    if last and (given.get("prior_gdm") or borrowing.had_diabetes_range):
        given["weeks_postpartum"] = last.weeks_since(log.today)

    completed = _completed(stated, given) if stated else given
    if "corticosteroids" not in given and pregnancy and timeline.diagnoses.found_in(pregnancy):
        completed.pop("corticosteroids", None)  # A later course cannot have raised her test.
    patient = parse_patient(completed, day, None, False)
    patient.as_of = day
    # The gestation is that of the test which is read, so what is due needs the dates themselves.
    if pregnancy and pregnancy.dating:
        patient.values["due_date"] = pregnancy.due_date
    elif last and "weeks_postpartum" in given:
        patient.values["pregnancy_end_date"] = date.fromordinal(max(last.ended, 1))
    progress = progress_on(timeline, pregnancy, log.today) if fields is None else {}
    patient.history = borrowing.history(log, progress)
    if own is None:
        return patient  # With no request there is no answer, so no account is needed.
    patient.borrowed = borrowing.named(log, patient)
    borrowing.forget_unused(log)
    log.tell_of_values(maybe_pregnant)
    if patient.borrowed or not stated:
        patient.provenance = log.account(own)
    if told := [*(stated.notices if stated else ()), *patient.notices, *log.notices]:
        patient.notices = list({notice["text"]: notice for notice in told}.values())
    return patient


@cache
def _with_sources(fields: frozenset[str]) -> frozenset[str]:
    return fields.union(*(_WORKED_OUT_FROM.get(name, ()) for name in fields))


def _completed(stated: Patient, chosen: dict[str, Any]) -> dict[str, Any]:
    """The request as it was sent, with what the record adds to it or knows better."""
    values, given, added = stated.values, dict(stated.given), {}
    for name, value in chosen.items():
        if name not in values or (
            value is not values[name] and name not in RESULTS and _differs(stated, name, value)
        ):
            added[name] = value
    # Selection may have ruled these out, and then they must not come back from the request.
    for name in _ONLY_IF_CHOSEN if chosen.get("pregnant") else (*_ONLY_IF_CHOSEN, "current_gdm"):
        if name not in chosen:
            given.pop(name, None)
    if values.get("prior_gdm"):
        given["prior_gdm"] = True  # It may follow from a `current_gdm` that has just been left out.

    is_contradicted = values.get("pregnant") not in (None, chosen.get("pregnant"))
    if is_contradicted or "gestational_weeks" in added or "weeks_postpartum" in added:
        # The values that date a pregnancy must agree, so all of them come from one side.
        for name in PREGNANCY_FIELDS:
            given.pop(name, None)
            if name in chosen:
                added[name] = chosen[name]
    return given | added


def _differs(stated: Patient, name: str, chosen: object) -> bool:
    """Whether the chosen value should replace one that the request gave, or only implied."""
    if name not in stated.given and name != "gestational_weeks":
        return name in BODY_SIZE or (chosen is True and stated.values[name] is False)
    if isinstance(chosen, dict):
        chosen = FIELDS[name].unit(chosen["unit"]).to_default(chosen["value"])
    own = stated.values[name]
    return bool(abs(own - chosen) > 1e-3 if isinstance(chosen, float) else own != chosen)


def _pregnancy_on(
    timeline: Timeline, log: SelectionLog, defaults: Defaults, stated: Patient | None
) -> tuple[Pregnancy | None, bool | None]:
    """The pregnancy that the answer is read in, and whether she is pregnant. None is unknown."""
    pregnancies, today = timeline.pregnancies, log.today
    pregnancy = pregnancies.holding(today)
    if pregnancy and not (pregnancy.goes_on(today) or _is_before_the_end(timeline, pregnancy)):
        pregnancy = None
    said = stated.values.get("pregnant") if stated else None
    if said is False:
        return None, False
    if pregnancy:
        return pregnancy, True
    last = pregnancies.before(today)
    if stated and said and _insists_on_pregnancy(timeline, stated, last):
        if last:
            ended = date.fromordinal(max(last.ended, 1))
            text = f"She is read as pregnant, but her record has a pregnancy that ended on {ended}."
            log.tell("record_disagrees", text)
        return last, True
    pregnant = pregnancies.is_pregnant(today)
    return None, False if pregnant is None and defaults.pregnant is False else pregnant


def _is_before_the_end(timeline: Timeline, pregnancy: Pregnancy) -> bool:
    """On the day that it ends, a result or a gestation that is sent without the end is in it."""
    own, end = timeline.own, pregnancy.end
    if own is None or (end and (end.row.sender is own if end.row else own.person.conditions)):
        return False
    return any(seen.field in (*RESULTS, "gestational_weeks") for seen in own.observations)


def _insists_on_pregnancy(timeline: Timeline, stated: Patient, last: Pregnancy | None) -> bool:
    """A due date and the last pregnancy's diagnosis stay on a form after the birth.

    Any other word that she is pregnant stands, whatever her record says.
    """
    said = {n: v for n, v in stated.values.items() if n in stated.given or n in RESULTS}
    if last and timeline.diagnoses.of(last):
        said.pop("current_gdm", None)
    return bool(sign_of_pregnancy(said))


def _identity(
    timeline: Timeline, log: SelectionLog, rows: dict[str, list[Candidate]]
) -> dict[str, Any]:
    person, own = timeline.person, timeline.own
    given: dict[str, Any] = {}
    if own and own.person.id is not None:
        given["patient_id"] = own.person.id
    if person.sex:
        given["sex"] = person.sex
    if (said := rows.pop("age", None)) and log.check(said[0]):
        given["age"] = said[0].given
    elif (age := timeline.age_on(log.today)) is not None:
        given["age"] = age
        if not person.birth_date_is_exact:
            text = f"The birth date is incomplete. Her age is taken as {age}, the least it can be."
            log.tell("age_approximate", text)
    elif person.birth_date:
        log.tell("dropped_impossible", "The birth date was not used: it is impossible.")
    return given


def within_pregnancy(
    timeline: Timeline, log: SelectionLog, rows: list[Candidate], pregnancy: Pregnancy | None
) -> list[Candidate]:
    """Results mean different things in and out of pregnancy, so they do not cross its ends."""
    if not timeline.pregnancies.all:
        return rows
    kept = []
    for row in rows:
        if pregnancy and row.day < pregnancy.earliest:
            log.drop([row], "before_pregnancy", "it is from before this pregnancy")
        elif not pregnancy and _is_of_ended_pregnancy(timeline, log, row):
            log.drop([row], "ended_pregnancy", "it is from a pregnancy that has ended")
        else:
            kept.append(row)
    return kept


def _is_of_ended_pregnancy(timeline: Timeline, log: SelectionLog, row: Candidate) -> bool:
    if row.seen.time is None or (row.day >= log.today and row.sender is timeline.own):
        return False
    return timeline.pregnancies.holding(row.day) is not None


def _outside_pregnancy(log: SelectionLog, draws: list[Candidate]) -> list[Candidate]:
    kept = []
    for row in draws:
        if row.field == "fasting_glucose" and row.load == 100:
            row.load = None
        if ogtt.needs_pregnancy(row):
            why = "that test is read only in pregnancy, and she is not taken to be pregnant"
            log.drop([row], "contradiction", why)
        else:
            kept.append(row)
    return kept


def _choose_the_rest(
    timeline: Timeline,
    log: SelectionLog,
    rows: dict[str, list[Candidate]],
    pregnancy: Pregnancy | None,
) -> None:
    if born := timeline.person.birth_date:
        keep_adult_heights(log, rows, born)
    if pregnancy:
        keep_booking_size(log, rows, pregnancy)
    for field, found in rows.items():
        if field in _OF_ONE_PREGNANCY or (field == "pregnancies" and pregnancy):
            found = within_pregnancy(timeline, log, found, pregnancy)
        if field == "glycosuria" and pregnancy and any(row.given for row in found):
            log.drop([r for r in found if not r.given], "superseded", "once in a pregnancy counts")
            found = [row for row in found if row.given]
        if row := log.latest(found):
            log.used[field] = row
    choose_body_size(log, pregnancy)


def _drop_repeated(timeline: Timeline, log: SelectionLog, rows: dict[str, list[Candidate]]) -> None:
    """A test in the diabetes range gives way to a repeat that did not confirm it."""
    diagnoses = timeline.diagnoses
    if diagnoses.confirmed and diagnoses.confirmed.day <= log.today:
        return
    until: dict[str, int] = {}
    for test, repeated in diagnoses.repeats:
        if repeated and repeated <= log.today and not _may_be_urgent(timeline, log, test):
            until |= dict.fromkeys(test.rows, test.day)
    for field in filter(rows.__contains__, until):
        old = [row for row in rows[field] if row.day <= until[field]]
        log.drop(old, "superseded", "there is a later test")
        rows[field] = [row for row in rows[field] if row.day > until[field]]


def _may_be_urgent(timeline: Timeline, log: SelectionLog, test: DatedTest) -> bool:
    is_news = test.submission is timeline.own or log.today - test.day <= URGENT_DAYS
    return is_news and bool(test.verdict.critical or "random_glucose" in test.rows)


def _without_misleading_screens(
    timeline: Timeline, log: SelectionLog, draws: list[Candidate], pregnancy: Pregnancy
) -> list[Candidate]:
    """A 50 g screen that steroids raised gives way to the OGTT that followed it."""
    tested = max((row.day for row in draws if row.field == "glucose_2h"), default=0)
    kept = []
    for row in draws:
        is_followed = row.field == "challenge_glucose" and row.day < tested
        if is_followed and timeline.would_misdiagnose(row, pregnancy):
            log.drop([row], "superseded", "there is a later test")
        else:
            kept.append(row)
    return kept


def _without_earlier_tests(log: SelectionLog, draws: list[Candidate], day: int) -> list[Candidate]:
    """An OGTT settles the positive screen before it, but not one after it."""
    log.drop([row for row in draws if row.day < day], "superseded", "there is a later test")
    return [row for row in draws if row.day >= day]


def _match_steroids_to_test(
    timeline: Timeline, log: SelectionLog, pregnancy: Pregnancy | None
) -> None:
    """A course of steroids bears on the test that followed it, however long ago that was."""
    drawn = {
        row.day for name, row in log.used.items() if name in (*ogtt.DRAWS, "challenge_glucose")
    }
    if len(drawn) > 1 and pregnancy and not timeline.diagnoses.found_in(pregnancy):
        tests = (test for day in drawn for test in timeline.tests_on(day))
        drawn = {test.day for test in tests if test.is_raised_by_steroids} or drawn
    if drawn and max(drawn) < log.today:
        log.used.pop("corticosteroids", None)
        log.use(timeline.stated("corticosteroids", max(drawn)))


def _keep_critical(log: SelectionLog, pregnant: bool) -> None:
    """A critical glucose that only its context ruled out is still read, as an untimed one."""
    results = [row for name, row in log.used.items() if name in GLUCOSE]
    if any(row.is_critical(pregnant) for row in results):
        return
    last_day = max((row.day for row in results), default=0)
    hidden = [
        drop
        for drop in log.dropped
        if drop[1] in ("contradiction", "other_test", "too_early", "ended_pregnancy")
        and (drop[1] == "contradiction" or log.today - drop[0].day <= CRITICAL_DAYS)
        and drop[0].day >= last_day
        and drop[0].is_critical(pregnant)
    ]
    if not hidden:
        return
    row, _, why = drop = max(hidden, key=lambda drop: drop[0].moment)
    log.dropped.remove(drop)
    if log.check(row):
        if untimed := log.used.get("random_glucose"):
            log.drop([untimed], "other_test", "a critical value takes its place")
        text = f"{row.in_words()} is critical, so it is read as a random glucose, though {why}."
        log.tell("read_as_random", text)
        row = row.read_as("random_glucose")
        row.load = None
        log.use(row)


def _conditions(
    timeline: Timeline, log: SelectionLog, pregnancy: Pregnancy | None
) -> Iterator[str]:
    """The fields that her conditions make true. No record of a condition leaves it unknown."""
    met: set[str] = set()
    for sent in sorted(timeline.conditions_on(log.last_day), key=lambda c: c.day, reverse=True):
        condition = sent.condition
        name: str = condition.kind
        is_current = bool(pregnancy and condition.active and sent.day >= pregnancy.earliest)
        if name == "gdm":
            name = "current_gdm" if is_current else "prior_gdm"
            if is_current and not condition.onset and name not in met:
                log.tell("undated", _UNDATED_GDM)
        elif (name in _WHILE_ACTIVE and not condition.active) or (
            name in _OF_ONE_PREGNANCY and not is_current
        ):
            continue
        if name not in met or (name == "pregnancy" and len(log.conditions) < MAX_CONDITIONS):
            log.conditions.append(condition)
        if name not in met and name != "pregnancy":
            yield name
        met.add(name)
