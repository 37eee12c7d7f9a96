"""HL7 v2 over HTTP, and the management of senders, readings and the outbox."""

from functools import partial
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Path, Query, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field, StringConstraints
from starlette.concurrency import run_in_threadpool

from gravida.assessments.withdrawal import Withdrawals
from gravida.auth.roles import Admin, Clinician, api_router, as_client
from gravida.interop.hl7 import (
    acks,
    archive,
    decisions,
    identity,
    outbox,
    restore,
    review,
    sender_settings,
    senders,
)
from gravida.interop.hl7.codebooks import Codebooks
from gravida.interop.hl7.decisions import Decidable
from gravida.interop.hl7.dispatcher import OutboxDispatcher
from gravida.interop.hl7.frames import READ_BYTES
from gravida.interop.hl7.intake import Intake
from gravida.interop.hl7.links import MEDIA_TYPE
from gravida.interop.hl7.mllp import Listener
from gravida.interop.hl7.order_processor import RecordFollower
from gravida.interop.hl7.profile import Code, CodeMapping, Profile
from gravida.interop.hl7.rereading import Reprocessed, read_held_again
from gravida.interop.hl7.review import Reading
from gravida.interop.hl7.senders import Sender
from gravida.interop.hl7.wire import read_file
from gravida.platform.bodies import Body, Name, Reason, read_upload
from gravida.platform.paging import Page, PageQuery
from gravida.platform.problems import validated
from gravida.platform.services import Db, Services, services_of
from gravida.records.keeper import RecordKeeper
from gravida.records.stores import PatientDataStores

router = api_router("HL7 v2")
direct_router = api_router("HL7 v2")
"""Its route reads its own key and query, and is called past FastAPI."""

Paging = Annotated[PageQuery, Query()]
HeaderField = Annotated[str, StringConstraints(max_length=200, pattern=r"^[^\x00-\x1f\x7f|]*$")]

_EXAMPLE = (
    "MSH|^~\\&|LIS|NORTH|GRAVIDA||20260302101500||ORU^R01|1001|T|2.5.1\n"
    "PID|1||40417^^^NORTH^MR||Example^Eve||19940612|F\n"
    "OBR|1||A7001|81324-6^OGTT^LN|||20260302080000\n"
    "OBX|1|NM|49051-6^Gestation^LN||26|wk|||||F\n"
    "OBX|2|NM|14771-0^Fasting glucose^LN||5.3|mmol/L|||||F\n"
)
_HL7: dict[str, Any] = {MEDIA_TYPE: {"schema": {"type": "string"}, "example": _EXAMPLE}}


class Options(BaseModel):
    reply: Literal["ack", "oru"] = "ack"


class NewSender(Body):
    application: HeaderField
    facility: HeaderField = ""
    profile: Profile = Profile()


class NewMapping(CodeMapping):
    code: Code


class Rejection(Body):
    reason: Reason
    expected_status: Decidable | None = Field(
        None, description="The status that you saw. If it has changed since, the answer is 409."
    )


class Gestation(Body):
    gestational_weeks: float | None = Field(
        description="On the day of the test. Null says that she was not pregnant."
    )


class Queued(BaseModel):
    queued: int


def install(app: FastAPI, services: Services) -> None:
    settings, database = services.settings, services.database
    services.add(Codebooks(settings))
    services.get(RecordKeeper).watchers.append(services.add(RecordFollower(services)))
    services.get(Withdrawals).watchers.append(partial(decisions.reject_withdrawn, services))
    intake = services.add(Intake(services))
    app.include_router(direct_router)
    app.include_router(router)
    app.include_router(restore.router)
    services.get(PatientDataStores).extend(archive.STORES)
    # These stop in reverse, so the dispatcher outlasts the listener.
    services.background.append(lambda: OutboxDispatcher(settings, database).running())
    if settings.mllp_port:
        services.background.append(lambda: Listener(settings, intake.receive).running())


@direct_router.post(
    "/hl7",
    response_class=Response,
    responses={200: {"description": "An ACK, even one that rejects, or an ORU.", "content": _HL7}},
    openapi_extra={
        "security": [{"key": []}],
        "parameters": [
            {"in": "query", "name": name, "schema": schema}
            for name, schema in Options.model_json_schema()["properties"].items()
        ],
        "requestBody": {"required": True, "content": {"text/plain": _HL7[MEDIA_TYPE]}},
    },
)
async def receive_hl7(request: Request) -> Response:
    """An ORU, OUL or ADT, or a batch. With `reply=oru`, a reading comes back in place of its ACK.

    The body may also be sent as application/hl7-v2+er7, x-application/hl7-v2+er7 or
    application/hl7-v2.
    """
    caller, services = await as_client(request), services_of(request)
    reply = validated(Options, dict(request.query_params)).reply
    data, _ = await read_upload(request, services.settings.max_body_bytes)
    file = await run_in_threadpool(read_file, data) if len(data) > READ_BYTES else read_file(data)
    receipts = await services.get(Intake).receive(file.messages, caller, reply == "oru")

    def write() -> str:
        # A request always gets an answer, even where MSH-15 and MSH-16 ask for none.
        replies = [one.interpretation or one.wanted() or one.application_ack() for one in receipts]
        return acks.reply_to(file, replies)

    text = await run_in_threadpool(write) if len(data) > READ_BYTES else write()
    return Response(text, media_type=f"{MEDIA_TYPE}; charset=utf-8")


@router.get("/hl7/readings")
def list_readings(caller: Clinician, database: Db, paging: Paging) -> Page[Reading]:
    """Those that await approval: the most urgent first, and of those the oldest."""
    return review.awaiting(database, caller, paging)


@router.get("/hl7/readings/{id}")
def get_reading(caller: Clinician, database: Db, id: str) -> Reading:
    return review.get(database, caller, id)


@router.post("/hl7/readings/{id}/approve")
def approve_reading(caller: Clinician, request: Request, id: str) -> Reading:
    """Sends it as final. 409 if it has been replaced or withdrawn, or part of its order is held."""
    return decisions.approve(services_of(request), caller, id)


@router.post("/hl7/readings/{id}/reject")
def reject_reading(caller: Clinician, request: Request, id: str, body: Rejection) -> Reading:
    """Withdraws it from the destination, her record, monitoring and training."""
    return decisions.reject(services_of(request), caller, id, body.reason, body.expected_status)


@router.post("/hl7/readings/{id}/gestation")
def give_gestation(caller: Clinician, request: Request, id: str, body: Gestation) -> Reading:
    """Adds it to her record, and returns the reading that replaces this one."""
    return decisions.give_gestation(services_of(request), caller, id, body.gestational_weeks)


@router.get("/hl7/senders")
def list_senders(_: Admin, database: Db, paging: Paging) -> Page[Sender]:
    return senders.page(database, paging)


@router.post("/hl7/senders", status_code=201)
def create_sender(caller: Admin, request: Request, body: NewSender) -> Sender:
    """Sets a sender up, by its MSH-3 and MSH-4, before its first message."""
    return sender_settings.create(
        services_of(request), caller, body.application, body.facility, body.profile
    )


@router.get("/hl7/senders/{id}")
def get_sender(_: Admin, database: Db, id: str) -> Sender:
    return senders.get(database, id)


@router.put("/hl7/senders/{id}")
def configure_sender(
    caller: Admin, request: Request, id: str, body: Profile, revision: int | None = None
) -> Sender:
    """Replaces its whole profile. With `revision`, 409 if the profile has changed since then."""
    return sender_settings.change(services_of(request), caller, id, lambda _: body, revision)


@router.post("/hl7/senders/{id}/codes")
def map_code(caller: Admin, request: Request, id: str, body: NewMapping) -> Sender:
    """Maps one code, and leaves the rest of the profile as it is."""
    mapping = CodeMapping(**body.model_dump(exclude={"code"}))
    return sender_settings.map_code(services_of(request), caller, id, body.code, mapping)


@router.get("/hl7/senders/{id}/unmapped")
def list_unmapped_codes(_: Admin, database: Db, id: str, paging: Paging) -> Page[senders.Unmapped]:
    """The codes and units that could not be read, the commonest first."""
    return senders.unmapped(database, id, paging)


@router.get("/hl7/senders/{id}/numbers")
def compare_numbers(_: Admin, request: Request, id: str) -> identity.Numbers:
    return identity.compare_numbers(services_of(request), id)


@router.post("/hl7/senders/{id}/link")
def link_numbers(caller: Admin, request: Request, id: str) -> identity.Numbers:
    """Says that the numbers which it sends with no authority are the site's own."""
    identity.link_numbers(services_of(request), caller, id)
    return identity.compare_numbers(services_of(request), id)


@router.post("/hl7/senders/{id}/reprocess")
async def reprocess_held_messages(caller: Admin, request: Request, id: str) -> Reprocessed:
    """Reads its held messages again, oldest first, under its profile as it now is."""
    return await read_held_again(services_of(request), caller, id)


@router.post("/hl7/senders/{id}/retry")
def retry_outbox(caller: Admin, database: Db, id: str) -> Queued:
    """Tries its destination now, and queues again the messages that it refused."""
    return Queued(queued=outbox.retry(database, caller, id))


class MessageQuery(PageQuery):
    sender_id: Name | None = None
    held: bool | None = None


@router.get("/hl7/messages")
def list_messages(
    caller: Admin, database: Db, query: Annotated[MessageQuery, Query()]
) -> Page[archive.Stored]:
    return archive.page(database, caller, query.sender_id, query.held, query)


@router.get("/hl7/messages/{id}", response_class=PlainTextResponse)
def get_message(caller: Admin, database: Db, id: str) -> str:
    """The message as it arrived, a segment to a line."""
    return archive.text(database, caller, id)


class OutboxQuery(PageQuery):
    sender_id: Name | None = None
    status: outbox.Status | None = None


@router.get("/hl7/outbox")
def list_outbox(
    _: Admin, database: Db, query: Annotated[OutboxQuery, Query()]
) -> Page[outbox.Outgoing]:
    return outbox.page(database, query.sender_id, query.status, query)


@router.post("/hl7/outbox/{id}/set-aside", status_code=204)
def set_message_aside(
    caller: Admin, database: Db, id: Annotated[int, Path(ge=1, lt=2**53)]
) -> None:
    """Lets the queue go on without a message that the destination never answers."""
    outbox.set_aside(database, caller, id)
