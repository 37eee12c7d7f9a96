"""Asking for answers over HTTP."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import orjson
from fastapi import Depends, Request, Response
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool

from gravida.access.keys import Caller, Role
from gravida.access.roles import api_router, as_client, require
from gravida.clinical.answer import Answer
from gravida.clinical.assess import Models
from gravida.clinical.guidelines import GUIDELINES, Guideline
from gravida.clinical.patient import Patient, parse_patient
from gravida.errors import GravidaError, Invalid, TooLarge
from gravida.predictions.entries import Entry, Origin
from gravida.predictions.predictor import Predictor
from gravida.predictions.retries import Retry
from gravida.predictions.schema import EXAMPLES
from gravida.registry.store import ModelName, VersionNumber
from gravida.web.bodies import Body, allow_body, parse_json
from gravida.web.problems import Problem, explain_invalid, problem

JSON = "application/json"

router = api_router("Assessment")


async def _predictor(request: Request) -> Predictor:
    predictor: Predictor = request.app.state.predictor
    return predictor


Answering = Annotated[Predictor, Depends(_predictor)]


class Options(Body):
    guideline: str | None = None
    model: ModelName | None = None
    version: VersionNumber | None = None


class Asking(NamedTuple):
    """Who asks, and what is to answer."""

    origin: Origin
    guideline: Guideline | None = None
    models: Models | None = None


class RowError(BaseModel):
    error: Problem


class Results(BaseModel):
    results: list[Answer | RowError]


async def _asking(request: Request, caller: Caller, source: str, query: dict[str, str]) -> Asking:
    if not query:
        return Asking(Origin(caller, source))
    try:
        options = Options.model_validate(query)
    except ValidationError as error:
        raise explain_invalid(error.errors()[0]) from None
    predictor: Predictor = request.app.state.predictor
    guideline = predictor.guideline(options.guideline)
    if options.model is None and options.version is None:
        return Asking(Origin(caller, source), guideline)
    choice = await run_in_threadpool(predictor.shelf.choose, options.model, options.version)
    if choice.candidate:
        await require(request, caller, Role.ADMIN)
    return Asking(Origin(caller, source, live=not choice.candidate), guideline, choice.models)


async def _answer(
    request: Request, asking: Asking, patients: list[Patient], body: bytes
) -> list[Entry]:
    retry = None
    if key := request.headers.get("idempotency-key"):
        sent = request.scope["raw_path"] + request.scope["query_string"] + b"\n" + body
        retry = Retry.of(asking.origin.caller.id, key, sent)
    predictor: Predictor = request.app.state.predictor
    return await predictor.answer(patients, *asking, retry)


def _documented(content: dict[str, Any]) -> dict[str, Any]:
    """These routes read their own key, query and body, which is several times faster."""

    def parameter(place: str, name: str, description: str, **schema: Any) -> dict[str, Any]:
        return {"in": place, "name": name, "description": description, "schema": schema}

    return {
        "security": [{"key": []}],
        "parameters": [
            parameter("query", "guideline", "The site's own if left out.", enum=list(GUIDELINES)),
            parameter("query", "model", "Left out: gdm if pregnant, else diabetes.", type="string"),
            parameter("query", "version", "One never promoted needs admin.", type="integer"),
            parameter("header", "Idempotency-Key", "A retry is logged once.", type="string"),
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
    query = dict(request.query_params) if request.scope["query_string"] else {}
    asking = await _asking(request, caller, "rest", query)
    body = await request.body()
    [entry] = await _answer(request, asking, [parse_patient(parse_json(body))], body)
    return Response(entry.json, media_type=JSON)


@router.post(
    "/predict/batch",
    response_model=Results,
    openapi_extra=_documented(
        {JSON: {"schema": {"type": "array", "items": _PATIENT}, "example": list(EXAMPLES.values())}}
    ),
)
async def predict_batch(request: Request) -> Response:
    """Assess a list of patients. Results keep their order, and a bad row spoils no other."""
    caller = await as_client(request)
    asking = await _asking(request, caller, "batch", dict(request.query_params))
    settings = request.app.state.settings
    allow_body(request, settings.max_body_bytes)
    body = await request.body()
    rows = await run_in_threadpool(_parse_list, body, settings.max_batch_rows)
    entries = await _answer(request, asking, [r for r in rows if isinstance(r, Patient)], body)
    return Response(b'{"results":[%b]}' % _in_order(rows, entries), media_type=JSON)


def _parse_list(body: bytes, max_rows: int) -> list[Patient | GravidaError]:
    given = parse_json(body)
    if not isinstance(given, list):
        raise Invalid("The body must be a JSON list of patients, or a table file.")
    if len(given) > max_rows:
        raise TooLarge(f"A batch holds at most {max_rows:,} patients: split this one.")
    rows: list[Patient | GravidaError] = []
    for one in given:
        try:
            rows.append(parse_patient(one))
        except Invalid as error:
            rows.append(error)
    return rows


def _in_order(rows: Sequence[Patient | GravidaError], entries: list[Entry]) -> bytes:
    answers = iter(entries)
    return b",".join(
        next(answers).json if isinstance(row, Patient) else orjson.dumps({"error": problem(row)})
        for row in rows
    )
