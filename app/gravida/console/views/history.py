"""Logged answers: finding them, reading one, and the women whose test is overdue."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from gravida.console import pages
from gravida.console.visits import AsClinician
from gravida.errors import Invalid
from gravida.predictions import follow_up, log
from gravida.web.bodies import Name

PAGE = 25

router = APIRouter()


@router.get("/history")
def history(visit: AsClinician, of: Name | None = None, cursor: Name | None = None) -> Response:
    """`of` is the id of any one of a patient's answers: her own id stays out of the URL."""
    patient = log.get(visit.database, visit.caller, of)["patient_id"] if of else None
    wanted = log.Filter(patient_id=patient)
    answers, older = log.page(visit.database, visit.caller, wanted, cursor, PAGE)
    typed = {"patient_id": patient} if patient else {}
    return visit.page("history", answers=answers, older=older, typed=typed)


@router.post("/history")
def search(visit: AsClinician) -> Response:
    try:
        wanted = log.Filter(patient_id=visit.form.checked("patient_id", Name))
    except Invalid as error:
        return visit.page("history", error, answers=[], older=None)
    answers, _ = log.page(visit.database, visit.caller, wanted, None, 1)
    if not answers:
        return visit.page("history", answers=[], older=None)
    return pages.redirect(f"/console/history?of={answers[0]['id']}")


@router.get("/answers/{id}")
def answer(visit: AsClinician, id: str) -> Response:
    return visit.page("answer", answer=log.get(visit.database, visit.caller, id))


@router.post("/answers/{id}/outcome")
def record_outcome(visit: AsClinician, id: str) -> Response:
    outcome = visit.form.checked("outcome", Literal["yes", "no"]) == "yes"
    with visit.database.write() as connection:
        if failed := log.record_outcomes(connection, visit.caller, {id: outcome}):
            raise failed[id]
    return pages.redirect(f"/console/answers/{id}?done=outcome")


@router.get("/follow-up")
def overdue(visit: AsClinician, query: Annotated[follow_up.Search, Query()]) -> Response:
    found = follow_up.overdue(visit.database, visit.caller, query)
    return visit.page("follow_up", found=found, query=query, typed={"days": str(query.days)})
