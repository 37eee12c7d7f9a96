"""Outcomes: those that her record gives to earlier answers, and those that people record."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import islice
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from gravida.assessments import log
from gravida.assessments.entries import PATIENT, read_patient
from gravida.assessments.tables import outcomes, predictions
from gravida.auth import audit
from gravida.auth.principal import Principal
from gravida.clinical.labels import WITHIN_DAYS, Labels, Target, may_have_label, may_settle_after
from gravida.clinical.pregnancy import Pregnancy
from gravida.platform.database import Database, insert_many, stored_moment
from gravida.platform.errors import NotFound
from gravida.platform.prepared import KEYS, PreparedChange, PreparedQuery
from gravida.records import store
from gravida.records.keeper import RecordKeeper
from gravida.records.record import Record
from gravida.records.task_keeper import Rebuilt

ANSWERS_AT_A_TIME = 500
"""Many outcomes are committed in parts of this size, so that /predict gets its turn."""

Targets = Callable[[sa.Connection, str, int, str], Target | None]
"""What a model, version and guideline predict. The registry knows, and stands above the log."""

_c = predictions.c
_in_homes = _c.record_id.in_(KEYS) & _c.record_id.is_not(None)
_WITH_OUTCOMES = PreparedQuery(
    sa.select(_c.record_id).join_from(predictions, outcomes).where(_in_homes).distinct()
)
_ANSWERS = PreparedQuery(
    sa.select(
        *_c["id", "record_id", "submission_id", "live", "model", "version", "guideline"],
        *(_c.probability, *PATIENT, _c.provenance, log.SUPERSEDED),
        *outcomes.c["outcome", "derived", "counts", "recorded_at"],
    )
    .outerjoin_from(predictions, outcomes)
    .where(_in_homes, outcomes.c.outcome.is_not(None) | (_c.model.is_not(None) & ~log.SUPERSEDED))
)
_is_answer = outcomes.c.prediction_id == sa.bindparam("answer_id")
_UPDATE = PreparedChange(outcomes.update().where(_is_answer))
_DELETE = PreparedChange(outcomes.delete().where(_is_answer))
_COLUMNS = ("prediction_id", "outcome", "counts", "derived", "recorded_at", "recorded_by")


class Forecast(NamedTuple):
    """The risk that stands for a pregnancy, and what came of it."""

    probability: float
    outcome: bool


class _Known(NamedTuple):
    """An answer with an outcome."""

    row: Any
    day: int
    outcome: bool
    target: Target | None

    @property
    def is_recorded(self) -> bool:
        return self.row.derived is False


class Outcomes:
    def __init__(self, database: Database, keeper: RecordKeeper, targets: Targets) -> None:
        self._database, self._keeper, self._targets = database, keeper, targets

    def record(self, caller: Principal, results: Mapping[str, bool]) -> dict[str, NotFound]:
        """Record outcomes by answer id. Returns the ids that failed."""
        failed: dict[str, NotFound] = {}
        rest = iter(results.items())
        while some := dict(islice(rest, ANSWERS_AT_A_TIME)):
            with self._changing(some) as connection:
                failed |= log.record_outcomes(connection, caller, some)
        return failed

    def clear(self, caller: Principal, id: str) -> None:
        """Take back a recorded outcome. Her record's, if it gives one, then stands."""
        with self._changing([id]) as connection:
            log.visible_row(connection, caller, id)
            recorded = outcomes.delete().where(_is_answer, ~outcomes.c.derived)
            if connection.execute(recorded, {"answer_id": id}).rowcount:
                audit.record(connection, caller, "outcome.cleared", id)

    @contextmanager
    def _changing(self, answer_ids: Collection[str]) -> Iterator[sa.Connection]:
        with self._database.write() as connection, self._keeper.changing(connection) as batch:
            yield connection
            homes = sa.select(_c.record_id).where(_c.id.in_(answer_ids)).distinct()
            for home in filter(None, connection.scalars(homes).all()):
                try:
                    batch.reload(store.surviving_id(connection, home))
                except NotFound:  # Retention has taken the record before its last answer.
                    continue

    def relabel(
        self, connection: sa.Connection, changed: Sequence[Rebuilt]
    ) -> dict[Pregnancy, Forecast]:
        """Bring their answers' outcomes into step with these records, writing only what differs."""
        changed = list(filter(_may_have_outcome, changed))
        holders = {home: one for one in changed for home in _homes(one.record)}
        labelled = {one.record for one in changed if may_have_label(one.timeline)}
        others = [home for home, one in holders.items() if one.record not in labelled]
        for (home,) in _WITH_OUTCOMES.rows_for(connection, others):
            labelled.add(holders[home].record)
        answers: dict[Record, list[Any]] = defaultdict(list)
        homes = [home for home, one in holders.items() if one.record in labelled]
        for row in _ANSWERS.rows_for(connection, homes):
            answers[holders[row[1]].record].append(row)

        forecasts: dict[Pregnancy, Forecast] = {}
        wanted: dict[str, tuple[bool, bool]] = {}
        for one in changed:
            rows = answers.get(one.record)
            for episode, known in self._episodes(connection, one, rows) if rows else ():
                first = self._standing(known)
                wanted |= {each.row.id: (each.outcome, each is first) for each in known}
                if isinstance(episode, Pregnancy) and self._is_forecast(first):
                    forecasts.setdefault(episode, Forecast(first.row.probability, first.outcome))
        self._write(connection, [row for rows in answers.values() for row in rows], wanted)
        return forecasts

    def _episodes(
        self, connection: sa.Connection, of: Rebuilt, rows: Sequence[Any]
    ) -> Iterator[tuple[object, list[_Known]]]:
        """Each model's answers that have an outcome, by pregnancy or else by test."""
        labels, pregnancies = Labels(of.timeline), of.timeline.pregnancies
        filed_as = {
            id(submission): one.id
            for submission, one in zip(of.timeline.submissions, of.record.accepted, strict=True)
        }
        accepted = set(filed_as.values())
        held = {one.id for one in of.record.filed} - accepted
        found: dict[tuple[str, object], list[_Known]] = defaultdict(list)
        untested_from = 0
        for day, _, row in sorted((self._day(row), row.id, row) for row in rows if row.live):
            target = row.model and self._targets(connection, row.model, row.version, row.guideline)
            label = labels.of(target, day) if target and row.submission_id in accepted else None
            if row.derived is False:
                outcome = row.outcome
            elif label and _foretold(row, day, label.day, filed_as[id(label.submission)]):
                outcome = label.outcome
            else:
                continue
            episode: object
            if row.submission_id in held:  # It may be another woman's.
                episode = row.submission_id
            elif not (episode := pregnancies.holding(day)):
                untested_from = untested_from if day - untested_from <= WITHIN_DAYS else day
                episode = label.day if label else untested_from
            found[row.model, episode].append(_Known(row, day, outcome, target))
        yield from ((episode, known) for (_, episode), known in found.items())

    def _standing(self, known: list[_Known]) -> _Known:
        """The first prediction, so that neither chart views nor early results choose it."""
        own = self._keeper.guideline.name
        ours = {one.target for one in known if one.row.guideline == own and not one.row.superseded}
        # What is recorded of another guideline's outcome says nothing of the site's.
        known = [one for one in known if one.row.guideline == own or one.target in ours or not ours]
        if recorded := [one for one in known if one.is_recorded]:
            latest = max(recorded, key=lambda one: one.row.recorded_at)
            known = [one for one in known if one.outcome == latest.outcome]
        return min(known, key=lambda one: (one.row.superseded, one.row.guideline != own))

    def _is_forecast(self, known: _Known) -> bool:
        """Whether it foretold gestational diabetes under the site's own guideline."""
        row, target = known.row, known.target
        is_ours = row.guideline == self._keeper.guideline.name
        return bool(target and target.gestational and is_ours and not row.superseded)

    def _day(self, row: Any) -> int:
        """The day that the answer was about."""
        if row.provenance and (as_of := orjson.loads(row.provenance).get("as_of")):
            return date.fromisoformat(as_of).toordinal()
        day = read_patient(row, self._keeper.clock).as_of
        assert day
        return day.toordinal()

    def _write(
        self, connection: sa.Connection, rows: list[Any], wanted: dict[str, tuple[bool, bool]]
    ) -> None:
        """`wanted` has each answer's outcome, and whether it counts."""
        if not rows:
            return
        stamp = (True, stored_moment(self._keeper.clock.now()), audit.SYSTEM.name)
        new, updates, gone = [], [], []
        for row in rows:
            values = wanted.get(row.id)
            if values and row.outcome is None:
                new.append((row.id, *values, *stamp))
            elif values and values != (row.outcome, row.counts):
                updates.append({"answer_id": row.id, "outcome": values[0], "counts": values[1]})
            elif not values and row.derived:
                gone.append({"answer_id": row.id})
        insert_many(connection, outcomes, new, _COLUMNS)
        _UPDATE.run(connection, updates)
        _DELETE.run(connection, gone)


def _may_have_outcome(of: Rebuilt) -> bool:
    """A new record's answers were all given just now, and few of those foretell anything."""
    record, timeline, _ = of
    if not record.is_new or record.asked_about is None:
        return True
    return may_have_label(timeline) and (
        len(record.filed) > 1 or may_settle_after(timeline, record.asked_about)
    )


def _foretold(row: Any, day: int, settled_on: int, settled_by: str) -> bool:
    """Whether an answer was about an earlier day than a result, or was given before it came."""
    came_first = row.id < settled_by and row.submission_id != settled_by
    return not row.superseded and (day < settled_on or came_first)


def _homes(record: Record) -> set[str]:
    """The records that her answers were filed in. One that was merged away has none."""
    return {*record.identifiers.values(), *(one.home_id for one in record.filed)}
