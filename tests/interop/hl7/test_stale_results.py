"""Review and delivery never send a result that no longer stands."""

import threading
from concurrent.futures import ThreadPoolExecutor

import hl7
import pytest

from gravida.interop.hl7 import workload
from tests.harness import wait_until
from tests.interop.hl7.lab import (
    FASTING,
    ONE_HOUR,
    TWO_HOURS,
    WEEKS,
    Lab,
    delivered,
    fasting,
    gist,
    message,
    obr,
    obx,
    pid,
    unique,
)

NORMAL = [obx(WEEKS, 26, "wk"), obx(FASTING, 80), obx(ONE_HOUR, 150), obx(TWO_HOURS, 120)]


def approve(lab, reading):
    return lab.server.clinician.post(f"/hl7/readings/{reading['id']}/approve")


def map_and_read_again(lab, code, field):
    lab.server.admin.post(f"{lab.url}/codes", json={"code": code, "field": field})
    return lab.server.admin.post(f"{lab.url}/reprocess").json()


@pytest.mark.parametrize("status", "CF")
@pytest.mark.parametrize("held_first", [False, True])
def test_approval_is_refused_while_part_of_the_order_is_held(lab, held_first, status):
    pieces = [NORMAL, [obx("X17", 17.5, "mmol/L", status)]]
    for piece in pieces[:: -1 if held_first else 1]:
        lab.send(*piece)
    [reading] = lab.awaiting()
    refused = approve(lab, reading)
    assert (reading["held"], refused.status_code, refused.json()["held"]) == (True, 409, True)
    map_and_read_again(lab, "X17", "glucose_2h")
    [reading] = lab.awaiting()
    assert approve(lab, reading).json()["answer"]["diagnosis"]["finding"] == "diabetes"


def test_a_correction_to_another_patient_moves_the_order(hl7_server, destination):
    lab, other = Lab(hl7_server, destination=destination.url), unique()
    lab.decide(lab.send(obx(FASTING, 130)), "approve")
    first = lab.patient
    for lab.patient in (other, first, other):
        lab.send(obx(FASTING, 130, status="C"))
        assert [one["patient_id"] for one in lab.awaiting()] == [lab.patient]
    delivered(lab, destination)
    last = {hl7.parse(text)["PID.3"]: gist(text)[1] for text in destination.received}
    assert last == {first: "W", other: "P"}


@pytest.mark.parametrize("preliminary_came", [False, True])
def test_an_original_that_arrives_after_its_move_to_another_patient_follows_it(
    lab, preliminary_came
):
    if preliminary_came:
        lab.send(obx(FASTING, 130, status="P"), sent="20260302090000")
    original = lab.results(obx(FASTING, 130), obx(TWO_HOURS, 230), sent="20260302100000")
    first, lab.patient = lab.patient, unique()
    lab.send(obx(FASTING, 95, status="C"), sent="20260302110000")
    lab.post(original)
    assert [one["patient_id"] for one in lab.awaiting()] == [lab.patient]
    inputs = lab.logged()[-1]["inputs"]
    assert (inputs["fasting_glucose"], inputs["glucose_2h"]) == (95, 230)
    lab.patient = first
    lab.send(obx(FASTING, 140), sent="20260302120000")
    assert len(lab.awaiting()) == 2


def test_a_correction_whose_original_was_hers_takes_no_result_from_another(lab):
    lab.send(obx(FASTING, 95, status="C"), sent="20260302110000")
    lab.send(obx(FASTING, 90), sent="20260302100000")
    lab.patient = unique()
    lab.send(obx(FASTING, 130), sent="20260302100000")
    assert len(lab.awaiting()) == 2


def test_a_reused_order_number_moves_nothing(lab):
    lab.send(obx(FASTING, 130))
    lab.patient = unique()
    lab.send(obx(FASTING, 80))
    lab.send(obx(FASTING, 82, status="C"))
    later = [pid(unique()), obr(lab.order, "20260902080000"), obx(FASTING, 90, status="C")]
    lab.post(message(*later, sender=lab.name))
    assert len(lab.awaiting()) == 3


def test_a_corrected_name_replaces_the_reading(hl7_server, destination):
    lab = Lab(hl7_server, destination=destination.url)
    lab.send(obx(FASTING, 130))
    lab.post(lab.results(obx(FASTING, 130, status="C")).replace("Example^", "Sample^"))
    [reading] = lab.awaiting()
    assert reading["changes"] == [
        {"field": "name", "before": "Example, Eve", "after": "Sample, Eve"}
    ]
    approve(lab, reading)
    assert delivered(lab, destination)[-1] == ("diabetes", "F")
    assert "Sample^Eve" in destination.received[-1]


@pytest.mark.parametrize("code", ["GLUF^Fasting^L^1558-6^^LN", "GLUF^Fasting^L"])
def test_a_result_is_withdrawn_though_its_code_was_mapped_meanwhile(lab, code):
    lab.send(obx(code, 130))
    lab.server.admin.post(f"{lab.url}/codes", json={"code": "GLUF", "field": "fasting_glucose"})
    lab.send(obx(code, 130, status="W"))
    assert lab.awaiting() == []
    lab.server.admin.post(f"{lab.url}/reprocess")
    assert lab.awaiting() == []


def test_an_approval_waits_for_a_destination_and_goes_only_if_it_still_stands(lab, destination):
    lab.decide(lab.send(obx(FASTING, 80)), "approve")
    lab.send(obx(FASTING, 110, status="C"))
    lab.patient, lab.order = unique(), unique()
    assert lab.decide(lab.send(obx(FASTING, 130)), "approve").json()["awaits_destination"]
    lab.server.admin.put(lab.url, json={"destination": destination.url})
    assert delivered(lab, destination) == [("diabetes", "F")]
    lab.server.admin.put(lab.url, json={})
    lab.send(obx(FASTING, 130, status="W"))
    lab.server.admin.put(lab.url, json={"destination": destination.url})
    assert delivered(lab, destination) == [("diabetes", "F"), ('""', "W")]


def test_a_rejection_of_a_reading_that_has_since_been_approved_is_refused(lab):
    seen = lab.send(obx(FASTING, 130))
    lab.decide(seen, "approve")
    refused = lab.decide(seen, "reject", reason="Haemolysed.", expected_status="preliminary")
    assert (refused.status_code, "approved by clinician" in refused.text) == (409, True)


def test_a_message_set_aside_while_another_is_in_flight_is_not_sent(hl7_server, destination):
    lab, answer = Lab(hl7_server, destination=destination.url), threading.Event()
    destination.verdict = lambda text: answer.wait(30) and "AA"
    lab.post("".join(fasting(value, sender=lab.name) for value in (130, 80, 140)))
    second = lab.listed("outbox")[1]
    wait_until(lambda: destination.received)
    assert hl7_server.admin.post(f"/hl7/outbox/{second['id']}/set-aside").status_code == 204
    answer.set()
    assert set(delivered(lab, destination)) == {("diabetes", "P")}


def test_an_ignored_code_leaves_no_notice_and_a_wrong_mapping_can_be_undone(lab):
    lab.send(*NORMAL)
    lab.send(obx("X17", 7.5, "%"))
    for field, finding in (("ignore", "normal"), ("hba1c", "diabetes"), ("ignore", "normal")):
        lab.server.admin.post(f"{lab.url}/codes", json={"code": "X17", "field": field})
        assert approve(lab, *lab.awaiting()).status_code == 409
        assert lab.server.admin.post(f"{lab.url}/reprocess").json()["messages"] == 1
        [reading] = lab.awaiting()
        assert reading["answer"]["diagnosis"]["finding"] == finding
        assert (reading["held"], "not mapped" in str(reading)) == (False, False)


def test_a_reading_made_by_a_wrong_mapping_alone_is_withdrawn(lab):
    lab.send(obx("UGLU^Glucose", 300))
    map_and_read_again(lab, "UGLU", "fasting_glucose")
    assert len(lab.awaiting()) == 1
    map_and_read_again(lab, "UGLU", "ignore")
    assert lab.awaiting() == []


def test_a_profile_is_not_saved_over_a_colleagues_change(lab):
    seen = {"revision": lab.server.admin.get(lab.url).json()["revision"]}
    saves = [lab.server.admin.put(lab.url, params=seen, json={"usual_load": n}) for n in (75, 100)]
    assert [save.status_code for save in saves] == [200, 409]
    assert lab.server.admin.get(lab.url).json()["profile"]["usual_load"] == 75


def test_a_transaction_is_bounded_by_work_and_not_by_bytes():
    vitals = [obx("8480-6^^LN", 120, "mm[Hg]", sub_id=n) for n in range(150)]
    orders = [segment for n in range(49) for segment in (obr(n), obx(FASTING, 80))]
    heavy, light = message(pid(1), obr("V"), *vitals, *orders).encode(), fasting().encode()
    assert workload.first_group([heavy] * 46, workload.work_of) == [heavy]
    assert workload.first_group([light] * 100 + [heavy], workload.work_of) == [light] * 100


def test_a_preliminary_critical_value_is_never_stale_or_hidden_by_a_rejection(lab):
    lab.decide(lab.send(obx(FASTING, 130)), "reject", reason="She had eaten.")
    for value in (520, 640):
        lab.send(obx(TWO_HOURS, value, status="P"))
        [reading] = lab.awaiting()
        assert reading["answer"]["severity"] == "critical"
        assert f"of {value} mg/dL" in str(reading["answer"]["notices"])


@pytest.mark.slow
def test_others_are_answered_while_a_heavy_file_is_stored(site):
    server = site.serve()
    vitals = [obx("8480-6^^LN", 120, "mm[Hg]", sub_id=n) for n in range(150)]

    def heavy(place):
        orders = [one for n in range(49) for one in (obr(f"{place}.{n}"), obx(FASTING, 80))]
        return message(pid("heavy"), obr(f"V{place}"), *vitals, *orders)

    def stored():
        return len(server.admin.get("/hl7/messages", params={"limit": 100}).json()["items"])

    with ThreadPoolExecutor(1) as pool:
        file = pool.submit(server.clinician.post, "/hl7", content="".join(map(heavy, range(46))))
        wait_until(stored)
        assert server.client.post("/predict", json={"age": 40}).status_code == 200
        assert "MSA|AA|" in server.client.post("/hl7", content=fasting(520)).text
        assert stored() < 46
        assert file.result().text.count("MSA|AA|") == 46


@pytest.mark.slow
def test_a_laboratory_does_not_wait_for_a_file_about_one_large_record(lab):
    def about_her(*results):
        return message(pid(lab.patient), obr(unique()), *results, sender=lab.name)

    vitals = [obx("8480-6^^LN", 120, "mm[Hg]", sub_id=n) for n in range(200)]
    lab.post("".join(about_her(*vitals) for _ in range(15)))
    pulses = "".join(about_her(vitals[0]) for _ in range(120))

    def stored():
        return len(lab.listed("messages", limit=200)) - 15

    with ThreadPoolExecutor(1) as pool:
        file = pool.submit(lab.post, pulses)
        wait_until(stored)
        assert "MSA|AA|" in lab.post(fasting(520))
        assert stored() < 120
        assert file.result().count("MSA|AA|") == 120
