"""The outermost layer: it bounds what requests may hold of the server, and times them."""

import asyncio
from time import perf_counter

from fastapi import FastAPI, Request
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from gravida.errors import GravidaError, Malformed, TooLarge, Unavailable
from gravida.settings import MB, Settings
from gravida.web import metrics
from gravida.web.problems import log_fault, respond

BODY_LIMIT = "gravida.body_limit"
DEFAULT_BODY_LIMIT = 1 * MB
SLOWEST_BYTES_PER_SECOND = 50_000

_HEADERS = [(b"x-content-type-options", b"nosniff")]


class TooSlow(GravidaError):
    status = 408


class Guard:
    def __init__(self, app: FastAPI, settings: Settings) -> None:
        self.app = app
        self.settings = settings
        self.requests = 0
        self.bytes_held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        exchange = _Exchange(self, scope, receive, send)
        self.requests += 1
        try:
            if refusal := self._refusal(scope):
                scope["app"] = self.app
                await respond(Request(scope), refusal)(scope, receive, exchange.send)
            else:
                await self.app(scope, exchange.receive, exchange.send)
        except ClientDisconnect:
            pass
        except Exception as error:  # The app has answered 500, and raised it again for the log.
            log_fault(error)
        finally:
            self.requests -= 1
            self.bytes_held -= exchange.size
            route = getattr(scope.get("route"), "path", "other")
            metrics.request_seconds(route, exchange.status).observe(perf_counter() - exchange.start)
        return None

    def _refusal(self, scope: Scope) -> GravidaError | None:
        if self.requests > self.settings.max_requests:
            return Unavailable("The server has too many requests in hand. Try again shortly.")
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            return Malformed("The URL holds a NUL character: remove it.")
        return None


class _Exchange:
    __slots__ = ("_receive", "_send", "guard", "reading", "scope", "size", "start", "status")

    def __init__(self, guard: Guard, scope: Scope, receive: Receive, send: Send) -> None:
        self.guard, self.scope, self._receive, self._send = guard, scope, receive, send
        self.start = perf_counter()
        self.size = self.status = 0
        self.reading = True

    async def receive(self) -> Message:
        if not self.reading:
            return await self._receive()
        guard = self.guard
        allowed = guard.settings.body_timeout + self.size / SLOWEST_BYTES_PER_SECOND
        try:
            async with asyncio.timeout(self.start + allowed - perf_counter()):
                message = await self._receive()
        except TimeoutError:
            raise TooSlow("The body arrived too slowly. Send it again.") from None
        self.reading = message.get("more_body", False)
        size = len(message.get("body", b""))
        self.size += size
        guard.bytes_held += size
        limit = self.scope.get(BODY_LIMIT, DEFAULT_BODY_LIMIT)
        if self.size > limit or (self.reading and self._declared_size() > limit):
            raise TooLarge(f"The body is over this route's limit of {limit:,} bytes: send less.")
        if self.size > 65_536 and guard.bytes_held > 2 * guard.settings.max_upload_bytes:
            raise Unavailable("The server has too many large requests in hand. Try again shortly.")
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message.get("headers", ()), *_HEADERS]
        await self._send(message)

    def _declared_size(self) -> int:
        return int(dict(self.scope["headers"]).get(b"content-length", 0))
