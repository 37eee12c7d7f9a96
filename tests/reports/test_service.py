"""The service report of a small invented hospital, whose every figure is known."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import fastexcel
import pytest
import sqlalchemy as sa

from gravida.platform.clock import Clock
from gravida.records.task_tables import task_rules
from gravida.reports.service.report import POOLED, Period, service_report
from gravida.reports.service.tables import summaries
from gravida.scoring.metrics import observed_over_expected
from tests.harness import Site
from tests.records.support import ago
from tests.reports.support import DUE, fill_hospital
from tests.training.support import SITE, ok


@pytest.fixture(scope="module")
def hospital(tmp_path_factory, new_database_url):
    home = tmp_path_factory.mktemp("report")
    with closing(Site(home, new_database_url(), time_zone="UTC")) as site:
        server = site.serve()
        fill_hospital(server)
        yield server


def report(hospital, **period):
    return ok(hospital.admin.get("/reports/service", params=period))


def fraction(figure):
    return figure["numerator"], figure["denominator"]


def test_counts_and_measures(hospital):
    found = report(hospital)
    assert (found["pregnancies"], found["tested"], found["diagnosed"]) == (71, 45, 15)
    measures = found["measures"]
    calibration = measures.pop("calibration")
    assert {name: fraction(one) for name, one in measures.items()} == {
        "tested": (45, 57),
        "diagnosed": (15, 45),
        "early_test": (10, 22),
        "tested_by_28_weeks": (35, 57),
        "ogtt_after_screen": (10, 10),
        "days_to_ogtt": (50, 10),
        "referred": (10, 15),
        "days_to_referral": (30, 10),
        "postpartum_test": (10, 15),
        "periodic_test": (0, 0),
    }
    # Wilson's interval for 15 of 45.
    assert (measures["diagnosed"]["low"], measures["diagnosed"]["high"]) == (0.2136, 0.4793)

    logged = ok(hospital.clinician.get("/predictions?has_outcome=true&model=gdm&limit=500"))[
        "items"
    ]
    expected = observed_over_expected(
        [one["outcome"] for one in logged], [one["risk"]["probability"] for one in logged]
    )
    assert (calibration["women"], calibration["numerator"]) == (45, 15)
    assert [calibration[end] for end in ("value", "low", "high")] == pytest.approx(
        [expected.value, expected.low, expected.high], rel=1e-3
    )


def test_a_window_that_closes_counts_with_no_write(hospital):
    def on(days_ahead):
        clock = Clock(ZoneInfo("UTC"), lambda: datetime.now(UTC) + timedelta(days_ahead))
        return service_report(hospital.site.database, SITE._replace(clock=clock), Period()).measures

    # They are 90 days pregnant today, and 28 weeks is 196.
    assert [on(days)["tested"].denominator for days in (106, 107)] == [57, 68]
    assert on(1100)["periodic_test"].denominator == 10


def test_small_groups_cannot_be_found_by_subtraction(hospital):
    found = report(hospital)
    assert found["groups"]["ethnicity"] == {"Black": 12, "South Asian": 15, "White": 30, POOLED: 14}
    assert found["groups"]["system"] == {"The site's own": 61, "SOUTH": 10}
    assert "Roma" not in str(found)
    by_age = found["measures"]["referred"]["by"]["age"]
    assert [(one["hidden"], one["numerator"]) for one in by_age.values()] == [(True, None)] * 2


def test_the_period_is_of_due_dates(hospital):
    due = ago(300 - DUE)
    assert report(hospital, since=due, until=due)["pregnancies"] == 60
    assert report(hospital, since=ago(0))["pregnancies"] == 11
    empty = report(hospital, until="2001-01-01")
    assert (empty["pregnancies"], empty["measures"]["tested"]["value"]) == (0, None)
    assert hospital.admin.get(f"/reports/service?since={ago(0)}&until={due}").status_code == 422
    assert hospital.clinician.get("/reports/service").status_code == 403


def test_the_spreadsheet_has_the_same_figures(hospital):
    reply = hospital.admin.get("/reports/service?format=xlsx")
    book = fastexcel.read_excel(reply.content)
    assert dict(book.load_sheet("Summary").to_polars().rows())["Pregnancies"] == "71"
    rows = {row[:3]: row[3:] for row in book.load_sheet("Measures").to_polars().rows()}
    assert rows["Diagnosed", "All", "All"] == (15, 45, 0.3333, 0.2136, 0.4793, None)
    hidden = rows["Referred after a diagnosis", "Age at booking", "25 to 29"]
    assert hidden == (*[None] * 5, "Hidden: too few")


def test_erasure_reaches_it(hospital):
    woman = {"patient_id": "erased", "age": 30, "gestational_weeks": 12}
    ok(hospital.integration.post("/predict", json=woman))
    assert report(hospital)["pregnancies"] == 72
    ok(hospital.admin.post("/erasures", json={"patient_id": "erased", "reason": "Asked."}))
    assert report(hospital)["pregnancies"] == 71


def test_a_task_that_a_person_closes_is_done_missed_or_excused_by_its_reason(hospital):
    overdue = ok(hospital.clinician.get("/tasks?kind=postpartum_test&status=overdue"))["items"]
    for task, reason in zip(overdue, ("done", "moved", "declined"), strict=False):
        ok(hospital.clinician.post(f"/tasks/{task['id']}/close", json={"reason": reason}))
    assert fraction(report(hospital)["measures"]["postpartum_test"]) == (11, 14)
    for task in overdue[:3]:
        ok(hospital.clinician.post(f"/tasks/{task['id']}/reopen"))
    assert fraction(report(hospital)["measures"]["postpartum_test"]) == (10, 15)


def test_a_server_builds_what_an_upgraded_database_lacks(hospital):
    before = report(hospital)
    with hospital.site.database.write() as connection:
        for table in (task_rules, summaries, sa.table("outcomes")):
            connection.execute(sa.delete(table))
    assert report(hospital)["pregnancies"] == 0
    assert report(hospital.site.serve()) == before
