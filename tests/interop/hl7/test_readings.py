"""Approval, the outbox, erasure and retention."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import hl7
import sqlalchemy as sa

from gravida.interop.hl7 import archive
from gravida.platform.database import metadata, now
from tests.harness import free_port, wait_until
from tests.interop.hl7.lab import (
    FASTING,
    RANDOM,
    Destination,
    Lab,
    acknowledge,
    delivered,
    fasting,
    gist,
    message,
    obr,
    obx,
    pid,
    rows,
    unique,
)


def test_a_reading_from_preliminary_to_corrected_to_rejected(hl7_server, destination):
    lab = Lab(hl7_server, destination=destination.url)
    first = lab.send(obx(FASTING, 130))
    for _ in range(2):
        assert lab.decide(first, "approve").json()["status"] == "final"
    second = lab.send(obx(FASTING, 80, status="C"))
    lab.decide(second, "approve")
    assert lab.decide(second, "reject", reason=" ").status_code == 422
    assert lab.decide(second, "reject", reason="She had eaten.").json()["status"] == "rejected"
    assert lab.decide(second, "approve").status_code == 409
    assert delivered(lab, destination) == [
        ("diabetes", "P"),
        ("diabetes", "F"),
        ('""', "W"),
        ("normal", "P"),
        ("normal", "C"),
        ('""', "W"),
    ]
    sent = [hl7.parse(text) for text in destination.received]
    assert len({(one["OBR.3"], one["PID.3"], one["MSH.5"]) for one in sent}) == 1
    assert (sent[0]["PID.3"], sent[0]["MSH.5"]) == (lab.patient, lab.name)
    assert "Approved by clinician" in destination.received[1]
    assert [one["live"] for one in lab.logged()] == [False, False]
    events = hl7_server.admin.get("/audit").json()["events"]
    assert [one["action"] for one in events].count("hl7.reading.approved") >= 2
    assert lab.patient not in str(events)


def test_an_approval_never_applies_to_a_later_correction(lab):
    seen = lab.send(obx(FASTING, 90))
    later = rows(lab.send(obx(FASTING, 190, status="C")))["PREDICTION"][0]
    refused = lab.decide(seen, "approve")
    assert (refused.status_code, refused.json()["current"]) == (409, later)
    assert lab.server.clinician.get(f"/hl7/readings/{later}").json()["status"] == "preliminary"


def test_an_approval_racing_a_correction_leaves_the_correction_last(hl7_server, destination):
    lab = Lab(hl7_server, destination=destination.url)
    with ThreadPoolExecutor() as pool:
        for _ in range(8):
            lab.order = unique()
            approval = pool.submit(lab.decide, lab.send(obx(FASTING, 90)), "approve")
            lab.send(obx(FASTING, 190, status="C"))
            assert approval.result().status_code in (200, 409)
    delivered(lab, destination)
    last = {hl7.parse(text)["OBR.3"]: gist(text) for text in destination.received}
    assert list(last.values()) == [("diabetes", "P")] * 8


def test_the_most_urgent_await_approval_first(lab):
    values = [(FASTING, 30, "T"), (FASTING, 80, "P"), (FASTING, 130, "P"), (RANDOM, 500, "P")]
    for code, value, processing in [*values, (RANDOM, 100, "P")]:
        lab.order = str(value)
        lab.send(obx(code, value), processing=processing)
    found, query = [], {"limit": 7}
    while query.get("cursor", True):
        page = lab.server.clinician.get("/hl7/readings", params=query).json()
        found += [one["order_number"] for one in page["items"] if one["sender_id"] == lab.id]
        query["cursor"] = page["next_cursor"]
    assert found == ["500", "130", "80", "30"]


def test_readings_wait_in_order_while_the_destination_is_down(hl7_server):
    port = free_port()
    lab = Lab(hl7_server, destination=f"mllp://127.0.0.1:{port}")
    patients = [unique() for _ in range(120)]
    lab.post("".join(fasting(patient=patient, sender=lab.name) for patient in patients))
    head = wait_until(lambda: [r for r in lab.listed("outbox", limit=200) if r["attempts"] > 1])
    assert [one["error"][:13] for one in head] == ["Not delivered"]
    with Destination(port, hangs_up=True) as destination:
        delivered(lab, destination)
    assert [hl7.parse(text)["PID.3"] for text in destination.received] == patients


def test_a_refused_reading_blocks_no_other_and_is_never_sent_out_of_order(hl7_server, destination):
    lab = Lab(hl7_server, destination=destination.url)
    verdicts = iter(["AR", "AE", "AE"])
    destination.verdict = lambda text: next(verdicts, "AA")
    lab.post(fasting(110, sender=lab.name))
    lab.send(obx(FASTING, 130))
    lab.send(obx(FASTING, 80, status="C"))
    delivered(lab, destination)
    assert hl7_server.admin.post(f"{lab.url}/retry").json() == {"queued": 1}
    findings = [finding for finding, _ in delivered(lab, destination)]
    assert findings == ["incomplete", "incomplete", "diabetes", "normal", "incomplete"]
    assert [one["status"] for one in lab.listed("outbox")] == ["sent", "overtaken", "sent"]


def test_a_message_that_is_never_answered_can_be_set_aside(hl7_server, destination):
    lab = Lab(hl7_server, destination=destination.url)
    destination.verdict = lambda text: "AA" if gist(text)[0] == "normal" else None
    destination.hangs_up = True
    lab.post(fasting(130, sender=lab.name) + fasting(80, sender=lab.name))
    wait_until(lambda: destination.received)
    stuck = f"/hl7/outbox/{lab.listed('outbox')[-1]['id']}/set-aside"
    assert [hl7_server.admin.post(stuck).status_code for _ in range(2)] == [204, 409]
    assert delivered(lab, destination)[-1] == ("normal", "P")


def test_in_enhanced_mode_the_application_ack_follows_by_the_outbox(hl7_server, destination):
    lab = Lab(hl7_server, destination=destination.url)
    text = lab.results(obx(FASTING, 130), id="E1", acks="AL|AL")
    assert "MSA|CA|E1" in lab.post(text) == lab.post(text)
    wait_until(lambda: not lab.listed("outbox", status="waiting"))
    ack, reading = destination.received
    assert ("MSA|AA|E1" in ack, gist(reading)) == (True, ("diabetes", "P"))


def test_a_destination_over_http(hl7_server):
    bodies = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode("latin-1"))
            self.send_response(503 if len(bodies) == 1 else 200)
            self.end_headers()
            self.wfile.write(b"Welcome" if len(bodies) == 2 else acknowledge(bodies[-1]).encode())

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{receiver.server_port}/in"
        lab = Lab(hl7_server, destination=url, charset="8859/1")
        lab.post(fasting(patient="Müller", sender=lab.name).encode("latin-1"))
        [sent] = wait_until(lambda: lab.listed("outbox", status="sent"))
        receiver.shutdown()
    assert (sent["attempts"], len(set(bodies))) == (3, 1)
    assert hl7.parse(bodies[0])["PID.3"] == "Müller"


def everything_in(connection):
    tables = [table for name, table in metadata.tables.items() if name.startswith("hl7_")]
    return str([tuple(row) for table in tables for row in connection.execute(sa.select(table))])


def test_erasure_takes_her_out_of_a_shared_message_and_leaves_the_others(hl7_server, destination):
    lab, other = Lab(hl7_server, destination=destination.url), unique()
    hers = [pid(lab.patient), obr("A"), obx(FASTING, 131.25), f"NTE|1||about {lab.patient}"]
    lab.post(message(*hers, pid(other), obr("B"), obx("FBS", 140), *hers, sender=lab.name))
    lab.send(obx(FASTING, 131.25))
    erasure = {"patient_id": lab.patient, "reason": "She asked."}
    assert hl7_server.admin.post("/erasures", json=erasure).is_success
    with hl7_server.site.database.read() as connection:
        left = everything_in(connection)
    assert (lab.patient in left, "131.25" in left, other in left) == (False, False, True)
    [kept] = lab.listed("messages")
    assert other in hl7_server.admin.get(f"/hl7/messages/{kept['id']}").text
    hl7_server.admin.post(f"{lab.url}/codes", json={"code": "FBS", "field": "fasting_glucose"})
    assert hl7_server.admin.post(f"{lab.url}/reprocess").json()["readings"] == 1
    assert (len(lab.logged()), len(lab.logged(other))) == (0, 1)


def test_retention_removes_only_what_is_old(hl7_server, destination):
    old, new = (Lab(hl7_server, destination=destination.url) for _ in range(2))
    old.send(obx(FASTING, 130))
    cutoff = now() + timedelta(microseconds=1)
    new.send(obx(FASTING, 130))
    with hl7_server.site.database.write() as connection:
        for holder in archive.STORES:
            while holder.expire(connection, cutoff):
                pass
        for name in ("hl7_subjects", "hl7_orders", "hl7_outbox"):
            left = connection.scalars(sa.select(metadata.tables[name].c.patient_id)).all()
            assert left == [new.patient]
    assert [len(lab.listed("messages")) for lab in (old, new)] == [0, 1]
