"""The way in for every change to a record, so that what follows from records is kept in step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date

import sqlalchemy as sa

from gravida.clinical.guidelines import Guideline
from gravida.clinical.timeline import Timeline
from gravida.platform.clock import Clock
from gravida.records.filing import RecordBatch
from gravida.records.record import Record

Watcher = Callable[[sa.Connection, Sequence[Record]], None]
"""Told of changed records, in the transaction that changed them. One merged away comes empty."""


class RecordKeeper:
    def __init__(self, guideline: Guideline, clock: Clock) -> None:
        self.guideline, self.clock = guideline, clock
        self.watchers: list[Watcher] = []

    @contextmanager
    def changing(self, connection: sa.Connection) -> Iterator[RecordBatch]:
        """Takes the records' lock. When the block ends, its changes are written and told."""
        batch = RecordBatch(connection, self.clock.now())
        yield batch
        batch.write()
        if changed := list(batch.changed.values()):
            for watcher in self.watchers:
                watcher(connection, changed)

    def timeline(self, record: Record, today: date | None = None) -> Timeline:
        """The whole record, under the site's guideline."""
        known, today = record.timeline, today or self.clock.today()
        if not (known and known.guideline is self.guideline and known.today == today):
            known = record.timeline = Timeline(record.submissions(), self.guideline, today)
        return known
