"""Under ADA, a laboratory with no 1-hour draw gives an outcome to its cases alone."""

from tests.console.helpers import Person
from tests.records.support import NORMAL, mmol, number, send
from tests.training.support import EAGER, finished, ok, submit

HALF_NORMAL = {"ogtt_load": 75, **mmol(fasting_glucose=4.4, glucose_2h=6.0)}
HALF_RAISED = {"ogtt_load": 75, **mmol(fasting_glucose=4.4, glucose_2h=9.0)}


def follow(client, women, test):
    """Book each woman and test her. Returns the answers at booking."""
    bookings = []
    for n in range(women):
        id = number()
        bookings.append(
            send(client, id, 112, age=22 + n % 20, bmi=21 + n % 13, gestational_weeks=10)
        )
        send(client, id, **test)
    return bookings


def shown(server):
    """Whether each place that judges the model by its outcomes does so."""
    admin, console = server.admin, Person(server, server.admin.key)
    monitoring, service = (ok(admin.get(p)) for p in ("/models/gdm/monitoring", "/reports/service"))
    pages = [console.get(f"/console/monitoring?days={days}").text for days in (0, 30)]
    return {
        "performance": bool(monitoring["performance"] and monitoring["calibration"]),
        "advice": monitoring["recalibration_advised"],
        "offer": ["Recalibrate now" in page for page in pages].count(True) / 2,
        "no warning": ["women have no outcome" in page for page in pages].count(False) / 2,
        "replay": "lacks a draw" not in admin.get("/models/gdm/versions/1/replay").text,
        "service report": service["measures"]["calibration"]["value"] is not None,
        "its page": "lack a draw" not in console.get("/console/report").text,
    }


def test_outcomes_that_leave_out_half_tested_women_train_and_judge_nothing(each_site):
    server = each_site.serve(worker=True, **EAGER)

    def recalibration():
        return finished(server, submit(server, model="gdm", recalibrate=True, from_outcomes=True))

    follow(server.integration, 35, HALF_RAISED)
    follow(server.integration, 40, NORMAL)
    left_out = follow(server.integration, 12, HALF_NORMAL)
    refused = recalibration()
    assert refused["version"] is None
    assert "12 women have no outcome" in refused["error"]
    assert "40 known non-cases" in refused["error"]
    assert (found := shown(server)) == dict.fromkeys(found, False)

    for answer in left_out[:3]:
        ok(server.admin.post(f"/predictions/{answer['id']}/outcome", json={"outcome": False}))
    assert (found := shown(server)) == dict.fromkeys(found, True)
    assert recalibration()["version"] == 2
