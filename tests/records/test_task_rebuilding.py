"""Stored tasks when the model changes, and when working out one woman's raises."""

import pytest

from gravida.records.task_tables import task_rules
from tests.harness import wait_until
from tests.interop.hl7 import lab as v2
from tests.records.journeys import Woman
from tests.records.support import codes, record_of, send
from tests.training.support import ok, table, train_here

NO_FACTOR = {"parity": 0, "family_history": False, "high_risk_ancestry": False}

FAULTY = """
from gravida.assessments import cases
from gravida.records import task_keeper
from gravida.reports.service import summaries

def break_for(bmi, module, name, timeline_of=lambda first: first):
    real = getattr(module, name)
    def faulty(first, *rest):
        if any(row.given == bmi for row in timeline_of(first).sound("bmi")):
            raise ValueError(f"BMI of {bmi}")
        return real(first, *rest)
    setattr(module, name, faulty)

break_for(41, task_keeper, "tasks_of")
break_for(42, summaries, "_rows", lambda rebuilt: rebuilt.timeline)
break_for(43, cases, "select")
"""


def reasons(server, id):
    return sorted(
        code for task in record_of(server.integration, id)["tasks"] for code in task["because"]
    )


def test_a_fault_in_one_record_loses_no_result_and_stops_no_one(each_site, monkeypatch, tmp_path):
    (faults := tmp_path / "faults").mkdir()
    (faults / "sitecustomize.py").write_text(FAULTY)
    with monkeypatch.context() as patch:
        patch.setitem(each_site.env, "PYTHONPATH", str(faults))
        server = each_site.serve(time_zone="UTC")
        women = [{"patient_id": f"W{n}", "gestational_weeks": 26, "bmi": n} for n in range(40, 44)]
        ok(server.integration.post("/predict/batch", json=women))
        for woman in women:
            answer = send(server.integration, woman["patient_id"], random_glucose=450)
            assert answer["severity"] == "critical"
            assert ("record_not_read" in codes(answer)) == (woman["bmi"] == 43)
            assert "450" in str(record_of(server.integration, woman["patient_id"])["observations"])
        lab = v2.Lab(server)
        lab.patient = "W41^^^NORTH^MR"
        send(server.integration, "W41^^^NORTH", bmi=41)
        assert "FINDING" in lab.send(v2.obx(v2.FASTING, 520))
        assert "Unexpected ValueError" in server.output and "BMI of 4" not in server.output
        server.stop()

        with each_site.database.write() as connection:
            connection.execute(task_rules.delete())
        server = each_site.serve(time_zone="UTC")
    whole = reasons(server, "W40")
    assert "critical_value" in whole
    assert reasons(server, "W41") == ["tasks_not_worked_out"]
    assert reasons(server, "W42") == [*whole, "tasks_not_worked_out"]
    send(server.integration, "W44", bmi=41)
    [answer] = ok(server.admin.get("/predictions?limit=1"))["items"]
    assert reasons(server, "W44") == ["tasks_not_worked_out"]
    ok(server.admin.post(f"/predictions/{answer['id']}/withdraw", json={"reason": "Mistyped."}))
    assert ok(server.admin.get("/tasks", params={"record_id": answer["record_id"]}))["items"] == []


@pytest.mark.slow
def test_tasks_follow_a_promotion_and_a_rollback(site):
    server = site.serve(guideline="nice", time_zone="UTC")
    lean, heavy = Woman(server, 22), Woman(server, 46)
    lean.rest(gestational_weeks=25, bmi=20, **NO_FACTOR)
    heavy.rest(gestational_weeks=25, bmi=29.9, pcos=True, **NO_FACTOR)

    def because():
        return [[task["because"] for task in her.tasks()] for her in (lean, heavy)]

    assert because() == [[], [["model_risk"]]]
    women = table()
    train_here(site.database, women.with_columns(outcome=~women["outcome"]))
    number = max(one["version"] for one in ok(server.admin.get("/models/gdm"))["versions"])
    force = {"override": True, "confirm": True, "reason": "To see its tasks."}
    ok(server.admin.post(f"/models/gdm/versions/{number}/promote", json=force))
    what_if = {"age": 46, "gestational_weeks": 25, "bmi": 29.9, "pcos": True, **NO_FACTOR}
    assert ok(server.client.post("/predict", json=what_if))["risk"]["band"] != "higher"
    wait_until(lambda: not heavy.tasks(), 20)
    server.stop()

    site.run("models", "rollback", "gdm", "--reason", "It was upside down.")
    server = site.serve(guideline="nice", time_zone="UTC")
    lean.client = heavy.client = server.integration
    wait_until(lambda: because() == [[], [["model_risk"]]], 20)
