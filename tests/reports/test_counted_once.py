"""Each woman counts once, and rightly, whatever records and guidelines her answers are under."""

import pytest

from tests.records.support import NORMAL, RAISED, mmol, number, send
from tests.training.support import ok

BOOKING = {"age": 31, "bmi": 29, "gestational_weeks": 10}
HALF = {"ogtt_load": 75, **mmol(fasting_glucose=4.4, glucose_2h=6.0)}


def merge(server, answer, into):
    body = {"into": into["record_id"], "reason": "One woman."}
    ok(server.admin.post(f"/records/{answer['record_id']}/merge", json=body))


def reports(server):
    paths = ("/models/gdm/monitoring", "/models/gdm/versions/1/replay", "/reports/service")
    return [ok(server.admin.get(path)) for path in paths]


def skewed(server):
    monitoring, replay, service = reports(server)
    reasons = monitoring["outcomes_skewed"], replay["accuracy"]["note"], service["outcomes_skewed"]
    return ["a draw" in (reason or "") for reason in reasons]


def test_merged_records_are_one_woman_in_drift_and_replay(each_site):
    server = each_site.serve(time_zone="UTC")
    merge(server, *(send(server.integration, number(), 112, **BOOKING) for _ in range(2)))
    monitoring, replay, _ = reports(server)
    assert (monitoring["volume"], monitoring["sampled"], replay["replayed"]) == (2, 1, 1)


@pytest.mark.parametrize(("test", "is_skewed"), [(NORMAL, False), (HALF, True)])
def test_half_tests_are_judged_by_all_of_her_merged_records(each_site, test, is_skewed):
    """The laboratory has its own numbers, and does not know that she is pregnant."""
    server = each_site.serve(time_zone="UTC")
    ehr = server.integration
    for _ in range(10):
        send(ehr, id := number(), 112, **BOOKING)
        send(ehr, id, **RAISED)
        merge(server, send(ehr, number(), 112, **BOOKING), send(ehr, number(), **test))
    assert skewed(server) == [is_skewed] * 3


@pytest.mark.parametrize(("weeks", "test", "is_skewed"), [(10, HALF, True), (2, NORMAL, False)])
def test_half_tests_are_seen_when_the_laboratory_has_a_clients_key(site, weeks, test, is_skewed):
    """It is answered from what it alone sent. A whole test at 18 weeks is early, and not half."""
    server = site.serve(time_zone="UTC")
    for result in [RAISED, test] * 10:
        send(server.integration, id := number(), 112, **BOOKING | {"gestational_weeks": weeks})
        send(server.client, id, **result)
    assert skewed(server) == [is_skewed] * 3


def test_an_outcome_recorded_by_another_rule_leaves_the_sites_own_standing(site):
    server = site.serve(time_zone="UTC")
    ehr, id = server.integration, number()
    send(ehr, id, 112, **BOOKING)
    nice = send(ehr, id, 112, {"guideline": "nice"}, **BOOKING)
    send(ehr, id, ogtt_load=75, **mmol(fasting_glucose=5.3, glucose_1h=8.0, glucose_2h=6.5))
    ok(ehr.post(f"/predictions/{nice['id']}/outcome", json={"outcome": False}))
    monitoring, replay, _ = reports(server)
    assert (monitoring["outcomes"], replay["accuracy"]["outcomes"]) == (1, 1)
