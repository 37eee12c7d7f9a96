"""Deleting patient data once it is older than the retention period."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from functools import partial

import sqlalchemy as sa
from fastapi import FastAPI

from gravida.audit import trail
from gravida.database import Database, lock, now
from gravida.errors import Unavailable
from gravida.governance.holders import Holder
from gravida.governance.settings import RetentionSettings
from gravida.web.problems import log_fault

SWEEP_SECONDS = 3600
RETRY_SECONDS = 60
PAUSE_SECONDS = 0.05
"""Between batches, so that other processes get their turn to write."""


@asynccontextmanager
async def retention(app: FastAPI) -> AsyncIterator[None]:
    days = RetentionSettings().retention_days
    task = asyncio.create_task(_keep_sweeping(app, timedelta(days))) if days else None
    try:
        yield
    finally:
        if task:
            task.cancel()


async def _keep_sweeping(app: FastAPI, period: timedelta) -> None:
    while True:
        pause = RETRY_SECONDS
        try:
            await _sweep(app.state.database, app.state.holders, now() - period)
            pause = SWEEP_SECONDS
        except Unavailable:
            pass
        except Exception as error:
            log_fault(error)
        await asyncio.sleep(pause)


async def _sweep(database: Database, holders: Iterable[Holder], cutoff: datetime) -> None:
    for holder in holders:
        first = True
        while await database.write_soon(partial(_expire, holder, cutoff, first)):
            first = False
            await asyncio.sleep(PAUSE_SECONDS)


def _expire(holder: Holder, cutoff: datetime, first: bool, connection: sa.Connection) -> int:
    """The first batch carries the audit event, so that even an interrupted sweep has one."""
    lock(connection, "retention")
    removed = holder.expire(connection, cutoff)
    if removed and first:
        trail.record(
            connection, trail.SYSTEM, "data.expired", holder.name, before=cutoff.isoformat()
        )
    return removed
