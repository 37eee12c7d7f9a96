"""Half a tolerance test can make a case but never a non-case, so many of them skew the outcomes."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from gravida.assessments.tables import outcomes, predictions
from gravida.clinical.fields import POST_LOAD
from gravida.clinical.labels import pregnancy_label
from gravida.clinical.timeline import Timeline
from gravida.platform.paging import in_pieces
from gravida.platform.prepared import KEYS, PreparedQuery
from gravida.platform.sampling import PARTS, in_sample, parts_for
from gravida.records import store
from gravida.records.tables import records
from gravida.registry.site import Site
from gravida.tabular.cohort import Cohort

MOST_SHARE = 0.1
"""Of the non-cases. Leaving out more would raise the odds of the disease by over a tenth."""
FEWEST_WOMEN = 10
"""Any site has a few tests that were given up, or whose last draw is still to come."""
SAMPLE = 500
"""How many women a page looks at."""
COUNTED_UP_TO = 5000
"""Beside more outcomes than this, the women are estimated from a sample."""

_c = predictions.c
_hers = _c.record_id.in_(KEYS) & _c.record_id.is_not(None)
_LABELS = PreparedQuery(
    sa.select(*_c["record_id", "model"], *outcomes.c["outcome", "counts", "derived"])
    .join_from(predictions, outcomes)
    .where(_hers)
)
_names_a_draw = sa.or_(*map(_c.inputs.contains, (*POST_LOAD, "glucose_timing")))
_MAYBE_TESTED = PreparedQuery(sa.select(_c.record_id).where(_hers, _c.live, _names_a_draw))
_MERGED_INTO = PreparedQuery(
    sa.select(records).where(records.c.merged_into.in_(KEYS), records.c.merged_into.is_not(None))
)


class HalfTests(NamedTuple):
    women: int
    non_cases: int

    @property
    def are_many(self) -> bool:
        return self.women >= max(FEWEST_WOMEN, MOST_SHARE * self.non_cases)

    def __str__(self) -> str:
        return (
            f"{self.women:,} women have no outcome because their tolerance test lacks a draw or "
            f"its context, against {self.non_cases:,} known non-cases. A raised test of that kind "
            "does count, so the outcomes hold too many cases. Check that the guideline is the "
            "laboratory's, or record those women's outcomes."
        )


def among(
    connection: sa.Connection, site: Site, model: str, record_ids: Collection[str]
) -> HalfTests:
    """Of these women, to whom a model for pregnancy gave a risk."""
    woman = _women(connection, record_ids)
    labels = [row for row in _LABELS.rows_for(connection, woman) if row.model == model]
    non_cases = sum(row.counts and not row.outcome for row in labels)
    if not any(row.derived for row in labels):  # People record a non-case as readily as a case.
        return HalfTests(0, non_cases)
    labelled = {woman[row.record_id] for row in labels}
    unlabelled = [home for home, her in woman.items() if her not in labelled]
    # An answer that did not know of her pregnancy calls half a test normal, so her record decides.
    tested = {woman[home] for (home,) in _MAYBE_TESTED.rows_for(connection, unlabelled)}
    today, found = site.clock.today(), store.load(connection, tested).values()
    timelines = (Timeline(one.submissions(), site.guideline, today) for one in found)
    return HalfTests(sum(map(_is_half_tested, timelines)), non_cases)


def _is_half_tested(timeline: Timeline) -> bool:
    return any(
        test.pregnancy
        and test.verdict.finding == "incomplete"
        and not test.patient.values.keys().isdisjoint(POST_LOAD)
        and not pregnancy_label(timeline, test.pregnancy)
        for day in timeline.days_after_a_load
        for test in timeline.tests_on(day)
    )


def _women(connection: sa.Connection, record_ids: Collection[str]) -> dict[str, str]:
    """Every record that their answers were filed in, with the one that holds it now."""
    merged = store.survivors(connection, record_ids)
    found = newest = {id: id for id in (merged.get(one, one) for one in record_ids)}
    while newest := {id: found[into] for id, into in _MERGED_INTO.rows_for(connection, newest)}:
        found = found | newest
    return found


def left_out_of(
    cohort: Cohort,
    connection: sa.Connection,
    site: Site,
    model: str,
    *where: sa.ColumnElement[bool],
) -> HalfTests:
    """`cohort` has the outcomes of the model's answers that `where` chooses."""
    parts = parts_for(COUNTED_UP_TO, len(cohort))
    # As a condition, this would have SQLite read every answer of the model to find the sample.
    scored = sa.case((sa.and_(_c.model == model, _c.live, *where), _c.record_id))
    query = sa.select(scored).where(in_sample(_c.record_id, parts))
    pieces = in_pieces(connection, _c.record_id)
    ids = {id for piece in pieces for id in connection.scalars(query.where(piece)).all() if id}
    women = among(connection, site, model, ids).women * PARTS // parts
    return HalfTests(women, int((~cohort.outcome).sum()))
