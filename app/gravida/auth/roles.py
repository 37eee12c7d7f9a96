"""How a route says who may call it: a parameter typed with the least role, such as `Admin`."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Annotated, Any, NoReturn

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from gravida.auth import audit
from gravida.auth.keys import Keyring
from gravida.auth.principal import Principal, Role
from gravida.auth.refusals import SignInRefused
from gravida.platform.errors import Forbidden, Unauthenticated
from gravida.platform.problems import MEDIA_TYPE
from gravida.platform.services import header, services_of

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def bearer_token(request: Request) -> str | None:
    scheme, _, token = header(request, b"authorization").partition(" ")
    return token.strip() or None if scheme.lower() == "bearer" else None


async def identify(request: Request) -> Principal:
    """Whom the request's key or access token stands for. A cookie never counts."""
    services, token = services_of(request), bearer_token(request)
    if token is None:
        raise Unauthenticated("Send an API key in the header Authorization: Bearer KEY.")
    if caller := await services.get(Keyring).find(token):
        return caller
    if not (services.settings.oidc_audience and token.count(".") == 2):
        raise Unauthenticated("The API key is not known, or has been revoked.")
    from gravida.auth.sign_on import SignOn

    try:
        return await services.get(SignOn).caller(token)
    except SignInRefused as refusal:
        await refuse(request, refusal.actor, str(refusal))


async def require(request: Request, caller: Principal, role: Role) -> None:
    if not caller.has(role):
        message = f"This needs the role {role}, and you have the role {caller.role}."
        await refuse(request, caller, message)


async def refuse(request: Request, caller: audit.Actor, message: str) -> NoReturn:
    """Put a refusal in the audit trail, and raise it."""
    route = f"{request.method} {request.scope['route'].path}"
    await services_of(request).database.write_soon(
        lambda connection: audit.record(connection, caller, "access.refused", route)
    )
    raise Forbidden(message)


class Needs(HTTPBearer):
    def __init__(self, role: Role) -> None:
        description = "A key from `gravida keys create`, or the sign-on provider's access token."
        super().__init__(scheme_name="key", description=description)
        self.role = role

    async def __call__(self, request: Request) -> Principal:  # type: ignore[override]
        caller = await identify(request)
        await require(request, caller, self.role)
        return caller


as_client = Needs(Role.CLIENT)
Client = Annotated[Principal, Depends(as_client)]
Integration = Annotated[Principal, Depends(Needs(Role.INTEGRATION))]
Clinician = Annotated[Principal, Depends(Needs(Role.CLINICIAN))]
Admin = Annotated[Principal, Depends(Needs(Role.ADMIN))]


class KeyFirstRoute(APIRoute):
    """FastAPI parses a body before it runs dependencies. This checks the key before either."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()
        checks: list[Callable[[Request], Awaitable[Principal]]] = [
            one.call for one in self.dependant.dependencies if isinstance(one.call, Needs)
        ]

        async def check_then_handle(request: Request) -> Response:
            for check in checks:
                await check(request)
            return await handle(request)

        return check_then_handle if self.body_field else handle


def api_router(tag: str) -> APIRouter:
    """A router for JSON routes, whose errors are documented as problem details."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return APIRouter(
        tags=[tag],
        route_class=KeyFirstRoute,
        responses={
            "4XX": {"description": "Refused. `detail` names the cause.", "content": content},
            503: {"description": "Try again after `Retry-After` seconds.", "content": content},
        },
    )
