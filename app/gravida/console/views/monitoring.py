"""How a version is doing in use."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Response

from gravida.clinical.outcome_rules import site_guideline
from gravida.console import pages
from gravida.console.page_request import AsAdmin
from gravida.platform.problems import validated
from gravida.registry import store
from gravida.registry.loaded import PREGNANT_MODEL
from gravida.registry.training import jobs
from gravida.reports.monitoring.report import Period, miscalibration, report

router = APIRouter()


@router.get("/monitoring")
def monitor(
    page: AsAdmin, of: str = PREGNANT_MODEL, days: Annotated[int, Query(ge=0, le=36500)] = 30
) -> Response:
    """`of` is `NAME/VERSION`, or a name for its active version. 0 days is all time."""
    name, _, version = of.partition("/")
    clock = page.services.clock
    since = clock.now() - timedelta(days=days) if days else None
    guideline = site_guideline(page.services.settings)
    period = validated(Period, {"version": version or None, "since": since})
    found = report(page.database, clock, guideline, name, period)
    with page.database.read() as connection:
        models = store.models(connection)
        card = store.load_for(connection, name, found.version, guideline).card
        is_active = store.active_version(connection, name) == found.version
    off = None
    if is_active and since:
        off = miscalibration(page.database, clock, guideline, name, found.version)
    elif is_active and found.recalibration_advised:
        off = found.performance
    typed = {"of": f"{name}/{found.version}", "days": str(days)}
    return page.render("monitoring", report=found, models=models, card=card, off=off, typed=typed)


@router.post("/monitoring/recalibrate")
def recalibrate(page: AsAdmin) -> Response:
    """It makes a candidate, which gives no answer until a person promotes it."""
    asked = {"model": page.form.checked("model", str), "from_outcomes": True, "recalibrate": True}
    job = jobs.submit(page.database, page.caller, validated(jobs.TrainRequest, asked))
    return pages.redirect(f"/console/jobs/{job.id}")
