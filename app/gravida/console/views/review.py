"""Laboratory readings that wait for a clinician."""

from fastapi import APIRouter, Response

from gravida.console import pages
from gravida.console.visits import AsClinician, Visit
from gravida.errors import Conflict, GravidaError, Invalid
from gravida.interop.hl7 import readings
from gravida.web.bodies import Name, Reason

PAGE = 20

router = APIRouter()


def _queue(visit: Visit, cursor: str | None = None, error: GravidaError | None = None) -> Response:
    queue = readings.awaiting(visit.database, visit.caller, cursor, PAGE)
    return visit.page("review", error, queue=queue, typed={})


@router.get("/review")
def awaiting(visit: AsClinician, cursor: Name | None = None) -> Response:
    return _queue(visit, cursor)


@router.post("/review/{id}/approve")
def approve(visit: AsClinician, id: str) -> Response:
    try:
        readings.approve(visit.database, visit.caller, id)
    except Conflict as error:
        return _queue(visit, error=error)
    return pages.redirect("/console/review?done=approved")


@router.post("/review/{id}/reject")
def reject(visit: AsClinician, id: str) -> Response:
    try:
        readings.reject(visit.database, visit.caller, id, visit.form.checked("reason", Reason))
    except (Conflict, Invalid) as error:
        return _queue(visit, error=Conflict(f"Nothing was rejected. {error}"))
    return pages.redirect("/console/review?done=rejected")
