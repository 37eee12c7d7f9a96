"""One logged answer: reading it, recording its outcome, and withdrawing it."""

from datetime import datetime, timedelta
from typing import Literal

from fastapi import APIRouter, Response

from gravida.assessments import log
from gravida.assessments.outcomes import Outcomes
from gravida.assessments.service import AssessmentService
from gravida.assessments.withdrawal import Withdrawals
from gravida.clinical.dates import TERM
from gravida.clinical.severity import notice_severity, severity_rank
from gravida.clinical.stored import stored_patient
from gravida.console import given, pages, plan_ahead
from gravida.console.note import note
from gravida.console.page_request import AboutOneAnswer, PageRequest
from gravida.interop.hl7 import review
from gravida.platform.bodies import Reason
from gravida.platform.errors import Invalid, NotFound

router = APIRouter()


def record_id_of(page: PageRequest, answer_id: str) -> str | None:
    with page.database.read() as connection:
        return log.record_ids(connection, [answer_id]).get(answer_id)


def _answer_page(page: PageRequest, id: str, error: Invalid | None = None) -> Response:
    logged, clock = log.get(page.database, page.caller, id), page.services.clock
    at = clock.local(datetime.fromisoformat(logged["created_at"]))
    guideline = page.services.get(AssessmentService).guideline(logged["diagnosis"]["guideline"])
    patient = stored_patient(logged["inputs"], at)
    if tested := given.gestation_day(logged, patient.as_of):
        began = tested - timedelta(round(7 * patient.values["gestational_weeks"]))
        patient.values.setdefault("due_date", began + TERM)
    plan = plan_ahead.rows(logged, patient, guideline) if logged["live"] else []
    inputs = given.with_derived(logged["inputs"], patient.values)
    values, answered = given.values(inputs, tested), given.answered(inputs)
    return page.render(
        "withdrawn" if logged["withdrawal"] else "answer",
        error,
        answer=logged,
        record_id=record_id_of(page, id),
        reading=review.of_answer(page.database, id),
        plan=plan,
        values=values,
        answered=answered,
        borrowed=given.by_origin(logged["from_record"]),
        notices=sorted(logged["notices"], key=lambda one: -severity_rank(notice_severity(one))),
        note=note(logged, at, values + answered + given.borrowed(logged["from_record"]), plan),
        is_male=inputs.get("sex") == "male",
    )


@router.get("/answers/{id}")
def answer(page: AboutOneAnswer, id: str) -> Response:
    return _answer_page(page, id)


@router.get("/answers/{id}/record")
def her_record(page: AboutOneAnswer, id: str) -> Response:
    if record_id := record_id_of(page, id):
        return pages.redirect(pages.record_url(record_id))
    raise NotFound(
        "This answer is in no record. It has no patient ID, was a test, or is in an identity "
        "conflict that an admin must resolve."
    )


@router.post("/answers/{id}/outcome")
def record_outcome(page: AboutOneAnswer, id: str) -> Response:
    said = page.form.checked("outcome", Literal["yes", "no", "clear"])
    outcomes = page.services.get(Outcomes)
    if said == "clear":
        outcomes.clear(page.caller, id)
    elif failed := outcomes.record(page.caller, {id: said == "yes"}):
        raise failed[id]
    return pages.redirect(
        f"/console/answers/{id}?done={'cleared' if said == 'clear' else 'outcome'}"
    )


@router.post("/answers/{id}/withdraw")
def withdraw(page: AboutOneAnswer, id: str) -> Response:
    try:
        reason = page.form.checked("reason", Reason)
    except Invalid as error:
        return _answer_page(page, id, error)
    page.services.get(Withdrawals).withdraw(page.caller, id, reason)
    return pages.redirect(f"/console/answers/{id}")
