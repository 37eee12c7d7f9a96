"""One version's live answers in a period: counted exactly, and read as an even sample."""

from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from math import ceil
from typing import Any, Literal

import sqlalchemy as sa

from gravida.database import Identifier
from gravida.monitoring.tables import INDEXED_PARTS, PARTS, in_sample
from gravida.predictions.ids import first_id_at
from gravida.predictions.tables import outcomes, predictions

Interval = Literal["day", "week", "month"]

MOST_BARS = 62
SAMPLE = 2000
OUTCOME_SAMPLE = 10_000

_id = predictions.c.id


class Answers:
    def __init__(
        self,
        connection: sa.Connection,
        name: str,
        version: int,
        since: datetime | None,
        until: datetime | None,
    ) -> None:
        self._connection = connection
        self._of_version = sa.and_(
            predictions.c.model == name,
            predictions.c.version == version,
            predictions.c.live == sa.true(),
        )
        self._from = first_id_at(since) if since else ""
        self._to = first_id_at(until) if until else "g"
        self._wanted = sa.and_(self._of_version, _id >= self._from, _id < self._to)

    def volumes(self) -> tuple[Interval, dict[date, int]]:
        """The answers in each day, week or month, from the first answer to the last (UTC)."""
        moment = sa.select(predictions.c.created_at).where(self._wanted).limit(1)
        first, last = (self._connection.scalar(moment.order_by(o)) for o in (_id, _id.desc()))
        if first is None or last is None:
            return "day", {}
        interval, starts = _calendar(first.date(), last.date())
        inner = [first_id_at(datetime.combine(start, time(), UTC)) for start in starts[1:]]
        count = sa.select(sa.func.count()).where(
            self._of_version,
            _id >= sa.bindparam("low", type_=Identifier),
            _id < sa.bindparam("high", type_=Identifier),
        )
        return interval, {
            start: self._connection.execute(count, {"low": low, "high": high}).scalar_one()
            for start, (low, high) in zip(
                starts, pairwise([self._from, *inner, self._to]), strict=True
            )
        }

    def sample(self, volume: int) -> list[sa.Row[Any]]:
        """Up to `SAMPLE` answers' inputs and probabilities, spread evenly over the answers."""
        parts = _parts(SAMPLE, volume)
        query = sa.select(_id).where(self._wanted, in_sample(_id, parts)).order_by(_id)
        ids = self._connection.scalars(query).all()
        size = min(len(ids), SAMPLE)
        chosen = [ids[place * len(ids) // size] for place in range(size)]
        rows = sa.select(predictions.c.inputs, predictions.c.probability).where(_id.in_(chosen))
        return list(self._connection.execute(rows))

    def with_outcomes(self, volume: int) -> tuple[list[sa.Row[Any]], bool]:
        """Probabilities with their outcomes, and whether they are only a sample.

        The smaller table leads, and a subquery makes each planner look the other up row by row.
        """
        answer = outcomes.c.prediction_id
        in_period = sa.and_(answer >= self._from, answer < self._to)
        counting = sa.select(sa.func.count()).select_from(outcomes).where(in_period)
        sampled = self._connection.scalar(counting.where(in_sample(answer, INDEXED_PARTS))) or 0
        about = sampled * PARTS // INDEXED_PARTS
        parts = _parts(OUTCOME_SAMPLE, min(volume, about))
        if volume <= about:
            outcome = sa.select(outcomes.c.outcome).where(answer == _id).scalar_subquery()
            query = sa.select(predictions.c.probability, outcome)
            query = query.where(self._wanted, in_sample(_id, parts))
        else:
            risk = sa.select(predictions.c.probability).where(_id == answer, self._of_version)
            query = sa.select(risk.scalar_subquery(), outcomes.c.outcome)
            query = query.where(in_period, in_sample(answer, parts))
        return [row for row in self._connection.execute(query) if None not in row], parts < PARTS


def _parts(wanted: int, rows: int) -> int:
    return min(max(ceil(PARTS * wanted / max(rows, 1)), INDEXED_PARTS), PARTS)


def _calendar(first: date, last: date) -> tuple[Interval, list[date]]:
    days = [first + timedelta(day) for day in range((last - first).days + 1)]
    if len(days) <= MOST_BARS:
        return "day", days
    if len(days) <= 7 * MOST_BARS:
        return "week", sorted({day - timedelta(day.weekday()) for day in days})
    return "month", sorted({day.replace(day=1) for day in days})
