"""The service report, added up in the database from one row for each pregnancy."""

from collections import defaultdict
from datetime import date, datetime
from math import exp, log, sqrt
from typing import Annotated, Any, Self

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gravida.platform.database import Database
from gravida.platform.sampling import in_sample, parts_for
from gravida.records import store
from gravida.registry.loaded import PREGNANT_MODEL
from gravida.registry.site import Site
from gravida.registry.training import half_tests
from gravida.reports.service.measures import (
    AGE_BANDS,
    DIMENSIONS,
    MEASURES,
    STEPS,
    WAITS,
    Dimension,
    Kind,
)
from gravida.reports.service.tables import summaries
from gravida.scoring.card import SMALLEST_GROUP
from gravida.scoring.metrics import Z, wilson

POOLED = "Smaller groups together"
UNKNOWN = "Not recorded"
OWN_SYSTEM = "The site's own"
SKEWED = (
    "Many tolerance tests lack a draw or their context, and such a test counts only if it is "
    "raised. So the share diagnosed reads too high, and the model is not judged. Check that the "
    "guideline is the laboratory's."
)

_NO_CASE_BOUND = -log(0.025)

Totals = dict[str, float]
Day = Annotated[date | datetime | None, BeforeValidator(lambda text: text or None)]


class Period(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: Day = Field(None, description="The first due date to include.")
    until: Day = Field(None, description="The last due date to include.")

    @model_validator(mode="after")
    def _is_days_in_order(self) -> Self:
        self.since, self.until = (
            one and date.fromordinal(one.toordinal()) for one in (self.since, self.until)
        )
        if self.since and self.until and self.since > self.until:
            raise ValueError("the period ends before it begins")
        return self


class Figure(BaseModel):
    """`value` is the numerator over the denominator, and `low` to `high` its 95% interval."""

    hidden: bool = Field(False, description="It is of under ten women, or would give those away.")
    women: int | None = Field(None, description="How many it is measured on.")
    numerator: int | None = None
    denominator: int | float | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None


class Measure(Figure):
    label: str
    kind: Kind = Field(description="A share, a mean of days, or observed over expected.")
    definition: str
    by: dict[Dimension, dict[str, Figure]]


class Counts(BaseModel):
    pregnancies: int
    tested: int = Field(description="With a complete test, or a diagnosis.")
    diagnosed: int = Field(description="Gestational or overt.")


class ServiceReport(Counts):
    as_of: date
    since: date | None
    until: date | None
    measures: dict[str, Measure]
    groups: dict[Dimension, dict[str, int]] = Field(description="The pregnancies in each group.")
    outcomes_skewed: str | None = Field(
        description="Why `diagnosed` reads too high a share, if so. `calibration` is then empty."
    )


def service_report(database: Database, site: Site, period: Period) -> ServiceReport:
    today, in_period = site.clock.today(), []
    sums = _sums(today.toordinal())
    keys = summaries.c[tuple(DIMENSIONS)]
    if period.since:
        in_period.append(summaries.c.due_on >= period.since.toordinal())
    if period.until:
        in_period.append(summaries.c.due_on <= period.until.toordinal())
    query = sa.select(*keys, *sums.values()).where(*in_period).group_by(*keys)
    with database.read() as connection:
        rows, aliases = connection.execute(query).all(), store.aliases(connection)
        skew = _skew(connection, site, in_period, sum(row[len(keys)] for row in rows))

    # A sum of no values is null.
    cells = np.array([row[len(keys) :] for row in rows], float).reshape(len(rows), len(sums))
    cells = np.nan_to_num(cells)
    if skew:
        cells[:, [list(sums).index(name) for name in ("forecasts", "observed", "expected")]] = 0
    overall = dict(zip(sums, cells.sum(axis=0).tolist(), strict=True))
    groups: dict[Dimension, dict[str, Totals]] = {}
    for place, dimension in enumerate(DIMENSIONS):
        members = _members(dimension, [row[place] for row in rows], aliases)
        groups[dimension] = {
            name: dict(zip(sums, cells[found].sum(axis=0).tolist(), strict=True))
            for name, found in _pooled(members, cells[:, 0].tolist()).items()
        }
    return ServiceReport(
        as_of=today,
        since=period.since,
        until=period.until,
        pregnancies=int(overall["pregnancies"]),
        tested=int(overall["tested_done"]),
        diagnosed=int(overall["diagnosed"]),
        measures={name: _measure(name, overall, groups) for name in MEASURES},
        groups={
            dimension: {name: int(totals["pregnancies"]) for name, totals in found.items()}
            for dimension, found in groups.items()
        },
        outcomes_skewed=skew,
    )


def _skew(
    connection: sa.Connection, site: Site, in_period: list[sa.ColumnElement[bool]], size: int
) -> str | None:
    """Judged on an even sample of the period's `size` pregnancies. It gives no count away."""
    hers = summaries.c.record_id
    sampled = in_sample(hers, parts_for(half_tests.SAMPLE, size))
    ids = set(connection.scalars(sa.select(hers).where(summaries.c.booked, sampled, *in_period)))
    return SKEWED if half_tests.among(connection, site, PREGNANT_MODEL, ids).are_many else None


def _sums(today: int) -> dict[str, sa.ColumnElement[Any]]:
    """The count of pregnancies is the first."""
    c, count, total = summaries.c, sa.func.count(), sa.func.sum
    sums: dict[str, sa.ColumnElement[Any]] = {
        "pregnancies": count.filter(c.booked),
        "diagnosed": count.filter(c.diagnosed),
        "forecasts": sa.func.count(c.probability),
        "observed": count.filter(c.outcome),
        "expected": total(c.probability),
        "expected_in_cases": total(c.probability).filter(c.outcome),
        "expected_squared": total(c.probability * c.probability),
    }
    for name in STEPS:
        done, missed_from = c[f"{name}_done"], c[f"{name}_missed_from"]
        sums[f"{name}_done"] = count.filter(done & (missed_from > today))
        sums[f"{name}_missed"] = count.filter(missed_from <= today)
    for name in WAITS:
        sums[f"{name}_women"] = sa.func.count(c[name])
        sums[f"{name}_total"], sums[f"{name}_squared"] = total(c[name]), total(c[name] * c[name])
    return sums


def _members(
    dimension: Dimension, keys: list[str], aliases: dict[str, str]
) -> dict[str, list[int]]:
    """The rows of each group, in the order that they are shown."""
    found: dict[str, list[int]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for place, key in enumerate(keys):
        if dimension == "system":
            key = aliases.get(key, key) or OWN_SYSTEM
        elif dimension == "ethnicity":
            key = spellings.setdefault(key.casefold(), key)
        found[key or UNKNOWN].append(place)
    first = [OWN_SYSTEM, *AGE_BANDS.values()]
    rest = sorted(found.keys() - {*first, UNKNOWN}, key=str.casefold)
    return {name: found[name] for name in (*first, *rest, UNKNOWN) if name in found}


def _pooled(members: dict[str, list[int]], pregnancies: list[float]) -> dict[str, list[int]]:
    """Small groups go unnamed, in a pool that is itself not small: no subtraction finds them."""
    sizes = {name: sum(pregnancies[row] for row in rows) for name, rows in members.items()}
    small = _to_hide(sizes)
    kept = {name: rows for name, rows in members.items() if name not in small}
    pool = [row for name in small for row in members[name]]
    return kept | {POOLED: pool} if kept and pool else kept


def _to_hide(sizes: dict[str, float]) -> set[str]:
    """The groups under ten, and the next smallest too if those are under ten together."""
    small = {name for name, size in sizes.items() if size < SMALLEST_GROUP}
    if 0 < sum(sizes[name] for name in small) < SMALLEST_GROUP and len(small) < len(sizes):
        small.add(min(sizes.keys() - small, key=lambda name: (sizes[name], name)))
    return small


def _measure(name: str, overall: Totals, groups: dict[Dimension, dict[str, Totals]]) -> Measure:
    about = MEASURES[name]
    return Measure(
        **dict(_shown({"": _figure(name, overall)})[""]),
        label=about.label,
        kind=about.kind,
        definition=about.definition,
        by={
            dimension: _shown({group: _figure(name, totals) for group, totals in found.items()})
            for dimension, found in groups.items()
        },
    )


def _shown(figures: dict[str, Figure]) -> dict[str, Figure]:
    hidden = _to_hide({group: one.women for group, one in figures.items() if one.women})
    return figures | dict.fromkeys(hidden, Figure(hidden=True))


def _figure(name: str, totals: Totals) -> Figure:
    kind = MEASURES[name].kind
    if kind == "ratio":
        women, top, bottom = totals["forecasts"], totals["observed"], totals["expected"]
    elif kind == "days":
        top, bottom = totals[f"{name}_total"], (women := totals[f"{name}_women"])
    elif name == "diagnosed":
        top, bottom = totals["diagnosed"], (women := totals["tested_done"])
    else:
        top = totals[f"{name}_done"]
        bottom = women = top + totals[f"{name}_missed"]
    denominator = round(bottom, 2) if kind == "ratio" else int(bottom)
    figure = Figure(women=int(women), numerator=int(top), denominator=denominator)
    if bottom > 0:
        value = top / bottom
        if kind == "share":
            low, high = wilson(value, women)
        elif kind == "days":
            variance = max(totals[f"{name}_squared"] - top * value, 0) / max(women - 1, 1)
            margin = Z * sqrt(variance / women)
            low, high = max(value - margin, 0), value + margin
        else:
            low, high = _ratio_interval(value, totals)
        figure.value, figure.low, figure.high = (round(one, 4) for one in (value, low, high))
    return figure


def _ratio_interval(ratio: float, totals: Totals) -> tuple[float, float]:
    """That of `metrics.observed_over_expected`, from sums. With no case, Poisson's bound."""
    if not (observed := totals["observed"]):
        return 0, _NO_CASE_BOUND / totals["expected"]
    squares = observed - 2 * ratio * totals["expected_in_cases"]
    squares += ratio**2 * totals["expected_squared"]
    spread = exp(Z * sqrt(max(squares, 0)) / observed)
    return ratio / spread, ratio * spread
