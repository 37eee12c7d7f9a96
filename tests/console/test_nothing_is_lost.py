"""What a person typed, chose or pressed survives, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.records.journeys import Woman

expect.set_options(timeout=30_000)


@pytest.fixture
def page(open_console, server):
    return open_console(server, server.admin.key)


def logged(server, patient):
    return server.admin.get(f"/predictions?patient_id={patient}").json()["items"]


def test_the_form_outlasts_the_network_and_the_session_then_asks_about_a_unit(page, server):
    glucose, assess = page.get_by_label("Random glucose"), page.get_by_role("button", name="Assess")
    page.get_by_label("Patient ID").fill("kept")
    glucose.fill("18.5")
    page.context.set_offline(True)
    assess.click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)

    page.context.clear_cookies()
    assess.click()
    expect(page.get_by_role("alert")).to_contain_text("Your session has ended")
    expect(glucose).to_have_value("18.5")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Sign in again").click()
    opened.value.get_by_label("Your key").fill(server.admin.key)
    opened.value.keyboard.press("Enter")
    opened.value.wait_for_url("/")
    opened.value.close()

    assess.click()
    expect(page.get_by_role("alert")).to_contain_text("Did you mean the other unit?")
    assert not logged(server, "kept")
    page.get_by_role("button", name="Switch to mmol/L and assess").click()
    expect(page.locator("h1")).to_have_text("Assessment of kept")
    [answer] = logged(server, "kept")
    assert answer["inputs"]["random_glucose"] == {"value": 18.5, "unit": "mmol/L"}


def test_the_guideline_outlasts_a_question_and_two_downloads_log_once(page, server):
    page.goto("/console/batch")
    rows = b"MRN,Age\nnice-1,33\n"
    file = {"name": "clinic.csv", "mimeType": "text/csv", "buffer": rows}
    page.context.set_offline(True)
    page.get_by_label("Drop a spreadsheet here").set_input_files(file)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    page.get_by_label("Guideline").select_option("nice")
    page.get_by_label("Read Age as").select_option("ignore")
    expect(page.get_by_text("Settle this below")).to_be_visible()
    expect(page.get_by_role("button", name="Assess and download")).to_be_hidden()
    page.get_by_label("Read Age as").select_option("")
    for format in ("Excel", "CSV"):
        page.get_by_label(format, exact=True).check()
        with page.expect_download():
            page.get_by_role("button", name="Assess and download").click()
    [answer] = logged(server, "nice-1")
    assert answer["diagnosis"]["guideline"] == "nice"


def test_a_slow_click_cancels_a_job_while_its_page_is_drawn_again(page, server):
    asked = {"model": "diabetes", "from_outcomes": True, "recalibrate": True}
    id = server.admin.post("/train", json=asked).json()["id"]
    page.goto(f"/console/jobs/{id}")
    expect(page.locator(".heading")).to_contain_text("From the logged outcomes")
    page.get_by_role("button", name="Cancel the job").hover()
    page.mouse.down()
    page.wait_for_function("old => !old.isConnected", arg=page.query_selector("#changing"))
    page.mouse.up()
    expect(page.get_by_text("It made no version.")).to_be_visible()
    assert server.admin.get(f"/train/{id}").json()["status"] == "cancelled"


def test_going_back_does_not_repeat_a_confirmation(page, server):
    id = server.client.post("/predict", json={"patient_id": "back", "age": 50}).json()["id"]
    page.goto(f"/console/answers/{id}")
    page.get_by_role("button", name="Yes").click()
    expect(page.get_by_text("The outcome is recorded.")).to_be_visible()
    page.get_by_role("link", name="History").click()
    page.go_back()
    expect(page.get_by_text("Recorded: yes")).to_be_visible()
    expect(page.get_by_text("The outcome is recorded.")).to_have_count(0)


def test_each_form_of_a_task_keeps_what_was_typed_in_the_others(page, server):
    her = Woman(server)
    her.rest(140, gestational_weeks=10)
    page.goto(f"/console/tasks/{her.task('gdm_test')['id']}")
    said, note = page.get_by_label("What was said"), page.get_by_label("Note", exact=True)
    page.get_by_label("How it went").select_option("Spoke to her")
    said.fill("She will not come")
    page.get_by_label("Reason").select_option("She has declined")
    note.fill("Risks explained")
    page.get_by_label("Owner").fill("Team A")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("The task's owner is saved.")).to_be_visible()
    expect(said).to_have_value("She will not come")

    page.get_by_role("button", name="Close the task").click()
    expect(page.get_by_role("alert")).to_contain_text("Record the contact first")
    said.press("Enter")
    expect(page.get_by_text("The contact is recorded.")).to_be_visible()
    expect(said).to_have_value("")
    expect(note).to_have_value("Risks explained")
    page.get_by_role("button", name="Close the task").click()
    expect(page.get_by_text("The task is closed.")).to_be_visible()
    task = her.task("gdm_test")
    assert task["owner"] == "Team A"
    assert [(one["result"], one["note"]) for one in task["history"]] == [
        ("reached", "She will not come"),
        ("declined", "Risks explained"),
    ]


def test_reloading_a_task_that_kept_other_text_does_not_record_the_contact_again(page, server):
    her = Woman(server)
    her.rest(140, gestational_weeks=10)
    page.goto(f"/console/tasks/{her.task('gdm_test')['id']}")
    page.get_by_label("How it went").select_option("Spoke to her")
    page.get_by_label("Owner").fill("Team A")
    page.get_by_role("button", name="Record the contact").click()
    expect(page.get_by_text("The contact is recorded.")).to_be_visible()
    page.wait_for_load_state()
    assert page.reload().ok
    assert len(her.task("gdm_test")["history"]) == 1
