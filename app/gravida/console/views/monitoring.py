"""How a version is doing in use."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Response

from gravida.console.visits import AsAdmin
from gravida.database import now
from gravida.monitoring.report import Period, report
from gravida.registry import store
from gravida.registry.shelf import PREGNANT_MODEL
from gravida.web.problems import validated

router = APIRouter()


@router.get("/monitoring")
def monitor(
    visit: AsAdmin, of: str = PREGNANT_MODEL, days: Annotated[int, Query(ge=0, le=36500)] = 30
) -> Response:
    """`of` is `NAME/VERSION`, or a name for its active version. 0 days is all time."""
    name, _, version = of.partition("/")
    since = now() - timedelta(days=days) if days else None
    found = report(
        visit.database, name, validated(Period, {"version": version or None, "since": since})
    )
    with visit.database.read() as connection:
        models = store.models(connection)
        card = store.load(connection, name, found.version).card
    typed = {"of": f"{name}/{found.version}", "days": str(days)}
    return visit.page("monitoring", report=found, models=models, card=card, typed=typed)
