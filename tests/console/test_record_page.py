"""Her page, for simulated women."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gravida.console import again
from gravida.console.given import day
from gravida.platform.clock import Clock
from tests.console.helpers import MARKUP, UNITS, Person, oru, words
from tests.records.support import (
    RAISED,
    ago,
    assess_chart,
    chart,
    finding,
    mmol,
    number,
    observation,
    record_of,
    send,
)

FASTING = {"fasting_glucose": "95", "ogtt_load": "75"}


@pytest.fixture(scope="module")
def midwife(server):
    return Person(server, server.clinician.key)


def with_gdm(server):
    """At 30 weeks today, diagnosed at 26, and tested again at 29. Returns her id and record's."""
    id, ehr = number(), server.integration
    send(ehr, id, 400, **mmol(fasting_glucose=5.4), pregnant=False)
    send(ehr, id, 140, gestational_weeks=10, age=33, bmi=31.5, family_history=True)
    send(ehr, id, 28, **RAISED)
    return id, send(ehr, id, 7, **mmol(fasting_glucose=5.2))["record_id"]


def test_each_result_is_beside_the_threshold_of_its_day(server, midwife):
    id, record_id = with_gdm(server)
    page = midwife.post("/console/records", patient_id=id)
    assert page.url.path == f"/console/records/{record_id}"
    text = words(page)
    assert "30+0 weeks pregnant" in text and "Gestational diabetes Shown by a test" in text
    assert "5.4 mmol/L, under 5.6 (prediabetes)" in text
    assert "at 26+0 weeks: 5.8 mmol/L, at or above 5.1 (gestational diabetes, 75 g)" in text
    assert "at 29+0 weeks: 5.2 mmol/L, under 5.3 (her target)" in text
    assert "BMI31.5 kg/m2" in text
    events = server.admin.get("/audit", params={"action": "record.read"}).json()["events"]
    assert events[0]["subject"] == record_id


def test_a_result_in_another_unit_is_also_told_in_the_usual_one(server, midwife):
    id = number()
    send(server.integration, id, 9, gestational_weeks=26, fasting_glucose=91.9)
    answer = send(server.integration, id, **mmol(fasting_glucose=4.4))
    text = words(midwife.get(f"/console/records/{answer['record_id']}"))
    assert "91.9 mg/dL (about 5.1 mmol/L), under 92" in text


def test_a_result_that_was_not_read_is_still_shown(server, midwife):
    early = observation("o1", "1558-6", 450, "mg/dL", 10, status="preliminary")
    answer = assess_chart(server.integration, chart(number(), early))
    text = words(midwife.get(f"/console/records/{answer['record_id']}"))
    assert re.search(r"450 mg/dL on \S+ was not read: it is preliminary. Critical", text)


def test_a_value_from_the_day_of_the_birth_is_critical_as_in_pregnancy(server, midwife):
    id = number()
    send(server.integration, id, 20, gestational_weeks=37)
    for time, value in (("08:00", 320), ("08:40", 100)):
        send(server.integration, id, observed_at=f"{ago(1)}T{time}", random_glucose=value)
    answer = send(server.integration, id, pregnancy_end_date=ago(1))
    text = words(midwife.get(f"/console/records/{answer['record_id']}"))
    assert "Review a critical glucose" in text
    assert re.search(r"320 mg/dL on \S+ was followed by another that day. Critical", text)


def test_a_result_is_still_shown_after_another_that_day(server, midwife):
    id = number()
    for time, value in (("08:00", 40), ("08:40", 100)):
        when = f"{ago(1)}T{time}"
        answer = send(server.integration, id, observed_at=when, random_glucose=value)
    text = words(midwife.get(f"/console/records/{answer['record_id']}"))
    assert re.search(r"40 mg/dL on \S+ was followed by another that day. Critical", text)
    assert text.count("followed by") == 1


def test_a_long_record_is_drawn_in_part_and_paged_whole(server, midwife):
    results = [observation(f"o{n}", "1558-6", 70 + n / 10, "mg/dL", n + 1) for n in range(60)]
    bundle = chart(number(), *results)
    for _ in range(3):
        answer = assess_chart(server.integration, bundle)
    url, seen = f"/console/records/{answer['record_id']}", []
    first = words(midwife.get(url))
    assert "And 2 earlier answers like it" in first and first.count("mg/dL, under") == 24
    for start in (0, 25, 50):
        text = words(midwife.get(url, params={"cursor": start}))
        seen += re.findall(r"Fasting glucose ([\d.]+) mg/dL: under", text)
    assert seen == [f"{70 + n / 10:g}" for n in range(60)] and "Older" not in text


def test_what_may_be_someone_elses_stays_off_her_page(server, midwife):
    id = number()
    hers = send(server.integration, id, age=30, gestational_weeks=20)
    his = send(server.integration, id, age=70, sex="male", hba1c=9.1)
    page = midwife.get(f"/console/records/{hers['record_id']}")
    assert hers["id"] in page.text and his["id"] not in page.text
    assert "Something may be missing" in page.text and "9.1%" not in words(page)


def test_a_search_says_when_it_finds_no_one_or_several(server, midwife):
    assert "No record has this ID" in midwife.post("/console/records", patient_id=number()).text
    assert midwife.post("/console/records").status_code == 422
    assert midwife.get("/console/records/none").status_code == 404
    id = number()
    send(server.integration, id, age=30)
    assess_chart(server.integration, chart(id))
    assert "2 records have this number" in midwife.post("/console/records", patient_id=id).text


def test_her_page_in_a_browser(server, open_console, inspect_page):
    id, _ = with_gdm(server)
    bare = send(server.integration, number() + MARKUP, age=30)
    page = open_console(server, server.clinician.key)
    page.get_by_role("link", name="Patients").click()
    inspect_page(page)
    page.get_by_label("Patient ID").fill(id)
    page.keyboard.press("Enter")
    page.get_by_role("img", name="Fasting glucose: 3 results, of which 1 met").wait_for()
    assert id not in page.url + page.title()
    inspect_page(page)
    page.goto(f"/console/records/{bare['record_id']}")
    inspect_page(page)


def filled(reply):
    """The boxes of a form that hold something."""
    boxes = dict(re.findall(r'<input id="[^"]*" name="(\w+)"[^>]* value="([^"]+)"', reply.text))
    ticked = re.findall(r'name="(\w+)" value="([^"]+)" checked', reply.text)
    return boxes | {name: value for name, value in ticked if name not in UNITS}


def logged(server, page):
    return server.clinician.get(f"/predictions/{page.url.path.rpartition('/')[2]}").json()


def test_assess_starts_from_her_page_and_sends_only_what_is_new(server, midwife):
    id, other = number(), number()
    booking = send(server.integration, id, 112, gestational_weeks=10, age=33, bmi=31.5)
    url = f"/console/records/{booking['record_id']}/assess"
    form = midwife.get(url)
    assert "26+0 weeks pregnant" in words(form) and "31.5" in words(form) and filled(form) == {}
    answer = logged(server, midwife.post(url, **UNITS, patient_id=other, **FASTING))
    assert (answer["patient_id"], finding(answer)) == (id, "gestational_diabetes")
    fields = [one["field"] for one in record_of(server.clinician, id)["observations"]]
    assert fields.count("bmi") == fields.count("gestational_weeks") == 1
    refused = midwife.post(url, **UNITS, age="70")
    assert refused.status_code == 422 and "Is this her page?" in refused.text


def test_what_followed_from_her_record_is_not_entered_again(server, midwife):
    id = number()
    send(server.integration, id, due_date=ago(-98), birth_date="1990-02-03")
    url = midwife.assess(patient_id=id, hba1c="5.2").url.path
    midwife.post(f"{url}/withdraw", reason="Wrong woman")
    assert filled(midwife.get(f"{url}/again")) == {"patient_id": id, "hba1c": "5.2"}


@pytest.mark.parametrize("dating", [{"gestational_weeks": "28+2"}, {"due_date": ago(-82)}])
def test_assess_again_holds_what_was_typed_and_not_what_the_record_made_of_it(
    server, midwife, dating
):
    id, typed = number(), dating | {"weight": "74"}
    send(server.integration, id, 120, pregnant=True, height=160, weight=66)
    send(server.integration, id, 21, fasting_glucose=80, glucose_1h=130, glucose_2h=110)
    page = midwife.assess(patient_id=id, **typed)
    inputs = logged(server, page)["inputs"]
    assert (inputs["weight"], round(inputs["gestational_weeks"])) == (66, 25)
    assert filled(midwife.get(f"{page.url.path}/again")) == typed


def test_an_earlier_result_does_not_move_her_gestation_or_her_plan(server, midwife):
    id = number()
    send(server.integration, id, 70, **RAISED)
    send(server.integration, id, 42, fasting_glucose=85)
    text = words(midwife.assess(patient_id=id, due_date=ago(-28)))
    assert f"Gestation on {day(ago(42))}30 weeks" in text
    assert f"About {day(ago(-56))} to {day(ago(-112))}" in text


def test_a_what_if_leaves_the_record_alone(server, midwife):
    id = number()
    url = f"/console/records/{send(server.integration, id, gestational_weeks=26)['record_id']}"
    before = record_of(server.clinician, id)
    page = midwife.post(f"{url}/assess", **UNITS, **FASTING, what_if="on")
    assert finding(logged(server, page)) == "gestational_diabetes" and "Not for care" in page.text
    assert 'name="what_if" checked' in midwife.get(f"{page.url.path}/again").text
    alone = logged(server, midwife.assess(patient_id=id, fasting_glucose="95", what_if="on"))
    assert alone["from_record"] == [] and not alone["live"]
    assert record_of(server.clinician, id) == before and page.url.path not in midwife.get(url).text


def test_a_withdrawn_answer_says_so_and_gives_no_advice(server, midwife):
    id = number()
    page = midwife.assess(patient_id=id, gestational_weeks="26", fasting_glucose="140")
    url, advice = page.url.path, logged(server, page)["next_step"]
    assert advice in words(page) and logged(server, page)["withdrawal"] is None
    assert midwife.post(f"{url}/withdraw").status_code == 422
    page = midwife.post(f"{url}/withdraw", reason=f"Wrong woman {MARKUP}")
    assert "Withdrawn by clinician on" in words(page) and f"Wrong woman {MARKUP}" in words(page)
    withdrawal = logged(server, page)["withdrawal"]
    assert withdrawal["withdrawn_by"] == "clinician" and "Wrong woman" in withdrawal["reason"]
    for shown in (
        page,
        midwife.get(f"{url}/record"),
        midwife.post("/console/history", patient_id=id),
    ):
        assert "ithdrawn" in words(shown)
        assert not re.search("Review today|Diabetes range|Urgent", words(shown))
    entered = {"patient_id": id, "gestational_weeks": "26", "fasting_glucose": "140"}
    assert filled(midwife.get(f"{url}/again")) == entered


@pytest.mark.parametrize(
    ("days", "has_record", "is_withdrawn", "expected"),
    [
        (0, False, False, {"gestational_weeks": "10", "age": "30", "fasting_glucose": "80"}),
        (115, False, False, {"gestational_weeks": "26+3", "age": "30"}),
        (400, False, False, {"age": "31"}),
        (115, True, False, {}),
        (115, True, True, {"gestational_weeks": "10", "age": "30", "fasting_glucose": "80"}),
    ],
)
def test_assess_again_never_passes_old_values_for_todays(days, has_record, is_withdrawn, expected):
    then = datetime(2026, 1, 5, 9, tzinfo=UTC)
    answer = {
        "created_at": then.isoformat(),
        "inputs": {"gestational_weeks": 10, "age": 30, "fasting_glucose": 80, "bmi": 31},
        "from_record": [{"field": "bmi"}],
        "provenance": None,
        "diagnosis": {"guideline": "ada"},
        "withdrawal": {"reason": "A slip"} if is_withdrawn else None,
    }
    boxes = again.boxes(answer, Clock(ZoneInfo("UTC"), lambda: then + timedelta(days)), has_record)
    dated = {"observed_at": "2026-01-05"} if is_withdrawn else {}
    assert boxes == expected | dated | {"guideline": "ada"}


def test_what_is_due_can_be_worked_from_her_page(server, midwife):
    id = number()
    answer = send(server.integration, id, 10, gestational_weeks=26, random_glucose=450)
    url = f"/console/records/{answer['record_id']}"
    page = midwife.get(url)
    assert words(page).index("Critical. Review a critical glucose") < words(page).index("Today")
    task = re.search(r'href="(/console/tasks/[^"?]+)', page.text)[1]
    page = midwife.post(f"{task}/close?from=record", reason="done")
    assert page.url.path == url and "The task is closed" in page.text
    assert "Review a critical glucose" not in page.text and "finished task" in page.text


def test_a_laboratorys_reading_leads_to_her_page(server, midwife):
    lab = server.with_key(server.site.new_key("integration", number()).key)
    id = number()
    lab.post("/hl7", content=oru(f"{id}^^^NORTH", 130))
    [answer, *_] = server.clinician.get(f"/predictions?patient_id={id}^^^NORTH").json()["items"]
    text = words(midwife.get(f"/console/answers/{answer['id']}/record"))
    assert text.startswith("Ada Example") and f"{id} (NORTH)" in text
    assert "130 mg/dL: at or above 126 (diabetes). HL7" in text
