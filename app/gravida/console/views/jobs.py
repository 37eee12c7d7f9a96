"""Training jobs."""

from fastapi import APIRouter, Response

from gravida.console import pages
from gravida.console.visits import AsAdmin
from gravida.training import jobs

router = APIRouter()


@router.get("/jobs")
def list_jobs(visit: AsAdmin) -> Response:
    with visit.database.read() as connection:
        return visit.page("jobs", jobs=jobs.recent(connection))


@router.get("/jobs/{id}")
def watch(visit: AsAdmin, id: str) -> Response:
    with visit.database.read() as connection:
        return visit.page("job", job=jobs.get(connection, id))


@router.post("/jobs/{id}/cancel")
def cancel(visit: AsAdmin, id: str) -> Response:
    with visit.database.write() as connection:
        job = jobs.cancel(connection, visit.caller, id)
    return pages.redirect(f"/console/jobs/{job.id}")
