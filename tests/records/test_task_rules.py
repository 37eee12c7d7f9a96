"""Which tasks a record gives, with no server. A step is the days ago, and what was sent."""

from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gravida.clinical.assess import Models, assess
from gravida.clinical.guidelines import GUIDELINES, Practice, find_guideline
from gravida.clinical.loinc import OTHER_GLUCOSE, UNKNOWN_TEST
from gravida.clinical.observation import Condition, Observation, Person
from gravida.clinical.patient import parse_patient
from gravida.clinical.selection import select
from gravida.clinical.submission import Submission, submission_of
from gravida.clinical.task import OPEN, Closure
from gravida.clinical.tasks import tasks_of
from gravida.clinical.timeline import Timeline
from tests.records.journeys import as_fields, check_statuses

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
TODAY = NOW.date()

RAISED = {"fasting_glucose": 5.8, "glucose_1h": 11.0, "glucose_2h": 9.1}
NORMAL = {"fasting_glucose": 4.4, "glucose_1h": 7.5, "glucose_2h": 6.1}
ENDS = {"pregnancy_end_date": "that day"}
NO_FACTOR = {"bmi": 21, "parity": 0, "family_history": False, "high_risk_ancestry": False}


def weeks(number, **more):
    return {"gestational_weeks": number, **more}


def submission(days_ago, sent):
    day = TODAY - timedelta(days_ago)
    if isinstance(sent, Person):
        return Submission(sent, (), NOW - timedelta(days_ago))
    if isinstance(sent, Observation):
        return Submission(Person(), [sent._replace(time=NOW - timedelta(days_ago))], NOW)
    fields = as_fields(sent, str(day)) | {"observed_at": str(day), "birth_date": "1996-01-01"}
    return submission_of(parse_patient(fields, TODAY), NOW, "rest")


def timeline(steps, guideline="ada"):
    guideline = GUIDELINES[guideline] if isinstance(guideline, str) else guideline
    return Timeline([submission(*step) for step in steps], guideline, TODAY)


def statuses(tasks, day=TODAY):
    return [(task.kind, status) for task in tasks if (status := task.status(day))]


def open_tasks(steps, guideline="ada", **more):
    tasks = tasks_of(timeline(steps, guideline), **more)
    return {task.kind: task for task in tasks if task.status(TODAY) in OPEN}


AT_29 = (133, weeks(10))
GDM = [(20, weeks(26)), (20, RAISED)]
BORN = [(200, weeks(26)), (200, RAISED), (105, ENDS)]
LONG_AGO = [(1400, weeks(26)), (1400, RAISED), (1305, ENDS), (1250, NORMAL)]
NOT_PREGNANT = {"pregnant": False}
STORIES = {
    "half a test": (
        [AT_29, (2, {"fasting_glucose": 4.4, "glucose_2h": 6})],
        {"gdm_test": "overdue"},
    ),
    "a lone fasting glucose": ([AT_29, (2, {"fasting_glucose": 4.4})], {"gdm_test": "overdue"}),
    "a fasting glucose that diagnoses": (
        [AT_29, (2, {"fasting_glucose": 5.4, "ogtt_load": 75})],
        {"gdm_test": "done", "referral": "due"},
    ),
    "an OGTT before 24 weeks": ([AT_29, (70, NORMAL)], {"gdm_test": "overdue"}),
    "the last pregnancy's test": (
        [(500, weeks(26)), (500, NORMAL), (400, ENDS), AT_29],
        {"gdm_test": "overdue"},
    ),
    "a raised test after steroids": (
        [AT_29, (5, {"corticosteroids": True}), (2, RAISED)],
        {"gdm_test": "overdue", "referral": None},
    ),
    "and its repeat": (
        [AT_29, (15, {"corticosteroids": True}), (13, RAISED), (1, NORMAL)],
        {"gdm_test": "done", "referral": None},
    ),
    "a negative screen": ([AT_29, (2, {"challenge_glucose": 6})], {"gdm_test": "done"}),
    "a positive screen": ([AT_29, (2, {"challenge_glucose": 8.5})], {"gdm_test": "due"}),
    "no OGTT after it": ([(9, weeks(24, challenge_glucose=8.5))], {"gdm_test": "overdue"}),
    "an early positive screen": (
        [(9, weeks(12, challenge_glucose=8.5))],
        {"early_test": "overdue", "gdm_test": "upcoming"},
    ),
    "an early test is due": ([(7, weeks(10, bmi=41))], {"early_test": "due"}),
    "it is late": ([(50, weeks(10, bmi=41))], {"early_test": "overdue"}),
    "it is done": (
        [(50, weeks(10, bmi=41)), (45, {"hba1c": 33})],
        {"early_test": "done", "gdm_test": "upcoming"},
    ),
    "it lapses at 24 weeks": (
        [(98, weeks(10, bmi=41))],
        {"early_test": "lapsed", "gdm_test": "due"},
    ),
    "the last day of the window": ([(126, weeks(10))], {"gdm_test": "due"}),
    "no dating": ([(10, {"pregnant": True})], {"gdm_test": "upcoming"}),
    "no dating, and surely late": ([(180, {"pregnant": True})], {"gdm_test": "overdue"}),
    "no word for 43 weeks": ([(240, weeks(10))], {"gdm_test": "lapsed"}),
    "no longer pregnant": ([AT_29, (30, NOT_PREGNANT)], {"gdm_test": "lapsed"}),
    "diagnosed elsewhere": (
        [AT_29, (3, {"current_gdm": True})],
        {"gdm_test": "lapsed", "referral": None},
    ),
    "no one acts": (GDM, {"referral": "overdue", "postpartum_test": None}),
    "the EHR reports her care": ([*GDM, (3, {"current_gdm": True})], {"referral": "done"}),
    "or a Condition does": (
        [*GDM, (3, Person(conditions=[Condition("gdm")]))],
        {"referral": "done"},
    ),
    "the birth ends the referral": (BORN, {"referral": "lapsed", "periodic_test": None}),
    "ADA wants an OGTT after it": (
        [*BORN, (40, {"fasting_glucose": 4.5})],
        {"postpartum_test": "overdue", "periodic_test": None},
    ),
    "but not in the first weeks": ([*BORN, (100, NORMAL)], {"postpartum_test": "overdue"}),
    "it comes": ([*BORN, (40, NORMAL)], {"postpartum_test": "done", "periodic_test": "upcoming"}),
    "reported only after the birth": (
        [(0, {"prior_gdm": True, "weeks_postpartum": 8})],
        {"postpartum_test": "due"},
    ),
    "the diabetes range in pregnancy": (
        [(20, weeks(12)), (2, {"hba1c": 52})],
        {"review": "overdue", "referral": "due", "gdm_test": None, "confirm": None},
    ),
    "and after it": (
        [(250, weeks(12, hba1c=52)), (50, ENDS)],
        {"review": "lapsed", "postpartum_test": "due"},
    ),
    "three years on": (LONG_AGO, {"periodic_test": "overdue"}),
    "a regular test": ([*LONG_AGO, (100, {"hba1c": 33})], {"periodic_test": "upcoming"}),
    "pregnant again": ([*LONG_AGO, (5, weeks(8))], {"periodic_test": None, "early_test": "due"}),
    "it did not recur": (
        [*LONG_AGO, (200, weeks(26)), (200, NORMAL), (105, ENDS)],
        {"postpartum_test": None, "periodic_test": "upcoming"},
    ),
    "a history and no test": ([(9, {"prior_gdm": True, **NOT_PREGNANT})], {"periodic_test": "due"}),
    "prediabetes": ([(340, {"hba1c": 43, **NOT_PREGNANT})], {"periodic_test": "due"}),
    "prediabetes, missed": ([(400, {"hba1c": 43, **NOT_PREGNANT})], {"periodic_test": "overdue"}),
    "prediabetes, gone": (
        [(400, {"hba1c": 43, **NOT_PREGNANT}), (30, {"hba1c": 33})],
        {"periodic_test": "done"},
    ),
    "unconfirmed": ([(15, {"hba1c": 52})], {"confirm": "overdue", "referral": None}),
    "a normal repeat": (
        [(15, {"hba1c": 52}), (3, {"hba1c": 35})],
        {"confirm": "done", "referral": None},
    ),
    "a normal result of another test": (
        [(15, {"hba1c": 52}), (3, {"fasting_glucose": 4.5})],
        {"confirm": "overdue"},
    ),
    "not confirmed, so tests go on": (
        [*BORN, (40, NORMAL | {"glucose_2h": 12}), (30, NORMAL)],
        {"confirm": "done", "periodic_test": "upcoming"},
    ),
    "two results at once": (
        [(3, {"hba1c": 52, "fasting_glucose": 7.5})],
        {"confirm": None, "referral": "due"},
    ),
    "too far apart to confirm": (
        [(300, {"hba1c": 52}), (3, {"hba1c": 53})],
        {"confirm": "due", "referral": None},
    ),
    "diabetes is reported": (
        [(30, {"hba1c": 52}), (20, {"hba1c": 53}), (3, {"known_diabetes": True})],
        {"referral": "done"},
    ),
    "diabetes ends testing": (
        [*BORN, (3, {"known_diabetes": True})],
        {"postpartum_test": "lapsed"},
    ),
    "she had it already": (
        [(90, {"known_diabetes": True}), (3, {"hba1c": 60, **NOT_PREGNANT})],
        {"confirm": None, "referral": None, "review": None},
    ),
    "a death": (
        [*GDM, (10, {"random_glucose": 25}), (1, Person(died=True))],
        {"referral": "lapsed", "review": "lapsed"},
    ),
    "a critical value": ([(0, {"fasting_glucose": 2.1})], {"review": "due"}),
    "a later one does not hide it": (
        [(9, {"random_glucose": 2.1}), (8, {"random_glucose": 5})],
        {"review": "overdue"},
    ),
    "critical with diabetes": (
        [(0, {"known_diabetes": True, "random_glucose": 30})],
        {"review": "due"},
    ),
    "critical with no timing": ([(0, {"glucose": 2.1})], {"review": "due"}),
    "critical and not read": ([(0, Observation(OTHER_GLUCOSE, 600, "mg/dL"))], {"review": "due"}),
    "only flagged": ([(0, Observation(UNKNOWN_TEST, None, critical=True))], {"review": "due"}),
    "entered in error": (
        [(0, Observation("random_glucose", 30, "mg/dL", status="entered-in-error"))],
        {"review": None},
    ),
    "critical years before it was sent": ([(900, {"fasting_glucose": 2.1})], {"review": None}),
    "a high random glucose": ([(0, {"random_glucose": 12})], {"review": "due"}),
    "unknown context": ([(2, RAISED)], {"review": "overdue", "referral": None}),
    "it arrives": ([(2, RAISED), (0, weeks(27))], {"review": None, "referral": "due"}),
    "she was not pregnant": ([(2, RAISED), (0, NOT_PREGNANT)], {"review": None, "referral": None}),
    "no timing": ([(0, weeks(26, glucose=6))], {"review": "due"}),
    "the timing arrives": (
        [(1, weeks(26, glucose=6)), (1, {"random_glucose": 6})],
        {"review": None},
    ),
}


@pytest.mark.parametrize(("steps", "expected"), STORIES.values(), ids=STORIES)
def test_her_tasks(steps, expected):
    tasks = tasks_of(timeline(steps))
    check_statuses(statuses(tasks), expected)
    assert tasks_of(timeline(steps[::-1])) == tasks


def test_time_alone_takes_her_from_the_diagnosis_to_the_test_after_the_birth():
    tasks = tasks_of(timeline([(0, weeks(26)), (0, RAISED)]))

    def at(week):
        return dict(statuses(tasks, TODAY + timedelta(weeks=week - 26)))

    assert at(27) == {"gdm_test": "done", "referral": "due"}
    assert at(43) == {"gdm_test": "done", "referral": "overdue"}
    assert at(43.5) == {"gdm_test": "done", "referral": "lapsed", "postpartum_test": "upcoming"}
    assert [at(week)["postpartum_test"] for week in (44, 52, 53)] == ["due", "due", "overdue"]


def test_each_guideline_and_site_has_its_own_test():
    booked = [(0, weeks(25, **NO_FACTOR))]
    assert open_tasks(booked, "nice") == {}
    everyone = find_guideline("nice", Practice(universal_screening=True))
    assert open_tasks(booked, everyone)["gdm_test"].because == ("everyone",)
    assert open_tasks(booked, "canada")["gdm_test"].test == "challenge_50"
    assert "family_history" in open_tasks([(0, weeks(25))], "nice")["gdm_test"].unanswered
    early = open_tasks([(9, weeks(10)), (5, {"hba1c": 43})], "adips")["early_test"]
    assert early.test == "ogtt_75"


def test_after_bariatric_surgery_no_task_names_a_load():
    surgery = (900, {"bariatric_surgery": True})
    assert open_tasks([surgery, AT_29])["gdm_test"].late_test is None
    assert open_tasks([surgery, *BORN])["postpartum_test"].test is None
    assert "postpartum_test" not in open_tasks([surgery, *BORN, (40, {"fasting_glucose": 4.5})])


@pytest.mark.parametrize(("reason", "follows"), [("declined", True), ("moved", False)])
def test_a_regular_test_follows_one_that_was_closed_unless_her_care_has_ended(reason, follows):
    def closed(task):
        is_old = task.kind.startswith("p") and task.about < TODAY.toordinal()
        return Closure(TODAY.toordinal(), reason) if is_old else None

    for steps in (BORN, LONG_AGO):
        tasks = tasks_of(timeline(steps), closed=closed)
        ahead = [one for one in tasks if one.status(TODAY, bool(closed(one))) in OPEN]
        assert [one.kind for one in ahead] == ["periodic_test"] * follows


@pytest.mark.parametrize("first", [{"hba1c": 52}, {"fasting_glucose": 7.5}, {"glucose_2h": 12}])
@pytest.mark.parametrize(
    ("apart", "action", "kind"), [(183, "refer", "referral"), (184, "confirm", "confirm")]
)
def test_a_random_glucose_with_symptoms_confirms_only_within_6_months(first, apart, action, kind):
    random = {"random_glucose": 12, "symptoms": True}
    hers = timeline([(6 + apart, first | NOT_PREGNANT), (6, random | NOT_PREGNANT)])
    [answer] = assess([select(hers)], Models(None, None), hers.guideline)
    due = [one for one, status in statuses(tasks_of(hers)) if status in ("due", "overdue")]
    assert (answer["action"], due) == (action, ["review", kind])


FACTS = [
    *(weeks(number) for number in (8, 16, 23.5, 26, 39)),
    *({"hba1c": value} for value in (33, 43, 52)),
    *({"fasting_glucose": value} for value in (2, 4.5, 6.2, 7.5)),
    *({name: flag} for name in ("pregnant", "prior_gdm", "current_gdm") for flag in (True, False)),
    *({name: True} for name in ("corticosteroids", "known_diabetes", "bariatric_surgery")),
    {"weeks_postpartum": 8},
    {"challenge_glucose": 8.5},
    {"challenge_glucose": 6},
    {"glucose": 9},
    {"bmi": 41},
    {"glycosuria": True},
    NO_FACTOR,
    ENDS,
    RAISED,
    NORMAL,
]
STEP = st.tuples(st.sampled_from([0, 1, 6, 30, 60, 100, 200, 400, 1200]), st.sampled_from(FACTS))


@settings(max_examples=200)
@given(st.lists(STEP, min_size=1, max_size=6), st.sampled_from(list(GUIDELINES)))
def test_a_test_that_an_answer_advises_on_her_pathway_is_an_open_task(steps, guideline):
    hers = timeline(steps, guideline)
    tasks = [task for task in tasks_of(hers) if task.status(TODAY) in OPEN]
    if not hers.pregnancies.is_pregnant(TODAY.toordinal()):
        assert not [task for task in tasks if task.kind in ("early_test", "gdm_test")]
    [answer] = assess([select(hers)], Models(None, None), hers.guideline)
    advised = answer["recommendation"]
    if answer["action"] in ("ogtt", "test"):
        assert [task for task in tasks if task.test or task.kind == "referral"], advised
    if answer["action"] == "same_day_review":
        assert "review" in [task.kind for task in tasks]


@pytest.mark.parametrize(
    "name", ["three years on", "prediabetes, missed", "it is late", "it comes"]
)
def test_a_task_has_the_dates_and_the_test_of_the_answer(name):
    hers = timeline(STORIES[name][0])
    [answer] = assess([select(hers)], Models(None, None), hers.guideline)
    task = next(one for one in tasks_of(hers) if one.status(TODAY) in OPEN)
    dates = [str(date.fromordinal(day)) for day in (task.due_from, task.due_by)]
    advised = answer["recommendation"]
    assert [advised[name] for name in ("due_from", "due_by")] == dates
    assert (advised["test"], advised["because"]) == (task.late_test, task.because)
