"""One version's live answers in a period: counted exactly, and read as an even sample."""

from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from gravida.assessments.entries import PATIENT
from gravida.assessments.log import OUTCOME, SUPERSEDED, one_for_each_woman
from gravida.assessments.tables import outcomes, predictions
from gravida.platform.clock import Clock
from gravida.platform.database import Identifier
from gravida.platform.ids import first_id_at
from gravida.platform.sampling import PARTS, in_sample, parts_for
from gravida.reports.monitoring.tables import INDEXED_PARTS

Interval = Literal["day", "week", "month"]

MOST_BARS = 62
SAMPLE = 2000
OUTCOME_SAMPLE = 5000

_id = predictions.c.id


class Known(NamedTuple):
    """Risks with their outcomes."""

    risks: list[float]
    outcomes: list[bool]
    superseded: int
    """How many more were left out, since their own results had settled the outcome."""
    sampled: bool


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

    def volumes(self, clock: Clock) -> tuple[Interval, dict[date, int]]:
        """The answers in each of the site's days, weeks or months, from the first to the last."""
        moment = sa.select(predictions.c.created_at).where(self._wanted).limit(1)
        first, last = (self._connection.scalar(moment.order_by(o)) for o in (_id, _id.desc()))
        if first is None or last is None:
            return "day", {}
        interval, starts = _calendar(clock.day_of(first), clock.day_of(last))
        inner = [first_id_at(clock.start_of(start)) for start in starts[1:]]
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

    def rough_volume(self) -> int:
        return self._roughly(_id, self._wanted)

    def sample(self, volume: int) -> list[Any]:
        """The inputs, probabilities and guidelines of up to `SAMPLE` answers, one to a record."""
        chosen, _ = self._evenly(_id, self._wanted, volume, SAMPLE)
        about = predictions.c["record_id", "probability", "guideline"]
        query = sa.select(_id, *PATIENT, *about, OUTCOME).where(chosen)
        newest_first = self._connection.execute(query.order_by(_id.desc())).all()
        return one_for_each_woman(self._connection, newest_first)

    def with_outcomes(self, volume: int | None, not_under: list[str]) -> Known:
        """One answer for each pregnancy. Those under the guidelines in `not_under` are left out."""
        answer = outcomes.c.prediction_id
        in_period = sa.and_(answer >= self._from, answer < self._to, outcomes.c.counts)
        recorded = self._roughly(answer, in_period)
        # Outcomes do not say whose answers they follow, so the shorter list is sampled.
        if volume is not None and volume < recorded:
            chosen, sampled = self._evenly(_id, self._wanted, volume, OUTCOME_SAMPLE)
        else:
            chosen, sampled = self._evenly(answer, in_period, recorded, OUTCOME_SAMPLE)
        comparable = self._of_version & predictions.c.guideline.not_in(not_under)
        outcome = sa.select(outcomes.c.outcome).where(answer == _id, outcomes.c.counts)
        risk = sa.case((comparable, predictions.c.probability))
        query = sa.select(risk, outcome.scalar_subquery(), SUPERSEDED).where(chosen)
        rows = [row for row in self._connection.execute(query).all() if None not in row]
        fair = [row for row in rows if not row.superseded]
        risks, had = ([row[place] for row in fair] for place in (0, 1))
        return Known(risks, had, len(rows) - len(fair), sampled)

    def _roughly(self, id: sa.Column[str], where: sa.ColumnElement[bool]) -> int:
        """How many rows there are, judged by those in the index of the sample."""
        indexed = sa.select(sa.func.count()).where(where, in_sample(id, INDEXED_PARTS))
        return self._connection.execute(indexed).scalar_one() * PARTS // INDEXED_PARTS

    def _evenly(
        self, id: sa.Column[str], where: sa.ColumnElement[bool], rows: int, wanted: int
    ) -> tuple[sa.ColumnElement[bool], bool]:
        """Answers spread evenly over about `rows` rows, and whether any was passed over."""
        parts = max(parts_for(wanted, rows), INDEXED_PARTS)
        query = sa.select(id).where(where, in_sample(id, parts)).order_by(id)
        ids = self._connection.scalars(query).all()
        size = min(len(ids), wanted)
        chosen = [ids[place * len(ids) // size] for place in range(size)]
        sampled = parts < PARTS or size < len(ids)
        # PostgreSQL is slow with thousands of parameters.
        if self._connection.dialect.name == "postgresql":
            return _id == sa.any_(sa.literal(chosen, sa.ARRAY(sa.Text))), sampled
        return _id.in_(chosen), sampled


def _calendar(first: date, last: date) -> tuple[Interval, list[date]]:
    days = [first + timedelta(day) for day in range((last - first).days + 1)]
    if len(days) <= MOST_BARS:
        return "day", days
    if len(days) <= 7 * MOST_BARS:
        return "week", sorted({day - timedelta(day.weekday()) for day in days})
    return "month", sorted({day.replace(day=1) for day in days})
