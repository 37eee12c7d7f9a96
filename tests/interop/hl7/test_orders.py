"""Messages over HTTP: acknowledgements, resends, orders, and senders' profiles."""

import re
from itertools import permutations

import hl7
import pytest

from tests.interop.hl7.lab import (
    FASTING,
    ONE_HOUR,
    RANDOM,
    TWO_HOURS,
    WEEKS,
    Lab,
    ack_code,
    fasting,
    gist,
    message,
    obr,
    obx,
    pid,
    rows,
    unique,
)
from tests.records.support import record_of

PIECES = [[obx(WEEKS, 26, "wk"), obx(FASTING, 85)], [obx(ONE_HOUR, 150)], [obx(TWO_HOURS, 120)]]


def test_roles(hl7_server):
    assert hl7_server.anonymous.post("/hl7", content=fasting()).status_code == 401
    assert hl7_server.client.get("/hl7/readings").status_code == 403
    assert hl7_server.client.post("/hl7/readings/x/approve").status_code == 403
    for path in ("senders", "messages", "messages/x", "outbox"):
        assert hl7_server.clinician.get(f"/hl7/{path}").status_code == 403


def test_an_unknown_sender_gets_an_ack_and_the_same_answer_as_rest(lab):
    id = "a-control-id-well-over-twenty-characters"
    results = [obx(FASTING, 88), obx("39156-5^^LN", 31.5, "kg/m2")]
    ack = hl7.parse(lab.post(message(pid(lab.patient), obr("A"), *results, sender="NEW", id=id)))
    header = [str(ack.segment("MSH")[n]) for n in (3, 4, 5, 6, 9, 11, 12)]
    assert header == ["GRAVIDA", "CLINIC", "NEW", "NORTH", "ACK^R01^ACK", "P", "2.5.1"]
    assert str(ack.segment("MSA")) == f"MSA|AA|{id}"
    [logged] = lab.logged()
    her = {"age": 31, "sex": "female", "fasting_glucose": 88, "bmi": 31.5}
    rest = lab.server.client.post("/predict", json=her).json()
    assert logged["diagnosis"] == rest["diagnosis"]
    assert logged["risk"]["probability"] == pytest.approx(rest["risk"]["probability"])
    assert (logged["source"], logged["live"]) == ("hl7", True)


@pytest.mark.parametrize(
    ("text", "code", "error"),
    [
        (fasting(kind="SIU^S12"), "AR", "ERR||MSH^1^9|200^"),
        (fasting(kind="ORU^R40"), "AR", "ERR||MSH^1^9|201^"),
        (fasting(processing="X"), "AR", "ERR||MSH^1^11|202^"),
        (fasting(version="3.0"), "AR", "ERR||MSH^1^12|203^"),
        (fasting(kind="SIU^S12", version="2.3"), "AR", "ERR|MSH^1^9^200&"),
        (fasting(kind="SIU^S12", acks="AL|NE"), "CR", "|200^"),
        (fasting(id=" "), "AE", "|101^"),
        (fasting(patient="x" * 201), "AE", "ERR||PID^1^3|102^"),
        (message(pid("1")), "AE", "|100^"),
        (message(obx(FASTING, 90), acks="AL|AL"), "CE", "|100^"),
    ],
    ids=range(10),
)
def test_refusals(lab, text, code, error):
    reply = lab.post(text, reply="oru")
    assert ack_code(reply) == code
    assert error in reply


def test_what_is_not_hl7_gets_no_hl7(hl7_server):
    reply = hl7_server.client.post("/hl7", content="age,glucose")
    assert (reply.status_code, "starts with MSH" in reply.json()["detail"]) == (400, True)


def test_an_exact_resend_repeats_the_ack_and_nothing_else(lab):
    first = lab.results(obx(FASTING, 130), obx("LOCAL", 1))
    ack = lab.post(first)
    lab.send(obx(FASTING, 90, status="C"))
    assert lab.post(first) == lab.post(first.replace("\r", "\r\n")) == ack
    assert [one["inputs"]["fasting_glucose"] for one in lab.logged()] == [130, 90]
    assert len(lab.listed("messages")) == 2
    assert lab.server.admin.get(f"{lab.url}/unmapped").json()["items"][0]["count"] == 1


def test_one_control_id_for_two_patients_is_not_a_resend(lab):
    patients = [unique(), unique()]
    for patient in patients:
        lab.post(fasting(patient=patient, sender=lab.name, id="SAME"))
    assert [len(lab.logged(patient)) for patient in patients] == [1, 1]


def test_a_batch_is_answered_with_a_batch_and_its_count_is_checked(lab):
    first = lab.results(obx(FASTING, 130), acks="NE|NE")
    body = "FHS|^~\\&|LIS\rBHS|^~\\&|LIS\r" + first + first + fasting(kind="SIU^S12")
    [batch] = hl7.parse_file(lab.post(body + "BTS|3\rFTS|1\r"))
    assert [ack_code(str(ack)) for ack in batch] == ["AA", "AA", "AR"]
    assert len(lab.logged()) == 1
    assert "MSA|AE||BTS-1 counts 4 messages, but the batch holds 3" in lab.post(body + "BTS|4")


@pytest.mark.parametrize("cumulative", [False, True])
def test_an_ogtt_in_pieces_is_normal_only_once_complete(lab, cumulative):
    sent, findings = [], []
    for piece in PIECES:
        sent = sent + piece if cumulative else piece
        findings.append(gist(lab.send(*sent)))
    assert findings == [("incomplete", "P"), ("incomplete", "P"), ("normal", "P")]
    assert [one["live"] for one in lab.logged()] == [False, False, True]


def test_pieces_and_a_correction_agree_in_any_order(hl7_server):
    steps = [*PIECES[1:], PIECES[0], [obx(FASTING, 95, status="C")]]
    for shuffled in list(permutations(enumerate(steps)))[::3]:
        lab = Lab(hl7_server)
        batch = [lab.results(*step, sent=f"202603021{hour}00") for hour, step in shuffled]
        lab.post("".join(batch))
        [live] = [one["inputs"] for one in lab.logged() if one["live"]]
        assert [live[f] for f in ("fasting_glucose", "glucose_1h", "glucose_2h")] == [95, 150, 120]


def test_draws_of_different_orders_or_patients_never_combine(lab):
    first, rest = PIECES[0], PIECES[1] + PIECES[2]
    text = message(pid(lab.patient), obr("A"), *first, obr("B"), *rest, sender=lab.name)
    lab.post(text)
    assert [one["diagnosis"]["finding"] for one in lab.logged()] == ["incomplete"] * 2
    for authority, results in (("NORTH", first), ("SOUTH", [first[0], *rest])):
        text = message(pid(f"7^^^{authority}"), obr("C"), *results, sender=lab.name)
        assert gist(lab.post(text, reply="oru"))[0] == "incomplete"


def test_her_gestation_and_its_correction_reach_her_other_orders(lab):
    dating = [pid(lab.patient), obr("DATING")]
    test = [obr("GTT"), obx(FASTING, 85), obx(ONE_HOUR, 190), obx(TWO_HOURS, 120)]
    lab.post(message(*dating, obx(WEEKS, 26, "wk"), *test, sender=lab.name))
    lab.post(message(*dating, obx(WEEKS, 16, "wk", "C"), sender=lab.name))
    found = [(one["diagnosis"]["finding"], one["live"]) for one in lab.logged()]
    assert found == [("gestational_diabetes", False), ("abnormal", True)]


@pytest.mark.parametrize(
    "withdrawal",
    [
        obx(FASTING, 130, status="D"),
        obx(FASTING, "", status="W", sub_id="1"),
        obx(FASTING, "", status="X"),
        obx(FASTING, '""', status="C"),
        obx(FASTING, "Haemolysed", status="C", kind="ST"),
        None,
    ],
)
def test_a_withdrawn_result_withdraws_the_reading(lab, withdrawal):
    assert gist(lab.send(obx(FASTING, 130))) == ("diabetes", "P")
    cancelled = message(pid(lab.patient), obr(lab.order, status="X"), sender=lab.name)
    reply = lab.send(withdrawal) if withdrawal else lab.post(cancelled, reply="oru")
    assert gist(reply) == ('""', "W")
    assert [one["live"] for one in lab.logged()] == [False]


@pytest.mark.parametrize(
    "draws",
    [
        [(35, "0800"), (95, "0820")],
        [(95, "0820"), (35, "0800")],
        [(95, "0820"), (35, "0800", "P")],
    ],
)
def test_a_repeat_under_one_order_leaves_a_critical_value_until_that_is_corrected(lab, draws):
    def send(value, time, status="F"):
        result = obr(lab.order, f"20260302{time}"), obx(RANDOM, value, status=status)
        lab.post(message(pid(lab.patient), *result, sender=lab.name, sent=f"20260302{time}"))

    for draw in draws:
        send(*draw)
    send(98, "0820", "C")
    [answer] = [one["answer"] for one in lab.awaiting()]
    assert (answer["severity"], "35 mg/dL" in str(answer["notices"])) == ("critical", True)
    send(85, "0800", "C")
    assert lab.awaiting() == []


def send_draws(lab, draws, minute):
    segments = [pid(f"{lab.patient}^^^NORTH^MR")]
    for value, time, status in draws:
        segments += [obr(lab.order, f"20260302{time}"), obx(RANDOM, value, status=status)]
    return lab.post(message(*segments, sender=lab.name, sent=f"20260302100{minute}"))


def glucoses(lab):
    return sorted(one["value"] for one in record_of(lab.server.admin, lab.patient)["observations"])


def critical_in_review(lab):
    return [one["answer"]["severity"] for one in lab.awaiting()] == ["critical"]


@pytest.mark.parametrize("times", [("0805", "0830"), ("0830", "0805")])
@pytest.mark.parametrize("amendment", [(95, "C"), (90, "C"), (35, "W"), ("", "D")])
def test_a_critical_value_outlasts_another_final_one_of_its_specimen(lab, times, amendment):
    def send(value, status, time):
        at = f"20260302{time}"
        lab.send(obx(RANDOM, value, status=status, time=at), sent=at)

    for time in times:
        send({"0805": 35, "0830": 95}[time], "F", time)
    readings = len(lab.logged())
    send(95, "F", "0840")
    assert (critical_in_review(lab), len(lab.logged())) == (True, readings)
    send(96, "F", "0850")
    send(96, "W", "0855")
    assert critical_in_review(lab)
    send(*amendment, "0900")
    assert lab.awaiting() == []


@pytest.mark.parametrize(
    "messages",
    [
        [[(90, "0800", "F")], [(35, "0800", "C")], [(95, "0820", "F")]],
        [[(35, "0800", "F"), (95, "0820", "F")], [(98, "0820", "C")]],
        [[(35, "0800", "F"), (98, "0820", "C")]],
        [[(35, "0800", "F"), (95, "0800", "F")], [(95, "0800", "F")]],
        [[(35, "0800", "F"), (95, "0800", "F")], [(35, "0800", "F"), (96, "0800", "C")]],
        [[(95, "0800", "F"), (35, "0800", "F")], [(96, "0800", "C"), (35, "0800", "F")]],
    ],
)
def test_what_is_said_of_another_draw_leaves_a_critical_value(lab, messages):
    for minute, draws in enumerate(messages):
        send_draws(lab, draws, minute)
    assert critical_in_review(lab)


TWO_TIMES = [(35, "0800", "F"), (95, "0820", "F")]
ONE_TIME = [(35, "0800", "F"), (95, "0800", "F")]


@pytest.mark.parametrize(
    ("messages", "left", "is_told"),
    [
        ([TWO_TIMES, [(35, "0900", "W")]], [95], False),
        ([TWO_TIMES, [(95, "0900", "W")]], [35], False),
        ([TWO_TIMES, [(35, "0805", "C")]], [35, 95], False),
        ([TWO_TIMES, [(38, "0800", "C"), (95, "0825", "C")]], [38, 95], False),
        ([TWO_TIMES, [(95, "0820", "W"), (96, "0825", "C")]], [35, 96], True),
        ([TWO_TIMES, [(95, "0820", "W")], [(96, "0900", "C")]], [35, 96], True),
        ([TWO_TIMES, [(38, "0900", "C")]], [35, 38, 95], True),
        ([TWO_TIMES, [("", "0900", "D")]], [35, 95], True),
        ([TWO_TIMES, [(95, "0820", "W")], [("", "0900", "D")]], [35], True),
        ([ONE_TIME, [(95, "0800", "W")]], [35], False),
        ([ONE_TIME, [(95, "0800", "W")], [(95, "0800", "W")]], [35], False),
        ([ONE_TIME, [(95, "0800", "W")], [(35, "0800", "W")]], [], False),
        ([ONE_TIME, [("", "0800", "D")]], [], False),
        ([ONE_TIME, [(35, "0800", "F"), (95, "0800", "W")]], [35], False),
        ([ONE_TIME, [(35, "0800", "W"), (95, "0800", "W")]], [], False),
        ([[(35, "0800", "F"), (95, "0800", "W")]], [35], False),
    ],
)
def test_an_amendment_changes_only_the_draw_that_it_names(lab, messages, left, is_told):
    for minute, draws in enumerate(messages):
        ack = send_draws(lab, draws, minute)
    assert (glucoses(lab), "all of them still stand" in ack) == (left, is_told)


def test_a_withdrawal_that_overtakes_its_original_leaves_the_other_value(lab):
    send_draws(lab, [(95, "0800", "W")], minute=1)
    send_draws(lab, ONE_TIME, minute=0)
    assert glucoses(lab) == [35]


def test_the_ack_of_a_correction_to_another_patient_calls_nothing_cancelled(lab):
    lab.send(obx(FASTING, 130))
    lab.patient = unique()
    ack = lab.server.integration.post("/hl7", content=lab.results(obx(FASTING, 130, status="C")))
    assert (ack_code(ack.text), "cancelled" in ack.text) == ("AA", False)


def test_a_correction_counts_even_if_the_senders_clock_went_back(lab):
    lab.send(obx(FASTING, 130), sent="202611010150")
    assert gist(lab.send(obx(FASTING, 80, status="C"), sent="202611010110"))[0] == "normal"


def test_a_preliminary_result_waits_until_it_is_final(lab):
    assert "its status is preliminary" in lab.send(obx(FASTING, 80, status="P"))
    assert lab.logged() == []
    assert gist(lab.send(obx(FASTING, "", "", status="U"))) == ("normal", "P")
    for pending in ("P", "I", ""):
        lab.send(obx(FASTING, 90, status=pending))
    assert [one["live"] for one in lab.logged()] == [True]


def test_a_critical_value_that_cannot_be_used_still_reaches_a_clinician(lab):
    reply = lab.send(obx(FASTING, 600, status="P"))
    assert (gist(reply)[0], hl7.parse(reply)["OBX.8"]) == ("incomplete", "AA")
    assert "would be critical" in rows(reply)["READING"][0]


def test_a_reading_says_when_part_of_its_order_was_not_read(lab):
    assert "were not read" in lab.send(obx("2H", 250), obx(FASTING, 80))
    lab.server.admin.post(f"{lab.url}/codes", json={"code": "2H", "field": "glucose_2h"})
    lab.server.admin.post(f"{lab.url}/reprocess")
    [live] = [one for one in lab.logged() if one["live"]]
    assert (live["inputs"]["glucose_2h"], "were not read" in str(live)) == (250, False)


def test_a_held_result_that_was_cancelled_meanwhile_is_never_read(lab):
    lab.send(obx("FBS", 130))
    lab.post(message(pid(lab.patient), obr(lab.order, status="X"), sender=lab.name))
    lab.server.admin.post(f"{lab.url}/codes", json={"code": "FBS", "field": "fasting_glucose"})
    done = lab.server.admin.post(f"{lab.url}/reprocess").json()
    assert done == {"messages": 1, "readings": 0, "still_held": 0}
    assert gist(lab.send(obx("FBS", 80))) == ("normal", "P")


@pytest.mark.parametrize(("value", "flag"), [(110, None), (230, "A"), ("<20", "AA")])
def test_an_untimed_glucose_is_reported_only_if_raised_or_critical(lab, value, flag):
    reply = hl7.parse(lab.send(obx(RANDOM, value)))
    assert (str(reply.segment("OBX")[8]) if "ORU" in str(reply[0][9]) else None) == flag
    assert len(lab.logged()) == 1


def test_test_messages_are_not_live_and_leave_real_orders_alone(lab):
    lab.send(obx(FASTING, 130))
    reply = lab.send(obx(FASTING, 80, status="C"), processing="T")
    assert str(hl7.parse(reply).segment("MSH")[11]) == "T"
    assert [one["live"] for one in lab.logged()] == [True, False]


def test_a_client_cannot_fetch_what_another_sent(lab):
    lab.send(obx(FASTING, 137))
    other = lab.server.with_key(lab.server.site.new_key("client").key)
    reply = other.post("/hl7?reply=oru", content=lab.results(obx(TWO_HOURS, 100))).text
    assert (ack_code(reply), "only a clinician" in reply) == ("AA", True)


def test_held_messages_are_read_once_their_codes_are_mapped(lab):
    admin = lab.server.admin
    lab.send(obx("CHEM^A1C", "0.108", ""), obx("CHEM^FBS", 13, "mM"), obx("NA^Sodium", 140))
    lab.send(obx("CHEM^FBS", 8, "mM", "C"))
    assert lab.logged() == []

    def unmapped():
        listed = admin.get(f"{lab.url}/unmapped").json()["items"]
        return [(one["code"], one["problem"], one["count"]) for one in listed]

    assert unmapped() == [("CHEM^FBS", "code", 2), ("CHEM^A1C", "code", 1), ("NA", "code", 1)]
    admin.post(f"{lab.url}/codes", json={"code": "CHEM^FBS", "field": "fasting_glucose"})
    sender = admin.post(f"{lab.url}/codes", json={"code": "NA", "field": "ignore"}).json()
    assert (sender["held"], unmapped()) == (2, [("CHEM^A1C", "code", 1)])
    done = admin.post(f"{lab.url}/reprocess").json()
    assert done == {"messages": 2, "readings": 0, "still_held": 2}
    assert unmapped()[0] == ("CHEM^FBS", "unit", 2)

    profile = sender["profile"] | {"units": {"mM": "mmol/L"}}
    profile["codes"]["CHEM^A1C"] = {"field": "hba1c", "unit": "fraction"}
    assert admin.put(lab.url, json=profile).status_code == 200
    done = admin.post(f"{lab.url}/reprocess").json()
    assert (done, unmapped()) == ({"messages": 2, "readings": 1, "still_held": 0}, [])
    [logged] = lab.logged()
    assert (logged["inputs"]["hba1c"], logged["inputs"]["fasting_glucose"]["value"]) == (10.8, 8)
    events = admin.get("/audit", params={"action": "hl7.sender.configured"}).json()["events"]
    assert events[0]["details"]["units"] == {"mM": "mmol/L"}


@pytest.mark.parametrize(
    ("profile", "finding"),
    [
        ({}, "incomplete"),
        ({"usual_load": 75}, "gestational_diabetes"),
        ({"order_loads": {"GTT": 75}}, "gestational_diabetes"),
        ({"guideline": "who"}, "gestational_diabetes"),
    ],
)
def test_the_load_is_never_guessed(hl7_server, profile, finding):
    reply = Lab(hl7_server, **profile).send(obx(WEEKS, 26, "wk"), obx(FASTING, 95))
    assert gist(reply)[0] == finding


@pytest.mark.parametrize(
    "profile",
    [
        {"codes": {"X": {"field": "glucose"}}},
        {"codes": {"X": {"field": "hba1c", "unit": "mg/dL"}}},
        {"units": {"mM": "furlongs"}},
        {"charset": "utf-16"},
        {"destination": "mllp://127.0.0.1"},
        {"destination": "mllp://127.0.0.1:99999"},
        {"destination": "https://user:secret@127.0.0.1/"},
    ],
)
def test_a_wrong_profile_is_refused(lab, profile):
    reply = lab.server.admin.put(lab.url, json=profile)
    assert (reply.status_code, reply.json()["field"].split(".")[0]) == (422, *profile)


def test_a_risk_is_a_percentage_and_is_cleared_once_results_settle_it(lab):
    first = lab.send(obx(FASTING, 88))
    percent = 100 * lab.logged()[0]["risk"]["probability"]
    assert float(rows(first)["RISK"][0]) == pytest.approx(percent, abs=0.005)
    assert rows(lab.send(obx(FASTING, 188, status="C")))["RISK"] == ('""', "P")


def test_public_ogtt_and_five_patient_samples_through_the_server(hl7_server, shared):
    def send(name, profile):
        lab, data = Lab(hl7_server, **profile), (shared / "samples/hl7v2" / name).read_bytes()
        fields = data.split(b"|")
        return lab.post(
            b"|".join([*fields[:2], lab.name.encode(), b"NORTH", *fields[4:]]), reply="oru"
        )

    for path in (shared / "samples/hl7v2").iterdir():
        reply = hl7_server.client.post("/hl7", content=path.read_bytes())
        wrong = path.name.startswith("batch_empty")
        assert (bool(re.search(r"MSA\|[AC]A\|", reply.text)), "ERR|" in reply.text) == (
            not wrong,
            wrong,
        ), path.name
    fields = ("fasting_glucose", "ogtt_load", "gestational_weeks", "glucose_1h", "glucose_2h")
    codes = zip(("6188134", "6187984", "6388149", "4673668", "4676143"), fields, strict=True)
    reply = send("cerner_cls_ogtt100_step3.hl7", {"codes": {c: {"field": f} for c, f in codes}})
    assert "100 g OGTT lacks the 3-hour glucose" in reply
    codes = {"GENERAL CHEMISTRY^BSF": {"field": "fasting_glucose"}}
    reply = send("epsilon_five_patients.hl7", {"codes": codes})
    assert (hl7.parse(reply)["PID.3"], gist(reply)[0]) == ("1120301871", "diabetes")
