"""Stored tasks: what people do to them, what survives a rebuild, and what EHRs are told."""

from contextlib import closing
from datetime import date, timedelta
from itertools import product
from typing import get_args
from uuid import uuid4

import sqlalchemy as sa

from gravida.assessments.tables import predictions
from gravida.auth.audit import COMMAND_LINE
from gravida.clinical.guidelines import GUIDELINES
from gravida.clinical.task import NEVER, Task, TaskStatus
from gravida.platform.clock import Clock
from gravida.platform.database import insert_many, now
from gravida.records import task_list
from gravida.records.keeper import RecordKeeper
from gravida.records.removal import record_store
from gravida.records.task_keeper import TaskKeeper
from gravida.records.task_tables import task_events, tasks
from gravida.records.task_work import Contact, TaskWork
from tests.console.helpers import Person
from tests.harness import Site
from tests.interop.conftest import run_node  # noqa: F401
from tests.interop.records import SERVICE, searchset
from tests.records.journeys import Woman
from tests.records.support import ago, chart, observation, send
from tests.records.test_follow_up import logged

RAISED = {"fasting_glucose": 5.8, "glucose_1h": 11.0, "glucose_2h": 9.1}


def act(server, task, action, **body):
    reply = server.clinician.post(f"/tasks/{task['id']}/{action}", json=body)
    assert reply.status_code == 200, reply.text
    return reply.json()


def missed(server):
    """She booked at 10 weeks, is now at 30, and has had no test."""
    her = Woman(server)
    her.rest(140, gestational_weeks=10, bmi=22)
    return her


def after_birth(server):
    her = Woman(server)
    her.rest(200, gestational_weeks=26, **RAISED)
    her.rest(105, pregnancy_end_date="that day")
    return her


def withdraw(her, answer):
    url = f"/predictions/{answer['id']}/withdraw"
    her.client.post(url, json={"reason": "Not hers."}).raise_for_status()


def test_the_database_gives_each_status_on_the_same_days_as_python(each_site):
    today = date(2026, 3, 1)
    days = [today.toordinal() + offset for offset in (-1, 0, 1)]
    expected, rows = {}, []
    for *dates, closed_on in product(
        days, days, [*days, NEVER], [*days, NEVER], [None, days[0]], [None, days[0]]
    ):
        if dates[1] > dates[2]:
            continue  # No window closes before it opens.
        id = str(uuid4())
        expected[id] = Task("review", 1, *dates).status(today, closed_on is not None)
        rows.append((id, "r", "r", "review", 1, *dates, closed_on, "", "", True, "info", "", 0))
    columns = ("id", "record_id", "home_id", *Task._fields[:7], "closed_on", *Task._fields[9:-1])
    with each_site.database.write() as connection:
        insert_many(connection, tasks, rows, (*columns, "rank"))
        for status in get_args(TaskStatus):
            query = sa.select(tasks.c.id).where(task_list.has_status(status, today))
            found = set(connection.scalars(query))
            assert found and found == {id for id, one in expected.items() if one == status}


def test_peoples_work_survives_new_dates_a_result_and_its_withdrawal(hospital):
    her = missed(hospital)
    task = her.task("gdm_test")
    act(hospital, task, "owner", owner="Community team")
    worked = act(hospital, task, "contact", result="no_answer", note="Try later", remind_on=ago(-3))
    assert (worked["status"], worked["remind_on"]) == ("overdue", ago(-3))
    assert [(one["by"], one["note"]) for one in worked["history"]] == [("clinician", "Try later")]

    her.rest(0, gestational_weeks=26)
    assert her.task("gdm_test") == worked | {
        "status": "due",
        "due_from": ago(14),
        "due_by": ago(-14),
    }
    result = her.rest(0, **RAISED)
    assert her.task("gdm_test")["status"] == "done"
    referral = act(hospital, her.task("referral"), "owner", owner="Dr Lee")
    withdraw(her, result)
    assert [(one["id"], one["status"]) for one in her.tasks()] == [(task["id"], "due")]
    assert hospital.clinician.post(f"/tasks/{referral['id']}/contact").status_code == 404
    her.hl7(0, **RAISED)
    assert her.task("referral") == referral
    act(hospital, referral, "close", reason="not_needed")
    her.hl7(5, **RAISED)
    assert her.task("referral")["status"] == "due"


def test_closing_takes_a_reason_and_can_be_undone(hospital):
    her = after_birth(hospital)
    task, url = her.task("postpartum_test"), "/tasks/{id}/{0}"
    for body in ({}, {"reason": " "}):
        assert hospital.clinician.post(url.format("close", **task), json=body).status_code == 422
    past = {"remind_on": ago(1)}
    assert hospital.clinician.post(url.format("contact", **task), json=past).status_code == 422
    assert hospital.integration.post(url.format("close", **task)).status_code == 403

    closed = act(hospital, task, "close", reason=f"{her.number} saw her own doctor")
    assert (closed["status"], closed["closed_reason"]) == ("closed", "other")
    assert her.task("periodic_test")["status"] == "upcoming"
    again = hospital.clinician.post(url.format("close", **task), json={"reason": "done"})
    assert again.status_code == 409
    her.rest(0, bmi=25)
    assert her.tasks(status="closed") == [closed]
    [event, *_] = hospital.admin.get("/audit?action=task.closed").json()["events"]
    assert (event["subject"], event["details"]) == (task["id"], {"reason": "other"})

    assert act(hospital, task, "reopen")["status"] == "overdue"
    assert her.tasks(kind="periodic_test") == []
    assert act(hospital, task, "close", reason="other")["closed_reason"] == "other"


def test_a_new_grave_result_reopens_what_was_closed(hospital):
    her = missed(hospital)
    her.rest(0, random_glucose=2.1)
    review = act(hospital, her.task("review"), "close", reason="done")
    act(hospital, her.task("gdm_test"), "close", reason="declined")
    her.rest(0, random_glucose=2.1, bmi=22)
    assert her.tasks(status="due") == []
    her.rest(0, random_glucose=1.4)
    her.rest(0, challenge_glucose=9)
    assert [one["id"] for one in her.tasks(status="due", kind="review")] == [review["id"]]
    assert her.task("gdm_test")["status"] == "due"


def test_closing_one_because_she_has_died_ends_them_all(hospital):
    her = Woman(hospital)
    her.rest(3, gestational_weeks=10, bmi=41)
    act(hospital, her.task("early_test"), "close", reason="died")
    assert [one["status"] for one in her.tasks()] == ["closed", "lapsed"]


def test_a_merge_keeps_the_task_that_was_worked_on_and_an_unmerge_returns_it(hospital):
    her, twin = missed(hospital), missed(hospital)
    ids = her.record_id, twin.record_id
    worked = act(hospital, twin.task("gdm_test"), "owner", owner="Dr Lee")
    why = {"reason": "One woman."}
    hospital.admin.post(f"/records/{ids[1]}/merge", json=why | {"into": ids[0]}).raise_for_status()
    assert her.tasks() == her.tasks(record_id=ids[1]) == [worked | {"record_id": ids[0]}]
    hospital.admin.post(f"/records/{ids[1]}/unmerge", json=why).raise_for_status()
    assert twin.tasks() == [worked]
    assert [(one["status"], one["owner"]) for one in her.tasks()] == [("overdue", None)]


def test_erasure_removes_her_tasks_and_the_notes_on_them(hospital):
    her = missed(hospital)
    task = act(hospital, her.task("gdm_test"), "contact", note="Her sister answered")
    body = {"patient_id": her.number, "reason": "She asked."}
    hospital.admin.post("/erasures", json=body).raise_for_status()
    with hospital.site.database.read() as connection:
        for id in (tasks.c.id, task_events.c.task_id):
            assert connection.scalar(sa.select(id).where(id == task["id"])) is None


def test_retention_removes_them_too(each_site):
    keeper = RecordKeeper(GUIDELINES["ada"], Clock())
    TaskKeeper(keeper, lambda: None)
    logged(each_site.database, "N1", 20, {"gestational_weeks": 25})
    logged(each_site.database, "N2", 20, {"gestational_weeks": 25})
    logged(each_site.database, "N2", 5, {"bmi": 25})
    with each_site.database.read() as connection:
        ids = connection.scalars(sa.select(tasks.c.id)).all()
    for id in ids:
        TaskWork(each_site.database, keeper).contact(COMMAND_LINE, id, Contact(note="A note"))

    def left_after(days):
        with each_site.database.write() as connection:
            while record_store(keeper, predictions).expire(connection, now() - timedelta(days)):
                pass
            return [len(connection.execute(one.select()).all()) for one in (tasks, task_events)]

    assert [left_after(days) for days in (30, 10, 0)] == [[2, 2], [1, 1], [0, 0]]


def test_paging_gives_each_task_once(hospital):
    her = after_birth(hospital)
    found, query = [], {"record_id": her.record_id, "limit": 1}
    while query.get("cursor", True):
        page = her.client.get("/tasks", params=query).json()
        found, query["cursor"] = found + page["items"], page["next_cursor"]
    assert len(found) == 3 and found == her.tasks()
    assert her.client.get("/tasks?kind=x").status_code == 422
    assert her.tasks(record_id="nobody") == []


def test_a_charts_past_needs_no_review_and_no_date_is_too_strange(hospital):
    her = Woman(hospital, age=60)
    seen = [observation(f"o{n}", "2345-7", v, "mg/dL", n) for n, v in ((60, 40), (30, 90), (2, 41))]
    for year in ("0001", "9999"):
        for value in (6.0, 9.0):
            one = observation(f"{year}{value}", "4548-4", value, "%", 0)
            seen.append(one | {"effectiveDateTime": f"{year}-01-01"})
    bundle = chart(her.number, *seen, born=str(her.born), number=her.number)
    her.client.post("/fhir/RiskAssessment/$assess", json=bundle).raise_for_status()
    assert [one["due_by"] for one in her.tasks(kind="review")] == [ago(2)]


def cards(her, client=None, user=None):
    patient = her.chart()["entry"][0]["resource"]
    call = {
        "hook": "patient-view",
        "hookInstance": str(uuid4()),
        "context": {"userId": f"Practitioner/{user or uuid4()}", "patientId": her.number},
        "prefetch": {"patient": patient, "observations": searchset(), "conditions": searchset()},
    }
    return (client or her.client).post(SERVICE, json=call).raise_for_status().json()["cards"]


def test_a_card_says_once_what_is_due(hospital):
    her = missed(hospital)
    [card] = cards(her)
    assert "OGTT" in card["summary"] and "Due for her" not in card["detail"]

    her.hl7(9, random_glucose=2.1)
    her.rest(8, random_glucose=5)
    [card] = cards(her, user="lee")
    assert card["summary"].startswith("Review overdue") and card["indicator"] == "critical"
    assert "critical glucose" in card["detail"] and card["suggestions"]
    assert cards(her, user="lee") == []
    assert "critical glucose" not in str(cards(her, hospital.client))

    act(hospital, her.task("review"), "close", reason="done")
    her.hl7(10, **RAISED)
    [card] = cards(her)
    assert card["summary"].startswith("Referral overdue") and card["indicator"] == "warning"


def test_fhir_has_a_task_for_each_that_is_due(hospital, run_node):  # noqa: F811
    her = missed(hospital)

    def resources(client, **facts):
        reply = client.post("/fhir/RiskAssessment/$assess", json=her.chart(**facts)).json()
        return [one["resource"] for one in reply["entry"] if "intent" in one["resource"]]

    [task], stored = resources(her.client), her.task("gdm_test")
    assert task["identifier"][0]["value"] == f"urn:uuid:{stored['id']}"
    assert task["restriction"]["period"] == {"start": stored["due_from"], "end": stored["due_by"]}
    assert task["businessStatus"]["coding"][0]["code"] == "overdue"
    assert resources(hospital.client) == []
    [referral] = resources(her.client, **RAISED)
    assert referral["code"]["coding"][0]["code"] == "referral"
    assert run_node("validate.js", [task, referral]) == [[], []]


def test_new_rules_rebuild_every_task_at_start_and_a_silent_site_sends_no_card(tmp_path):
    with closing(Site(tmp_path, time_zone="UTC", patient_system="urn:oid:1.2.3")) as site:
        server = site.serve()
        her, lean, heavy = after_birth(server), Woman(server, 22), Woman(server, 46)
        no_factor = {"parity": 0, "family_history": False, "high_risk_ancestry": False}
        lean.rest(gestational_weeks=25, bmi=20, **no_factor)
        heavy.rest(gestational_weeks=25, bmi=29.9, pcos=True, **no_factor)
        task = act(server, her.task("postpartum_test"), "owner", owner="Dr Lee")
        assert task["test"] == "ogtt_75" and lean.tasks() and cards(her)
        server.stop()

        server = site.serve(guideline="nice", silent=True)
        her.client = lean.client = heavy.client = server.integration
        rebuilt = her.task("postpartum_test")
        assert [rebuilt[n] for n in ("id", "owner", "test")] == [
            task["id"],
            "Dr Lee",
            "fasting_glucose",
        ]
        assert lean.tasks() == []
        assert heavy.task("gdm_test")["because"] == ["model_risk"]
        assert cards(her) == []
        assert "running silently" in Person(server, server.clinician.key).arrival.text


def test_a_critical_value_that_contradicts_her_record_is_still_reviewed(hospital):
    her = Woman(hospital)
    her.rest(random_glucose=25)
    act(hospital, her.task("review"), "close", reason="done")
    assert send(her.client, her.number, age=60, random_glucose=250)["record_id"] is None
    assert her.tasks(status="due") == []
    answer = send(her.client, her.number, age=60, random_glucose=450)
    [task] = her.tasks(status="due")
    assert (task["because"], task["severity"]) == (["critical_in_conflict"], "critical")
    page = Person(hospital, hospital.clinician.key).get(f"/console/tasks/{task['id']}")
    assert "came with her number" in page.text
    withdraw(her, answer)
    assert [one["status"] for one in her.tasks()] == ["closed"]
