"""The long-lived objects of one server process, each found by its type."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request, Response

from gravida.platform.clock import Clock
from gravida.platform.database import Database
from gravida.platform.errors import GravidaError
from gravida.platform.settings import Settings

T = TypeVar("T")

SCOPE_KEY = "gravida.services"

ErrorRenderer = Callable[[Request, GravidaError], Response | None]
"""Gives an error its protocol's form, or None if the request is not that protocol's."""


class Services:
    def __init__(self, settings: Settings, database: Database, clock: Clock | None = None) -> None:
        self.settings, self.database = settings, database
        self.clock = clock or Clock(settings.time_zone)
        self.background: list[Callable[[], AbstractAsyncContextManager[object]]] = []
        """Entered in order when the server starts, and left in reverse when it stops."""
        self.error_renderers: list[ErrorRenderer] = []
        self._by_type: dict[type, Any] = {}

    def add(self, service: T) -> T:
        self._by_type[type(service)] = service
        return service

    def get(self, kind: type[T]) -> T:
        service: T = self._by_type[kind]
        return service


def services_of(request: Request) -> Services:
    services: Services = request.scope[SCOPE_KEY]
    return services


def header(request: Request, name: bytes) -> str:
    """The first of that name in lower case, or nothing. `request.headers` takes far longer."""
    for key, value in request.scope["headers"]:
        if key == name:
            text: str = value.decode("latin-1")
            return text
    return ""


def public_url(request: Request) -> str:
    """Where others reach this server: as configured, or else as this caller did."""
    return services_of(request).settings.public_url or str(request.base_url).rstrip("/")


def provided(kind: type) -> Any:
    """For a route's parameter: `Annotated[Keyring, provided(Keyring)]`."""

    async def find(request: Request) -> Any:
        return services_of(request).get(kind)

    return Depends(find)


async def _database(request: Request) -> Database:
    return services_of(request).database


async def _settings(request: Request) -> Settings:
    return services_of(request).settings


Db = Annotated[Database, Depends(_database)]
Config = Annotated[Settings, Depends(_settings)]
