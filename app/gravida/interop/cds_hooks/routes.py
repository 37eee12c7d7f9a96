"""CDS Hooks 2.0 over HTTP."""

from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import Depends, FastAPI, Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from gravida.assessments.cases import Case
from gravida.assessments.entries import Entry, Origin
from gravida.assessments.service import AssessmentService
from gravida.auth.principal import Principal, Role
from gravida.auth.roles import Clinician, Needs, api_router, bearer_token
from gravida.clinical.answer import Answer
from gravida.clinical.gathering import death_in
from gravida.interop.cds_hooks import prefetch, store, wire
from gravida.interop.cds_hooks.cards import make_card, with_tasks
from gravida.interop.fhir.routes import with_body
from gravida.interop.fhir.tasks import due_for
from gravida.interop.smart.links import card_links
from gravida.platform.bodies import json_reply, parse_json
from gravida.platform.errors import Invalid, Malformed
from gravida.platform.outbound import Outbound
from gravida.platform.paging import PageQuery
from gravida.platform.services import Db, Services, services_of
from gravida.records import store as records

ROOT = "/cds-services"
SERVICE = {
    "hook": "patient-view",
    "id": "diabetes-risk",
    "title": "Gravida: diabetes and gestational diabetes",
    "description": "Reads a woman's glucose results under the site's guideline, estimates her "
    "risk, and says what to do next. There is no card when her care is routine.",
    "prefetch": {key: query.template for key, query in prefetch.QUERIES.items()},
    "usageRequirements": "Needs the prefetch keys patient and observations, unless the site has "
    "let Gravida read from the FHIR server.",
}
PATH = f"{ROOT}/{SERVICE['id']}"

router = api_router("CDS Hooks")


def install(app: FastAPI, services: Services) -> None:
    settings, outbound = services.settings, services.get(Outbound)
    if settings.cds_clients:
        from gravida.interop.cds_hooks.trust import Trust  # Loads a large cryptography library.

        services.add(Trust(settings, services.database, outbound))
    if settings.cds_origins:
        app.add_middleware(_Cors, origins=settings.cds_origins)
    app.include_router(router)


class _Cors:
    """Lets the listed web pages call CDS Hooks, and nothing else."""

    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        self._app = app
        self._open = CORSMiddleware(app, origins, ("GET", "POST"), ("Authorization",))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._open if scope.get("path", "").startswith(ROOT) else self._app
        await app(scope, receive, send)


class _KeyOrJwt(Needs):
    async def __call__(self, request: Request) -> Principal:  # type: ignore[override]
        services, token = services_of(request), bearer_token(request) or ""
        if services.settings.cds_clients and token.count(".") == 2:
            from gravida.interop.cds_hooks.trust import Trust

            trust = services.get(Trust)
            if not services.settings.oidc_audience or trust.knows_issuer_of(token):
                return await trust.caller(token, request.scope["route"].path)
        return await super().__call__(request)


Ehr = Annotated[Principal, Depends(_KeyOrJwt(Role.CLIENT))]


def _takes(example: dict[str, Any]) -> dict[str, Any]:
    schema = {"type": "object", "required": [name for name in example if name != "prefetch"]}
    content = {"application/json": {"schema": schema, "example": example}}
    return {"requestBody": {"required": True, "content": content}}


_CALL = {
    "hook": "patient-view",
    "hookInstance": "7f0f3b52-6f0e-4b0c-9d0a-1d2f5c8e4a11",
    "context": {"userId": "Practitioner/lee", "patientId": "ana"},
    "prefetch": {
        "patient": {"resourceType": "Patient", "id": "ana", "birthDate": "1993-04-17"},
        "observations": None,
    },
}
_ITEM = {
    "card": "the card's uuid",
    "outcome": "accepted",
    "outcomeTimestamp": "2026-03-01T09:00:00Z",
}


@router.get(ROOT, response_model=dict[str, list[dict[str, Any]]])
async def cds_discovery(_: Ehr) -> Response:
    """The service, with its prefetch templates. A trusted EHR's JWT may stand for the key."""
    return json_reply({"services": [SERVICE]})


@router.post(PATH, response_model=dict[str, list[dict[str, Any]]], openapi_extra=_takes(_CALL))
async def cds_call(request: Request, caller: Ehr) -> Response:
    """A card about the patient whose chart is open, or none. The answer is logged either way."""
    services = services_of(request)
    settings, assessments = services.settings, services.get(AssessmentService)

    def read(body: object) -> tuple[wire.Call, prefetch.Gathered]:
        call = wire.parse(wire.Call, body)
        gathered = prefetch.from_prefetch(call, settings.diagnosis_codes)
        gathered.record.identify(call.context.patient_id)
        return call, gathered

    def as_case() -> Case:
        id = call.context.patient_id
        if gathered.bytes_fetched:
            gathered.record.identify(id)
        case = gathered.record.to_case(id, origin, services)
        return case._replace(notices=[*case.notices, *gathered.notices()])

    origin = Origin(caller, "cds-hooks")
    try:
        call, gathered = await with_body(request, read)
        limit = settings.max_body_bytes
        await prefetch.complete(gathered, call, settings, services.get(Outbound), limit)
        case = await run_in_threadpool(as_case) if gathered.record.is_large else as_case()
    except Invalid as error:
        raise Malformed(str(error), field=error.field) from None
    cards: list[dict[str, Any]] = []

    def show(connection: sa.Connection, entry: Entry) -> None:
        assert entry.patient
        if settings.silent or gathered.record.has_died:
            return
        due = due_for(connection, entry.answer, services.clock.today())
        card = with_tasks(make_card(entry.answer, entry.patient), entry.answer, due)
        if card and not gathered.record.is_said_to_live and _has_died(connection, entry.answer):
            return
        shown = card and store.show(connection, card, caller, call)
        cards[:] = [card.json | card_links(request, call.fhir_server)] if card and shown else []

    await assessments.answer_chart(case, origin, also_write=show)
    return json_reply({"cards": cards})


def _has_died(connection: sa.Connection, answer: Answer) -> bool:
    """By her record, which an answer names only to a caller who may read all of it."""
    if not (id := answer["record_id"]):
        return False
    return bool(death_in(one.submission for one in records.get(connection, id).accepted))


@router.post(f"{PATH}/feedback", openapi_extra=_takes({"feedback": [_ITEM]}))
async def cds_feedback(request: Request, caller: Ehr, database: Db) -> store.FeedbackCounts:
    """What users did with cards. An item may be sent more than once."""
    items = wire.parse(wire.Feedback, parse_json(await request.body())).feedback
    return await database.write_soon(lambda connection: store.record(connection, caller, items))


@router.get(f"{PATH}/feedback")
async def list_cds_feedback(
    caller: Clinician,
    database: Db,
    before: Annotated[int | None, Query(ge=1, le=2**53)] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> list[store.StoredFeedback]:
    """The newest feedback first. For the next page, give the last `id` as `before`."""
    paging = PageQuery(cursor=str(before) if before else None, limit=limit)
    return await database.write_soon(lambda c: store.newest(c, caller, paging))
