"""Asking for answers over HTTP."""

from typing import Any, NamedTuple

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from gravida.assessments import batch, uploads
from gravida.assessments.batch_rows import ListRows, Rows, TableRows
from gravida.assessments.entries import Origin
from gravida.assessments.idempotency import IdempotencyKey
from gravida.assessments.schema import EXAMPLES
from gravida.assessments.service import AssessmentService
from gravida.auth.principal import Principal, Role
from gravida.auth.roles import api_router, as_client, require
from gravida.clinical.answer import Answer
from gravida.clinical.assess import Models
from gravida.clinical.guidelines import GUIDELINES, Guideline
from gravida.clinical.patient import parse_patient
from gravida.platform.bodies import Body, parse_json, read_body
from gravida.platform.problems import validated
from gravida.platform.services import header, services_of
from gravida.scoring.names import ModelName, VersionNumber
from gravida.tabular.mapping import OPTIONS

JSON = "application/json"
CSV = "text/csv"

_RECORD = "Whether to read and add to her record. Left out: yes, but not for a table file."

router = api_router("Assessment")


class Options(Body):
    guideline: str | None = None
    model: ModelName | None = None
    version: VersionNumber | None = None
    record: bool | None = None


class Asking(NamedTuple):
    """Who asks, and what is to answer."""

    origin: Origin
    guideline: Guideline | None = None
    models: Models | None = None


async def _asking(
    request: Request, caller: Principal, source: str, query: dict[str, str]
) -> Asking:
    options = validated(Options, query)
    assessments = services_of(request).get(AssessmentService)
    guideline = assessments.guideline(options.guideline)
    origin = Origin(caller, source, record=options.record is not False)
    if options.model is None and options.version is None:
        return Asking(origin, guideline)
    choice = await run_in_threadpool(
        assessments.loaded_models.choose, options.model, options.version
    )
    if choice.candidate:
        await require(request, caller, Role.ADMIN)
    return Asking(origin._replace(live=not choice.candidate), guideline, choice.models)


def _retry(request: Request, caller: Principal, *sent: bytes) -> IdempotencyKey | None:
    if not (key := header(request, b"idempotency-key")):
        return None
    address = request.scope["raw_path"] + request.scope["query_string"]
    return IdempotencyKey.of(caller.id, key, b"".join((address, b"\n", *sent)))


def _documented(content: dict[str, Any], *more: dict[str, Any]) -> dict[str, Any]:
    """These routes read their own key, query and body, which is several times faster."""

    def parameter(place: str, name: str, description: str, **schema: Any) -> dict[str, Any]:
        return {"in": place, "name": name, "description": description, "schema": schema}

    return {
        "security": [{"key": []}],
        "parameters": [
            parameter("query", "guideline", "The site's own if left out.", enum=list(GUIDELINES)),
            parameter("query", "model", "Left out: gdm if pregnant, else diabetes.", type="string"),
            parameter("query", "version", "One never promoted needs admin.", type="integer"),
            parameter("query", "record", _RECORD, type="boolean"),
            parameter("header", "Idempotency-Key", "A retry is logged once.", type="string"),
            *more,
        ],
        "requestBody": {"required": True, "content": content},
    }


_PATIENT = {"$ref": "#/components/schemas/Patient"}
_EXAMPLES = {title: {"value": patient} for title, patient in EXAMPLES.items()}


@router.post(
    "/predict",
    response_model=Answer,
    openapi_extra=_documented({JSON: {"schema": _PATIENT, "examples": _EXAMPLES}}),
)
async def predict(request: Request) -> Response:
    """Assess one patient. The answer is in the log before it is sent."""
    caller = await as_client(request)
    services = services_of(request)
    asking = Asking(Origin(caller, "rest"))
    if request.scope["query_string"]:
        asking = await _asking(request, caller, "rest", dict(request.query_params))
    body = await read_body(request)
    patient = parse_patient(parse_json(body), services.clock.today(), services.clock.zone)
    assessments = services.get(AssessmentService)
    [entry] = await assessments.answer([patient], *asking, _retry(request, caller, body))
    return Response(entry.json, media_type=JSON)


_LIST = {"schema": {"type": "array", "items": _PATIENT}, "example": list(EXAMPLES.values())}


@router.post(
    "/predict/batch",
    response_model=batch.Results,
    responses={200: {"content": {CSV: {}}}},
    openapi_extra=_documented({JSON: _LIST} | uploads.CONTENT, *uploads.PARAMETERS),
)
async def predict_batch(request: Request) -> Response:
    """Assess a JSON list of patients, or a table file. A bad row spoils no other.

    For a table, `Accept: text/csv` gives its own columns followed by the results.
    """
    caller = await as_client(request)
    services = services_of(request)
    settings, assessments = services.settings, services.get(AssessmentService)
    query = {name: text for name, text in request.query_params.items() if name not in OPTIONS}
    origin, guideline, models = await _asking(request, caller, "batch", query)
    data, _, mapping = await uploads.read_table(request, settings.max_body_bytes)
    retry = _retry(request, caller, mapping.model_dump_json().encode(), data)
    models, limit = models or assessments.loaded_models.usual.models, settings.max_batch_rows
    async with assessments.batch_turns:
        rows: Rows
        if _is_json_list(request, data):
            rows = await run_in_threadpool(ListRows, data, mapping, limit, services.clock)
        else:
            if "record" not in query:  # Its ID column may just count rows.
                origin = origin._replace(record=False)
            rows = await run_in_threadpool(TableRows, data, mapping, models, limit, services.clock)
        guideline = guideline or assessments.guideline()
        done = await batch.answer_batch(assessments, rows, origin, guideline, models, retry)
        if (table := done.table) and CSV in request.headers.get("accept", ""):
            from gravida.tabular.output import to_csv

            text = await run_in_threadpool(lambda: to_csv(table, done.results()))
            return Response(text, media_type=CSV)
        return Response(done.as_json(), media_type=JSON)


def _is_json_list(request: Request, data: bytes) -> bool:
    """curl calls any body a form unless it is told otherwise, so that says nothing."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    untyped = media_type in ("", "application/x-www-form-urlencoded")
    return media_type == JSON or (untyped and data[:1000].lstrip().startswith(b"["))
