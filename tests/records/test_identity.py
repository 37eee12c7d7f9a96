"""Whose record it is, who may read it, and erasing it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import pytest

from gravida.records import store
from gravida.records.reasons import without_identifiers
from tests.harness import Site
from tests.records.support import (
    RAISED,
    assess_chart,
    borrowed,
    chart,
    codes,
    finding,
    number,
    observation,
    record_of,
    send,
)

WHY = {"reason": "One woman."}


def search(client, patient_id):
    return client.post("/records/search", json={"patient_id": patient_id}).json()["items"]


def conflicts_of(admin, record_id):
    listed = admin.get("/identity/conflicts", params={"limit": 1000}).json()["items"]
    return [one for one in listed if record_id in (one["record_id"], one["other_record_id"])]


def test_each_name_of_the_sites_system_is_one_record_and_another_hospitals_is_not(hospital):
    her, ehr = number(), hospital.integration
    ids = {send(ehr, one, age=32)["record_id"] for one in (her, f"{her}^^^NORTH")}
    ids.add(assess_chart(ehr, chart(f"f{her}", number=her))["record_id"])
    assert len(ids) == 1
    assert send(ehr, f"{her}^^^SOUTH", age=70)["record_id"] not in ids
    assert assess_chart(ehr, chart(her))["record_id"] not in ids


def test_a_shared_insurance_number_links_no_one(hospital):
    shared = {"number": number(), "system": "http://hl7.org/fhir/sid/us-ssn"}
    one, other = (assess_chart(hospital.integration, chart(number(), **shared)) for _ in "12")
    assert one["record_id"] != other["record_id"]


@pytest.mark.parametrize(
    ("other", "cause"),
    [({"sex": "male"}, "sex"), ({"birth_date": "1994-06-13"}, "birth_date"), ({"age": 70}, "age")],
)
def test_a_contradiction_stands_alone_until_an_admin_resolves_it(hospital, other, cause):
    her, ehr, admin = number(), hospital.integration, hospital.admin
    id = send(ehr, her, 9, sex="female", birth_date="1994-06-12", bmi=30)["record_id"]
    for _ in range(2):
        alone = send(ehr, her, hba1c=5.1, **other)
        assert ("identity_conflict" in codes(alone), alone["from_record"]) == (True, [])
    assert [one["field"] for one in record_of(ehr, her)["observations"]] == ["bmi"]
    [conflict] = conflicts_of(admin, id)
    assert conflict["cause"] == cause
    path = f"/identity/conflicts/{conflict['id']}/resolve"
    replies = [admin.post(path, json={"resolution": "same_person"}) for _ in range(2)]
    assert [reply.status_code for reply in replies] == [200, 409]
    assert "hba1c" in [one["field"] for one in record_of(ehr, her)["observations"]]
    assert "identity_conflict" not in codes(send(ehr, her, **other))


def test_identifiers_that_name_two_records_or_a_second_number_are_a_conflict(hospital):
    her, ehr = number(), hospital.integration
    by_id = assess_chart(ehr, chart(f"f{her}"))["record_id"]
    send(ehr, her, bmi=30)
    assert "identity_conflict" in codes(assess_chart(ehr, chart(f"f{her}", number=her)))
    [conflict] = conflicts_of(hospital.admin, by_id)
    resolve = f"/identity/conflicts/{conflict['id']}/resolve"
    assert hospital.admin.post(resolve, json={"resolution": "same_person"}).status_code == 200
    assert search(ehr, f"f{her}")[0]["id"] == search(ehr, her)[0]["id"]
    assert "identity_conflict" in codes(assess_chart(ehr, chart(f"f{her}", number=number())))


def test_a_merge_is_undone_whole(hospital):
    one, other, ehr, admin = number(), number(), hospital.integration, hospital.admin
    kept = send(ehr, one, 7, gestational_weeks=26)["record_id"]
    merged = send(ehr, other, 2, **RAISED)["record_id"]
    before = record_of(ehr, one)
    assert ehr.post(f"/records/{merged}/merge", json={"into": kept, **WHY}).status_code == 403
    assert admin.post(f"/records/{merged}/merge", json={"into": kept, **WHY}).status_code == 200
    answer = send(ehr, other, bmi=28)
    assert (answer["record_id"], finding(answer)) == (kept, "gestational_diabetes")
    assert ehr.get(f"/records/{merged}").json()["id"] == kept
    assert admin.post(f"/records/{kept}/merge", json={"into": merged, **WHY}).status_code == 422
    assert admin.post(f"/records/{merged}/unmerge", json=WHY).status_code == 200
    assert record_of(ehr, one) == before
    assert "bmi" in [seen["field"] for seen in record_of(ehr, other)["observations"]]


def test_an_alias_merges_those_who_agree_and_lists_those_who_do_not(hospital):
    same, different, only, system, ehr = (*(number() for _ in range(4)), hospital.integration)
    ids = {one: send(ehr, one, age=30)["record_id"] for one in (same, different)}
    for one, age in ((same, 30), (different, 70), (only, 30)):
        send(ehr, f"{one}^^^{system}", age=age, bmi=25)
    assert hospital.admin.post("/identity/aliases", json={"name": system}).status_code == 201
    sizes = [len(record_of(ehr, one)["observations"]) for one in (same, different, only)]
    assert sizes == [2, 1, 2]
    assert len(conflicts_of(hospital.admin, ids[different])) == 1


@pytest.mark.parametrize(
    "theirs", [{"gestational_weeks": 30, **RAISED}, {"sex": "male", "age": 70}]
)
def test_a_client_is_answered_alike_whatever_others_have_sent(hospital, theirs):
    def answers(her):
        sent = [
            send(hospital.client, her, 9, age=31, gestational_weeks=25),
            send(hospital.client, her, 0, fasting_glucose=85),
        ]
        return [
            {k: v for k, v in one.items() if k not in ("id", "created_at", "patient_id")}
            for one in sent
        ]

    known = number()
    send(hospital.integration, known, 3, **theirs)
    alone = answers(number())
    assert answers(known) == alone
    assert (alone[1]["record_id"], len(alone[1]["from_record"])) == (None, 2)
    assert hospital.client.post("/records/search", json={"patient_id": known}).status_code == 403


@pytest.mark.parametrize("theirs", ["link them", "know one", "know each", "know a man"])
def test_a_client_is_answered_alike_however_others_have_used_her_identifiers(hospital, theirs):
    def both(her):
        bundle = chart(f"f{her}", number=her)
        typed = {"type": {"coding": [{"code": "MR"}]}, "system": "SOUTH", "value": her}
        bundle["entry"][0]["resource"]["identifier"].append(typed)
        return bundle

    def answers(her):
        client, south = hospital.client, f"{her}^^^SOUTH"
        sent = [send(client, her, 9, gestational_weeks=25)]
        if theirs == "link them":
            sent.append(send(client, south, 1, bmi=31))
        sent += [assess_chart(client, both(her)), send(client, south, fasting_glucose=85)]
        sent.append(send(client, her))
        return [(one["next_step"], sorted(borrowed(one)), codes(one)) for one in sent]

    known, ehr = number(), hospital.integration
    if theirs == "link them":
        assess_chart(ehr, both(known))
    else:
        send(ehr, f"{known}^^^SOUTH", sex="male" if theirs == "know a man" else "female")
    if theirs == "know each":
        send(ehr, known, bmi=22)
    alone = answers(number())
    assert answers(known) == alone
    assert ("gestational_weeks" in alone[-2][1]) == (theirs != "link them")


def test_a_client_whose_chart_is_held_is_still_answered_from_it_under_a_new_identifier(hospital):
    def last_answer(her):
        weeks = observation("w", "18185-9", 26, "wk", 2)
        assess_chart(hospital.client, chart(f"f{her}", weeks, number=her))
        return sorted(borrowed(assess_chart(hospital.client, chart(f"f{her}"))))

    known = number()
    send(hospital.integration, known, sex="male")
    assert last_answer(known) == last_answer(number()) == ["gestational_weeks"]


def test_reading_a_record_is_audited_without_her_number(hospital):
    her = number()
    id = send(hospital.integration, her, age=30)["record_id"]
    record_of(hospital.integration, her)
    trail = hospital.admin.get("/audit", params={"action": "record.read"})
    assert id in trail.text
    assert her not in hospital.admin.get("/audit").text


def test_erasure_by_one_identifier_reaches_all_of_her_and_no_one_else(hospital):
    her, old, ehr, admin = number(), number(), hospital.integration, hospital.admin
    answers = [
        send(ehr, f"{her}^^^NORTH", bmi=30),
        assess_chart(ehr, chart(f"f{her}", observation("h", "4548-4", 5, "%", 2), number=her)),
        send(ehr, old, bmi=31),
        send(ehr, her, params={"record": "false"}, bmi=32),
    ]
    admin.post(
        f"/records/{answers[2]['record_id']}/merge", json={"into": answers[0]["record_id"], **WHY}
    )
    other = send(ehr, f"{her}^^^SOUTH", age=70)
    reply = admin.post("/erasures", json={"patient_id": old, "reason": f"MRN{her} asked."})
    assert (reply.json()["erased"]["predictions"], reply.json()["erased"]["records"]) == (4, 2)
    assert [search(ehr, one) for one in (her, old, f"f{her}")] == [[], [], []]
    assert admin.get(f"/predictions/{other['id']}").status_code == 200
    assert her not in admin.get("/audit").text


@pytest.mark.parametrize("erased", [0, 1])
def test_the_reason_for_a_merge_is_audited_until_either_woman_is_erased(hospital, erased):
    women, admin, why = (number(), number()), hospital.admin, {"reason": f"Of {number()} Road."}
    kept, merged = (send(admin, her, bmi=30)["record_id"] for her in women)
    admin.post(f"/records/{merged}/merge", json={"into": kept, **why})
    admin.post(f"/records/{merged}/unmerge", json=why)

    def reasons():
        events = admin.get("/audit").json()["events"]
        hers = (one for one in events if one["subject"] == merged)
        return [one["details"].get("reason") for one in hers]

    assert reasons() == [why["reason"]] * 2
    admin.post("/erasures", json={"patient_id": women[erased], "reason": "Asked."})
    assert reasons() == [None, None]


def test_the_reason_for_an_erasure_loses_her_birth_date(hospital):
    her, admin = number(), hospital.admin
    send(admin, her, birth_date="1994-06-02")
    born = "1994-06-02 | 2/6/1994 | 06/02/1994 | 2 JUNE 1994 | Jun 2, 1994 | 19940602"
    admin.post("/erasures", json={"patient_id": her, "reason": f"Request 2027-06-02: {born}"})
    [event] = admin.get("/audit?action=patient.erased&limit=1").json()["events"]
    assert event["details"]["reason"] == "Request 2027-06-02: " + " | ".join(["[her id]"] * 6)


def test_a_number_that_is_mostly_zeros_leaves_other_numbers_in_a_reason():
    reason = without_identifiers("Request 2027-1145 for 000014, or 14", ["000014"])
    assert reason == "Request 2027-1145 for [her id], or [her id]"


@pytest.mark.parametrize("has_record", [True, False])
def test_erasure_reaches_what_a_conflict_holds_under_her_number(hospital, has_record):
    her, him, admin = number(), number(), hospital.admin
    his = send(admin, him, sex="male")["record_id"]
    bundle = chart(her, number=him)
    assert "identity_conflict" in codes(assess_chart(admin, bundle))
    if has_record:
        assess_chart(admin, chart(her))
    [conflict] = conflicts_of(admin, his)
    admin.post("/erasures", json={"patient_id": conflict["claim"]["identifiers"][0], **WHY})
    assert conflicts_of(admin, his) == []
    assert search(admin, him)[0]["id"] == his


def test_a_bare_number_that_is_two_peoples_is_not_erased_on_a_guess(hospital):
    shared, admin = number(), hospital.admin
    send(admin, shared, age=70)
    assess_chart(admin, chart(shared))
    refused = admin.post("/erasures", json={"patient_id": shared, "reason": "Asked."})
    assert (refused.status_code, f"{shared}^^^fhir:" in refused.text) == (409, True)
    admin.post("/erasures", json={"patient_id": f"{shared}^^^", "reason": "Asked."})
    assert [one["birth_date"] for one in search(admin, shared)] == ["1994-06-12"]


@pytest.mark.slow
def test_two_servers_make_one_record_and_a_kill_loses_nothing(tmp_path, postgres):
    with closing(Site(tmp_path, postgres.new_database(), time_zone="UTC")) as site:
        servers = [site.serve(), site.serve()]
        clients = [one.integration for one in servers]
        women = [number() for _ in range(20)]
        with ThreadPoolExecutor(4) as pool:
            jobs = [(clients[n % 2], her, n) for her in women for n in range(4)]
            answers = list(pool.map(lambda job: send(*job, bmi=25), jobs))
        assert len({one["record_id"] for one in answers}) == len(women)
        for server in servers:
            server.kill()
        reader = site.serve().integration
        assert {len(record_of(reader, her)["observations"]) for her in women} == {4}


def test_a_man_whose_record_shows_a_pregnancy_is_still_answered(hospital):
    him, ehr = number(), hospital.integration
    send(ehr, him, 5, current_gdm=True)
    assert "sex_contradicts_pregnancy" in codes(send(ehr, him, sex="male", hba1c=5.0))


def test_a_batch_keeps_the_order_of_her_rows_however_many_come_between(server):
    ids = [f"order-{uuid4().hex}" for _ in range(40)]
    rows = [{"patient_id": id, "age": 30, "bmi": 20 + turn} for turn in range(5) for id in ids]
    answers = server.integration.post("/predict/batch", json=rows).json()["results"]
    with server.site.database.read() as connection:
        hers = store.load(connection, {answer["record_id"] for answer in answers})
    for record in hers.values():
        sizes = [one.submission.observations[-1].value for one in record.filed]
        assert sizes == [20, 21, 22, 23, 24]
