"""Deleting patient data once it is older than the retention period."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from functools import partial

import sqlalchemy as sa

from gravida.auth import audit
from gravida.platform.database import Database, lock, now
from gravida.platform.errors import Unavailable
from gravida.platform.problems import log_fault
from gravida.platform.services import Services
from gravida.records.stores import PatientDataStore, PatientDataStores

SWEEP_SECONDS = 3600
RETRY_SECONDS = 60
PAUSE_SECONDS = 0.05
"""Between batches, so that other processes get their turn to write."""


@asynccontextmanager
async def retention(services: Services) -> AsyncIterator[None]:
    days = services.settings.retention_days
    task = asyncio.create_task(_keep_sweeping(services, timedelta(days))) if days else None
    try:
        yield
    finally:
        if task:
            task.cancel()


async def _keep_sweeping(services: Services, period: timedelta) -> None:
    while True:
        pause = RETRY_SECONDS
        try:
            await _sweep(services.database, services.get(PatientDataStores), now() - period)
            pause = SWEEP_SECONDS
        except Unavailable:
            pass
        except Exception as error:
            log_fault(error)
        await asyncio.sleep(pause)


async def _sweep(database: Database, stores: Iterable[PatientDataStore], cutoff: datetime) -> None:
    for store in stores:
        first = True
        while await database.write_soon(partial(_expire, store, cutoff, first)):
            first = False
            await asyncio.sleep(PAUSE_SECONDS)
        if not first:
            await asyncio.to_thread(database.scrub)


def _expire(
    store: PatientDataStore, cutoff: datetime, first: bool, connection: sa.Connection
) -> int:
    """The first batch carries the audit event, so that even an interrupted sweep has one."""
    lock(connection, "retention")
    removed = store.expire(connection, cutoff)
    if removed and first:
        audit.record(
            connection, audit.SYSTEM, "data.expired", store.name, before=cutoff.isoformat()
        )
    return removed
