"""Monitoring over HTTP."""

from typing import Annotated

from fastapi import Query

from gravida.access.roles import Admin, api_router
from gravida.monitoring.report import Period, Report, report
from gravida.registry.store import ModelName
from gravida.web.bodies import Db

router = api_router("Monitoring")


@router.get("/models/{name}/monitoring")
def monitor_model(
    _: Admin, database: Db, name: ModelName, period: Annotated[Period, Query()]
) -> Report:
    """Volume, missing inputs, drift, and AUC and calibration once outcomes arrive."""
    return report(database, name, period)
