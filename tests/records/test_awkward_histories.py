"""Answers to women whose records are untidy, as real ones are. No server is needed."""

from datetime import timedelta

import pytest

from gravida.clinical.assess import Models, assess
from gravida.clinical.guidelines import GUIDELINES
from gravida.clinical.loinc import URINE_GLUCOSE, USUAL_WEIGHT
from gravida.clinical.observation import Observation
from gravida.clinical.patient import parse_patient
from gravida.clinical.selection import select
from gravida.clinical.submission import submission_of
from gravida.clinical.task import OPEN
from gravida.clinical.tasks import tasks_of
from gravida.clinical.timeline import Timeline
from tests.records.journeys import as_fields
from tests.records.test_task_rules import (
    ENDS,
    NO_FACTOR,
    NORMAL,
    NOT_PREGNANT,
    NOW,
    RAISED,
    TODAY,
    open_tasks,
    statuses,
    submission,
    timeline,
    weeks,
)

GLYCOSURIA, STEROIDS = {"glycosuria": True}, {"corticosteroids": True}
GDM = {"current_gdm": True}
TESTED = [(60, weeks(25, bmi=33)), (59, NORMAL)]


def answer(steps, guideline="ada", **today):
    rules = GUIDELINES[guideline]
    stated = parse_patient(as_fields(today, None), TODAY)
    own = submission_of(stated, NOW, "rest")
    hers = Timeline([submission(*step) for step in steps], rules, TODAY, own)
    return assess([select(hers, None, stated)], Models(None, None), rules)[0]


@pytest.mark.parametrize(
    ("steps", "action"),
    [
        ([*TESTED, (2, GLYCOSURIA)], "ogtt"),
        ([*TESTED, (2, Observation(URINE_GLUCOSE, 2))], "ogtt"),
        ([*TESTED, (2, Observation(URINE_GLUCOSE, 1))], "routine"),
        ([(50, weeks(10, prior_gdm=True)), (45, NORMAL), (2, GLYCOSURIA)], "ogtt"),
        ([*TESTED, (9, GLYCOSURIA), (5, {"fasting_glucose": 4.4})], "ogtt"),
        ([*TESTED, (9, GLYCOSURIA), (5, NORMAL), (1, GLYCOSURIA)], "routine"),
        ([*TESTED, (60, GLYCOSURIA), (1, GLYCOSURIA)], "routine"),
        ([*TESTED, (9, GLYCOSURIA), (5, RAISED)], "refer"),
    ],
)
def test_under_nice_glycosuria_after_a_test_calls_for_one_more(steps, action):
    found = answer(steps, "nice")
    assert found["action"] == action
    assert (found["recommendation"]["because"] == ("glycosuria",)) == (action == "ogtt")
    tasks = tasks_of(timeline(steps, "nice"))
    due = [one for one in tasks if one.because == ("glycosuria",) and one.status(TODAY) in OPEN]
    assert len(due) == (action == "ogtt")


def test_a_clear_dipstick_does_not_cancel_the_test_that_glycosuria_calls_for():
    shown, clear = [(140, weeks(10, **NO_FACTOR)), (9, GLYCOSURIA)], {"glycosuria": False}
    assert answer(shown, "nice", **clear)["action"] == "ogtt"
    assert open_tasks([*shown, (2, clear)], "nice")["gdm_test"].because == ("glycosuria",)
    long_ago = [(500, weeks(30, **GLYCOSURIA)), (430, ENDS), (9, weeks(28, **NO_FACTOR, **clear))]
    assert open_tasks(long_ago, "nice") == {}


def test_other_guidelines_do_not_retest_for_glycosuria():
    assert answer([*TESTED, (2, GLYCOSURIA)])["action"] == "routine"


@pytest.mark.parametrize(("days", "action"), [(7, "review"), (8, "ogtt")])
def test_a_test_that_steroids_raised_is_due_again_a_week_after_them(days, action):
    found = answer([(140, weeks(10)), (days, STEROIDS), (days - 2, RAISED)])
    assert (found["action"], found["severity"]) == (action, "warning")


@pytest.mark.parametrize("days", [365, 366, 2000])
def test_the_diabetes_range_is_to_be_confirmed_however_old_it_is(days):
    found = answer([(days, {"hba1c": 50, **NOT_PREGNANT})])
    assert (found["action"], found["recommendation"]["test"]) == ("confirm", "hba1c")
    assert found["severity"] == "warning"


@pytest.mark.parametrize("since", [[], [(270, weeks(8)), (250, ENDS)]])
@pytest.mark.parametrize("days", [350, 800])
def test_old_prediabetes_is_retested_with_advice_on_diet(days, since):
    found = answer([(days, {"hba1c": 43, **NOT_PREGNANT}), *since])
    assert (found["action"], found["recommendation"]["test"]) == ("test", "hba1c")
    assert "diet and activity" in found["next_step"]


@pytest.mark.parametrize("days", [80, 150])
def test_a_diagnosis_that_is_still_sent_after_the_birth_does_not_hide_her_test(days):
    born = [(days + 70, weeks(30, **GDM)), (days, ENDS)]
    found = answer(born, **GDM)
    assert (found["action"], found["recommendation"]["because"]) == ("ogtt", ("prior_gdm",))
    assert "postpartum_test" in open_tasks([*born, (0, GDM)])
    assert answer(born, **weeks(9, **GDM))["action"] == "none"


def test_a_stray_not_pregnant_does_not_turn_gestational_diabetes_into_prediabetes():
    stray = [(112, weeks(10)), (50, NOT_PREGNANT)]
    found = answer(stray, **RAISED)
    assert (found["action"], found["severity"]) == ("supply_information", "warning")
    assert "review" in open_tasks([*stray, (1, RAISED)])
    assert "review" not in open_tasks([*stray, (1, RAISED), (0, NOT_PREGNANT)])
    assert answer([*stray, (1, RAISED)], **weeks(26))["action"] == "refer"
    lost = [(112, weeks(10)), (50, ENDS)]
    assert answer(lost, **RAISED)["diagnosis"]["finding"] == "prediabetes"


def test_nice_reads_her_test_alike_after_the_diabetes_range_in_pregnancy():
    born = [(165, weeks(26, fasting_glucose=7.3)), (70, ENDS)]
    assert answer(born, "nice", fasting_glucose=5.7)["diagnosis"]["finding"] == "normal"
    retest = open_tasks([*born, (0, {"fasting_glucose": 5.7})], "nice")["periodic_test"]
    assert retest.because == ("diabetes_range_in_pregnancy",)
    assert retest.due_by == (TODAY + timedelta(365)).toordinal()


@pytest.mark.parametrize("later", [{"fasting_glucose": 4.6}, NORMAL, {"challenge_glucose": 8.5}])
def test_no_later_result_hides_the_diabetes_range_in_pregnancy(later):
    found = answer([(100, weeks(12, fasting_glucose=7.4))], **later)
    assert (found["action"], found["severity"]) == ("refer", "warning")
    assert found["recommendation"]["test"] is None


def test_a_pregnancy_does_not_hide_a_result_that_was_never_confirmed():
    before = [(100, {"hba1c": 52, **NOT_PREGNANT})]
    found = answer(before, **weeks(8))
    assert (found["action"], found["recommendation"]["test"]) == ("confirm", "hba1c")
    assert "24 to 28 weeks" in found["next_step"]
    assert answer(before, **weeks(8, hba1c=33))["action"] == "routine"


def test_a_screen_that_is_told_after_its_tolerance_test_ends_the_review():
    between = {"fasting_glucose": 5.2, "glucose_1h": 10.3, "glucose_2h": 8.8}
    tested = [(3, weeks(25, **between))]
    assert "review" in open_tasks(tested, "canada")
    assert open_tasks([*tested, (0, {"challenge_glucose": 8.4})], "canada") == {}


BOOKED, REPORTED = (150, weeks(26)), (150, weeks(26, **GDM))
DIAGNOSED = (150, weeks(26, **RAISED))
BIRTH = {"pregnancy_end_date": str(TODAY - timedelta(56))}
DUE = {"due_date": str(TODAY - timedelta(52))}
TOLD_AROUND_THE_BIRTH = {
    "with the birth": [REPORTED, (56, ENDS | GDM)],
    "and with not pregnant": [REPORTED, (56, ENDS | GDM | NOT_PREGNANT)],
    "first in the discharge letter": [BOOKED, (53, BIRTH | GDM)],
    "first at the postnatal visit": [BOOKED, (14, {"weeks_postpartum": 6, **GDM})],
    "first after the birth is known": [BOOKED, (56, ENDS), (50, GDM)],
    "after a normal test": [(150, weeks(26, prior_gdm=True, **NORMAL)), (53, BIRTH | GDM)],
    "cleared with the birth": [REPORTED, (56, ENDS | {"current_gdm": False})],
    "cleared after the due date": [REPORTED, (45, {"current_gdm": False})],
    "still sent, and no birth reported": [REPORTED, (10, GDM)],
    "still sent with its due date": [REPORTED, (10, DUE | GDM)],
    "and its due date and not pregnant": [REPORTED, (10, DUE | GDM | NOT_PREGNANT)],
    "pregnant the day after": [DIAGNOSED, (56, ENDS), (55, {"pregnant": True})],
    "with the gestation at birth": [DIAGNOSED, (56, ENDS), (55, weeks(39, pregnant=True))],
    "with the due date": [DIAGNOSED, (56, ENDS), (53, {"pregnant": True, **DUE})],
}


@pytest.mark.parametrize("steps", TOLD_AROUND_THE_BIRTH.values(), ids=TOLD_AROUND_THE_BIRTH)
def test_nothing_that_is_sent_around_the_birth_loses_the_test_after_it(steps):
    assert list(open_tasks(steps)) == ["postpartum_test"]
    assert len(timeline(steps).pregnancies.all) == 1
    found = answer(steps)
    assert (found["action"], found["recommendation"]["because"]) == ("ogtt", ("prior_gdm",))


@pytest.mark.parametrize("steps", [[], [BOOKED]])
@pytest.mark.parametrize("when", [BIRTH, DUE, {"weeks_postpartum": 8}])
def test_after_the_birth_current_gdm_is_of_the_pregnancy_that_ended(steps, when):
    found = answer(steps, **when, **GDM)
    assert (found["action"], found["recommendation"]["because"]) == ("ogtt", ("prior_gdm",))


def test_current_gdm_beside_a_due_date_of_long_ago_is_kept_as_history():
    steps = [(0, {"due_date": str(TODAY - timedelta(300)), **GDM})]
    assert list(open_tasks(steps)) == ["postpartum_test"]


def test_a_diagnosis_that_is_first_reported_after_the_birth_is_no_referral():
    steps = [(200, weeks(26, **RAISED)), (105, ENDS), (5, GDM)]
    found = dict(statuses(tasks_of(timeline(steps))))
    assert found == {"gdm_test": "done", "referral": "lapsed", "postpartum_test": "overdue"}


def test_a_reported_diagnosis_can_be_taken_back_while_she_is_pregnant():
    assert open_tasks([REPORTED, (148, {"current_gdm": False}), (56, ENDS)]) == {}


@pytest.mark.parametrize("ended", [ENDS, NOT_PREGNANT])
def test_a_pregnancy_that_goes_on_is_not_taken_for_a_second(ended):
    steps = [(40, weeks(26, **RAISED)), (30, ended), (12, weeks(30, pregnant=True))]
    assert len(timeline(steps).pregnancies.all) == 1
    assert list(open_tasks(steps)) == ["referral"]


@pytest.mark.parametrize("later", [{"fasting_glucose": 4.5}, NORMAL])
def test_a_form_that_denies_her_diagnosis_does_not_make_her_care_routine(later):
    diagnosed, denied = [(20, weeks(26, **RAISED))], {"current_gdm": False}
    assert answer(diagnosed, **denied)["action"] == "refer"
    found = answer(diagnosed, **denied, **later)
    assert found["diagnosis"]["finding"] == "known_diabetes"
    assert "record_disagrees" in [notice["code"] for notice in found["notices"]]


@pytest.mark.parametrize(("last_said", "action"), [(False, "routine"), (True, "test")])
def test_a_birth_does_not_bring_back_a_history_that_was_taken_back(last_said, action):
    told = [(1400, weeks(10, prior_gdm=not last_said)), (1390, {"prior_gdm": last_said})]
    steps = [*told, (1300, NORMAL), (1200, ENDS)]
    assert (answer(steps)["action"], bool(open_tasks(steps))) == (action, last_said)


def test_steroids_that_follow_a_diagnostic_test_do_not_explain_it():
    assert answer([(2, weeks(26, **RAISED))], **STEROIDS)["action"] == "refer"


def test_a_positive_screen_after_a_negative_one_calls_for_the_ogtt():
    negative, positive = (56, weeks(24, challenge_glucose=6)), {"challenge_glucose": 9.5}
    assert answer([negative], **positive)["recommendation"]["test"] == "ogtt_100"
    assert open_tasks([negative, (5, positive)])["gdm_test"].test == "ogtt_100"
    assert open_tasks([negative, (5, positive), (1, NORMAL)]) == {}


@pytest.mark.parametrize("week", [12, 24])
def test_a_negative_screen_does_not_cancel_the_ogtt_that_a_positive_one_called_for(week):
    positive, negative = (20, weeks(week, challenge_glucose=9.5)), {"challenge_glucose": 6}
    both = [positive, (9, negative)]
    for found in (answer([positive], **negative), answer(both)):
        assert (found["action"], found["recommendation"]["test"]) == ("ogtt", "ogtt_100")
    assert open_tasks([*both, (2, {"glucose_2h": 6})])["gdm_test"].test == "ogtt_100"
    assert answer([*both, (1, NORMAL)])["action"] == "routine"


POSITIVE = {"challenge_glucose": 9.5}
CLEARED = [(50, weeks(25, challenge_glucose=8.4)), (45, NORMAL | {"ogtt_load": 75})]
FROM_A_LAB = Observation("challenge_glucose", 8.4, "mmol/L", code="1504-0")


@pytest.mark.parametrize("guideline", ["ada", "canada"])
@pytest.mark.parametrize(
    "steps",
    [
        [*CLEARED, (3, POSITIVE)],
        [*CLEARED, (40, POSITIVE)],
        [*CLEARED, (3, FROM_A_LAB)],
        [*CLEARED, (9, POSITIVE), (3, {"challenge_glucose": 6})],
        [*TESTED, (3, POSITIVE)],
        [*TESTED, (55, FROM_A_LAB)],
    ],
)
def test_a_positive_screen_after_a_normal_ogtt_calls_for_another(steps, guideline):
    found, task = answer(steps, guideline), open_tasks(steps, guideline)["gdm_test"]
    assert (found["action"], found["recommendation"]["test"]) == ("ogtt", task.test)
    again = [*steps, (1, NORMAL | {"ogtt_load": 75})]
    assert (answer(again, guideline)["action"], open_tasks(again, guideline)) == ("routine", {})


def test_a_positive_screen_hides_no_diagnosis_that_came_before_it():
    found = answer([*CLEARED, (1, {"fasting_glucose": 7.5}), (0, FROM_A_LAB)])
    assert (found["diagnosis"]["finding"], found["action"]) == ("diabetes", "same_day_review")


def test_a_positive_screen_is_not_read_as_normal_for_an_earlier_ogtt():
    assert answer(CLEARED, **POSITIVE)["diagnosis"]["finding"] == "abnormal"


@pytest.mark.parametrize(
    "steps",
    [
        [*CLEARED, (3, {"challenge_glucose": 8.4})],
        [*CLEARED, (3, {"challenge_glucose": 6})],
        [*TESTED, (50, POSITIVE)],
    ],
)
def test_a_screen_that_is_negative_or_only_told_late_calls_for_no_second_ogtt(steps):
    assert (answer(steps)["action"], open_tasks(steps)) == ("routine", {})


def test_the_routine_screen_stands_after_an_early_positive_one():
    steps = [(100, weeks(12, challenge_glucose=9.5)), (9, {"challenge_glucose": 6})]
    assert (answer(steps)["action"], open_tasks(steps)) == ("routine", {})


@pytest.mark.parametrize(
    ("earlier", "is_tested"),
    [
        ((690, {"bmi": 21}), True),
        ((690, {"weight": 57, "height": 165}), True),
        ((548, {"bmi": 21}), True),
        ((547, {"bmi": 21}), False),
    ],
)
def test_a_size_from_over_a_year_before_the_pregnancy_gives_way(earlier, is_tested):
    steps = [earlier, (112, weeks(10, **NO_FACTOR | {"bmi": 33}))]
    assert (answer(steps, "nice", bmi=29)["action"] == "ogtt") == is_tested
    assert ("gdm_test" in open_tasks(steps, "nice")) == is_tested


def test_the_weight_before_an_earlier_pregnancy_gives_way_too():
    steps = [(690, Observation(USUAL_WEIGHT, 57, "kg")), (690, {"height": 165})]
    assert answer(steps, "nice", **weeks(26, **NO_FACTOR | {"bmi": 33}))["action"] == "ogtt"


def test_an_old_bmi_stands_beside_a_weight_with_no_height():
    found = answer([(690, {"bmi": 33})], "nice", **weeks(26, weight=90))
    assert found["recommendation"]["because"] == ("bmi",)


@pytest.mark.parametrize(("days", "status"), [(7, "upcoming"), (8, "due"), (16, "overdue")])
def test_a_test_that_steroids_raised_after_a_finished_one_is_a_task(days, status):
    steps = [*TESTED, (days, STEROIDS), (days - 2, RAISED)]
    task = open_tasks(steps)["gdm_test"]
    assert (task.test, task.because, task.status(TODAY)) == ("ogtt_75", (*STEROIDS,), status)
    assert "gdm_test" in open_tasks([*steps, (days - 3, RAISED)])
    assert open_tasks([*steps, (0, NORMAL)]) == {}


def test_current_gdm_months_after_an_early_loss_is_of_a_new_pregnancy():
    lost = [(190, weeks(8)), (175, ENDS)]
    assert answer(lost, **GDM)["diagnosis"]["finding"] == "known_diabetes"
    assert open_tasks([*lost, (0, GDM)]) == {}


def test_a_diagnosis_that_was_still_being_sent_is_not_of_the_next_pregnancy():
    steps = [(268, weeks(26, **GDM)), (170, ENDS), (50, GDM), (0, weeks(12))]
    assert answer(steps)["recommendation"]["because"] == ("prior_gdm",)
    assert open_tasks(steps).keys() == {"early_test", "gdm_test"}


def test_a_form_that_denies_confirmed_diabetes_does_not_make_her_booking_routine():
    confirmed, denied = [(300, {"hba1c": 50}), (290, {"hba1c": 52})], {"known_diabetes": False}
    found = answer(confirmed, **weeks(8, **denied))
    assert (found["action"], found["severity"]) == ("confirm", "warning")
    assert "confirm" in open_tasks([*confirmed, (200, denied), (1, {"hba1c": 55})])


def test_a_normal_result_of_another_test_leaves_an_old_one_to_be_confirmed():
    found = answer([(400, {"hba1c": 50, **NOT_PREGNANT})], fasting_glucose=4.4)
    assert (found["action"], found["recommendation"]["test"]) == ("confirm", "hba1c")


def test_the_same_value_with_no_time_is_a_new_test_a_year_later():
    steps = [(400, {"hba1c": 48, **NOT_PREGNANT}), (390, {"hba1c": 46}), (1, {"hba1c": 48})]
    sent = [submission(*step)._replace(time_assumed=True) for step in steps]
    assert ("confirm", "due") in statuses(tasks_of(Timeline(sent, GUIDELINES["ada"], TODAY)))


PREDIABETES = {
    "a normal result of another test": [(420, {"hba1c": 44}), (400, {"fasting_glucose": 4.4})],
    "a high random glucose": [(400, {"hba1c": 44, "random_glucose": 12, **NOT_PREGNANT})],
    "no word of pregnancy": [(460, {"fasting_glucose": 5.7}), (400, {"hba1c": 44})],
    "the repeat of a raised OGTT": [
        (410, {"fasting_glucose": 7.3, "glucose_2h": 7, **NOT_PREGNANT}),
        (400, {"fasting_glucose": 6.4}),
    ],
}


@pytest.mark.parametrize("steps", PREDIABETES.values(), ids=PREDIABETES)
def test_nothing_else_that_is_known_loses_the_yearly_test_for_prediabetes(steps):
    assert open_tasks(steps)["periodic_test"].status(TODAY) == "overdue"
    found = answer(steps)
    assert (found["action"], found["recommendation"]["test"]) == ("test", "hba1c")


@pytest.mark.parametrize(("guideline", "test"), [("ada", "hba1c"), ("nice", "ogtt_75")])
def test_the_diabetes_range_in_one_pregnancy_calls_for_the_tests_of_the_next(guideline, test):
    born = [(500, weeks(26, fasting_glucose=7.3)), (405, ENDS), (350, NORMAL)]
    booked = weeks(10, **NO_FACTOR | {"parity": 1, "prior_macrosomia": False, "prior_gdm": False})
    assert answer(born, guideline, **booked)["recommendation"]["test"] == test
    assert open_tasks([*born, (0, booked)], guideline).keys() == {"early_test", "gdm_test"}


@pytest.mark.parametrize("hba1c", [33, 44])
def test_prediabetes_does_not_make_symptoms_less_grave(hba1c):
    found = answer([(10, {"hba1c": hba1c, **NOT_PREGNANT})], symptoms=True)
    assert (found["action"], found["severity"]) == ("review", "warning")


def test_a_high_early_screen_does_not_make_a_later_normal_test_a_diagnosis():
    assert open_tasks([(85, weeks(16, challenge_glucose=11.5)), (1, NORMAL)], "canada") == {}


HIGH_2H = {"fasting_glucose": 4.4, "glucose_2h": 12, **NOT_PREGNANT}
HIGH_HBA1C, FASTING = {"hba1c": 52, **NOT_PREGNANT}, {"fasting_glucose": 4.4}
AFTER_STEROIDS = [(40, weeks(24)), (22, STEROIDS), (20, RAISED)]
AGREEMENTS = {
    "too far apart to confirm": (
        "ada",
        [(200, HIGH_HBA1C), (0, {"fasting_glucose": 7.5, **NOT_PREGNANT})],
        ("confirm", "fasting_glucose", ["confirm"]),
    ),
    "a normal result between them": (
        "ada",
        [(200, HIGH_HBA1C), (100, FASTING), (0, HIGH_HBA1C)],
        ("confirm", "hba1c", ["confirm"]),
    ),
    "near enough to confirm": (
        "ada",
        [(180, HIGH_HBA1C), (0, {"fasting_glucose": 7.5, **NOT_PREGNANT})],
        ("refer", None, ["referral"]),
    ),
    "a fasting glucose does not clear a 2-hour value": (
        "ada",
        [(20, HIGH_2H), (0, FASTING)],
        ("confirm", "ogtt_75", ["confirm"]),
    ),
    "unless the guideline has no OGTT": (
        "nice",
        [(20, HIGH_2H), (0, FASTING)],
        ("routine", "hba1c", ["periodic_test"]),
    ),
    "or a load is unsafe": (
        "ada",
        [(20, HIGH_2H), (0, {"bariatric_surgery": True})],
        ("confirm", "fasting_glucose", ["confirm"]),
    ),
    "a year after a normal repeat": (
        "ada",
        [(360, HIGH_HBA1C), (350, {"hba1c": 33})],
        ("test", "hba1c", ["periodic_test"]),
    ),
    "and normal again": (
        "ada",
        [(360, HIGH_HBA1C), (350, {"hba1c": 33}), (0, {"hba1c": 33})],
        ("routine", None, []),
    ),
    "a repeat in pregnancy": (
        "ada",
        [(900, HIGH_HBA1C), (800, weeks(8, hba1c=33)), (580, ENDS), (500, FASTING)],
        ("test", "hba1c", ["periodic_test"]),
    ),
    "steroids, then a negative screen": (
        "ada",
        [*AFTER_STEROIDS, (0, {"challenge_glucose": 6})],
        ("ogtt", "ogtt_75", ["gdm_test"]),
    ),
    "steroids, then a positive screen": (
        "who",
        [*AFTER_STEROIDS, (0, {"challenge_glucose": 8.5})],
        ("ogtt", "ogtt_75", ["gdm_test"]),
    ),
    "a screen that steroids raised, then a normal OGTT": (
        "canada",
        [(40, weeks(24)), (22, STEROIDS), (20, {"challenge_glucose": 11.5}), (0, NORMAL)],
        ("routine", None, []),
    ),
    "an early screen, and no risk factor": (
        "nice",
        [(90, weeks(12, challenge_glucose=8.5, **NO_FACTOR))],
        ("ogtt", "ogtt_75", ["gdm_test"]),
    ),
    "symptoms beside a result that was never repeated": (
        "ada",
        [(700, HIGH_HBA1C), (0, {"symptoms": True, **NOT_PREGNANT})],
        ("confirm", "hba1c", ["confirm", "review"]),
    ),
}


@pytest.mark.parametrize(("guideline", "steps", "expected"), AGREEMENTS.values(), ids=AGREEMENTS)
def test_her_answer_and_her_tasks_agree(guideline, steps, expected):
    *earlier, (days_ago, last) = steps
    answers = [answer(steps, guideline)]
    if days_ago == 0:
        answers.append(answer(earlier, guideline, **last))
    kinds = sorted(open_tasks(steps, guideline))
    for found in answers:
        assert (found["action"], found["recommendation"]["test"], kinds) == expected


def test_a_normal_repeat_does_not_hide_a_critical_value_of_two_days_ago():
    steps = [(2, HIGH_2H | {"glucose_2h": 25}), (1, FASTING)]
    assert answer(steps, "nice")["severity"] == "critical"
