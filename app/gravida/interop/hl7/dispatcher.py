"""Delivers each sender's outbox in order, at least once. One process at a time holds its lease."""

import asyncio
import logging
import os
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

import sqlalchemy as sa
from prometheus_client import Counter

from gravida.interop.hl7.links import Send, connect
from gravida.interop.hl7.tables import DESTINATION, LOCK, outbox, senders
from gravida.platform.database import Database, after_commit, lock, now
from gravida.platform.errors import Unavailable
from gravida.platform.prepared import KEYS, PreparedQuery
from gravida.platform.problems import log_fault
from gravida.platform.settings import Settings
from gravida.records import restore

POLL_SECONDS = 0.25
LEASE_SECONDS = 6
LINGER_SECONDS = 1
"""An empty queue keeps its connection this long, so that a steady feed does not reconnect."""
REST_SECONDS = 0.1
"""After emptying a queue, so that a steady feed is marked as sent in few transactions."""
STOP_SECONDS = 3
BATCH = 100
MAX_REJECTIONS = 10
"""AR and CE can mean a passing fault, so a message gets this many before it is set aside."""

_COUNTED = Counter("gravida_hl7_deliveries", "Attempts to deliver an HL7 v2 message.", ["outcome"])
_WAITING = outbox.c.status == "waiting"
_HOLDER = PreparedQuery(
    sa.select(outbox.c.control_id, senders.c.lease_holder).where(
        outbox.c.id.in_(KEYS), _WAITING, senders.c.id == outbox.c.sender_id
    )
)

logger = logging.getLogger("gravida")


class OutboxDispatcher:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings, self.database = settings, database
        self.stopping = False
        self.to_send = (
            _WAITING & (outbox.c.kind == "acknowledgement") if settings.silent else _WAITING
        )
        self._queues = sa.select(
            *senders.c["id", "lease_holder", "lease_count", "pause_seconds"]
        ).where(sa.exists().where(outbox.c.sender_id == senders.c.id, self.to_send))
        self._rounds: dict[str, asyncio.Task[None]] = {}
        self._first_seen: dict[tuple[str, int], float] = {}
        """When this process first saw each sender's present lease count."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        watching = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            self.stopping = True
            watching.cancel()
            if rounds := list(self._rounds.values()):
                await asyncio.wait(rounds, timeout=STOP_SECONDS)
                for task in rounds:
                    task.cancel()
            await asyncio.wait([watching, *rounds])

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                for id, count in (await asyncio.to_thread(self._due)).items():
                    if id not in self._rounds:
                        self._rounds[id] = asyncio.create_task(self._deliver(id, count))
            except Unavailable:
                continue
            except Exception as error:
                log_fault(error)

    def _due(self) -> dict[str, int]:
        """The senders whose lease may be taken, each with its lease count."""
        with self.database.read() as connection:
            rows, at = connection.execute(self._queues).all(), time.monotonic()
            leases = ((row.id, row.lease_count) for row in rows)
            self._first_seen = {lease: self._first_seen.get(lease, at) for lease in leases}
            due = {
                row.id: row.lease_count
                for row in rows
                if at - self._first_seen[row.id, row.lease_count]
                >= (LEASE_SECONDS if row.lease_holder else row.pause_seconds)
            }
            if not due or restore.held_since(connection):
                return {}
            addressed = sa.select(senders.c.id).where(
                senders.c.id.in_(due), DESTINATION.is_not(None)
            )
            return {id: due[id] for id in connection.scalars(addressed)}

    async def _deliver(self, sender_id: str, lease_count: int) -> None:
        try:
            with suppress(Unavailable, TimeoutError):  # The lease lapses, and a new round begins.
                await _Round(self, sender_id).run(lease_count)
        except Exception as error:
            log_fault(error)
        finally:
            del self._rounds[sender_id]


def _cause(error: Exception) -> str:
    """The system's own words for a failed connection, without its number."""
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error)


def _update_outbox(update: sa.Update, connection: sa.Connection) -> None:
    """Without the lock, an erasure could take the same rows in another order, and deadlock."""
    lock(connection, LOCK)
    connection.execute(update)


class _Round:
    """From taking a sender's lease until its queue is empty or its destination fails."""

    def __init__(self, dispatcher: OutboxDispatcher, sender_id: str) -> None:
        self._dispatcher, self._sender_id = dispatcher, sender_id
        self._write = dispatcher.database.write_soon
        self._token = secrets.token_hex(8)
        self._sender = senders.update().where(senders.c.id == sender_id)
        self._sender = self._sender.values(lease_count=senders.c.lease_count + 1)
        self._lease = self._sender.where(senders.c.lease_holder == self._token)
        self._link = AsyncExitStack()
        self._send: Send | None = None
        self._pause = 0.0

    async def run(self, lease_count: int) -> None:
        began = asyncio.get_running_loop().time()
        untaken = self._sender.where(senders.c.lease_count == lease_count)
        if not (url := await self._write(partial(self._hold, untaken))):
            return
        # Whatever happens, this process stops sending before another may start.
        async with asyncio.timeout_at(began + LEASE_SECONDS - 1) as lease, self._link:
            renewing = asyncio.create_task(self._renew(lease))
            try:
                await self._drain(url)
            finally:
                renewing.cancel()
        release = self._lease.values(lease_holder=None, pause_seconds=self._pause)
        await self._write(lambda connection: connection.execute(release).rowcount)

    def _hold(self, update: sa.Update, connection: sa.Connection) -> str | None:
        """Take or renew the lease. Returns the destination, or None if the lease is another's."""
        update = update.values(lease_holder=self._token)
        destination: str | None = connection.scalar(update.returning(DESTINATION))
        return destination

    async def _renew(self, lease: asyncio.Timeout) -> None:
        while True:
            await asyncio.sleep(1)
            began = asyncio.get_running_loop().time()
            with suppress(Unavailable):
                held = await self._write(partial(self._hold, self._lease))
                if not lease.expired():
                    lease.reschedule(began + LEASE_SECONDS - 1 if held else 0)

    async def _drain(self, url: str) -> None:
        idle = 0.0
        while idle < LINGER_SECONDS and not self._pause and not self._dispatcher.stopping:
            rows = await asyncio.to_thread(self._next)
            if rows is None:
                return
            if rows:
                await self._send_batch(url, rows)
            if len(rows) < BATCH:
                await asyncio.sleep(REST_SECONDS)
            idle = 0 if rows else idle + REST_SECONDS

    def _next(self) -> Sequence[sa.Row[Any]] | None:
        """The head of the queue, or None if the lease is lost."""
        query = sa.select(outbox).where(
            outbox.c.sender_id == self._sender_id, self._dispatcher.to_send
        )
        holder = sa.select(senders.c.lease_holder).where(senders.c.id == self._sender_id)
        with self._dispatcher.database.read() as connection:
            rows = connection.execute(query.order_by(outbox.c.id).limit(BATCH)).all()
            return rows if not rows or connection.scalar(holder) == self._token else None

    async def _send_batch(self, url: str, rows: Sequence[sa.Row[Any]]) -> None:
        sent: list[sa.Row[Any]] = []
        orders: set[str] = set()
        for row in rows:
            # After a crash, every message not yet marked as sent goes again. If two of them were
            # of one order, the repeat of the first would overwrite the second at the destination.
            if row.order_id in orders:
                await self._mark_sent(sent)
                sent, orders = [], set()
            if not await self._is_still_ours(row):
                break
            verdict = await self._try(url, row)
            if verdict in ("AA", "CA"):
                sent.append(row)
                orders |= {row.order_id} - {None}
            else:
                await self._write(partial(self._mark_failed, row, verdict))
            if self._pause or self._dispatcher.stopping:
                break
        await self._mark_sent(sent)

    async def _is_still_ours(self, row: sa.Row[Any]) -> bool:
        """While the last message was in flight, this one may have been set aside or erased."""
        database = self._dispatcher.database

        def check() -> bool:
            with database.read() as connection:
                return _HOLDER.rows_for(connection, [row.id]) == [(row.control_id, self._token)]

        # On SQLite no writer holds up a read, and this one is quicker than a change of thread.
        return check() if database.is_sqlite else await asyncio.to_thread(check)

    async def _try(self, url: str, row: sa.Row[Any]) -> str:
        """The destination's verdict, or in words why there is none."""
        settings, reused = self._dispatcher.settings, self._send is not None
        try:
            async with asyncio.timeout(settings.hl7_destination_timeout):
                if self._send is None:
                    self._send = await self._link.enter_async_context(connect(url, settings))
                awaited = None if row.kind == "acknowledgement" else row.control_id
                return await self._send(row.message, awaited)
        except (OSError, UnicodeError) as error:
            self._send = None
            await self._link.aclose()
            if isinstance(error, TimeoutError):
                return f"No ACK came within {settings.hl7_destination_timeout:g} seconds."
            # Some destinations hang up after every message.
            return await self._try(url, row) if reused else f"Not delivered: {_cause(error)}."

    async def _mark_sent(self, rows: list[sa.Row[Any]]) -> None:
        if rows:
            update = outbox.update().where(outbox.c.control_id.in_([r.control_id for r in rows]))
            update = update.where(outbox.c.id.in_([row.id for row in rows])).values(
                status="sent", sent_at=now(), error=None, attempts=outbox.c.attempts + 1
            )
            await self._write(partial(_update_outbox, update))
            _COUNTED.labels("sent").inc(len(rows))

    def _mark_failed(self, row: sa.Row[Any], verdict: str, connection: sa.Connection) -> None:
        rejections = row.rejections + (verdict in ("AR", "CE"))
        refused = verdict in ("AE", "CR") or rejections >= MAX_REJECTIONS
        error = f"The destination answered {verdict}." if len(verdict) == 2 else verdict
        changes = {"attempts": row.attempts + 1, "rejections": rejections, "error": error}
        if refused:
            changes["status"] = "refused"
        else:
            longest = self._dispatcher.settings.hl7_retry_seconds
            self._pause = min(2 ** min(row.attempts, 20) / 2, longest)
        same = (outbox.c.id == row.id, outbox.c.control_id == row.control_id)
        if not connection.execute(outbox.update().where(*same, _WAITING), changes).rowcount:
            self._pause = 0  # It was set aside meanwhile, so the queue may go on.
        after_commit(connection, _COUNTED.labels("refused" if refused else "failed").inc)
        if refused or error != row.error:
            logger.warning("HL7: outbox message %d of sender %s: %s", row.id, row.sender_id, error)
