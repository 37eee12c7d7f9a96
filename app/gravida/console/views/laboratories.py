"""Laboratory senders: their settings, unmapped codes, held messages and outbox."""

from typing import Annotated

from fastapi import APIRouter, Path, Response
from starlette.concurrency import run_in_threadpool

from gravida.console import pages
from gravida.console.visits import AsAdmin, Visit
from gravida.errors import GravidaError, Invalid
from gravida.interop.hl7 import archive, outbox, senders
from gravida.interop.hl7.profile import MAPPABLE, Code, CodeMapping, Profile
from gravida.interop.hl7.routes import NewSender
from gravida.interop.hl7.wire import CHARSETS
from gravida.web.bodies import Name
from gravida.web.problems import validated

PAGE = 25
BOXES = ("destination", "usual_load", "pregnant", "guideline", "charset", "patient_authority")
"""The settings that are unset when their box is empty."""
CHOICES = ("acknowledgement", "order_number", "accept_preliminary", "hold_unmapped")

router = APIRouter()


def _back(id: str, done: str) -> Response:
    return pages.redirect(f"/console/laboratories/{id}?done={done}")


def _given(visit: Visit, *names: str) -> dict[str, object]:
    return {
        name: visit.form.checked(name, int if name.endswith("load") else str)
        for name in names
        if name in visit.form.text
    }


@router.get("/laboratories")
def list_senders(visit: AsAdmin, cursor: Name | None = None) -> Response:
    return visit.page("laboratories", senders=senders.page(visit.database, cursor, PAGE))


@router.post("/laboratories")
def add_sender(visit: AsAdmin) -> Response:
    try:
        new = validated(NewSender, visit.form.text)
        made = senders.create(
            visit.database, visit.caller, new.application, new.facility, new.profile
        )
    except GravidaError as error:
        return visit.page("laboratories", error, senders=senders.page(visit.database, None, PAGE))
    return _back(made.id, "saved")


def _sender_page(visit: Visit, id: str, error: GravidaError | None = None) -> Response:
    database = visit.database
    sender = senders.get(database, id)
    saved = {name: _as_text(getattr(sender.profile, name)) for name in (*BOXES, *CHOICES)}
    correcting = "acknowledgement" in visit.form.text
    return visit.page(
        "laboratory",
        error,
        sender=sender,
        unmapped=senders.unmapped(database, id, None, PAGE),
        held=archive.page(database, visit.caller, id, True, None, 5),
        outgoing=outbox.page(database, id, None, None, 10),
        mappable=MAPPABLE,
        charsets=[("", "As each message says"), *zip(CHARSETS, CHARSETS, strict=True)],
        typed=visit.form.text if correcting else saved,
    )


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


@router.get("/laboratories/{id}")
def show_sender(visit: AsAdmin, id: str) -> Response:
    return _sender_page(visit, id)


@router.post("/laboratories/{id}")
def configure(visit: AsAdmin, id: str) -> Response:
    settings = senders.get(visit.database, id).profile.model_dump(exclude={*BOXES, *CHOICES})
    try:
        settings |= _given(visit, *BOXES, *CHOICES)
        senders.configure(visit.database, visit.caller, id, validated(Profile, settings))
    except Invalid as error:
        return _sender_page(visit, id, error)
    return _back(id, "saved")


@router.post("/laboratories/{id}/codes")
def map_code(visit: AsAdmin, id: str) -> Response:
    """Without a field, the code's mapping is removed."""
    try:
        given = _given(visit, "field", "unit", "load")
        mapping = validated(CodeMapping, given) if given else None
        code = visit.form.checked("code", Code)
        senders.map_code(visit.database, visit.caller, id, code, mapping)
    except Invalid as error:
        return _sender_page(visit, id, Invalid(f"The code was not mapped. {error}"))
    return _back(id, "mapped" if mapping else "unmapped")


@router.post("/laboratories/{id}/units")
def spell_unit(visit: AsAdmin, id: str) -> Response:
    """Without a unit, the sender's spelling is forgotten."""
    settings = senders.get(visit.database, id).profile.model_dump()
    try:
        spelling, unit = visit.form.checked("spelling", Name), visit.form.text.get("unit")
        units = settings["units"] | {spelling: unit}
        settings["units"] = {theirs: ours for theirs, ours in units.items() if ours}
        senders.configure(visit.database, visit.caller, id, validated(Profile, settings))
    except Invalid as error:
        return _sender_page(visit, id, Invalid(f"The unit was not mapped. {error}"))
    return _back(id, "saved")


@router.post("/laboratories/{id}/reprocess")
async def reprocess(visit: AsAdmin, id: str) -> Response:
    await run_in_threadpool(senders.get, visit.database, id)
    result = await visit.state.hl7.reprocess(visit.caller, id)
    return _back(id, "still-held" if result.still_held else "reprocessed")


@router.get("/laboratories/{id}/outbox")
def show_outbox(visit: AsAdmin, id: str, cursor: Name | None = None) -> Response:
    sender = senders.get(visit.database, id)
    return visit.page(
        "outbox", sender=sender, outgoing=outbox.page(visit.database, id, None, cursor, PAGE)
    )


@router.post("/laboratories/{id}/retry")
def retry(visit: AsAdmin, id: str) -> Response:
    outbox.retry(visit.database, visit.caller, id)
    return _back(id, "retried")


@router.post("/laboratories/{id}/outbox/{message}/set-aside")
def set_aside(visit: AsAdmin, id: str, message: Annotated[int, Path(ge=1, lt=2**53)]) -> Response:
    outbox.set_aside(visit.database, visit.caller, message)
    return _back(id, "set-aside")
