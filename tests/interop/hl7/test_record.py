"""Laboratory results in her record, and readings made from the whole of it."""

import csv
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import hl7
import pytest

from gravida.clinical.task import OPEN
from gravida.interop.hl7.tables import metadata
from gravida.records.tables import submissions
from tests.interop.hl7.lab import (
    FASTING,
    RANDOM,
    TWO_HOURS,
    WEEKS,
    Lab,
    ack_code,
    delivered,
    gist,
    message,
    obr,
    obx,
    pid,
    rows,
    unique,
)
from tests.interop.records import SERVICE, call, observation, woman
from tests.records.support import ago, record_of, send

HBA1C = "4548-4^HbA1c^LN"
WEIGHT = "29463-7^Weight^LN"
RAISED = [obx(FASTING, 5.8, "mmol/L"), obx(TWO_HOURS, 9.1, "mmol/L")]


def when(days_ago):
    return f"{datetime.now(UTC) - timedelta(days_ago):%Y%m%d}0800"


def report(lab, *results, days_ago=2, number=None, caller=None, **header):
    """Her results, under the site's own number. Returns the reply."""
    person = pid(number or f"{lab.patient}^^^NORTH^MR")
    text = message(person, obr(lab.order, when(days_ago)), *results, sender=lab.name, **header)
    return (caller or lab.server.integration).post("/hl7?reply=oru", content=text).text


def book(lab, days_ago=2, **facts):
    facts = facts or {"gestational_weeks": 26}
    return send(lab.server.integration, lab.patient, days_ago, **facts)


def findings(lab):
    return [one["answer"]["diagnosis"]["finding"] for one in lab.awaiting()]


def values(lab, field="fasting_glucose"):
    observed = record_of(lab.server.integration, lab.patient)["observations"]
    return [one["value"] for one in observed if one["field"] == field]


@pytest.fixture
def lab(hl7_server):
    return Lab(hl7_server, guideline="nice")


def test_a_result_is_read_in_the_pregnancy_that_the_ehr_knows(lab):
    book(lab, 114, gestational_weeks=10)
    assert gist(report(lab, *RAISED)) == ("gestational_diabetes", "P")
    [reading] = lab.awaiting()
    assert reading["gestational_weeks"] == 26
    assert "gestational_weeks" in [one["field"] for one in reading["answer"]["from_record"]]


def test_a_reading_follows_its_context_as_that_comes_and_goes(hl7_server, destination):
    lab = Lab(hl7_server, guideline="nice", destination=destination.url)
    waiting = gist(report(lab, *RAISED))[0]
    booking = book(lab, 0)
    assert findings(lab) == ["gestational_diabetes"] != [waiting]
    hl7_server.integration.post(
        f"/predictions/{booking['id']}/withdraw", json={"reason": "Not her."}
    )
    assert [one for one, _ in delivered(lab, destination)] == [
        waiting,
        "gestational_diabetes",
        waiting,
    ]


def test_news_that_changes_no_finding_leaves_an_approval_alone(lab):
    book(lab)
    id = lab.decide(report(lab, *RAISED), "approve").json()["id"]
    book(lab, 30, bmi=33)
    book(lab, 0, gestational_weeks=26.5, family_history=True)
    report(lab, *RAISED)
    assert lab.server.clinician.get(f"/hl7/readings/{id}").json()["status"] == "final"


@pytest.mark.parametrize("approved", [False, True])
def test_a_normal_reading_learns_of_her_pregnancy_unless_it_is_final(lab, approved):
    first = report(lab, obx(FASTING, 4.4, "mmol/L"), obx(TWO_HOURS, 6.1, "mmol/L"))
    if approved:
        lab.decide(first, "approve")
    book(lab)
    assert [one["gestational_weeks"] for one in lab.awaiting()] == ([] if approved else [26])


def test_a_confirmation_is_taken_back_with_the_result_that_it_rested_on(lab):
    hba1c, earlier = obx("4548-4^HbA1c^LN", 7.1, "%"), lab.order
    report(lab, hba1c, days_ago=30)
    lab.order = unique()
    assert rows(report(lab, hba1c))["ACTION"][0].startswith("refer")
    lab.order = earlier
    report(lab, hba1c.replace("|F|", "|W|"), days_ago=30)
    assert [one["answer"]["action"] for one in lab.awaiting()] == ["confirm"]


def test_in_a_large_record_no_reading_is_approved_without_its_context(lab):
    for days_ago in range(30, 5, -1):
        lab.order = unique()
        report(lab, *RAISED, days_ago=days_ago)
    book(lab, gestational_weeks=32)
    stale = next(one for one in lab.awaiting() if one["gestational_weeks"] is None)
    refused = lab.server.clinician.post(f"/hl7/readings/{stale['id']}/approve")
    assert refused.status_code == 409
    approved = lab.server.clinician.post(f"/hl7/readings/{refused.json()['current']}/approve")
    assert approved.json()["gestational_weeks"] == 28


def test_a_senders_word_on_pregnancy_yields_to_her_record(hl7_server):
    lab = Lab(hl7_server, guideline="nice", pregnant=True)
    book(lab, 165)
    report(lab, *RAISED, days_ago=165)
    lab.order = unique()
    report(lab, obx(FASTING, 5.7, "mmol/L"), days_ago=10)
    book(lab, 70, pregnancy_end_date=ago(70))
    assert findings(lab) == ["gestational_diabetes", "normal"]


def test_a_reviewer_gives_the_gestation_and_can_change_it(lab):
    report(lab, *RAISED)
    for weeks, is_diagnosis in ((26, True), (None, False)):
        [reading] = lab.awaiting()
        assert reading["takes_gestation"]
        path, body = f"/hl7/readings/{reading['id']}/gestation", {"gestational_weeks": weeks}
        new = lab.server.clinician.post(path, json=body).json()
        assert (findings(lab) == ["gestational_diabetes"]) == is_diagnosis
        assert (new["replaces"], values(lab, "gestational_weeks")) == (
            reading["id"],
            [26] * is_diagnosis,
        )
        assert lab.server.clinician.post(path, json=body).status_code == 409


def test_a_reviewer_is_asked_only_where_no_one_knows_and_it_could_matter(lab):
    report(lab, obx(FASTING, 7.4, "mmol/L"))
    assert [one["takes_gestation"] for one in lab.awaiting()] == [True]
    book(lab)
    [reading] = lab.awaiting()
    assert (reading["takes_gestation"], reading["answer"]["severity"]) == (False, "urgent")
    path = f"/hl7/readings/{reading['id']}/gestation"
    assert lab.server.clinician.post(path, json={"gestational_weeks": 12}).status_code == 409


def test_corrections_supersede_and_withdrawals_and_rejections_void(lab):
    report(lab, obx(FASTING, 130))
    report(lab, obx(FASTING, 140, status="C"))
    assert values(lab) == [140]
    report(lab, obx(FASTING, 140, status="W"))
    assert values(lab) == []
    lab.order = unique()
    lab.decide(report(lab, obx(FASTING, 150)), "reject", reason="She had eaten.")
    report(lab, obx(FASTING, 150))
    assert (values(lab), lab.awaiting()) == ([], [])


def test_a_correction_to_another_patient_moves_the_result_between_records(lab):
    report(lab, obx(FASTING, 130))
    first, lab.patient = lab.patient, unique()
    report(lab, obx(FASTING, 130, status="C"))
    assert values(lab) == [130]
    lab.patient = first
    assert values(lab) == []


def test_a_withdrawn_answer_is_withdrawn_from_the_laboratory_too(hl7_server, destination):
    lab = Lab(hl7_server, destination=destination.url)
    id = rows(report(lab, obx(FASTING, 130)))["PREDICTION"][0]
    hl7_server.clinician.post(f"/predictions/{id}/withdraw", json={"reason": "Not hers."})
    assert (delivered(lab, destination)[-1], values(lab)) == (('""', "W"), [])


def test_a_test_message_neither_reads_nor_adds_to_her_record(lab):
    book(lab)
    assert gist(report(lab, *RAISED, processing="T"))[0] != "gestational_diabetes"
    assert values(lab) == []
    apart = [obr("DATING", when(2)), obx(WEEKS, 26, "wk")]
    assert gist(report(lab, *RAISED, *apart, processing="T"))[0] == "gestational_diabetes"


def test_a_client_is_answered_from_what_it_alone_has_sent(lab):
    client = lab.server.client

    def told():
        reply = rows(report(lab, *RAISED, caller=client))
        logged = client.get(f"/predictions/{reply.pop('PREDICTION')[0]}").json()
        again = rows(report(lab, *RAISED, caller=client))["PREDICTION"][0]
        return (
            reply,
            logged["record_id"],
            logged["from_record"],
            logged["live"],
            again == logged["id"],
        )

    unknown_to_others = told()
    lab.patient = unique()
    book(lab)
    assert told() == unknown_to_others
    reading = lab.awaiting()[-1]
    assert reading["answer"]["diagnosis"]["finding"] == "gestational_diabetes"
    assert client.get(f"/predictions/{reading['id']}").status_code == 404


@pytest.mark.parametrize("decision", ["approve", "reject", None])
@pytest.mark.parametrize("sent_again_as", ["first", "second"])
def test_a_client_that_sends_again_learns_nothing_of_others(lab, decision, sent_again_as):
    client, sent = lab.server.client, when(1)

    def told(others_have_sent):
        lab.patient, lab.order = unique(), unique()
        if others_have_sent:
            book(lab)
        first = rows(report(lab, *RAISED, caller=client, id="first", sent=sent))
        if decision:
            [id] = [one["id"] for one in lab.awaiting() if lab.patient in str(one["answer"])]
            body = {"reason": "Mislabelled."} if decision == "reject" else None
            lab.server.clinician.post(
                f"/hl7/readings/{id}/{decision}", json=body
            ).raise_for_status()
        send(client, lab.patient, 2, bmi=33)
        again = rows(report(lab, *RAISED, caller=client, id=sent_again_as, sent=sent))
        return again.pop("PREDICTION")[0] == first["PREDICTION"][0], again

    assert told(others_have_sent=False) == told(others_have_sent=True)


@pytest.mark.parametrize("change", [{"status": "W"}, {"status": "C", "value": "lost"}])
@pytest.mark.parametrize(
    ("code", "value", "born", "theirs", "is_withdrawn"),
    [
        ("1504-0^50 g screen^LN", 150, "19600612", {"gestational_weeks": 26}, False),
        (RANDOM, 170, "19940612", {"gestational_weeks": 26}, False),
        (RANDOM, 220, "19940612", {"known_diabetes": True}, True),
    ],
)
def test_a_clients_notes_and_withdrawals_follow_from_what_it_alone_sent(
    lab, code, value, born, theirs, is_withdrawn, change
):
    def told(others_have_sent):
        lab.patient, lab.order = unique(), unique()
        if others_have_sent:
            book(lab, **theirs)
        her, replies = pid(f"{lab.patient}^^^NORTH^MR", born), []
        results = obx(code, value), obx(WEIGHT, 70, "kg"), obx(code, **{"value": value} | change)
        for result in results:
            text = message(her, obr(lab.order, when(2)), result, sender=lab.name, id="same")
            reply = lab.post(text, reply="oru")
            replies.append(reply.partition("|AA|same")[2] or gist(reply))
        return replies

    alone = told(others_have_sent=False)
    assert told(others_have_sent=True) == alone
    assert alone[-1] == ('""', "W") if is_withdrawn else "not used" in alone[-1]


def test_a_client_is_told_of_the_withdrawal_of_a_reading_that_its_own_context_gave(lab):
    client, header = lab.server.client, {"id": "first", "sent": when(1)}
    assert ack_code(report(lab, obx(RANDOM, 170), caller=client, **header)) == "AA"
    send(client, lab.patient, 2, gestational_weeks=26)
    assert gist(report(lab, obx(RANDOM, 170), caller=client, **header)) == ("abnormal", "P")
    assert gist(report(lab, obx(RANDOM, 170, status="W"), caller=client))[1] == "W"


def test_a_clients_ack_names_no_value_that_another_caller_gave_its_order(lab):
    assert "1234" in report(lab, obx(FASTING, 1234, "furlongs"))
    assert "1234" not in report(lab, obx(WEIGHT, 70, "kg"), caller=lab.server.client)


def test_a_clients_many_orders_are_read_with_the_nearest_of_its_own_values(lab):
    def told(others_have_sent):
        lab.patient, lab.order = unique(), unique()
        if others_have_sent:
            book(lab)
        reply = hl7.parse(
            report(lab, *RAISED, *meter_orders(range(3, 43)), caller=lab.server.client)
        )
        return [str(row[5]) for row in reply["OBX"] if str(row[3]).startswith("READING")]

    alone = told(others_have_sent=False)
    assert (len(alone), told(others_have_sent=True)) == (41, alone)


def test_a_clients_reading_is_live_until_it_corrects_it_whatever_others_send(lab):
    client = lab.server.client
    path = f"/predictions/{rows(report(lab, *RAISED, caller=client))['PREDICTION'][0]}"
    book(lab)
    assert (client.get(path).json()["live"], findings(lab)) == (True, ["gestational_diabetes"])
    report(lab, obx(FASTING, 4.4, "mmol/L", status="C"), caller=client)
    assert not client.get(path).json()["live"]


def meter_orders(days):
    meter = obx("14770-2^Fasting, by meter^LN", 4.4, "mmol/L")
    return [one for day in days for one in (obr(unique(), when(day)), meter)]


def test_context_reaches_a_tolerance_test_behind_weeks_of_meter_readings(lab):
    report(lab, *RAISED, days_ago=40)
    later = message(pid(f"{lab.patient}^^^NORTH^MR"), *meter_orders(range(2, 32)), sender=lab.name)
    lab.server.integration.post("/hl7", content=later)
    book(lab, 40)
    assert "gestational_diabetes" in findings(lab)


def test_each_of_many_orders_is_read_with_the_values_of_its_own_time(lab):
    book(lab, 700)
    person = pid(f"{lab.patient}^^^NORTH^MR")
    visits = [obx(WEEKS, 30 - day // 7, "wk", sub_id=day, time=when(day)) for day in range(2, 37)]
    recent = [obr(unique(), when(2)), *visits, *meter_orders(range(2, 34))]
    text = message(person, obr(lab.order, when(700)), *RAISED, *recent, sender=lab.name)
    lab.server.integration.post("/hl7", content=text)
    answer = next(one for one in lab.logged() if "glucose_2h" in one["inputs"])
    assert answer["diagnosis"]["finding"] == "gestational_diabetes"
    assert answer["inputs"]["gestational_weeks"] == 26


def test_messages_about_a_large_record_are_stored_a_few_at_a_time(lab):
    person = pid(f"{lab.patient}^^^NORTH^MR")
    pressures = [obx("8480-6^^LN", 100 + n % 50, "mm[Hg]", sub_id=n) for n in range(190)]
    for day in (3, 4, 5):
        lab.post(message(person, obr(unique(), when(day)), *pressures, sender=lab.name))
    results = ([person, obr(unique(), when(2)), obx(FASTING, 70 + n)] for n in range(45))
    reply = lab.post("".join(message(*one, sender=lab.name) for one in results))
    assert (reply.count("MSA|AA"), sorted(values(lab))) == (45, list(range(70, 115)))


def test_someone_else_under_her_number_borrows_nothing(lab):
    book(lab, gestational_weeks=26, birth_date="1990-01-01")
    report(lab, *RAISED)
    [answer] = [one["answer"] for one in lab.awaiting()]
    assert "identity_conflict" in [notice["code"] for notice in answer["notices"]]
    assert (answer["from_record"], values(lab)) == ([], [])


def test_numbers_with_no_authority_are_the_senders_until_an_admin_links_them(lab):
    admin = lab.server.admin
    book(lab, gestational_weeks=26, birth_date="1994-06-12")
    assert gist(report(lab, *RAISED, number=lab.patient))[0] != "gestational_diabetes"
    numbers = admin.get(f"{lab.url}/numbers").json()
    assert (numbers["linked"], numbers["matching"], numbers["differing"]) == (False, 1, 0)
    assert admin.post(f"{lab.url}/link").json()["linked"]
    assert findings(lab) == ["gestational_diabetes"]


def test_a_sender_adds_one_authority_and_a_second_is_refused(site):
    server = site.serve()
    lab = Lab(server, guideline="nice", patient_authority="NORTH")
    book(lab)
    assert gist(report(lab, *RAISED))[0] == "gestational_diabetes"
    Lab(server, patient_authority="NORTH")
    refused = server.admin.put(Lab(server).url, json={"patient_authority": "SOUTH"})
    assert (refused.status_code, refused.json()["field"]) == (409, "patient_authority")


def adt(lab, event, *segments, caller=None):
    text = message("EVN|", *segments, sender=lab.name, kind=f"ADT^{event}")
    return (caller or lab.server.integration).post("/hl7", content=text).text


@pytest.mark.parametrize("event", ["A01", "A04", "A05", "A08", "A28", "A31"])
def test_an_adt_registers_her_under_each_of_her_numbers(lab, event):
    person = pid(f"{lab.patient}^^^NORTH^MR~{lab.order}^^^SOUTH^MR")
    assert ack_code(adt(lab, event, person, "PV1|1|O")) == "AA"
    record = record_of(lab.server.integration, f"{lab.order}^^^SOUTH")
    assert record == record_of(lab.server.integration, lab.patient)
    assert (record["birth_date"], record["sex"]) == ("1994-06-12", "female")


def test_an_adt_tells_of_a_death(lab):
    adt(lab, "A08", pid(f"{lab.patient}^^^NORTH^MR") + "|" * 21 + "20260401|Y")
    assert record_of(lab.server.integration, lab.patient)["died"] == "2026-04-01"


def test_only_an_adt_takes_back_a_death_and_a_later_critical_result_is_still_reviewed(lab):
    her = pid(f"{lab.patient}^^^NORTH^MR") + "|" * 21
    dead, alive = f"{her}20200401", f"{her}|N"
    adt(lab, "A08", dead)
    lab.post(message(alive, obr(lab.order), obx(RANDOM, 35), sender=lab.name))
    record = record_of(lab.server.integration, lab.patient)
    assert record["died"] == "2020-04-01"
    assert [(one["kind"], one["status"] in OPEN) for one in record["tasks"]] == [("review", True)]
    assert cards(lab) == []
    adt(lab, "A08", alive)
    assert record_of(lab.server.integration, lab.patient)["died"] is False
    assert cards(lab)


@pytest.mark.parametrize("arrival", [1, -1])
@pytest.mark.parametrize(("first", "last", "died"), [("N", "Y", True), ("Y", "N", False)])
def test_the_last_word_on_her_death_is_the_last_that_was_sent(lab, first, last, died, arrival):
    for said, sent in [(first, "202603020800"), (last, "202603020900")][::arrival]:
        her = pid(f"{lab.patient}^^^NORTH^MR") + "|" * 22 + said
        lab.post(message(her, sender=lab.name, kind="ADT^A08", sent=sent))
    assert record_of(lab.server.integration, lab.patient)["died"] is died


def cards(lab, caller=None, **more):
    """At 26 weeks, when an OGTT is due."""
    number = [{"system": "NORTH", "value": lab.patient}]
    her = woman(lab.patient, birthDate="1994-06-12", identifier=number, **more)
    body = call(her, observation("49051-6", 26, "wk", 5, lab.patient), user=unique())
    return (caller or lab.server.integration).post(SERVICE, json=body).json()["cards"]


def test_a_death_in_her_record_stops_cards_unless_her_chart_denies_it(lab):
    assert cards(lab)
    adt(lab, "A08", pid(f"{lab.patient}^^^NORTH^MR") + "|" * 22 + "Y")
    assert cards(lab) == []
    assert cards(lab, deceasedBoolean=False)
    assert cards(lab, lab.server.client)


@pytest.mark.parametrize(
    "take_back",
    [obx("G^Glucose^L", 90), obx("G^Glucose^L", "", status="X"), obx("G^Glucose^L", 9, "mmol/L")],
)
def test_an_unmapped_glucose_in_the_diabetes_range_is_told_until_it_is_replaced(lab, take_back):
    report(lab, obx("G^Glucose^L", 250))
    [answer] = [one["answer"] for one in lab.awaiting()]
    assert "diabetes_range_not_used" in [one["code"] for one in answer["notices"]]
    assert cards(lab)[0]["indicator"] == "warning"
    report(lab, take_back)
    assert (lab.awaiting(), cards(lab)[0]["indicator"]) == ([], "info")


def open_tasks(lab):
    tasks = record_of(lab.server.integration, lab.patient)["tasks"]
    return [one["kind"] for one in tasks if one["status"] in OPEN]


@pytest.mark.parametrize(
    "then", [obx("A^HbA1c^L", 5, "%", "C"), obx("A^HbA1c^L", 9, "%", "W"), obx(HBA1C, 5, "%")]
)
def test_an_unmapped_hba1c_in_the_diabetes_range_opens_a_review(lab, then):
    report(lab, obx("A^HbA1c^L", 9, "%"))
    assert open_tasks(lab) == ["review"]
    report(lab, then)
    assert open_tasks(lab) == []


def test_the_dose_of_a_new_order_is_not_the_load_of_her_last_test(lab):
    book(lab, 8, gestational_weeks=26)
    report(lab, obx("20438-8^1 h^LN", 185), days_ago=7)
    lab.order = unique()
    report(lab, obx("4269-7^Dose^LN", 75, "g"))
    assert (open_tasks(lab), findings(lab)) == (["review", "gdm_test"], ["incomplete"])


def dg1(code, day="", kind="F", action="", id=""):
    return f"DG1|1||{code}^^I10||{day}|{kind}{'|' * 14}{id}|{action}"


def pv1(visit):
    return f"PV1|1{'|' * 18}{visit}"


def tell(lab, how, *diagnoses, caller=None):
    if how == "adt":
        return adt(lab, "A08", pid(f"{lab.patient}^^^NORTH^MR"), *diagnoses, caller=caller)
    return report(lab, *diagnoses, obx(FASTING, 80), caller=caller)


def inputs(lab, caller=None):
    caller = caller or lab.server.integration
    id = send(caller, lab.patient, bmi=25)["id"]
    return caller.get(f"/predictions/{id}").json()["inputs"]


@pytest.mark.parametrize("deleted_by", ["adt", "order"])
@pytest.mark.parametrize("given_by", ["adt", "order"])
@pytest.mark.parametrize(
    ("code", "field"), [("E11.9", "known_diabetes"), ("Z3A.26", "gestational_weeks")]
)
def test_a_deleted_diagnosis_leaves_her_record(lab, given_by, deleted_by, code, field):
    for _ in range(2):
        tell(lab, given_by, dg1(code, when(3)), dg1("E28.2"))
    assert field in inputs(lab)
    lab.order = unique()
    tell(lab, deleted_by, dg1(code, kind="", action="D"), caller=lab.server.admin)
    assert {field, "pcos"} & inputs(lab).keys() == {"pcos"}
    tell(lab, given_by, dg1(code, when(3)))
    assert field in inputs(lab)


@pytest.mark.parametrize("given_by", ["adt", "order"])
@pytest.mark.parametrize(
    ("visit", "update", "left"),
    [
        ("V1", dg1("R73.03", action="U", id="7"), {"pcos"}),
        ("V1", dg1("E11.9", kind="W", action="U", id="7"), {"pcos"}),
        ("V1", dg1("", action="D", id="7"), {"pcos"}),
        ("V1", dg1("E10.9", action="U", id="7"), {"pcos", "known_diabetes"}),
        ("V1", dg1("E11.9", kind="", action="U", id="7"), {"pcos", "known_diabetes"}),
        ("V1", dg1("Z79.4", action="U", id="7"), {"pcos", "known_diabetes"}),
        ("V1", dg1("R73.03", action="U", id="70"), {"pcos", "known_diabetes"}),
        ("V1", dg1("", action="D", id="70"), {"known_diabetes"}),
        ("V2", dg1("R73.03", action="U", id="7"), {"pcos", "known_diabetes"}),
    ],
)
def test_an_update_takes_back_the_diagnosis_with_its_id_in_its_visit(
    lab, given_by, visit, update, left
):
    tell(lab, given_by, pv1("V1"), dg1("E11.9", id="7"), dg1("E28.2", id="70"))
    tell(lab, "adt", pv1(visit), update)
    assert {"pcos", "known_diabetes"} & inputs(lab).keys() == left


@pytest.mark.parametrize(("code", "stays"), [("O80", True), ("R73.03", True), ("O99.810", False)])
def test_gestational_diabetes_outlasts_an_update_to_what_came_after_it(lab, code, stays):
    book(lab, 5, gestational_weeks=38)
    tell(lab, "adt", pv1("V1"), dg1("O24.410", when(3), id="7"))
    tell(lab, "adt", pv1("V1"), dg1(code, when(1), action="U", id="7"))
    assert bool({"current_gdm", "prior_gdm"} & inputs(lab).keys()) == stays


def test_updates_and_deletions_add_no_more_to_her_record_than_they_change(lab):
    def stored():
        with lab.server.site.database.read() as connection:
            return len(connection.execute(submissions.select()).all())

    before = stored()
    for code, action in [("E11.9", "U")] * 10 + [("R73.03", "U"), ("E11.9", "D")] * 5:
        tell(lab, "adt", pv1("V1"), dg1(code, action=action, id="7"))
    assert stored() - before <= 10 + 2


def test_a_deletion_leaves_what_it_does_not_name(lab):
    other = Lab(lab.server)
    other.patient = lab.patient
    tell(lab, "adt", dg1("E11.9"), dg1("O24.410", when(900)), dg1("O24.410", when(3)))
    tell(other, "adt", dg1("E11.9", action="D"))
    tell(lab, "adt", dg1("E11.9", action="D"), caller=lab.server.client)
    tell(lab, "adt", dg1("E11.9", kind="W", action="D"), dg1("O24.410", when(3), action="D"))
    assert {"known_diabetes", "prior_gdm"} <= inputs(lab).keys()


def test_a_deletion_about_another_woman_leaves_her_diagnosis(lab):
    tell(lab, "order", dg1("E11.9"))
    adt(lab, "A08", pid(f"{lab.patient}^^^NORTH^MR", born="19800101"), dg1("E11.9", action="D"))
    assert "known_diabetes" in inputs(lab)


@pytest.mark.parametrize("given_by", ["adt", "order"])
def test_a_clients_deletion_works_though_what_it_sent_is_in_conflict(lab, given_by):
    client = lab.server.client
    adt(lab, "A08", pid(f"{lab.patient}^^^NORTH^MR", born="19800101"))
    tell(lab, given_by, dg1("E11.9"), caller=client)
    assert "known_diabetes" in inputs(lab, client)
    tell(lab, "adt", dg1("E11.9", action="D"), caller=client)
    assert "known_diabetes" not in inputs(lab, client)


def test_a_deletion_under_another_key_tells_a_client_nothing_new_of_her(lab):
    client = lab.server.client
    adt(lab, "A08", pid(f"{lab.patient}^^^NORTH^MR", born=""), dg1("E11.9"), caller=client)
    tell(lab, "adt", dg1("E11.9", action="D"))
    assert "known_diabetes" not in inputs(lab)
    assert "age" not in inputs(lab, client)


@pytest.mark.parametrize("field", ["fasting_glucose", "ignore"])
@pytest.mark.parametrize(
    ("held", "then"), [([""], None), ([""], "D"), (["", ""], "D"), (["D"], "")]
)
@pytest.mark.parametrize(
    ("code", "name", "beside"),
    [
        ("E11.9", "known_diabetes", []),
        ("Z34.90", "pregnant", []),
        ("E28.2", "pcos", [obx(HBA1C, 5, "%")]),
        ("Z3A.26", "gestational_weeks", [obx(HBA1C, 5, "%")]),
    ],
)
def test_held_messages_that_are_read_again_leave_her_diagnoses_as_they_are(
    lab, held, then, field, code, name, beside
):
    for action in held:
        report(lab, dg1(code, when(3), action=action), obx("G^Glucose^L", 80), *beside)
    if then is not None:
        tell(lab, "adt", dg1(code, when(3), action=then))
    lab.server.admin.post(f"{lab.url}/codes", json={"code": "G", "field": field})
    assert lab.server.admin.post(f"{lab.url}/reprocess").json()["still_held"] == 0
    assert (name in inputs(lab)) == (then != "D")


@pytest.mark.parametrize("code", ["E28.2", "Z3A.26"])
def test_a_diagnosis_that_was_given_again_outlasts_the_reading_of_a_held_message(lab, code):
    report(lab, dg1(code, when(3)), obx("G^Glucose^L", 80), obx(HBA1C, 5, "%"))
    tell(lab, "adt", dg1(code, action="D"))
    report(lab, dg1(code, when(3)), obx(HBA1C, 5, "%"))
    lab.server.admin.post(f"{lab.url}/codes", json={"code": "G", "field": "ignore"})
    assert lab.server.admin.post(f"{lab.url}/reprocess").json()["messages"] == 1
    assert {"pcos", "gestational_weeks"} & inputs(lab).keys()


def test_a_deletion_that_comes_twice_leaves_an_earlier_pregnancys_diagnosis(lab):
    tell(lab, "adt", dg1("O24.410", when(900)))
    tell(lab, "order", dg1("O24.410", when(3)))
    for _ in range(2):
        tell(lab, "adt", dg1("O24.410", when(3), action="D"))
    assert "prior_gdm" in inputs(lab)


def test_a_correction_with_no_dg1_is_still_read_in_her_pregnancy(lab):
    report(lab, dg1("Z34.90"), dg1("E11.9"), obx(FASTING, 80))
    report(lab, obx(FASTING, 105, status="C"))
    assert {"pregnant", "known_diabetes"} & inputs(lab).keys() == {"pregnant"}


def test_an_undated_week_in_an_adt_shows_a_pregnancy_but_does_not_date_it(lab):
    person = pid(f"{lab.patient}^^^NORTH^MR")
    lab.post(message(person, dg1("Z3A.26"), sender=lab.name, kind="ADT^A08", sent=when(1)))
    assert {"pregnant", "gestational_weeks"} & inputs(lab).keys() == {"pregnant"}


@pytest.mark.parametrize("event", ["A40", "A47"])
def test_a_merge_or_a_new_number_brings_her_results_along(lab, event):
    old = f"{unique()}^^^NORTH^MR"
    book(lab)
    report(lab, *RAISED, number=old)
    assert ack_code(adt(lab, event, pid(f"{lab.patient}^^^NORTH^MR"), f"MRG|{old}")) == "AA"
    assert (findings(lab), values(lab)) == (["gestational_diabetes"], [5.8])
    report(lab, *(one.replace("|F|", "|W|") for one in RAISED))
    assert (findings(lab), values(lab)) == ([], [])


def test_a_client_cannot_merge_what_others_sent_but_an_admin_is_asked(lab):
    old = f"{unique()}^^^NORTH^MR"
    record_id = book(lab)["record_id"]
    report(lab, *RAISED, number=old)
    merge = [pid(f"{lab.patient}^^^NORTH^MR"), f"MRG|{old}"]
    assert ack_code(adt(lab, "A40", *merge, caller=lab.server.client)) == "AA"
    assert values(lab) == []
    asked = lab.server.admin.get("/identity/conflicts", params={"limit": 1000}).json()["items"]
    assert record_id in [one["other_record_id"] for one in asked]


@pytest.mark.parametrize(
    ("event", "segments", "code"),
    [
        ("A40", [pid(1)], "AE"),
        ("A40", [pid(1), "MRG|"], "AE"),
        ("A08", [], "AE"),
        ("A17", [pid(1)], "AR"),
    ],
)
def test_an_adt_that_cannot_be_used_is_refused(lab, event, segments, code):
    assert ack_code(adt(lab, event, *segments)) == code


def hl7_tables(server):
    tables = [table for name, table in metadata.tables.items() if name.startswith("hl7_")]
    with server.site.database.read() as connection:
        # A row's own text leaves out the middle of a long value.
        return str([tuple(row) for table in tables for row in connection.execute(table.select())])


def test_erasure_by_any_of_her_numbers_reaches_messages_orders_and_the_outbox(
    hl7_server, destination
):
    lab, other = Lab(hl7_server, destination=destination.url), unique()
    numbers = f"{lab.patient}^^^EAST^MR~{other}^^^NORTH^MR"
    report(lab, *RAISED, number=numbers)
    lab.order = unique()
    report(lab, obx("NA^Sodium", 140), number=numbers)
    adt(lab, "A08", pid(numbers))
    hl7_server.admin.post("/erasures", json={"patient_id": other, "reason": "She asked."})
    left = hl7_tables(hl7_server)
    assert (lab.patient in left, other in left, lab.listed("outbox")) == (False, False, [])


@pytest.mark.parametrize("has_record", [True, False])
def test_erasure_reaches_what_named_her_second_and_was_held_under_another(
    hl7_server, destination, has_record
):
    lab, her, admin = Lab(hl7_server, destination=destination.url), unique(), hl7_server.admin
    own = rows(report(lab, *RAISED))["PREDICTION"][0]
    if has_record:
        send(admin, her, bmi=30)
    lab.order, both = unique(), f"{lab.patient}^^^NORTH^MR~{her}^^^NORTH^MR"
    held = rows(report(lab, obx(FASTING, 400), number=both))["PREDICTION"][0]
    adt(lab, "A08", pid(both))
    if has_record:
        merge = pid(f"{lab.patient}^^^NORTH^MR"), f"MRG|{her}^^^NORTH^MR"
        assert ack_code(lab.post(message(*merge, kind="ADT^A40", sender=lab.name))) == "AA"

    def reasons():
        return [why for task in record_of(admin, lab.patient)["tasks"] for why in task["because"]]

    assert "critical_in_conflict" in reasons()
    admin.post("/erasures", json={"patient_id": her, "reason": "She asked."}).raise_for_status()
    assert her not in hl7_tables(hl7_server)
    assert admin.get(f"/predictions/{held}").status_code == 404
    assert "critical_in_conflict" not in reasons()
    assert [one["id"] for one in lab.awaiting()] == [own]
    assert (len(lab.listed("messages")), len(lab.listed("outbox")), values(lab)) == (1, 1, [5.8])


@pytest.mark.parametrize("has_record", [True, False])
def test_erasure_reaches_test_messages_that_name_her_beside_another_number(
    hl7_server, destination, has_record
):
    lab, her, admin = Lab(hl7_server, destination=destination.url), unique(), hl7_server.admin
    if has_record:
        send(admin, her, bmi=30)
    first, bystander = f"{lab.patient}^^^EAST^MR", unique()
    real = rows(report(lab, *RAISED, number=first))["PREDICTION"][0]
    kept = rows(report(lab, *RAISED, number=bystander, processing="T"))["PREDICTION"][0]
    lab.order = unique()
    apart = rows(report(lab, *RAISED, number=first, processing="T"))["PREDICTION"][0]
    lab.order, both = unique(), f"{first}~{her}^^^NORTH^MR"
    tested = [
        rows(report(lab, obx(FASTING, value), number=number, processing="T"))["PREDICTION"][0]
        for number, value in ((both, 131.25), (first, 141.25))
    ]
    merge = pid(f"{unique()}^^^NORTH^MR"), f"MRG|{her}^^^NORTH^MR"
    text = message(*merge, kind="ADT^A40", sender=lab.name, processing="D")
    assert ack_code(lab.post(text)) == "AA"
    erased = admin.post("/erasures", json={"patient_id": her, "reason": "She asked."}).json()
    left = hl7_tables(hl7_server)
    assert [word for word in (her, "131.25") if word in left] == []
    statuses = [admin.get(f"/predictions/{id}").status_code for id in (*tested, real, kept, apart)]
    assert statuses == [404, 404, 200, 200, 200]
    assert erased["erased"]["hl7_messages"] == 2  # The order's second message does not name her.
    assert (len(lab.listed("messages")), len(lab.listed("outbox"))) == (4, 3)


@pytest.mark.parametrize("processing", ["P", "T"])
def test_erasure_reaches_a_merge_that_was_not_made_of_her_number_with_no_authority(lab, processing):
    her, other, admin = lab.patient, unique(), lab.server.admin
    assert ack_code(adt(lab, "A04", pid(her, born="19800101"))) == "AA"
    assert ack_code(adt(lab, "A04", pid(other))) == "AA"
    text = message(pid(other), f"MRG|{her}", kind="ADT^A40", sender=lab.name, processing=processing)
    assert ack_code(lab.post(text)) == "AA"
    admin.post("/erasures", json={"patient_id": her, "reason": "She asked."}).raise_for_status()
    assert her not in hl7_tables(lab.server)
    assert len(lab.listed("messages")) == 1


def test_erasure_leaves_a_test_message_in_which_another_sender_uses_her_number(lab):
    other, her = Lab(lab.server), lab.patient
    adt(lab, "A04", pid(her))
    report(other, obx(FASTING, 130), number=f"{unique()}^^^NORTH^MR~{her}^^^^AN", processing="T")
    erased = lab.server.admin.post("/erasures", json={"patient_id": her, "reason": "She asked."})
    assert (erased.status_code, len(other.listed("messages"))) == (200, 1)


def test_erasing_her_while_her_results_arrive_refuses_no_one(hl7_server, destination):
    lab = Lab(hl7_server, destination=destination.url)

    def result(_):
        hers = [
            pid(f"{lab.patient}^^^NORTH^MR"),
            obr(lab.order),
            obx(FASTING, 130, sub_id=unique()),
        ]
        another = [pid(unique()), obr(unique()), obx(FASTING, 520)]
        return ack_code(lab.post(message(*hers, *another, sender=lab.name)))

    def erase(_):
        body = {"patient_id": lab.patient, "reason": "She asked."}
        return hl7_server.admin.post("/erasures", json=body).is_success

    assert (result(0), erase(0)) == ("AA", True)
    with ThreadPoolExecutor(2) as sending, ThreadPoolExecutor(1) as erasing:
        acks, erased = sending.map(result, range(30)), erasing.map(erase, range(10))
        assert (set(acks), set(erased)) == ({"AA"}, {True})


def test_a_silent_site_records_and_assesses_in_its_own_zone_but_sends_nothing(site, destination):
    server = site.serve(silent=True, patient_system="NORTH", time_zone="Pacific/Auckland")
    lab = Lab(server, destination=destination.url)
    assert hl7.parse(report(lab, obx(FASTING, 130)))["MSA.1"] == "AA"
    [reading] = lab.awaiting()
    collected = datetime.fromisoformat(reading["collected_at"])
    assert (collected.hour, collected.utcoffset() >= timedelta(hours=12)) == (8, True)
    server.clinician.post(f"/hl7/readings/{reading['id']}/approve")
    assert (values(lab), lab.listed("outbox")) == ([130], [])


def london(shared):
    """Each complete test: fasting, at 2 hours, and whether its label is gestational diabetes."""
    with (shared / "data/london.csv").open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            try:
                draws = [float(row[f"Glucoselevel{n}minblood"]) for n in (0, 120)]
            except ValueError:
                continue
            yield *draws, row["Gestational Diabetes"] == "Yes"


def implied(fasting, two_hours, label):
    if label:
        return "diabetes" if fasting >= 7 or two_hours >= 11.1 else "gestational_diabetes"
    is_critically_low = min(fasting, two_hours) < 3
    return "abnormal" if is_critically_low else "normal"


def misread(lab, tests, results_first):
    """Book each woman by REST and send her test by HL7. Returns those whose finding is wrong."""
    by_id, caller = {unique(): one for one in tests}, lab.server.integration
    bookings = [{"patient_id": id, "gestational_weeks": 26, "observed_at": ago(2)} for id in by_id]
    results = "".join(
        message(
            pid(f"{id}^^^NORTH^MR"),
            obr(id, when(2)),
            obx(FASTING, fasting, "mmol/L"),
            obx(TWO_HOURS, two_hours, "mmol/L"),
            sender=lab.name,
        )
        for id, (fasting, two_hours, _) in by_id.items()
    )
    halves = [("/predict/batch", {"json": bookings}), ("/hl7", {"content": results})]
    for path, body in halves[:: -1 if results_first else 1]:
        caller.post(path, **body).raise_for_status()
    found = {one["order_number"]: one["answer"]["diagnosis"]["finding"] for one in lab.awaiting()}
    return [(*test, found.get(id)) for id, test in by_id.items() if found.get(id) != implied(*test)]


@pytest.mark.parametrize("results_first", [False, True])
def test_londons_tests_get_the_finding_that_their_label_implies(lab, shared, results_first):
    sample = list(london(shared))[::100]
    assert 5 < sum(label for *_, label in sample) < len(sample)
    assert misread(lab, sample, results_first) == []


def test_a_result_labels_her_booking_and_a_correction_relabels_it(lab):
    booking = book(lab, 112, gestational_weeks=10, birth_date="1994-06-12")

    def outcome():
        return lab.server.integration.get(f"/predictions/{booking['id']}").json()["outcome"]

    hour = obx("20438-8", 7.5, "mmol/L")
    report(lab, *RAISED, hour)
    assert outcome() is True
    report(lab, obx(FASTING, 4.4, "mmol/L", "C"), obx(TWO_HOURS, 6.1, "mmol/L", "C"))
    assert outcome() is False
    report(lab, obx(TWO_HOURS, 6.1, "mmol/L", "W"))
    assert outcome() is None
