"""Erasing a woman whom every interface has told of, while others are being answered."""

import asyncio
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from gravida.assessments.stores import STORES as LOG_STORES
from gravida.assessments.tables import predictions
from gravida.clinical.guidelines import find_guideline
from gravida.interop.hl7 import archive
from gravida.platform.clock import Clock
from gravida.platform.database import now
from gravida.records.keeper import RecordKeeper
from gravida.records.removal import record_store
from gravida.records.retention import _sweep
from tests.harness import wait_until
from tests.interop.hl7 import lab as v2
from tests.interop.records import SERVICE, call
from tests.records.journeys import Woman
from tests.records.support import send
from tests.training.support import ok

SETTINGS = {"patient_system": "NORTH,urn:oid:1.2.3", "time_zone": "UTC"}


def tell_of(her, lab):
    """Fill every store with her. Returns the words that are hers alone."""
    server, name, note, other = her.server, *(f"{kind}{v2.unique()}" for kind in "FNO")
    her.rest(140, gestational_weeks=10, bmi=31)
    mistyped = her.rest(100, bmi=55)
    ok(her.client.post(f"/predictions/{mistyped['id']}/withdraw", json={"reason": note}))
    chart = her.chart(20, bmi=32)
    patient = chart["entry"][0]["resource"]
    patient["name"] = [{"family": name}]
    ok(her.client.post("/fhir/RiskAssessment/$assess", json=chart))
    assert ok(her.client.post(SERVICE, json=call(patient)))["cards"]
    pid = v2.pid(f"{her.number}^^^NORTH^MR", f"{her.born:%Y%m%d}").replace("Example", name)
    result = v2.obr(v2.unique()), v2.obx(v2.FASTING, 520)
    assert v2.ack_code(lab.post(v2.message(pid, *result, sender=lab.name))) == "AA"
    assert send(her.client, her.number, age=70)["record_id"] is None
    task = f"/tasks/{her.task('gdm_test')['id']}"
    ok(server.clinician.post(f"{task}/contact", json={"note": note}))
    ok(server.clinician.post(f"{task}/close", json={"reason": note}))
    merge = {"into": her.record_id, "reason": f"{other} is {name}, {her.number}. {note}"}
    ok(server.admin.post(f"/records/{send(her.client, other)['record_id']}/merge", json=merge))
    return [her.number, name, note, other]


def erase(her, words):
    body = {"patient_id": her.number, "reason": f"{words[1]} ({words[3]}) asked."}
    assert ok(her.server.admin.post("/erasures", json=body))["erased"]["records"] == 2


def held(site, words):
    """Another process reads the files: closing one here would drop this one's locks on it."""
    search = ["grep", "-rahoiF", *(f"-e{word}" for word in words), site.home]
    return set(subprocess.run(search, capture_output=True, text=True).stdout.split())


def test_nothing_of_her_stays_in_the_files_under_traffic_or_a_backup(site, under_load):
    server = site.serve(**SETTINGS)
    with v2.Destination() as destination:
        lab = v2.Lab(server, destination=destination.url)
        women = [Woman(server) for _ in range(5)]
        *earlier, last = [(her, tell_of(her, lab)) for her in women]
        with under_load(server.client, callers=2) as load:
            for her, words in earlier:
                assert held(site, words) == set(words)
                erase(her, words)
                assert not held(site, words)
            with closing(sqlite3.connect(site.settings.sqlite_path)) as backup:
                backup.execute("BEGIN")
                backup.execute("SELECT count(*) FROM predictions").fetchall()
                erase(*last)
            wait_until(lambda: not held(site, last[1]), 20, "her to leave the files")
    assert set(load.statuses) == {200}


def test_the_reason_loses_her_as_people_type_her(site):
    server = site.serve(**SETTINGS)
    pid = v2.pid("RX0012345^^^NORTH^MR").replace("Example^Eve", "O'Neil-Peña^María")
    text = v2.message(pid, v2.obr(1), v2.obx(v2.FASTING, 130), charset="UNICODE UTF-8")
    assert v2.ack_code(server.client.post("/hl7", content=text).text) == "AA"
    reason = "Request 2027-014: Maria O\u2019Neil Pena, RX 0012345, 12th June 1994, 12/06/94"
    ok(server.admin.post("/erasures", json={"patient_id": "RX0012345", "reason": reason}))
    [event] = ok(server.admin.get("/audit?action=patient.erased"))["events"]
    left = event["details"]["reason"].replace("[her id]", "")
    assert left == "Request 2027-014:  O\u2019 , RX , , "


def expire_before(site, cutoff):
    keeper = RecordKeeper(find_guideline("ada"), Clock())
    stores = (*LOG_STORES, record_store(keeper, predictions), *archive.STORES)
    asyncio.run(_sweep(site.database, stores, cutoff))


def test_retention_leaves_no_name_in_an_old_conflict_or_in_the_files(site):
    server = site.serve(**SETTINGS)
    her, lab = Woman(server), v2.Lab(server)
    her.rest(bmi=31)

    def contradict(name, born):
        pid = v2.pid(f"{her.number}^^^NORTH^MR", born).replace("Example", name)
        lab.post(v2.message(pid, v2.obr(v2.unique()), v2.obx(v2.FASTING, 130), sender=lab.name))

    contradict("Oldname", "19500101")
    contradict("Newname", "19600101")
    cutoff = now()
    contradict("Newname", "19600101")
    expire_before(site, cutoff)
    assert held(site, ["Oldname", "Newname"]) == {"Newname"}
    assert len(ok(server.admin.get("/identity/conflicts"))["items"]) == 1


def test_what_was_sent_again_outlasts_its_first_arrival_and_can_be_erased(each_site):
    her = Woman(server := each_site.serve(**SETTINGS))
    her.rest(3, gestational_weeks=26, fasting_glucose=5.8)
    cutoff = now()
    her.rest(3, gestational_weeks=26, fasting_glucose=5.8)
    expire_before(each_site, cutoff)
    erased = ok(server.admin.post("/erasures", json={"patient_id": her.number, "reason": "Asked."}))
    assert (erased["erased"]["predictions"], erased["erased"]["records"]) == (1, 1)


@pytest.mark.slow
def test_erasing_her_while_every_interface_tells_of_her_refuses_no_one(each_site):
    server = each_site.serve("--workers", 2, **SETTINGS)
    her, lab, admin = Woman(server), v2.Lab(server), server.admin
    her.rest(20, gestational_weeks=24)

    def laboratory():
        hers = v2.pid(f"{her.number}^^^NORTH^MR", f"{her.born:%Y%m%d}"), v2.obr(v2.unique())
        another = v2.pid(v2.unique()), v2.obr(v2.unique()), v2.obx(v2.FASTING, 520)
        text = v2.message(*hers, v2.obx(v2.FASTING, 130), *another, sender=lab.name)
        assert v2.ack_code(lab.post(text)) == "AA"

    def chart():
        bundle = her.chart(random_glucose=25)
        ok(her.client.post("/fhir/RiskAssessment/$assess", json=bundle))
        ok(her.client.post(SERVICE, json=call(bundle["entry"][0]["resource"])))

    def rest():
        assert her.rest(gestational_weeks=27, random_glucose=25)["severity"] == "critical"

    def erasure():
        ok(admin.post("/erasures", json={"patient_id": her.number, "reason": "She asked."}))

    assert server.client
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda do: [do() for _ in range(15)], (laboratory, chart, rest, erasure)))
    assert "Unexpected" not in server.output
