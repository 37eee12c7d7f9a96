"""FHIR R4 over HTTP."""

from collections.abc import Callable
from datetime import date
from typing import Any, TypeVar

import sqlalchemy as sa
from fastapi import APIRouter, FastAPI, Request, Response
from starlette.concurrency import run_in_threadpool

from gravida.assessments.cases import Case
from gravida.assessments.entries import Entry, Origin
from gravida.assessments.service import AssessmentService
from gravida.auth.roles import Client
from gravida.clinical.guidelines import GUIDELINES, Guideline
from gravida.interop.fhir import capability, reply, tasks
from gravida.interop.fhir import elements as e
from gravida.interop.fhir.capability import MEDIA_TYPE
from gravida.interop.fhir.chart import RESULTS_PARTIAL, Chart
from gravida.interop.fhir.elements import Json
from gravida.platform.bodies import allow_body, json_reply, parse_json
from gravida.platform.errors import GravidaError, Invalid, Malformed
from gravida.platform.problems import validated
from gravida.platform.services import Services, services_of
from gravida.records.task_list import TaskView

T = TypeVar("T")

LARGE_BYTES = 200_000
"""A body larger than this is read on a thread, off the event loop."""

_OPTIONS = ("as-of", "guideline", "record")
_RESOURCE = {"type": "object", "required": ["resourceType"]}
_CONTENT = {MEDIA_TYPE: {"schema": _RESOURCE}}
_EXAMPLE = {
    "resourceType": "Bundle",
    "type": "collection",
    "entry": [
        {"resource": {"resourceType": "Patient", "id": "ana", "birthDate": "1993-04-17"}},
    ],
}


class FhirResponse(Response):
    media_type = MEDIA_TYPE


router = APIRouter(
    prefix="/fhir",
    tags=["FHIR R4"],
    default_response_class=FhirResponse,
    responses={
        200: {"content": _CONTENT},
        "4XX": {"description": "An OperationOutcome that names the cause.", "content": _CONTENT},
        503: {"description": "Try again after `Retry-After` seconds.", "content": _CONTENT},
    },
)


def install(app: FastAPI, services: Services) -> None:
    services.error_renderers.append(_as_outcome)
    app.include_router(router)


def _as_outcome(request: Request, error: GravidaError) -> Response | None:
    if not f"{request.scope['path']}/".startswith("/fhir/"):
        return None
    return json_reply(reply.refusal(error), error.status, MEDIA_TYPE)


async def with_body(request: Request, read: Callable[[Any], T]) -> T:
    """What `read` makes of a JSON body that may hold a whole record."""
    allow_body(request, services_of(request).settings.max_body_bytes)
    body = await request.body()
    if len(body) > LARGE_BYTES:
        return await run_in_threadpool(lambda: read(parse_json(body)))
    return read(parse_json(body))


def _base(request: Request) -> str:
    return f"{services_of(request).settings.public_url or str(request.base_url).rstrip('/')}/fhir"


@router.get("/metadata")
async def fhir_metadata(request: Request) -> Response:
    """The CapabilityStatement. It needs no key."""
    return json_reply(capability.capability_statement(_base(request)), media_type=MEDIA_TYPE)


@router.get(capability.DEFINITION_PATH)
async def fhir_operation_definition(request: Request, _: Client) -> Response:
    """The definition of $assess."""
    return json_reply(capability.operation_definition(_base(request)), media_type=MEDIA_TYPE)


@router.post(
    "/RiskAssessment/$assess",
    openapi_extra={
        "parameters": [
            {"in": "query", "name": "as-of", "schema": {"type": "string", "format": "date"}},
            {"in": "query", "name": "guideline", "schema": {"enum": list(GUIDELINES)}},
            {"in": "query", "name": "record", "schema": {"type": "boolean"}},
        ],
        "requestBody": {
            "required": True,
            "content": {MEDIA_TYPE: {"schema": _RESOURCE, "example": _EXAMPLE}},
        },
    },
)
async def fhir_assess(request: Request, caller: Client) -> Response:
    """Assess one patient's Bundle. The reply is a Bundle, with the finding and the risk."""
    assessments = services_of(request).get(AssessmentService)
    if "xml" in request.headers.get("content-type", ""):
        raise Malformed(f"XML is not read: send the Bundle as {MEDIA_TYPE}.")

    def read(body: Any) -> tuple[Case, Origin, Guideline, str | None]:
        chart = Chart(services_of(request).settings.diagnosis_codes)
        options = _unwrap(body, dict(request.query_params), chart)
        guideline = assessments.guideline(options.get("guideline"))
        origin = Origin(caller, "fhir", record=_uses_record(options))
        id, subject = chart.identify()
        case = chart.to_case(id, origin, services_of(request), _as_of(options))
        if chart.lacks_a_page:
            text = "The Bundle has a next page that was not sent, so results may be missing."
            case = case._replace(notices=[*case.notices, {"code": RESULTS_PARTIAL, "text": text}])
        return case, origin, guideline, subject

    case, origin, guideline, subject = await with_body(request, read)
    models = assessments.loaded_models.usual.models
    due: list[TaskView] = []

    def read_tasks(connection: sa.Connection, entry: Entry) -> None:
        due[:] = tasks.due_for(connection, entry.answer, assessments.clock.today())

    # Tasks are today's, so an answer as of another day has none.
    has_tasks = origin.uses_record and origin.reads_whole_record and case.as_of is None
    entry = await assessments.answer_chart(
        case, origin, guideline, read_tasks if has_tasks else None
    )
    patient = entry.patient
    assert patient
    version = models.pregnant if patient.values.get("pregnant") else models.other
    future = version is not None and version.model.document.meaning.future
    bundle = reply.bundle(entry.answer, patient.provenance or {}, subject, future, due)
    return json_reply(bundle, media_type=MEDIA_TYPE)


def _unwrap(body: Any, options: dict[str, str], chart: Chart) -> dict[str, str]:
    """Fill `chart` from a Bundle or from Parameters, and return the options with theirs."""
    bundles: list[Json] = [body] if isinstance(body, dict) else []
    if bundles and body.get("resourceType") == "Parameters":
        parameters = e.parts(body, "parameter")
        bundles = [e.part(one, "resource") for one in parameters if "resource" in one]
        options = options | {
            str(one.get("name")): str(value)
            for one in parameters
            for name, value in one.items()
            if name.startswith("value")
        }
    if not bundles or any(one.get("resourceType") != "Bundle" for one in bundles):
        raise Invalid("The body must be a Bundle, or Parameters that hold one.")
    # Names that begin with an underscore, such as _format, are for every FHIR server.
    if any(name not in _OPTIONS and not name.startswith("_") for name in options):
        raise Invalid("A parameter is not known: $assess takes record, as-of and guideline.")
    for bundle in bundles:
        chart.add(bundle)
    return options


def _uses_record(options: dict[str, str]) -> bool:
    return validated(bool, options.get("record", True), "record")


def _as_of(options: dict[str, str]) -> date | None:
    if (written := options.get("as-of")) is None:
        return None
    if e.is_partial(written) or (day := e.day(written)) is None:
        raise Invalid("as-of must be a date, such as 2026-03-01.", field="as-of")
    return day
