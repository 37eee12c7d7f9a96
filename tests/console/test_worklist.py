"""The worklist, in a real browser."""

import csv

from playwright.sync_api import expect

from tests.console.helpers import MARKUP, Person, sheets, smallest_print, words
from tests.records.journeys import Woman
from tests.records.support import ago

RAISED = {"fasting_glucose": 5.8, "glucose_1h": 11.0, "glucose_2h": 9.1}


def test_working_down_the_list(clinic, open_console, inspect_page):
    page = open_console(clinic, clinic.site.new_key("clinician", "Midwife Lee").key)
    page.get_by_role("link", name="Worklist").click()
    expect(page.get_by_text("Nothing is due")).to_be_visible()
    inspect_page(page)

    born, missed, diagnosed, critical, booked = (Woman(clinic) for _ in range(5))
    missed.number = f"={MARKUP}"
    born.rest(200, gestational_weeks=26, **RAISED)
    born.rest(105, pregnancy_end_date="that day")
    missed.rest(140, gestational_weeks=10)
    diagnosed.rest(2, gestational_weeks=26, **RAISED)
    critical.hl7(2, random_glucose=2.1)
    booked.rest(2, gestational_weeks=10)
    page.reload()
    rows = page.locator("tbody tr")
    expect(rows.locator("td b")).to_have_text(
        ["Review", "Referral", "Test for gestational diabetes", "Test after the birth"]
    )
    expect(rows.first).to_contain_text("Eve Example")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    exported = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert len(exported) == 4 and exported[2]["patient_id"] == f"'{missed.number}"

    hers = rows.filter(has_text=missed.number)
    hers.get_by_role("link", name="Open").click()
    page.get_by_role("button", name="Give it to me").click()
    expect(hers).to_contain_text("Midwife Lee")
    hers.get_by_role("link", name="Open").click()
    page.get_by_label("How it went").select_option("No answer")
    page.get_by_label("What was said").fill(MARKUP)
    page.get_by_role("button", name="Record the contact").click()
    expect(hers).to_contain_text("1 contact")
    inspect_page(page)
    assert sheets(page) == 1 and smallest_print(page) >= 8

    hers.get_by_role("link", name="Open").click()
    page.get_by_label("Remind me on").fill(booked.task("gdm_test")["due_from"])
    page.get_by_role("button", name="Record the contact").click()
    expect(rows).to_have_count(3)
    page.get_by_label("Show").select_option("Waiting for a reminder")
    page.get_by_label("Owner").select_option("Me")
    page.get_by_role("button", name="Show").click()
    expect(rows).to_have_count(1)

    hers.get_by_role("link", name="Open").click()
    page.get_by_role("button", name="Close the task").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose why")
    inspect_page(page)
    page.get_by_label("Reason").select_option("She has declined")
    page.get_by_role("button", name="Close the task").click()
    expect(page.get_by_text("The task is closed.")).to_be_visible()
    expect(page.get_by_label("Owner")).to_have_value("Midwife Lee")
    assert missed.task("gdm_test")["closed_reason"] == "declined"

    page.goto("/console/worklist?show=upcoming&kind=gdm_test&limit=1")
    page.get_by_role("link", name=booked.number).click()
    page.wait_for_url(f"/console/records/{booked.record_id}")


def test_a_note_outlasts_the_end_of_its_task(server):
    lee, her = Person(server, server.clinician.key), Woman(server)
    her.rest(140, gestational_weeks=10)
    id = her.task("gdm_test")["id"]
    server.clinician.post(f"/tasks/{id}/close", json={"reason": "declined"}).raise_for_status()
    reply = lee.post(f"/console/tasks/{id}/contact", said="She will come", remind_on=ago(-3))
    assert "The task had ended" in words(reply) and "She will come" in words(reply)
    task = her.task("gdm_test")
    assert (task["status"], task["remind_on"]) == ("closed", None)
    assert task["history"][-1]["note"] == "She will come"
    reply = lee.post(f"/console/tasks/{id}/close", reason="moved", note=MARKUP)
    assert reply.status_code == 409 and f"not saved: {MARKUP}" in words(reply)

    result = her.rest(0, **RAISED)
    id = her.task("referral")["id"]
    server.clinician.post(f"/predictions/{result['id']}/withdraw", json={"reason": "Not hers."})
    reply = lee.post(f"/console/tasks/{id}/contact", said="Told her of the result")
    assert reply.status_code == 404 and "not saved: Told her of the result" in words(reply)
