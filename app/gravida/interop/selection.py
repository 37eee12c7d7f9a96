"""From all that a record or a message holds to one `Patient`. Every protocol comes this way."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Any

from gravida.clinical.fields import FIELDS, GLUCOSE, RESULTS
from gravida.clinical.guidelines import GUIDELINES, TESTING_WEEK, Guideline
from gravida.clinical.loinc import USUAL_WEIGHT
from gravida.clinical.patient import Patient, check_value, parse_patient
from gravida.clinical.reading import SERIOUSNESS
from gravida.clinical.risk import ADULT
from gravida.clinical.situation import FERTILE_AGES, situation_of
from gravida.clinical.verdict import judge
from gravida.interop import ogtt
from gravida.interop.ledger import CRITICAL_DAYS, YEAR, Ledger, Row
from gravida.interop.observed import Condition, Defaults, Observed, Person
from gravida.interop.pregnancy import Pregnancy, find_pregnancy

MAX_CONDITIONS = 50

_OF_ONE_PREGNANCY = (*RESULTS, "insulin_2h")
_NO_DEFAULTS = Defaults()
_UNDATED_GDM = (
    "Her gestational diabetes has no date, and is taken to be of this pregnancy. If it is from an "
    "earlier one, she still needs testing."
)


def select(
    person: Person,
    observed: Iterable[Observed],
    as_of: date | None = None,
    defaults: Defaults = _NO_DEFAULTS,
    guideline: Guideline = GUIDELINES["ada"],
) -> Patient:
    """Choose the values that describe her on `as_of`, or else now.

    A value that cannot be used is dropped and accounted for. Only an unusable id raises `Invalid`.
    """
    ledger = Ledger(as_of, defaults.preliminary)
    given = _identity(ledger, person)
    rows = ledger.admit(observed)
    draws = ogtt.sound_draws(ledger, rows)
    conditions = list(_on_the_day(person.conditions, ledger))

    fertile = person.sex != "male" and FERTILE_AGES[0] <= given.get("age", 30) < FERTILE_AGES[1]
    implying = fertile and defaults.pregnant is not False
    tests = [row for row in draws if implying and ogtt.needs_pregnancy(row, defaults.load)]
    usual = defaults.pregnant if fertile else None
    hints = [row for row in draws if row.field == "glucose_1h"]
    pregnancy = find_pregnancy(ledger, rows, conditions, tests, usual, hints)
    if pregnancy.pregnant is not None:
        given["pregnant"] = pregnancy.pregnant
    if pregnancy.pregnant and person.sex == "male":
        del given["sex"]
        text = "The record says male, and also shows a pregnancy. It is read as a pregnancy."
        ledger.tell("sex_contradicts_pregnancy", text)

    draws = _in_season(ledger, draws, pregnancy)
    if not pregnancy.pregnant:
        draws = _outside_pregnancy(ledger, draws)
    given |= _read_tests(ledger, draws, given, pregnancy, defaults.load, guideline)
    _choose_the_rest(ledger, rows, pregnancy, person.birth_date)
    maybe_pregnant = pregnancy.pregnant or (fertile and pregnancy.pregnant is None)
    _keep_critical(ledger, maybe_pregnant)
    given |= {name: row.given for name, row in ledger.used.items() if name in FIELDS} | {
        name: given[name] for name in ("pregnant", "gestational_weeks") if name in given
    }
    given |= _history(ledger, conditions, pregnancy)
    _resolve_flags(ledger, given)

    patient = parse_patient(given)
    patient.provenance = ledger.close(maybe_pregnant)
    patient.notices += ledger.notices
    return patient


def _identity(ledger: Ledger, person: Person) -> dict[str, Any]:
    given: dict[str, Any] = {}
    if person.id is not None:
        check_value("patient_id", person.id)
        given["patient_id"] = person.id
    if person.sex:
        given["sex"] = person.sex
    if person.birth_date:
        age = completed_years(person.birth_date, ledger.as_of)
        if not FIELDS["age"].low <= age <= FIELDS["age"].high:
            ledger.tell("dropped_impossible", "The birth date was not used: it is impossible.")
            return given
        given["age"] = age
        if not person.birth_date_is_exact:
            text = f"The birth date is incomplete. Her age is taken as {age}, the least it can be."
            ledger.tell("age_approximate", text)
    return given


def completed_years(birth: date, day: date) -> int:
    return day.year - birth.year - ((day.month, day.day) < (birth.month, birth.day))


def _on_the_day(conditions: Iterable[Condition], ledger: Ledger) -> Iterator[Condition]:
    """The newest conditions of each kind, as they stood on the day of the assessment."""
    met: Counter[tuple[str, bool]] = Counter()
    for condition in sorted(conditions, key=lambda one: one.onset or date.max, reverse=True):
        if condition.onset and condition.onset.toordinal() > ledger.last_day:
            continue
        met[condition.kind, condition.active] += 1
        if met[condition.kind, condition.active] > MAX_CONDITIONS:
            continue
        if condition.end is None:
            yield condition
        elif condition.end.toordinal() > ledger.last_day:
            yield condition._replace(active=True, end=None)
        else:
            yield condition._replace(active=False)


def _in_season(ledger: Ledger, rows: list[Row], pregnancy: Pregnancy) -> list[Row]:
    """Results mean different things in and out of pregnancy, so they do not cross its ends."""
    kept = []
    for row in rows:
        if row.day < pregnancy.start:
            ledger.drop([row], "before_pregnancy", "it is from before this pregnancy")
        elif row.seen.time and any(a <= row.day and row.moment < b for a, b in pregnancy.ended):
            ledger.drop([row], "ended_pregnancy", "it is from a pregnancy that has ended")
        else:
            kept.append(row)
    return kept


def _outside_pregnancy(ledger: Ledger, draws: list[Row]) -> list[Row]:
    for row in draws:
        if row.field == "fasting_glucose" and row.load == 100:
            row.load = None
    why = "that test is read only in pregnancy, and she is not taken to be pregnant"
    ledger.drop(filter(ogtt.needs_pregnancy, draws), "contradiction", why)
    return [row for row in draws if not ogtt.needs_pregnancy(row)]


def _read_tests(
    ledger: Ledger,
    draws: list[Row],
    context: dict[str, Any],
    pregnancy: Pregnancy,
    usual_load: int | None,
    guideline: Guideline,
) -> dict[str, Any]:
    """One tolerance test and one 50 g screen, with the gestation on the day of the later."""
    dating = pregnancy.dating

    def fields(rows: Sequence[Row]) -> dict[str, Any]:
        given = ogtt.as_fields(rows, usual_load, pregnancy.pregnant)
        if dating:
            day = max((row.day for row in rows), default=ledger.today)
            weeks = FIELDS["gestational_weeks"]
            given[weeks.name] = min(max(dating.weeks_on(day), 0), weeks.high)
        return given

    def gravity(test: ogtt.Test) -> int:
        patient = parse_patient(context | fields(list(test.values())))
        verdict = judge(situation_of(patient, guideline))
        finding = min((verdict.finding, *verdict.possible), key=SERIOUSNESS.index)
        # A test under way counts for as much as an earlier normal one, and so comes first.
        under_way = finding == "incomplete" and test.keys() != {"fasting_glucose"}
        return SERIOUSNESS.index("normal" if under_way else finding)

    def choose(rows: list[Row]) -> ogtt.Test:
        test = ogtt.choose_test(ledger, [row for row in rows if row.field in ogtt.DRAWS], gravity)
        screen = ledger.latest([row for row in rows if row.field not in ogtt.DRAWS])
        return test | ({screen.field: screen} if screen else {})

    due = dating is not None and dating.weeks_on(ledger.today) >= TESTING_WEEK
    early = [row for row in draws if due and dating and dating.weeks_on(row.day) < TESTING_WEEK]
    chosen = choose([row for row in draws if row not in early])
    if dating and (first := choose(early)):
        # Early results cannot stand for the test that is now due, but a raised one still counts.
        # A later fasting glucose is no test, and replaces only another fasting glucose.
        untested = not chosen or (
            chosen.keys() == {"fasting_glucose"} != first.keys()
            and gravity(first) < gravity(chosen)
        )
        bar = SERIOUSNESS.index("abnormal" if untested else "diabetes")
        if gravity(first) <= bar and not (chosen and _is_alarming(chosen, gravity)):
            ledger.drop(chosen.values(), "other_test", "an earlier test has a graver finding")
            chosen = first
            weeks = int(dating.weeks_on(ledger.today))
            text = f"These results are from before 24 weeks. She is now at {weeks} weeks."
            ledger.tell("tested_early", text)
        else:
            ledger.drop(
                first.values(), "too_early", "it is from before 24 weeks, which have passed"
            )
    for row in chosen.values():
        ledger.use(row)
        ledger.use(row.dose if row.load else None)
    return fields(list(chosen.values()))


def _is_alarming(test: ogtt.Test, gravity: ogtt.Gravity) -> bool:
    return gravity(test) == 0 or any(row.is_critical() for row in test.values())


def _choose_the_rest(
    ledger: Ledger, rows: dict[str, list[Row]], pregnancy: Pregnancy, birth: date | None
) -> None:
    if birth and "height" in rows:
        # A height holds for good once she has stopped growing.
        since = min(birth.toordinal() + ADULT * YEAR, ledger.today - YEAR)
        heights = rows["height"]
        ledger.drop((r for r in heights if r.day < since), "stale", "she was still growing then")
        rows["height"] = [row for row in heights if row.day >= since]
    for field, found in rows.items():
        seasonal = field in _OF_ONE_PREGNANCY or (field == "pregnancies" and pregnancy.pregnant)
        ledger.use(ledger.latest(_in_season(ledger, found, pregnancy) if seasonal else found))
    _choose_body_size(ledger, pregnancy)


def _choose_body_size(ledger: Ledger, pregnancy: Pregnancy) -> None:
    used = ledger.used
    usual = used.pop(USUAL_WEIGHT, None)
    if usual and "weight" in used and not (pregnancy.pregnant and usual.day >= pregnancy.start):
        ledger.drop([usual], "superseded", "her present weight is known")
    elif usual:
        if "weight" in used:
            ledger.drop([used["weight"]], "superseded", "her weight before pregnancy is known")
        usual.field = "weight"
        ledger.use(usual)
    if "weight" not in used or "height" not in used:
        return
    weight, height, bmi = used["weight"], used["height"], used.get("bmi")
    possible = FIELDS["bmi"].low <= weight.amount / (height.amount / 100) ** 2 <= FIELDS["bmi"].high
    if bmi and possible and (weight is usual or bmi.day < weight.day):
        ledger.drop([used.pop("bmi")], "superseded", "it is worked out from her weight instead")
    elif not bmi and not possible:
        both = [used.pop("weight"), used.pop("height")]
        ledger.drop(both, "contradiction", "her height and weight give an impossible BMI")


def _keep_critical(ledger: Ledger, pregnant: bool) -> None:
    """A critical glucose that only its context ruled out is still read, as an untimed one."""
    results = [row for name, row in ledger.used.items() if name in GLUCOSE]
    if any(row.is_critical(pregnant) for row in results):
        return
    last_day = max((row.day for row in results), default=0)
    hidden = [
        drop
        for drop in ledger.dropped
        if drop[1] in ("contradiction", "other_test", "too_early", "ended_pregnancy")
        and (drop[1] == "contradiction" or ledger.today - drop[0].day <= CRITICAL_DAYS)
        and drop[0].day >= last_day
        and drop[0].is_critical(pregnant)
    ]
    if not hidden:
        return
    row, _, why = drop = max(hidden, key=lambda drop: drop[0].moment)
    ledger.dropped.remove(drop)
    if ledger.check(row):
        if untimed := ledger.used.get("random_glucose"):
            ledger.drop([untimed], "other_test", "a critical value takes its place")
        text = f"{row.in_words()} is critical, so it is read as a random glucose, though {why}."
        ledger.tell("read_as_random", text)
        row.field, row.load = "random_glucose", None
        ledger.use(row)


def _history(
    ledger: Ledger, conditions: Sequence[Condition], pregnancy: Pregnancy
) -> dict[str, Any]:
    """No record of a condition leaves it unknown."""
    given: dict[str, Any] = {}
    for condition in conditions:
        name: str = condition.kind
        if name == "gdm":
            since = condition.onset.toordinal() if condition.onset else ledger.today
            current = condition.active and pregnancy.pregnant and since >= pregnancy.start
            name = "current_gdm" if current else "prior_gdm"
            if current and not condition.onset and name not in given:
                ledger.tell("undated", _UNDATED_GDM)
        if name == "known_diabetes" and not condition.active:
            continue
        if name not in given or name == "pregnancy":
            ledger.conditions.append(condition)
        if name != "pregnancy":
            given[name] = True
    if pregnancy.birth and (given.get("prior_gdm") or "prior_gdm" in ledger.used):
        weeks = round((ledger.today - pregnancy.birth) / 7, 6)
        given["weeks_postpartum"] = min(max(weeks, 0), FIELDS["weeks_postpartum"].high)
    return given


def _resolve_flags(ledger: Ledger, given: dict[str, Any]) -> None:
    """Gestational diabetes that a sender flags as current cannot be so outside a pregnancy."""
    if given.get("current_gdm") and (given.get("pregnant") is False or given.get("sex") == "male"):
        del given["current_gdm"]
        ledger.drop([ledger.used.pop("current_gdm")], "contradiction", "she is not pregnant")
