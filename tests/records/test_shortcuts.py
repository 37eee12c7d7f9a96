"""Each shortcut in the work on a record agrees with the long way, on seeded simulated records."""

import random
from datetime import UTC, date, datetime, timedelta
from math import inf, nan, nextafter

import pytest

from gravida.clinical import follow_up_tasks, pregnancy_tasks, review_tasks
from gravida.clinical import timeline as timeline_module
from gravida.clinical.fields import FIELDS, RESULTS
from gravida.clinical.guidelines import GUIDELINES, Practice, find_guideline
from gravida.clinical.labels import Labels, Target, may_have_label, may_settle_after
from gravida.clinical.loinc import LOINC, URINE_GLUCOSE, USUAL_WEIGHT
from gravida.clinical.observation import Condition, Observation, Person
from gravida.clinical.patient import Reported, check_value, parse_patient
from gravida.clinical.pregnancy_tasks import offers_in_pregnancy
from gravida.clinical.risk import ModelVersion
from gravida.clinical.submission import Submission
from gravida.clinical.tasks import tasks_of
from gravida.clinical.timeline import Timeline
from gravida.clinical.value_checks import as_given, checked
from gravida.platform.errors import Invalid
from gravida.registry.store import bundled_documents
from gravida.scoring.document import ModelDocument
from gravida.scoring.model import Model

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
MODEL = ModelVersion("gdm", 1, Model(ModelDocument.model_validate_json(bundled_documents()["gdm"])))
NUMERIC = [field for field in FIELDS.values() if field.kind in ("measurement", "count")]
FLAGS = [name for name, field in FIELDS.items() if field.kind == "flag"]
VALUES = {
    **dict.fromkeys(FLAGS, (None, (True, True, False))),
    "age": ("years", (24, 36)),
    "bmi": ("kg/m2", (21, 24, 27, 41)),
    "height": ("cm", (150, 170)),
    "weight": ("kg", (55, 95)),
    USUAL_WEIGHT: ("kg", (55, 95)),
    "parity": (None, (0, 2)),
    "weeks_postpartum": ("wk", (2, 20)),
    URINE_GLUCOSE: (None, (1, 2)),
    "hba1c": ("%", (5.0, 5.7, 6.0, 6.5)),
    "fasting_glucose": ("mg/dL", (50, 80, 91, 92, 100, 110, 126)),
    "glucose_1h": ("mmol/L", (7, 10)),
    "glucose_2h": ("mmol/L", (2.9, 6, 7.8, 8.5, 11.1)),
    "challenge_glucose": ("mg/dL", (120, 150)),
    "random_glucose": ("mg/dL", (100, 162, 200, 300)),
}
OFTEN = ["age", "bmi", "fasting_glucose", "hba1c", "glucose_2h"] * 4


def visit(rng, began):
    time = NOW - timedelta(rng.choice((0, 0, 1, 10, 40, 100, 200, 500)))
    seen = [
        Observation(name, rng.choice(VALUES[name][1]), VALUES[name][0], time=time)
        for name in rng.sample([*VALUES, *OFTEN], rng.randint(1, 7))
    ]
    if 4 < (weeks := (time - began).days / 7) < 41:
        seen.append(Observation("gestational_weeks", weeks, "wk", time=time))
    if rng.random() < 0.2:
        odd = rng.choice(({"critical": True}, {"status": "preliminary"}, {"unit": None}))
        seen[0] = seen[0]._replace(**odd)
    kind = rng.choice(("pcos", "gdm", "glycosuria", "bariatric_surgery", *[None] * 16))
    conditions = [Condition(kind, onset=rng.choice((None, time.date())))] if kind else []
    born = rng.choice((None, date(1990, 6, 1)))
    return Submission(Person(None, "female", born, conditions), seen, rng.choice((time, NOW)))


def records(count, guideline=None):
    rng = random.Random(0)
    for _ in range(count):
        practice = Practice(140, rng.choice((None, "one-step", "two-step")), rng.random() < 0.1)
        rules = guideline or find_guideline(rng.choice(list(GUIDELINES)), practice)
        began = NOW - timedelta(rng.choice((80, 150, 190, 260, 400, 2000)))
        yield Timeline([visit(rng, began) for _ in range(rng.randint(1, 4))], rules, NOW.date())


def test_her_tasks_are_those_that_every_field_and_every_result_would_give(monkeypatch):
    quick = [tasks_of(one, MODEL) for one in records(1500)]
    for module in (pregnancy_tasks, follow_up_tasks):
        monkeypatch.setattr(module, "deciding_fields", lambda *_: None)
    monkeypatch.setattr(review_tasks, "_may_lack_context", lambda *_: True)
    monkeypatch.setattr(timeline_module, "_unremarkable", lambda *_: (inf, inf))
    assert [tasks_of(one, MODEL) for one in records(1500)] == quick
    assert len({task.kind for hers in quick for task in hers}) == 7


def test_the_model_gives_a_group_the_tasks_that_it_gives_each_alone():
    group = list(records(300, GUIDELINES["nice"]))
    each = zip(group, offers_in_pregnancy(group, MODEL), strict=True)
    together = [tasks_of(timeline, offers=offers) for timeline, offers in each]
    assert together == [tasks_of(one, MODEL) for one in group]
    assert ("model_risk",) in {task.because for hers in together for task in hers}


def test_what_is_told_of_her_tests_without_reading_them_is_true():
    for timeline in records(500):
        for day in timeline.days_with(*RESULTS):
            tests = timeline.tests_on(day)
            assert set(timeline.fields_tested(day)) == {name for t in tests for name in t.rows}
            assert day in timeline.diagnoses.days_raised or not any(
                t.in_diabetes_range for t in tests
            )


def test_no_label_is_passed_over():
    targets = [Target(True), Target(True, "iadpsg"), Target(False, None, frozenset(["glucose_2h"]))]
    found = 0
    for timeline in records(500):
        labels, days = Labels(timeline), [NOW.toordinal() - ago for ago in (0, 10, 60, 200)]
        for day, label in ((day, labels.of(one, day)) for day in days for one in targets):
            if label:
                found += 1
                assert may_have_label(timeline)
                assert label.day <= day or may_settle_after(timeline, day)
    assert found > 100


def numbers_near_the_limits(rng, field, unit):
    ends = [end for end in (field.low, field.high, *field.bare) if abs(end) < inf]
    ends = [unit.from_default(end) if unit else end for end in ends]
    near = [nextafter(end, to) for end in ends for to in (-inf, inf)]
    spread = [rng.uniform(0, 1.2 * max(ends)) for _ in range(10)]
    return [*ends, *near, *spread, *map(round, spread), 0, 17, 50, 75, 75.0, 100, True, nan]


def or_none(read, *given):
    try:
        return read(*given)
    except Invalid:
        return None


@pytest.mark.parametrize("field", NUMERIC, ids=lambda field: field.name)
def test_a_usual_value_is_checked_as_any_other(field):
    rng = random.Random(0)
    codes = [None, *(code for code, one in LOINC.items() if one.field == field.name)]
    for unit in field.units or [None]:
        for number in numbers_near_the_limits(rng, field, unit):
            spelling = unit and rng.choice((unit.name, unit.ucum, unit.name.upper()))
            comparator = rng.choice((None, None, None, "<", ">"))
            seen = Observation(field.name, number, spelling, comparator, code=rng.choice(codes))
            assert repr(checked(seen)) == repr(or_none(as_given, seen))

            for given in (number, {"value": number, "unit": spelling}):
                expected = or_none(check_value, field.name, given)
                patient = or_none(parse_patient, {field.name: given})
                read = patient and patient.reported.get(field.name, patient.values[field.name])
                assert repr(read) == repr(expected)
                if isinstance(read, Reported):
                    assert patient.values[field.name] == unit.to_default(number)
