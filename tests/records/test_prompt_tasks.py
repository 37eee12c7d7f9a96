"""A test that an answer advises now, for symptoms or a random glucose, is a task too."""

import random

import pytest

from gravida.clinical.assess import Models, assess
from gravida.clinical.guidelines import GUIDELINES
from gravida.clinical.pathway import WITH_A_LOAD
from gravida.clinical.selection import select
from gravida.clinical.task import OPEN, RETEST
from gravida.clinical.tasks import tasks_of
from tests.records.journeys import Woman
from tests.records.test_task_rules import (
    ENDS,
    FACTS,
    NO_FACTOR,
    NORMAL,
    RAISED,
    TODAY,
    timeline,
    weeks,
)
from tests.records.test_tasks import act

EARLY = [(30, weeks(10)), (29, {"hba1c": 33})]
TESTED = [(30, weeks(26)), (30, NORMAL)]
RANDOM, SYMPTOMS = {"random_glucose": 9.0}, {"symptoms": True}
HIGH, SURGERY = {"random_glucose": 12}, {"bariatric_surgery": True}
FASTING = {"fasting_glucose": 4.4}
STORIES = {
    "early": ([*EARLY, (0, RANDOM)], [("early_test", "fasting_glucose", "due")]),
    "under the threshold": ([*EARLY, (0, {"random_glucose": 8.9})], []),
    "high enough for a review": ([*EARLY, (3, HIGH)], [("early_test", "fasting_glucose", None)]),
    "and then for a test": ([*EARLY, (4, HIGH)], [("early_test", "fasting_glucose", "due")]),
    "again and again": (
        [*EARLY, (9, SYMPTOMS | RANDOM), (5, SYMPTOMS), (1, RANDOM)],
        [("early_test", "fasting_glucose", "overdue")],
    ),
    "tested": ([*EARLY, (9, RANDOM), (2, FASTING)], [("early_test", "fasting_glucose", "done")]),
    "a loss": ([*EARLY, (9, RANDOM), (2, ENDS)], [("early_test", "fasting_glucose", "lapsed")]),
    "after a normal test": ([*TESTED, (3, RANDOM)], [("gdm_test", "ogtt_75", "due")]),
    "half a test": ([*TESTED, (3, RANDOM), (1, FASTING)], [("gdm_test", "ogtt_75", "due")]),
    "a whole test": ([*TESTED, (3, RANDOM), (1, RAISED)], [("gdm_test", "ogtt_75", "done")]),
    "her OGTT is due anyway": ([(0, weeks(26) | RANDOM)], []),
    "surgery rules that OGTT out": (
        [(3, weeks(26) | RANDOM), (0, SURGERY)],
        [("gdm_test", "fasting_glucose", "due")],
    ),
    "or the one advised": (
        [*TESTED, (3, RANDOM), (0, SURGERY)],
        [("gdm_test", "fasting_glucose", "due")],
    ),
    "a screen takes the place of the test that was due": (
        [(9, weeks(26) | SYMPTOMS), (2, {"challenge_glucose": 6})],
        [("gdm_test", "fasting_glucose", "due")],
    ),
    "symptoms outlast the pregnancy": (
        [(9, weeks(38) | SYMPTOMS), (0, ENDS)],
        [("review", "fasting_glucose", "due")],
    ),
    "or begin before it": (
        [(300, FASTING), (30, SYMPTOMS), (0, {"pregnant": True})],
        [("early_test", "fasting_glucose", "overdue")],
    ),
    "they are long past by the birth": ([(31, weeks(35) | SYMPTOMS), (0, ENDS)], []),
    "her confirming test is due anyway": ([(9, {"pregnant": False} | HIGH | SYMPTOMS)], []),
    "the yearly test after it is not for now": ([(9, HIGH | SYMPTOMS), (7, FASTING)], []),
    "an old one hides no new reason": (
        [(400, {"fasting_glucose": 7.5}), *EARLY, (0, RANDOM)],
        [("early_test", "fasting_glucose", "due")],
    ),
    "symptoms are told after the result": (
        [(6, {"pregnant": False} | HIGH), (5, SYMPTOMS)],
        [("review", "fasting_glucose", "overdue")],
    ),
    "diagnosed": ([(30, weeks(26)), (30, RAISED), (0, RANDOM | SYMPTOMS)], []),
    "symptoms": ([(0, weeks(12) | SYMPTOMS)], [("early_test", "fasting_glucose", "due")]),
    "not pregnant": ([(0, {"pregnant": False} | RANDOM)], []),
    "symptoms, not pregnant": (
        [(0, {"pregnant": False} | SYMPTOMS)],
        [("review", "fasting_glucose", "due")],
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_who_is_to_be_tested_now(story):
    steps, expected = STORIES[story]
    found = [task for task in tasks_of(timeline(steps)) if RETEST in task.grounds]
    assert [(task.kind, task.test, task.status(TODAY)) for task in found] == expected


def test_whatever_follows_its_reason_an_advised_test_is_an_open_task():
    rng, advised = random.Random(0), 0
    context = [*(weeks(number) for number in (8, 23, 26, 39)), {"pregnant": False}]
    later = [*FACTS, *[ENDS, SURGERY, NO_FACTOR, SYMPTOMS, {"challenge_glucose": 6}] * 5]
    for _ in range(1500):
        day, reason = rng.choice((5, 6, 20, 60)), rng.choice((SYMPTOMS, RANDOM, HIGH))
        steps = [(day, rng.choice(context)), (day, reason)]
        steps += [(rng.randint(0, day), rng.choice(later)) for _ in range(rng.randint(0, 3))]
        hers = timeline(steps, rng.choice(list(GUIDELINES)))
        [answer] = assess([select(hers)], Models(None, None), hers.guideline)
        tasks = [task for task in tasks_of(hers) if task.status(TODAY) in OPEN]
        if any(sent is SURGERY for _, sent in steps):
            assert not [one for one in tasks if RETEST in one.grounds and one.test in WITH_A_LOAD]
        if answer["action"] in ("ogtt", "test", "confirm"):
            advised += 1
            due = [task for task in tasks if task.status(TODAY) != "upcoming"]
            assert [one for one in due if one.test or one.kind == "referral"], steps
    assert advised > 500


def test_a_new_reason_reopens_it_and_her_usual_test_stands_apart(hospital):
    her = Woman(hospital)
    her.rest(30, gestational_weeks=26, **NORMAL)
    advised = her.rest(3, random_glucose=9.5)["recommendation"]
    [task] = her.tasks(status="due")
    assert (task["test"], task["because"]) == (advised["test"], advised["because"])
    act(hospital, task, "close", reason="declined")
    her.rest(2, bmi=28)
    assert [one["status"] for one in her.tasks()] == ["done", "closed"]
    her.rest(random_glucose=9.9)
    assert her.tasks(status="due")[0]["id"] == task["id"]
