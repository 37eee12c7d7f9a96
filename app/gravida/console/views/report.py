"""The service report, to read, print or download."""

from typing import Literal

from fastapi import APIRouter, Response

from gravida.console.page_request import AsAdmin, PageRequest
from gravida.platform.bodies import saved_as
from gravida.platform.errors import Invalid
from gravida.platform.problems import validated
from gravida.registry.site import Site
from gravida.reports.service import spreadsheet
from gravida.reports.service.measures import DIMENSIONS, Dimension
from gravida.reports.service.report import Period, ServiceReport, service_report

router = APIRouter()


def _report(page: PageRequest, since: str, until: str) -> ServiceReport:
    period = validated(Period, {"since": since, "until": until})
    site = Site.of(page.services.settings, page.services.clock)
    return service_report(page.database, site, period)


@router.get("/report")
def show(
    page: AsAdmin, since: str = "", until: str = "", by: Dimension | Literal["all"] = "quarter"
) -> Response:
    found, error = None, None
    try:
        found = _report(page, since, until)
    except Invalid:
        error = Invalid("Give two dates, the earlier one first, or leave a box empty.")
    return page.render(
        "report",
        error,
        report=found,
        dimensions=DIMENSIONS,
        guideline=page.services.settings.guideline,
        typed={"since": since, "until": until, "by": by},
    )


@router.get("/report/spreadsheet")
def download(page: AsAdmin, since: str = "", until: str = "") -> Response:
    content = spreadsheet.write_spreadsheet(_report(page, since, until))
    return Response(content, 200, saved_as(spreadsheet.FILE_NAME), spreadsheet.MEDIA_TYPE)
