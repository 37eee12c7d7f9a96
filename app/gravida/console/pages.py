"""Making responses. Jinja is loaded by the first page that is asked for, not at start-up."""

from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from gravida.platform.errors import GravidaError
from gravida.platform.services import services_of

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors "
)
HEADERS = {
    "Content-Security-Policy": _POLICY + "'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


def allow_framing(request: Request, ehr_name: str | None = None) -> None:
    """Let one EHR frame this request's page. With no name, any that is listed may."""
    ehrs = services_of(request).settings.smart_ehrs
    request.state.framed_by = [
        origin for ehr in ehrs if ehr_name in (None, ehr.name) for origin in ehr.framed_by
    ]


def record_url(record_id: str) -> str:
    return f"/console/records/{record_id}"


def render(
    request: Request, template: str, error: GravidaError | None = None, **context: Any
) -> Response:
    from gravida.console.templating import environment_for

    page = getattr(request.state, "page", None)
    only_record = page and page.caller.only_record
    done = request.query_params.get("done")
    html = (
        environment_for(services_of(request).clock)
        .get_template(f"{template}.html")
        .render(
            {"typed": {}, "errors": {error.field: error} if error else {}, "done": done} | context,
            page=page,
            is_simulated=services_of(request).settings.simulated,
            start=record_url(only_record) if only_record else "/",
            path=request.scope["path"],
            error=error,
        )
    )
    ancestors = " ".join(getattr(request.state, "framed_by", ())) or "'none'"
    headers = HEADERS | {"Content-Security-Policy": _POLICY + ancestors}
    return HTMLResponse(html, error.status if error else 200, headers)


def redirect(url: str) -> Response:
    return RedirectResponse(url, 303, HEADERS)
