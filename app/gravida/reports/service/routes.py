"""The service report over HTTP."""

from typing import Annotated, Literal

from fastapi import Query, Response

from gravida.auth.roles import Admin, api_router
from gravida.platform.bodies import saved_as
from gravida.platform.services import Db, provided
from gravida.records.keeper import RecordKeeper
from gravida.registry.site import Site
from gravida.reports.service import spreadsheet
from gravida.reports.service.report import Period, ServiceReport, service_report

router = api_router("Reports")

Keeper = Annotated[RecordKeeper, provided(RecordKeeper)]


class ReportQuery(Period):
    format: Literal["json", "xlsx"] = "json"


@router.get(
    "/reports/service",
    response_model=ServiceReport,
    responses={200: {"content": {spreadsheet.MEDIA_TYPE: {}}}},
)
def get_service_report(
    _: Admin, database: Db, keeper: Keeper, query: Annotated[ReportQuery, Query()]
) -> ServiceReport | Response:
    """Who was tested, diagnosed and followed up. By default it covers all time."""
    report = service_report(database, Site(keeper.guideline, keeper.clock), query)
    if query.format == "json":
        return report
    content = spreadsheet.write_spreadsheet(report)
    return Response(content, 200, saved_as(spreadsheet.FILE_NAME), spreadsheet.MEDIA_TYPE)
