"""Each pathway rule at its boundary. The figures are typed here a second time."""

import json
from datetime import date, timedelta

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gravida.clinical import wording
from gravida.clinical.answer import BAND_LABELS, TEST_LABELS
from gravida.clinical.assess import Models, assess
from gravida.clinical.fields import FIELDS, GLUCOSE, RESULTS
from gravida.clinical.guidelines import GUIDELINES, Practice, find_guideline
from gravida.clinical.history import History
from gravida.clinical.pathway import completes, plan, questions
from gravida.clinical.patient import parse_patient, patient_or_error
from gravida.clinical.severity import severity_of_logged
from gravida.platform.errors import Invalid

TODAY = date(2026, 6, 1)
NO_MODELS = Models(None, None)
EVERY = " ".join(GUIDELINES)
AS_ADA = "ada ada-nddg iadpsg who"
F, A1C = "fasting_glucose", "hba1c"
LOW_RISK = {"age": 25, "bmi": 21, "parity": 0, "family_history": False, "high_risk_ancestry": False}
AGED_35 = LOW_RISK | {"age": 35}
PRIOR = LOW_RISK | {"prior_gdm": True, "parity": 1}
NORMAL_75 = {"ogtt_load": 75, F: 80, "glucose_1h": 140, "glucose_2h": 110}
ROUTINE_75, NO_TEST = ("routine", "ogtt_75"), ("routine", None)
HBA1C, FASTING, OGTT = ("test", A1C), ("test", F), ("ogtt", "ogtt_75")


def at(weeks, days=0):
    return {"gestational_weeks": weeks + days / 7}


def after_birth(weeks, days=0):
    return PRIOR | {"pregnancy_end_date": str(TODAY - timedelta(weeks=weeks, days=days))}


def mmol(value):
    return {"value": value, "unit": "mmol/L"}


def ifcc(value):
    return {"value": value, "unit": "mmol/mol"}


def answer_for(name, given, models=NO_MODELS, notices=(), practice=(), **history):
    patient = parse_patient(given, TODAY)
    patient.history = History(**history)
    patient.notices += [{"code": code, "text": f"About {code}."} for code in notices]
    return assess([patient], models, find_guideline(name, Practice(140, *practice)))[0]


def advised(answer):
    return answer["action"], answer["recommendation"]["test"]


def test_shared_cases(ask, shared):
    cases = json.loads((shared / "cases/pathways.json").read_text())["cases"]
    assert cases
    for case in cases:
        answer = ask(case["guideline"], **case["patient"])
        got = answer | answer["diagnosis"] | answer["recommendation"] | (answer["risk"] or {})
        for name, wanted in case["expect"].items():
            if name in ("because", "needs"):
                assert wanted in got[name], case
            else:
                assert got[name] in (wanted if isinstance(wanted, list) else [wanted]), case


# Guidelines, the patient, two sides of a boundary, and the action and test on each side.
BOUNDARIES = [
    (AS_ADA, LOW_RISK | at(10), {"age": 34.9}, {"age": 35}, ROUTINE_75, HBA1C),
    (AS_ADA, LOW_RISK | at(10), {"bmi": 39.9}, {"bmi": 40}, ROUTINE_75, HBA1C),
    (AS_ADA, at(10), LOW_RISK, PRIOR, ROUTINE_75, HBA1C),
    *(
        (
            AS_ADA,
            LOW_RISK | at(10) | {flag: True},
            {"bmi": bmi - 0.1},
            {"bmi": bmi},
            ROUTINE_75,
            HBA1C,
        )
        for flag, bmi in [
            ("family_history", 25),
            ("hypertension", 25),
            ("pcos", 25),
            ("high_risk_ancestry", 23),
        ]
    ),
    (AS_ADA, AGED_35, at(14, 6), at(15), HBA1C, FASTING),
    (AS_ADA, AGED_35 | {A1C: 5.2}, at(14, 6), at(15), ROUTINE_75, FASTING),
    (AS_ADA, AGED_35 | at(17), {}, {F: 80}, FASTING, ROUTINE_75),
    (AS_ADA, AGED_35, at(23, 6), at(24), FASTING, OGTT),
    (f"{AS_ADA} adips", LOW_RISK, at(23, 6), at(24), ROUTINE_75, OGTT),
    ("canada", LOW_RISK, at(23, 6), at(24), ("routine", "challenge_50"), ("test", "challenge_50")),
    ("canada", LOW_RISK | at(19), {"age": 34}, {"age": 35}, ("routine", "challenge_50"), HBA1C),
    ("nice", LOW_RISK | at(24), {"bmi": 30}, {"bmi": 30.1}, NO_TEST, OGTT),
    (
        "nice",
        LOW_RISK | at(24) | {"bmi": None, "height": 170},
        {"weight": 86.7},
        {"weight": 87},
        NO_TEST,
        OGTT,
    ),
    *(
        ("nice", LOW_RISK | at(24), {flag: False}, {flag: True}, NO_TEST, OGTT)
        for flag in (
            "prior_gdm",
            "prior_macrosomia",
            "family_history",
            "high_risk_ancestry",
            "glycosuria",
        )
    ),
    *(
        ("nice", LOW_RISK | at(24), {}, {unknown: None}, NO_TEST, OGTT)
        for unknown in ("bmi", "parity", "family_history", "high_risk_ancestry")
    ),
    ("nice", at(12), LOW_RISK, PRIOR, NO_TEST, OGTT),
    ("nice", LOW_RISK | at(18), {}, {"glycosuria": True}, NO_TEST, OGTT),
    ("nice", PRIOR | at(12), {F: 80}, NORMAL_75, OGTT, ROUTINE_75),
    ("nice", LOW_RISK | at(26), {A1C: 5.8}, {A1C: 5.9}, NO_TEST, OGTT),
    ("adips", LOW_RISK | at(9), {"bmi": 30}, {"bmi": 30.1}, ROUTINE_75, HBA1C),
    ("adips", LOW_RISK | at(9), {"age": 34}, {"age": 35}, ROUTINE_75, HBA1C),
    ("adips", at(12), LOW_RISK, PRIOR, ROUTINE_75, OGTT),
    ("adips", LOW_RISK | at(12), {A1C: 5.9}, {A1C: 6.0}, ("review", "ogtt_75"), OGTT),
    ("adips", LOW_RISK | at(12), {A1C: ifcc(41)}, {A1C: ifcc(42)}, ("review", "ogtt_75"), OGTT),
    (AS_ADA, {}, after_birth(3, 6), after_birth(4), ROUTINE_75, OGTT),
    ("canada adips", {}, after_birth(5, 6), after_birth(6), ROUTINE_75, OGTT),
    ("nice", {}, after_birth(5, 6), after_birth(6), ("routine", F), FASTING),
    ("nice", {F: 80}, after_birth(5, 6), after_birth(6), ("routine", F), ("routine", A1C)),
    ("nice", {A1C: 5.2}, after_birth(13), after_birth(13, 1), FASTING, ("routine", A1C)),
    ("ada", after_birth(8), {F: 80, A1C: 5.2}, {"glucose_2h": 100}, OGTT, ("routine", A1C)),
    (
        "ada",
        {A1C: 5.2, "pregnant": False},
        after_birth(52),
        after_birth(52, 1),
        OGTT,
        ("routine", A1C),
    ),
    ("ada", after_birth(2), {}, {"symptoms": True}, ROUTINE_75, FASTING),
    (EVERY, {"age": 60, "symptoms": True}, {}, {A1C: 5.0}, FASTING, ("review", None)),
    (
        "ada",
        LOW_RISK | at(12),
        {"random_glucose": 161},
        {"random_glucose": 162},
        ROUTINE_75,
        FASTING,
    ),
    (
        "nice",
        LOW_RISK | at(30),
        {"random_glucose": mmol(8.9)},
        {"random_glucose": mmol(9.0)},
        NO_TEST,
        OGTT,
    ),
    *(
        (
            EVERY,
            at(34) | {"current_gdm": True},
            {name: under},
            {name: over},
            ("none", None),
            ("review", None),
        )
        for name, under, over in [
            (F, 94, 95),
            (F, mmol(5.2), mmol(5.3)),
            (A1C, 5.9, 6.0),
            (A1C, ifcc(41), ifcc(42)),
        ]
    ),
]


@pytest.mark.parametrize(("names", "patient", "one", "other", "before", "after"), BOUNDARIES)
def test_boundary(names, patient, one, other, before, after):
    for name in names.split():
        got = [advised(answer_for(name, patient | side)) for side in (one, other)]
        assert got == [before, after], name


@pytest.mark.parametrize(
    ("names", "patient", "in_time", "late"),
    [
        (AS_ADA, AGED_35, at(14, 6), at(15)),
        ("canada", AGED_35, at(19, 6), at(20)),
        ("adips", AGED_35, at(13, 6), at(14)),
        ("adips", PRIOR, at(19, 6), at(20)),
        ("nice", PRIOR, at(15, 6), at(16)),
        (EVERY, PRIOR, at(28), at(28, 1)),
        (f"{AS_ADA} adips", {}, after_birth(12), after_birth(12, 1)),
        ("nice", {}, after_birth(13), after_birth(13, 1)),
        ("canada", {}, after_birth(26, 1), after_birth(26, 2)),
    ],
)
def test_a_late_test_is_still_advised_and_called_late(names, patient, in_time, late):
    for name in names.split():
        last_day, next_day = (answer_for(name, patient | side) for side in (in_time, late))
        assert last_day["recommendation"]["due_by"] == str(TODAY)
        assert "is late" not in last_day["next_step"]
        assert "is late" in next_day["next_step"]
        assert next_day["action"] in ("test", "ogtt")


@pytest.mark.parametrize(
    ("name", "practice", "results", "expected"),
    [
        ("ada", ["two-step"], {}, "challenge_50"),
        ("ada", ["two-step"], {"challenge_glucose": 150}, "ogtt_100"),
        ("ada", ["two-step"], {F: 99}, "ogtt_100"),
        ("ada", ["one-step"], {}, "ogtt_75"),
        ("canada", ["one-step"], {}, "ogtt_75"),
        ("canada", [], {"challenge_glucose": 150}, "ogtt_75"),
        ("who", ["two-step"], {}, "ogtt_75"),
        ("nice", [None, True], {}, "ogtt_75"),
        ("canada", [], {"bariatric_surgery": True}, None),
    ],
)
def test_a_site_chooses_its_test(name, practice, results, expected):
    answer = answer_for(name, LOW_RISK | at(26) | results, practice=practice)
    assert answer["recommendation"]["test"] == expected


def test_the_way_a_site_screens_gives_the_load_where_nothing_else_does():
    def finding(screening, **more):
        answer = answer_for("ada", at(26) | {F: 95} | more, practice=[screening])
        return answer["diagnosis"]["finding"]

    assert finding("one-step") == finding("two-step", ogtt_load=75) == "gestational_diabetes"
    assert finding("two-step") == finding(None) == "incomplete"


def test_open_questions_are_named_and_never_given_as_causes():
    answer = answer_for("nice", LOW_RISK | at(26) | {"high_risk_ancestry": None})
    assert "high-risk ancestry" in answer["next_step"]
    advice = answer["recommendation"]
    assert (advice["because"], advice["unanswered"]) == ((), ("high_risk_ancestry",))
    assert set(questions(GUIDELINES["nice"])) >= {"prior_macrosomia", "glycosuria"}


def test_outside_pregnancy_an_hba1c_comes_before_an_ogtt(models):
    at_risk = {"age": 70, "bmi": 36}
    tested = at_risk | {F: 120, A1C: 6.3}
    assert advised(answer_for("ada", at_risk, models)) == HBA1C
    assert advised(answer_for("nice", tested, models)) == ("review", A1C)
    still_elevated = answer_for("ada", tested, models)
    assert advised(still_elevated) == OGTT
    assert "diet and activity" in still_elevated["next_step"]
    recent = answer_for("ada", at_risk, models, last_tested_on=TODAY - timedelta(400))
    assert advised(recent) == NO_TEST


def test_a_test_that_her_record_shows_done_is_not_advised_again():
    assert advised(answer_for("ada", AGED_35 | at(17), early_test_done=True)) == ROUTINE_75
    assert advised(answer_for("ada", AGED_35 | at(30), gdm_test_done=True)) == NO_TEST
    done = {"postpartum_test_done": True, "last_tested_on": TODAY - timedelta(7)}
    assert advised(answer_for("ada", after_birth(9), **done)) == ("routine", A1C)


@pytest.mark.parametrize(
    ("name", "results", "days"), [("nice", {}, 365), ("ada", {}, 1095), ("ada", {A1C: 6.0}, 365)]
)
def test_the_periodic_test_counts_from_the_last_one(name, results, days):
    def since(days):
        history = {"last_tested_on": TODAY - timedelta(days), "old_results": frozenset(results)}
        return answer_for(name, PRIOR | results | {"pregnant": False}, **history)

    assert since(days - 31)["action"] in ("routine", "review")
    assert advised(since(days - 30)) == HBA1C
    assert since(days)["recommendation"]["due_by"] == str(TODAY)
    assert ["is late" in since(one)["next_step"] for one in (days, days + 1)] == [False, True]
    assert "a third" in since(days)["next_step"]


def test_the_diabetes_range_in_pregnancy_starts_the_tests_after_the_birth():
    patient = after_birth(8) | {"prior_gdm": False}
    assert advised(answer_for("ada", patient)) == NO_TEST
    assert advised(answer_for("ada", patient, diabetes_range_in_pregnancy=True)) == OGTT


def test_prediabetes_is_retested_by_a_test_that_can_show_it():
    assert advised(answer_for("who", {"age": 60, F: 115})) == ("review", F)
    assert advised(answer_for("ada", {"age": 60, F: 115})) == ("review", A1C)


def test_a_tolerance_test_waits_for_corticosteroids_to_wear_off():
    assert (
        "a week after the last dose"
        in answer_for("ada", at(26) | {"corticosteroids": True})["next_step"]
    )


def test_glycosuria_after_a_normal_test_is_not_passed_over():
    answer = answer_for("nice", at(34) | {"glycosuria": True}, gdm_test_done=True)
    assert "Repeat it if the glycosuria is new" in answer["next_step"]


def test_a_second_result_in_the_diabetes_range_confirms():
    patient = {"age": 60, A1C: 6.8}
    assert advised(answer_for("ada", patient)) == ("confirm", A1C)
    assert answer_for("ada", patient, earlier_in_diabetes_range=True)["action"] == "refer"


@pytest.mark.parametrize(
    ("patient", "fresh", "old_action"),
    [
        ({"age": 60, F: 45}, "critical", "review"),
        ({"age": 60, "random_glucose": 250}, "urgent", "review"),
        (at(26) | {F: 130}, "urgent", "refer"),
        (at(26) | {F: 130, "current_gdm": True}, "urgent", "review"),
    ],
)
def test_an_old_result_makes_nothing_critical_or_urgent(patient, fresh, old_action):
    assert answer_for("ada", patient)["severity"] == fresh
    old = answer_for("ada", patient, old_results=frozenset(patient))
    assert (old["severity"], old["action"], old["critical"]) == ("warning", old_action, False)


@pytest.mark.parametrize(
    ("code", "severity", "action"),
    [
        ("critical_not_used", "critical", "same_day_review"),
        ("flagged_critical", "critical", "same_day_review"),
        ("hba1c_unit_doubtful", "warning", "review"),
        ("diabetes_range_not_used", "warning", "review"),
        ("result_not_read", "info", "routine"),
        ("old_result", "none", "routine"),
    ],
)
def test_a_result_that_was_not_used_counts(code, severity, action):
    answer = answer_for("ada", {"age": 60, F: 85}, notices=["undated", code])
    assert (answer["severity"], answer["action"]) == (severity, action)
    assert (code in wording.as_lines(answer)[0]) == (action != "routine")
    released = answer | {"severity": None, "action": "routine", "critical": False}
    assert severity_of_logged(released) == severity


@pytest.mark.parametrize(
    ("patient", "finding", "needs_timing", "severity"),
    [
        ({"glucose": 148, A1C: 6.1}, "prediabetes", True, "warning"),
        ({"glucose": 85, A1C: 5.0}, "normal", False, "none"),
        ({"glucose": 85}, "incomplete", True, "info"),
        ({"glucose": 148, A1C: 7.0}, "diabetes", False, "warning"),
        ({"glucose": mmol(2.9)}, "abnormal", False, "critical"),
        ({"glucose": 400, "known_diabetes": True}, "known_diabetes", False, "critical"),
    ],
)
def test_a_glucose_with_no_timing_is_unknown_context(patient, finding, needs_timing, severity):
    answer = answer_for("ada", patient | {"age": 60})
    assert (answer["diagnosis"]["finding"], answer["severity"]) == (finding, severity)
    assert ("glucose_timing" in answer["diagnosis"]["needs"]) is needs_timing


@pytest.mark.parametrize(
    ("name", "kind", "patient", "expected"),
    [
        ("ada", "early_test", at(10) | {A1C: 5.2}, True),
        ("ada", "early_test", at(16) | {A1C: 5.2}, False),
        ("ada", "gdm_test", at(23) | NORMAL_75, False),
        ("ada", "gdm_test", at(24) | NORMAL_75, True),
        ("ada", "gdm_test", at(26) | NORMAL_75 | {F: 99}, True),
        ("ada", "gdm_test", at(26) | NORMAL_75 | {F: 99, "corticosteroids": True}, False),
        ("ada", "gdm_test", at(26) | NORMAL_75 | {"glucose_1h": None}, False),
        ("ada", "gdm_test", at(26) | {"challenge_glucose": 120}, True),
        ("ada", "gdm_test", at(26) | {"challenge_glucose": 150}, False),
        ("nice", "gdm_test", at(26) | {"challenge_glucose": 120}, False),
        ("nice", "postpartum_test", after_birth(8) | {F: 130}, True),
        ("ada", "postpartum_test", after_birth(8) | {F: 80}, False),
        ("ada", "periodic_test", {"age": 60, A1C: 5.0}, True),
    ],
)
def test_which_results_finish_a_step(name, kind, patient, expected):
    assert completes(kind, parse_patient(patient, TODAY), GUIDELINES[name]) is expected


def test_the_plan_has_dates():
    def ahead(given):
        steps = plan(parse_patient(given, TODAY), GUIDELINES["ada"])
        return [(one.step.kind, *(day and str(day) for day in one[1:])) for one in steps]

    booked = AGED_35 | {"due_date": "2026-12-28"}
    assert ahead(booked) == [
        ("early_test", "2026-03-23", "2026-07-05", "2026-09-07"),
        ("gdm_test", "2026-09-07", "2026-10-05", "2027-01-18"),
    ]
    diagnosed = booked | {"current_gdm": True}
    assert ahead(diagnosed) == [("postpartum_test", "2027-01-25", "2027-03-22", None)]
    assert ahead(LOW_RISK | {"pregnant": True}) == [("gdm_test", None, None, None)]


def test_an_early_test_from_her_chart_does_not_stand_for_the_one_due_now():
    patient = parse_patient(LOW_RISK | at(12) | NORMAL_75, TODAY)
    patient.values["due_date"] = TODAY + timedelta(weeks=14)
    assert advised(assess([patient], NO_MODELS, GUIDELINES["who"])[0]) == OGTT


RESULT = st.sampled_from([45, 80, 85, 93, 101, 112, 130, 150, 165, 185, 210, 320, 420])
FLAGS = [name for name, field in FIELDS.items() if field.kind == "flag" and name != "pregnant"]
STAGES = st.one_of(
    st.builds(at, st.integers(5, 41)),
    st.builds(at, st.integers(24, 28)).map(lambda stage: stage | {"ogtt_load": 75}),
    st.fixed_dictionaries({"weeks_postpartum": st.integers(0, 200), "prior_gdm": st.just(True)}),
    st.sampled_from([{}, {"pregnant": True}, {"pregnant": False}, {"sex": "male"}]),
)


@st.composite
def anyone(draw):
    given = {"age": draw(st.integers(18, 70)), "bmi": draw(st.integers(18, 45))}
    given |= draw(st.dictionaries(st.sampled_from(FLAGS), st.booleans(), max_size=3))
    given |= draw(st.dictionaries(st.sampled_from([*GLUCOSE, "glucose"]), RESULT, max_size=3))
    given |= draw(st.sampled_from([{}, {}, {A1C: 5.2}, {A1C: 6.1}, {A1C: 7.0}])) | draw(STAGES)
    patient = patient_or_error(given, TODAY)
    assume(not isinstance(patient, Invalid))
    if draw(st.booleans()):
        old = st.frozensets(st.sampled_from(RESULTS))
        last = st.none() | st.dates(date(2022, 1, 1), TODAY)
        raised = st.sampled_from([(), (F,), (A1C,), (F, A1C)])
        results = {"old_results": old, "unconfirmed": raised, "in_prediabetes_range": raised}
        patient.history = draw(st.builds(History, last_tested_on=last, **results))
    unused = st.sampled_from(["critical_not_used", "diabetes_range_not_used", *[None] * 8])
    if code := draw(unused):
        patient.notices.append({"code": code, "text": "A result was not used."})
    return patient


PRACTICES = st.builds(
    Practice, st.just(140), st.sampled_from([None, "one-step", "two-step"]), st.booleans()
)


@settings(max_examples=700)
@given(anyone(), st.sampled_from(list(GUIDELINES)), PRACTICES)
def test_band_severity_action_and_words_never_contradict(models, patient, name, practice):
    [answer] = assess([patient], models, find_guideline(name, practice))
    action, severity, words = answer["action"], answer["severity"], answer["next_step"]
    finding, advice, values = (
        answer["diagnosis"]["finding"],
        answer["recommendation"],
        patient.values,
    )
    test, lines, risk = advice["test"], wording.as_lines(answer), wording.shown_risk(answer)
    text = " ".join(lines)

    assert (
        (severity in ("critical", "urgent")) == (action == "same_day_review") == (lines[0] == words)
    )
    assert (severity == "critical") == answer["critical"] == lines[0].startswith("CRITICAL")
    assert ("Continue routine" in words) == (action == "routine")
    if severity == "none":
        assert action in ("routine", "none")
        assert finding in ("normal", "incomplete", "known_diabetes")
        assert "Arrange" not in words
    if action == "routine":
        assert severity == "none"
        assert not values.get("symptoms")
    if action in ("test", "ogtt"):
        assert (action == "ogtt") == test.startswith("ogtt")
        assert words.startswith("Arrange")
        assert "because" in words
        assert advice["because"] or advice["unanswered"]
        assert advice["due_from"] is None or advice["due_from"] <= str(TODAY)
    if test:
        assert TEST_LABELS[test] in words
    if advice["due_by"] and action in ("test", "ogtt") and test:
        assert advice["due_by"] >= str(TODAY) or "is late" in words
    if finding == "prediabetes" and action != "same_day_review":
        assert "diet and activity" in words
    no_load = values.get("bariatric_surgery") or finding == "known_diabetes"
    if no_load or (name == "nice" and not values.get("pregnant")):
        assert test in (None, F, A1C)
        assert "g OGTT" not in words
    if values.get("sex") == "male" and not values.get("prior_gdm"):
        assert not {"she", "her", "women"} & set(text.lower().replace(".", " ").split())
    if risk:
        assert BAND_LABELS[risk["band"]].lower() in wording.risk_line(risk)
        assert "higher than average" not in words or risk["band"] == "higher"
        assert "No test is due" not in words or risk["band"] != "higher"
    else:
        assert "in 100" not in text
    assert "Elevated" not in text
