"""Keys and the audit trail."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from gravida.access import keys
from gravida.audit import trail
from gravida.console import pages
from gravida.console.visits import AsAdmin, Visit
from gravida.errors import Invalid
from gravida.web.bodies import Name

PAGE = 50

router = APIRouter()


def _keys_page(visit: Visit, error: Invalid | None = None, **context: Any) -> Response:
    with visit.database.read() as connection:
        return visit.page("keys", error, keys=keys.every(connection), **context)


@router.get("/keys")
def list_keys(visit: AsAdmin) -> Response:
    return _keys_page(visit, typed={"role": keys.Role.CLINICIAN})


@router.post("/keys")
def create_key(visit: AsAdmin) -> Response:
    try:
        name, role = visit.form.checked("name", Name), visit.form.checked("role", keys.Role)
        with visit.database.write() as connection:
            made = keys.create(connection, visit.caller, name, role)
    except Invalid as error:
        return _keys_page(visit, error)
    return _keys_page(visit, made=made, typed={"role": role})


@router.post("/keys/{id}/revoke")
def revoke_key(visit: AsAdmin, id: str) -> Response:
    with visit.database.write() as connection:
        keys.revoke(connection, visit.caller, id)
    visit.state.keyring.refresh()
    return pages.redirect("/console/keys?done=revoked")


@router.get("/audit")
def audit_trail(
    visit: AsAdmin, action: str = "", cursor: Annotated[int | None, Query(ge=0, lt=2**53)] = None
) -> Response:
    with visit.database.read() as connection:
        events = trail.events(connection, action.strip(), cursor, PAGE + 1)
    older = events[PAGE - 1].id if len(events) > PAGE else None
    return visit.page("audit", events=events[:PAGE], older=older, typed={"action": action})
