"""Outcomes that her record gives. The site follows ADA, so its model predicts the IADPSG rule."""

import pytest
import sqlalchemy as sa

from gravida.assessments.tables import outcomes
from tests.records.support import (
    NORMAL,
    RAISED,
    ago,
    assess_chart,
    chart,
    mmol,
    number,
    observation,
    record_of,
    send,
)

ONLY_IADPSG = {"ogtt_load": 75, **mmol(fasting_glucose=5.3, glucose_1h=8.0, glucose_2h=6.5)}
ONLY_NICE = {"ogtt_load": 75, **mmol(fasting_glucose=4.6, glucose_1h=8.0, glucose_2h=8.0)}


@pytest.fixture
def ehr(hospital):
    return hospital.integration


def book(client, id, days_ago=112, **more):
    return send(client, id, days_ago, **{"age": 31, "bmi": 29, "gestational_weeks": 10} | more)


def outcome(client, answer):
    return client.get(f"/predictions/{answer['id']}").json()["outcome"]


def counted(hospital, *answers):
    query = sa.select(outcomes.c.prediction_id).where(outcomes.c.counts)
    with hospital.site.database.read() as connection:
        ids = set(connection.scalars(query))
    return [one["id"] in ids for one in answers]


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (RAISED, True),
        (NORMAL, False),
        ({"current_gdm": True}, True),
        ({"hba1c": 7.1}, True),
        ({"challenge_glucose": 110}, False),
        ({"challenge_glucose": 150}, None),
        ({"bmi": 30}, None),
        ({"ogtt_load": 75, **mmol(fasting_glucose=4.4)}, None),
        ({**RAISED, "corticosteroids": True}, None),
        ({**RAISED, "known_diabetes": True}, None),
    ],
)
def test_what_labels_her_booking(ehr, later, expected):
    booking = book(ehr, id := number())
    result = send(ehr, id, **later)
    assert (outcome(ehr, booking), outcome(ehr, result)) == (expected, None)


@pytest.mark.parametrize(("test", "by_ada"), [(ONLY_IADPSG, True), (ONLY_NICE, False)])
def test_each_answer_is_labelled_by_the_rule_that_it_predicted(hospital, ehr, test, by_ada):
    nice, ada = book(ehr, id := number(), params={"guideline": "nice"}), book(ehr, id)
    send(ehr, id, **test)
    assert (outcome(ehr, ada), outcome(ehr, nice)) == (by_ada, not by_ada)
    assert counted(hospital, ada, nice) == [True, False]


def test_a_test_labels_only_its_own_pregnancy(ehr):
    lost = book(ehr, id := number(), 400, age=30)
    send(ehr, id, 380, pregnancy_end_date=ago(380))
    booking = book(ehr, id)
    send(ehr, id, **RAISED)
    assert (outcome(ehr, lost), outcome(ehr, booking)) == (None, True)


def test_a_booking_that_arrives_after_the_result_is_labelled_each_time(hospital, ehr):
    send(ehr, id := number(), **RAISED)
    first, again = book(ehr, id), book(ehr, id)
    assert (outcome(ehr, first), outcome(ehr, again)) == (True, True)
    assert counted(hospital, first, again) == [True, False]


def test_a_first_chart_labels_an_answer_about_a_day_before_its_result(ehr):
    seen = [
        observation(number(), "49051-6", 10, "wk", 112),
        observation(number(), "39156-5", 29, "kg/m2", 112),
        observation(number(), "14771-0", 7.5, "mmol/L", 0),
    ]
    booking = assess_chart(ehr, chart(number(), *seen), **{"as-of": ago(112)})
    assert outcome(ehr, booking) is True


def test_a_first_batch_labels_her_booking_by_a_later_row(ehr):
    her = {"patient_id": number(), "age": 31, "bmi": 29}
    rows = [her | {"gestational_weeks": 10, "observed_at": ago(112)}, her | RAISED]
    booking, _ = ehr.post("/predict/batch", json=rows).json()["results"]
    assert outcome(ehr, booking) is True


def test_a_withdrawal_relabels(hospital, ehr):
    first, second = book(ehr, id := number()), send(ehr, id, 50, family_history=True)
    wrong = send(ehr, id, 1, **RAISED)
    ehr.post(f"/predictions/{wrong['id']}/withdraw", json={"reason": "Another woman's."})
    assert outcome(ehr, first) is None
    send(ehr, id, gestational_weeks=26, age=31, **NORMAL)
    assert (outcome(ehr, first), counted(hospital, first, second)) == (False, [True, False])
    ehr.post(f"/predictions/{first['id']}/withdraw", json={"reason": "Mistyped."})
    assert (outcome(ehr, first), counted(hospital, first, second)) == (None, [False, True])


def test_a_merge_labels_and_an_unmerge_undoes_it(hospital, ehr):
    booking = book(ehr, hers := number())
    send(ehr, other := number(), **RAISED)
    path, into = f"/records/{record_of(ehr, hers)['id']}", record_of(ehr, other)["id"]
    hospital.admin.post(f"{path}/merge", json={"into": into, "reason": "One woman."})
    assert outcome(ehr, booking) is True
    hospital.admin.post(f"{path}/unmerge", json={"reason": "Two women."})
    assert outcome(ehr, booking) is None


def test_an_answer_that_contradicts_the_record_is_not_labelled_by_it(ehr):
    book(ehr, id := number())
    stranger = book(ehr, id, age=44)
    send(ehr, id, **RAISED)
    assert outcome(ehr, stranger) is None


def test_a_recorded_outcome_wins_until_it_is_cleared(hospital, ehr):
    first, second = book(ehr, id := number()), send(ehr, id, 50, family_history=True)
    path = f"/predictions/{second['id']}"
    ehr.post(f"{path}/outcome", json={"outcome": True})
    send(ehr, id, **NORMAL)
    assert (outcome(ehr, second), counted(hospital, first, second)) == (True, [False, True])
    assert ehr.get(path).json()["outcome_source"] == "person"
    assert hospital.client.delete(f"{path}/outcome").status_code == 404
    assert ehr.delete(f"{path}/outcome").status_code == 204
    assert (outcome(ehr, second), counted(hospital, first, second)) == (False, [True, False])
    assert ehr.get(path).json()["outcome_source"] == "record"


def test_a_client_learns_no_derived_outcome(hospital, ehr):
    booking = book(hospital.client, id := number())
    before = hospital.client.get(f"/predictions/{booking['id']}").json()
    send(ehr, id, **RAISED)
    assert hospital.client.delete(f"/predictions/{booking['id']}/outcome").status_code == 204
    assert hospital.client.get(f"/predictions/{booking['id']}").json() == before
    assert outcome(hospital.clinician, booking) is True


@pytest.mark.parametrize(
    ("days", "result", "expected"),
    [
        (90, {"glucose_2h": 210}, True),
        (91, {"glucose_2h": 210}, None),
        (30, {"glucose_2h": 150, "fasting_glucose": 130}, False),
        (30, {"hba1c": 7.0}, None),
    ],
)
def test_outside_pregnancy_a_2_hour_value_within_90_days_labels(ehr, days, result, expected):
    answer = send(ehr, id := number(), days, age=60, bmi=31)
    send(ehr, id, **result)
    assert outcome(ehr, answer) is expected
