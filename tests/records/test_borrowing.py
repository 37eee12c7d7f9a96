"""What an answer takes from her record."""

import pytest

from gravida.clinical.task import OPEN
from tests.records.support import (
    NORMAL,
    RAISED,
    ago,
    assess_chart,
    borrowed,
    chart,
    codes,
    finding,
    mmol,
    number,
    observation,
    record_of,
    send,
)


def test_a_result_is_read_in_the_pregnancy_that_another_system_knows(hospital):
    her, ehr = number(), hospital.integration
    booked = send(hospital.clinician, her, 112, gestational_weeks=10, bmi=33, age=31)
    answer = send(ehr, her, 2, **RAISED)
    assert (finding(answer), answer["record_id"]) == ("gestational_diabetes", booked["record_id"])
    assert {"field": "bmi", "observed_at": ago(112), "source": "rest"} in answer["from_record"]
    assert borrowed(answer).keys() == {"gestational_weeks", "bmi", "age"}
    [pregnancy] = record_of(ehr, her)["pregnancies"]
    assert (pregnancy["due_date"], pregnancy["booking_bmi"]) == (ago(112 + 70 - 280), 33)
    assert pregnancy["diagnosis"]["diagnosed_on"] == ago(2)
    assert [one["finding"] for one in pregnancy["results"]] == ["gestational_diabetes"]


def test_a_gestation_given_later_dates_an_earlier_test(hospital):
    her, ehr = number(), hospital.integration
    assert finding(send(ehr, her, 7, **RAISED)) == "incomplete"
    answer = send(ehr, her, 0, gestational_weeks=27)
    assert (finding(answer), answer["action"]) == ("gestational_diabetes", "refer")


def test_after_a_diagnosis_no_tolerance_test_is_advised_and_then_it_is_history(hospital):
    her, ehr = number(), hospital.integration
    send(ehr, her, 200, gestational_weeks=26, age=31, prior_gdm=False, parity=0, **RAISED)
    assert send(ehr, her, 199)["action"] == "refer"
    assert send(ehr, her, 180)["action"] == "none"
    high = send(ehr, her, 170, **mmol(fasting_glucose=6.0))
    assert (finding(high), high["action"]) == ("known_diabetes", "review")
    assert borrowed(high)["current_gdm"] == "rest"
    send(ehr, her, 105, pregnancy_end_date=ago(105))
    after = send(ehr, her)
    assert (after["action"], after["recommendation"]["due_by"]) == ("ogtt", ago(105 - 84))
    again = send(ehr, her, gestational_weeks=6, prior_gdm=False)
    assert "prior_gdm" in again["recommendation"]["because"]
    assert "record_disagrees" in codes(again)


def test_an_answer_uses_no_later_result(hospital):
    her, ehr = number(), hospital.integration
    send(ehr, her, 1, gestational_weeks=27, **RAISED)
    earlier = send(ehr, her, 8)
    assert (finding(earlier), earlier["action"]) == ("incomplete", "ogtt")


def test_a_normal_test_is_not_advised_again_after_a_later_fasting_glucose(hospital):
    her, ehr = number(), hospital.integration
    send(ehr, her, 20, gestational_weeks=26, **NORMAL)
    assert send(ehr, her, **mmol(fasting_glucose=4.5))["action"] == "routine"


def test_a_second_result_confirms_but_the_first_sent_again_does_not(hospital):
    her, other, ehr = number(), number(), hospital.integration
    for one in (her, other):
        assert send(ehr, one, 30, age=60, hba1c=6.7)["action"] == "confirm"
    assert send(ehr, her, 2, hba1c=7.0)["action"] == "refer"
    undated = ehr.post("/predict", json={"patient_id": other, "hba1c": 6.7}).json()
    assert undated["action"] == "confirm"


def test_a_borrowed_critical_value_is_critical_for_three_days(hospital):
    her, ehr = number(), hospital.integration
    send(ehr, her, 10, age=60, random_glucose=450)
    severities = [send(ehr, her, days, bmi=30)["severity"] for days in (7, 6)]
    assert severities == ["critical", "warning"]


def test_the_bmi_is_that_at_booking_and_a_parity_does_not_outlast_a_birth(hospital):
    her, ehr = number(), hospital.integration
    first = {"parity": 0, "family_history": False, "high_risk_ancestry": False, "age": 24}
    nice = {"guideline": "nice"}
    send(ehr, her, 800, gestational_weeks=10, bmi=24, **first)
    assert send(ehr, her, 688, nice, gestational_weeks=26, bmi=31)["action"] == "routine"
    assert send(ehr, her, 0, nice, gestational_weeks=26, bmi=24)["action"] == "ogtt"


def test_a_what_if_neither_reads_nor_adds(hospital):
    her, ehr = number(), hospital.integration
    send(ehr, her, 7, gestational_weeks=26)
    answer = send(ehr, her, params={"record": "false"}, **RAISED)
    assert (finding(answer), answer["record_id"], answer["from_record"]) == ("incomplete", None, [])
    assert len(record_of(ehr, her)["observations"]) == 1


def test_a_json_batch_adds_to_records_and_a_table_only_when_asked(hospital):
    her, ehr = number(), hospital.integration
    rows = [
        {"patient_id": her, "gestational_weeks": 26},
        {"age": 40},
        {"patient_id": her, **RAISED},
    ]
    results = ehr.post("/predict/batch", json=rows).json()["results"]
    assert [bool(one["record_id"]) for one in results] == [True, False, True]
    assert finding(results[2]) == "gestational_diabetes"
    other = number()
    for record, found in (({}, 0), ({"record": "true"}, 1)):
        table = f"patient_id,age,bmi\n{other},30,25\n"
        reply = ehr.post(
            "/predict/batch", content=table, params=record, headers={"content-type": "text/csv"}
        )
        assert reply.status_code == 200
        assert len(ehr.post("/records/search", json={"patient_id": other}).json()["items"]) == found


def test_a_batch_in_parts_is_answered_alike_when_retried(hospital):
    rows = [{"patient_id": number(), "age": 30} for _ in range(250)]
    key = {"Idempotency-Key": number()}
    first, second = (hospital.client.post("/predict/batch", json=rows, headers=key) for _ in "12")
    assert first.json() == second.json()
    assert [one["patient_id"] for one in first.json()["results"]] == [r["patient_id"] for r in rows]


def open_kinds(client, her):
    return {one["kind"] for one in record_of(client, her)["tasks"] if one["status"] in OPEN}


@pytest.mark.parametrize(
    ("context", "raised", "action", "kinds"),
    [
        ({"gestational_weeks": 26}, {"fasting_glucose": 140}, "refer", {"review", "referral"}),
        ({"gestational_weeks": 26}, {"hba1c": 7.0}, "refer", {"review", "referral"}),
        ({"pregnant": False}, {"fasting_glucose": 140}, "confirm", {"confirm"}),
    ],
)
def test_a_lower_result_that_day_leaves_the_diabetes_range_standing(
    hospital, context, raised, action, kinds
):
    her, ehr = number(), hospital.integration
    lower = {name: value * 0.65 for name, value in raised.items()}
    first = send(ehr, her, observed_at=f"{ago(1)}T08:00:00Z", age=30, **context, **raised)
    send(ehr, her, observed_at=f"{ago(1)}T11:00:00Z", **lower)
    assert (send(ehr, her)["action"], open_kinds(ehr, her)) == (action, kinds)
    ehr.post(f"/predictions/{first['id']}/withdraw", json={"reason": "Mistyped."})
    assert open_kinds(ehr, her).isdisjoint(kinds)


@pytest.mark.parametrize(("corrected", "is_referred"), [("08", False), ("11", True)])
def test_a_correction_takes_back_only_the_result_of_its_own_time(hospital, corrected, is_referred):
    her, ehr = number(), hospital.integration
    results = [
        observation(status + hour, "1558-6", value, "mg/dL", 1, status)
        | {"effectiveDateTime": f"{ago(1)}T{hour}:00:00Z"}
        for hour, value, status in [
            ("08", 140, "final"),
            ("11", 82, "final"),
            (corrected, 80, "corrected"),
        ]
    ]
    answer = assess_chart(ehr, chart(her, observation("g", "49051-6", 26, "wk", 3), *results))
    tasks = ehr.get(f"/records/{answer['record_id']}").json()["tasks"]
    assert any(one["kind"] == "referral" for one in tasks) == is_referred


@pytest.mark.parametrize(
    ("days_ago", "own_load", "is_diagnosed", "kinds"),
    [
        (1, None, True, {"referral"}),
        (15, None, False, {"review", "gdm_test"}),
        (1, 100, False, {"gdm_test"}),
    ],
)
def test_a_load_that_is_sent_later_goes_with_her_last_test(
    hospital, days_ago, own_load, is_diagnosed, kinds
):
    her, ehr = number(), hospital.integration
    draws = {"fasting_glucose": 93, "glucose_1h": 130, "glucose_2h": 110, "ogtt_load": own_load}
    send(ehr, her, days_ago, age=30, gestational_weeks=26, **draws)
    assert ("review" in open_kinds(ehr, her)) == (own_load is None)
    assert (finding(send(ehr, her, ogtt_load=75)) == "gestational_diabetes") == (own_load is None)
    assert (finding(send(ehr, her)) == "gestational_diabetes") == is_diagnosed
    assert open_kinds(ehr, her) == kinds


def test_a_chart_is_stored_once_and_a_changed_resource_replaces_itself(hospital):
    her, ehr = number(), hospital.integration
    weeks = observation("g", "49051-6", 26, "wk", 3)
    for hba1c in [("final", 9.0)] * 2 + [("corrected", 5.0)]:
        result = observation("h", "4548-4", hba1c[1], "%", 2, hba1c[0])
        assess_chart(ehr, chart(f"f{her}", weeks, result, number=her))
    stored = [(one["field"], one["value"]) for one in record_of(ehr, her)["observations"]]
    assert stored == [("gestational_weeks", 26), ("hba1c", 5.0)]
    assert borrowed(send(ehr, her))["gestational_weeks"] == "fhir"


@pytest.mark.parametrize(
    ("first", "status", "days_ago", "left"),
    [
        ("1558-6", "corrected", 2, ["random_glucose"]),
        ("10449-7", "corrected", 2, ["random_glucose"]),
        ("1558-6", "final", 2, ["fasting_glucose", "random_glucose"]),
        ("1558-6", "corrected", 1, ["fasting_glucose", "random_glucose"]),
    ],
)
def test_a_result_whose_code_is_corrected_replaces_itself(hospital, first, status, days_ago, left):
    her, ehr = number(), hospital.integration
    for result in (
        observation("r", first, 500, "mg/dL", 2),
        observation("r", "2345-7", 100, "mg/dL", days_ago, status),
    ):
        assess_chart(ehr, chart(f"f{her}", result, number=her))
    record = record_of(ehr, her)
    assert sorted(one["field"] for one in record["observations"]) == left
    assert any(task["kind"] == "review" for task in record["tasks"]) == (len(left) == 2)


def test_a_diagnosis_that_is_later_refuted_no_longer_counts(hospital):
    her, ehr = number(), hospital.integration
    code = {"coding": [{"system": "http://snomed.info/sct", "code": "44054006"}]}
    for status, expected in (("confirmed", "known_diabetes"), ("refuted", "incomplete")):
        verified = {"verificationStatus": {"coding": [{"code": status}]}}
        condition = {"resourceType": "Condition", "id": "c", "code": code, **verified}
        assess_chart(ehr, chart(f"f{her}", condition, number=her))
        assert finding(send(ehr, her)) == expected


def test_a_deletion_that_names_no_resource_voids_nothing(hospital):
    her, ehr = number(), hospital.integration
    send(ehr, her, 1, gestational_weeks=26)
    bundle = chart(f"f{her}", number=her)
    bundle["entry"].append({"request": {"method": "DELETE"}})
    assess_chart(ehr, bundle)
    assert [one["status"] for one in record_of(ehr, her)["observations"]] == ["final"]


def test_a_withdrawal_undoes_what_followed_but_not_what_another_answer_also_sent(hospital):
    her, ehr = number(), hospital.integration
    weeks = observation("g", "49051-6", 26, "wk", 3)
    wrong = assess_chart(
        ehr, chart(f"f{her}", weeks, observation("h", "4548-4", 9, "%", 2), number=her)
    )
    assess_chart(ehr, chart(f"f{her}", weeks, number=her))
    path, why = f"/predictions/{wrong['id']}/withdraw", {"reason": "The wrong woman."}
    assert hospital.client.post(path, json=why).status_code == 404
    assert ehr.post(path, json=why).json() == ehr.post(path, json={"reason": "Again."}).json()
    assert [one["field"] for one in record_of(ehr, her)["observations"]] == ["gestational_weeks"]
    assert ehr.get(f"/predictions/{wrong['id']}").json()["live"] is False
    assert send(ehr, her)["action"] == "ogtt"


def test_many_rows_and_requests_for_one_woman_are_all_filed_in_order(hospital):
    her, ehr = number(), hospital.integration
    rows = [{"patient_id": her, "observed_at": ago(30 - n), "weight": 60 + n} for n in range(12)]
    results = ehr.post("/predict/batch", json=[{"patient_id": her, "height": 160}, *rows]).json()
    assert len({one["record_id"] for one in results["results"]}) == 1
    assert len(record_of(ehr, her)["observations"]) == 13
