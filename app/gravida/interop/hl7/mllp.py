"""The MLLP listener."""

import asyncio
import ipaddress
import logging
import os
import re
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing
from itertools import islice

from gravida.auth.audit import Actor
from gravida.interop.hl7 import acks
from gravida.interop.hl7.acks import Receipt
from gravida.interop.hl7.frames import READ_BYTES, Deframer, Frame, framed
from gravida.interop.hl7.tables import MLLP_CALLER_ID
from gravida.interop.hl7.wire import File, Message, MessageRefused, read_file
from gravida.platform.errors import Conflict, GravidaError, Invalid, Unavailable
from gravida.platform.problems import log_fault
from gravida.platform.settings import Settings

HANDSHAKE_SECONDS = 10
DRAIN_SECONDS = 5
"""How long a frame that has begun may still take once the server is told to stop."""

Receive = Callable[[Sequence[Message], Actor], Awaitable[list[Receipt]]]

# A web page can make a browser post a frame to a port on loopback.
_HTTP = re.compile(rb"(?:GET|POST|PUT|HEAD|OPTIONS) /")

logger = logging.getLogger("gravida")


def check_listener() -> None:
    """Raise an error of one line if the listener could not start, or should not."""
    settings = Settings()
    if settings.mllp_port:
        _tls(settings)
        _bind(settings, shared=False).close()


def _bind(settings: Settings, shared: bool) -> socket.socket:
    host, port = settings.mllp_host, settings.mllp_port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        guarded = settings.mllp_allow or settings.mllp_client_ca
        if not guarded and not ipaddress.ip_address(address[0]).is_loopback:
            raise Invalid(
                f"MLLP has no keys, so on {host} anyone could send results. Set GRAVIDA_MLLP_ALLOW "
                "to the senders' addresses, or GRAVIDA_MLLP_CLIENT_CA to require certificates."
            )
        reuse = shared and hasattr(socket, "SO_REUSEPORT")
        return socket.create_server(address, family=family, backlog=512, reuse_port=reuse)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        message = f"Cannot listen for MLLP on {host}:{port}: {reason}. Try another --mllp-port."
        raise Conflict(message) from None


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if not settings.mllp_tls_cert:
        if settings.mllp_client_ca or settings.mllp_tls_key:
            raise Invalid("TLS for MLLP needs the server's certificate: set GRAVIDA_MLLP_TLS_CERT.")
        return None
    # Not the default context: only the named authority may vouch for a sender.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    names = "GRAVIDA_MLLP_TLS_CERT and GRAVIDA_MLLP_TLS_KEY"
    try:
        context.load_cert_chain(settings.mllp_tls_cert, settings.mllp_tls_key, password="")
        if settings.mllp_client_ca:
            names = "GRAVIDA_MLLP_CLIENT_CA"
            context.load_verify_locations(settings.mllp_client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise Invalid(f"Cannot read {names} as unencrypted PEM: {error.strerror}.") from None
    return context


class Listener:
    """One process's share of the port."""

    def __init__(self, settings: Settings, receive: Receive) -> None:
        self._settings = settings
        self._receive = receive
        self._tls = _tls(settings)
        self._connections: set[asyncio.Task[None]] = set()
        self._waits: dict[asyncio.Timeout, Deframer] = {}
        self._stop_by: float | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On leaving, every message already received is stored and acknowledged."""
        with _bind(self._settings, shared=True) as listening:
            listening.setblocking(False)
            accepting = asyncio.create_task(self._accept(listening))
            try:
                yield
            finally:
                accepting.cancel()
                await asyncio.wait([accepting])
        self._stop_by = asyncio.get_running_loop().time() + DRAIN_SECONDS
        for wait, frames in self._waits.items():
            if not wait.expired():
                wait.reschedule(self._stop_by if frames.inside_frame else 0)
        if self._connections:
            await asyncio.wait(self._connections, timeout=2 * DRAIN_SECONDS)

    async def _accept(self, listening: socket.socket) -> None:
        while True:
            try:
                connection, (peer, *_) = await asyncio.get_running_loop().sock_accept(listening)
            except OSError as error:
                logger.warning("MLLP: cannot accept a connection: %s.", error.strerror)
                await asyncio.sleep(0.1)
                continue
            if reason := self._why_not(peer):
                logger.warning("MLLP: refused %s, %s.", peer, reason)
                connection.close()
            else:
                task = asyncio.create_task(self._serve(connection, peer))
                self._connections.add(task)
                task.add_done_callback(self._connections.discard)
            await asyncio.sleep(0)

    def _why_not(self, peer: str) -> str | None:
        allowed = self._settings.mllp_allow
        if allowed and not any(ipaddress.ip_address(peer) in network for network in allowed):
            return "which is not in GRAVIDA_MLLP_ALLOW"
        if len(self._connections) >= self._settings.mllp_max_connections:
            return "as GRAVIDA_MLLP_MAX_CONNECTIONS are open"
        return None

    async def _serve(self, connection: socket.socket, peer: str) -> None:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            transport, _ = await loop.connect_accepted_socket(
                lambda: protocol,
                connection,
                ssl=self._tls,
                ssl_handshake_timeout=HANDSHAKE_SECONDS if self._tls else None,
            )
        except OSError as error:
            logger.warning("MLLP: the handshake with %s failed: %r.", peer, error)
            connection.close()
            return
        with closing(asyncio.StreamWriter(transport, protocol, reader, loop)) as writer:
            try:
                await self._converse(reader, writer, Actor(MLLP_CALLER_ID, f"MLLP {peer}"))
            except OSError:  # A timeout is one too.
                if transport.get_write_buffer_size():
                    transport.abort()
            except Exception as error:
                log_fault(error)

    async def _converse(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, caller: Actor
    ) -> None:
        settings, clock = self._settings, asyncio.get_running_loop().time
        frames = Deframer(settings.mllp_max_frame_bytes)
        deadline = clock() + settings.mllp_idle_timeout
        while self._stop_by is None or frames.inside_frame:
            async with asyncio.timeout_at(self._stop_by or deadline) as wait:
                self._waits[wait] = frames
                try:
                    data = await reader.read(READ_BYTES)
                finally:
                    del self._waits[wait]
            was_inside = frames.inside_frame
            if not data or (not was_inside and _HTTP.match(data)):
                return
            if found := frames.feed(data):
                writer.write(await self._answer(found, caller))
                if writer.transport.get_write_buffer_size():
                    async with asyncio.timeout(settings.mllp_frame_timeout):
                        await writer.drain()
            # Neither filler nor a trickle of bytes buys a connection more time.
            if frames.inside_frame and (found or not was_inside):
                deadline = clock() + settings.mllp_frame_timeout
            elif found:
                deadline = clock() + settings.mllp_idle_timeout

    async def _answer(self, frames: list[Frame], caller: Actor) -> bytes:
        """Frames that arrive together are stored together, and answered in order."""
        if sum(len(frame.data) for frame in frames) > READ_BYTES:
            read = await asyncio.to_thread(lambda: [self._read(frame) for frame in frames])
        else:
            read = [self._read(frame) for frame in frames]
        messages = [message for one in read if isinstance(one, File) for message in one.messages]
        receipts = iter(await self._store(messages, caller))
        replies = []
        for one in read:
            if isinstance(one, File):
                own = list(islice(receipts, len(one.messages)))
                reply = acks.reply_to(one, [ack for receipt in own if (ack := receipt.wanted())])
            else:
                own, reply = [one], one.wanted() or ""
            if reply:
                replies.append(reply.encode(own[0].encoding if own else "utf-8", "replace"))
        return b"".join(map(framed, replies))

    def _read(self, frame: Frame) -> File | Receipt:
        if not frame.whole:
            limit = self._settings.mllp_max_frame_bytes
            header = Message(frame.data).header if frame.data[:3] == b"MSH" else acks.NO_HEADER
            logger.warning("MLLP: refused a frame over GRAVIDA_MLLP_MAX_FRAME_BYTES.")
            return Receipt(
                header, MessageRefused(207, f"The frame is over the limit of {limit} bytes.")
            )
        try:
            return read_file(frame.data)
        except GravidaError as error:
            return Receipt(acks.NO_HEADER, MessageRefused(200, str(error)))

    async def _store(self, messages: list[Message], caller: Actor) -> list[Receipt]:
        try:
            return await self._receive(messages, caller)
        except Unavailable:
            text = "The database is not available: send the message again shortly."
            refusal = MessageRefused(207, text)
            return [Receipt(message.header, refusal, message.encoding) for message in messages]
