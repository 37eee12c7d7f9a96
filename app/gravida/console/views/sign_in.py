"""Signing in and out."""

import re
import secrets

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from gravida.access.keys import Role
from gravida.access.roles import identify, require
from gravida.console import pages
from gravida.console.visits import SESSION_COOKIE, AsClinician, read_form, set_cookies, token_for
from gravida.errors import Forbidden, GravidaError, Invalid

SIGN_IN_COOKIE = "gravida_sign_in"
"""Ties the sign-in form to this browser, so that another site cannot sign it in as someone else."""

router = APIRouter()


def _page(request: Request, error: GravidaError | None = None) -> Response:
    secret = request.cookies.get(SIGN_IN_COOKIE) or secrets.token_urlsafe(32)
    page = pages.render(request, "sign_in", error, token=token_for(secret))
    return set_cookies(request, page, {SIGN_IN_COOKIE: secret})


@router.get("/sign-in")
def sign_in_form(request: Request) -> Response:
    return _page(request)


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    try:
        form = await read_form(request, request.cookies.get(SIGN_IN_COOKIE))
        caller = await identify(request, form.text.get("key", ""))
        if caller is None:
            raise Invalid("This key is not known, or has been revoked.", field="key")
        await require(request, caller, Role.CLINICIAN)
    except (Invalid, Forbidden) as error:
        return await run_in_threadpool(_page, request, error)
    secret = await run_in_threadpool(request.app.state.sessions.start, caller)
    wanted = request.query_params.get("next", "")
    onward = pages.redirect(wanted if re.fullmatch(r"/console(/\w[\w.-]*)+", wanted) else "/")
    return set_cookies(request, onward, {SESSION_COOKIE: secret})


@router.post("/sign-out")
def sign_out(visit: AsClinician) -> Response:
    visit.state.sessions.end(visit.caller, visit.request.cookies[SESSION_COOKIE])
    onward = pages.redirect("/console/sign-in?done=signed-out")
    return set_cookies(visit.request, onward, {SESSION_COOKIE: ""}, seconds=0)
