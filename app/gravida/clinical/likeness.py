"""Which rows of `Columns` the rules cannot tell apart, and their scores.

Each distinct value is checked once. No rule is applied here: one row stands for all that are like
it, and goes the way of a single request.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, tzinfo
from functools import lru_cache
from math import inf
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from gravida.clinical.assess import Models, Profile, profiler_for
from gravida.clinical.columns import Columns, Numbers, group, with_dates_counted
from gravida.clinical.fields import DATE_FIELDS, EXTRA, GLUCOSE
from gravida.clinical.guidelines import Guideline
from gravida.clinical.patient import (
    ACCEPTED,
    PLAIN_RANGES,
    Patient,
    Reported,
    check_value,
    cross_check,
)
from gravida.clinical.risk import table_of, unasked_of
from gravida.clinical.scorer import OF_WOMEN_ONLY, Scorer, Scores
from gravida.platform.errors import Invalid
from gravida.scoring.network import Floats

BLOCK_ROWS = 50_000
"""How many rows are scored at a time."""

_TIMED = frozenset((*GLUCOSE, "glucose", "glucose_timing"))
"""Where a row's timing says which field its glucose is, rows are alike only if these are equal."""
_NO_RULE_READS = DATE_FIELDS | {"patient_id"}
_REMEMBERED = 32_768
_LONGEST_REMEMBERED = 80


@dataclass(slots=True, eq=False)
class Cell:
    """One distinct value of a field. It is never changed, but freezing it would be slow."""

    value: Any = None
    """Once it has been checked."""
    number: float | None = None
    """In the field's default unit."""
    kind: object = None
    """What the rules can tell of it."""
    alone: bool = False
    """Its row is like no other: it is a bound, or at fault."""


_EMPTY, _ALONE = Cell(), Cell(alone=True)


@dataclass(frozen=True, slots=True, eq=False)
class Likeness:
    """What rows that are alike share."""

    profile: Profile
    scorer: Scorer | None
    inputs: Floats
    """One of them, in the scorer's columns."""
    unasked: frozenset[str]
    extras: tuple[str, ...]


class Block(NamedTuple):
    """Rows that go to one model, or to none."""

    rows: Numbers
    likenesses: list[Likeness]
    likeness_of_row: Numbers
    scorer: Scorer | None
    scores: Scores | None


class RowGroups(NamedTuple):
    cells: NDArray[Any]
    codes: dict[str, Numbers]
    """By field, each row's place in `cells`."""
    numbers: dict[str, Floats]
    """By field, in default units, and with the BMI that height and weight give."""
    groups: Numbers
    likenesses: list[Likeness | None]
    """For each group. None where its rows must be read by themselves."""


class RowGrouper:
    def __init__(self, models: Models, guideline: Guideline) -> None:
        self._guideline, self._profiler = guideline, profiler_for(models, guideline)
        inputs = (one for version in models if version for one in version.model.document.inputs)
        self._categories = {one.field for one in inputs if one.level}
        self._known_cell = lru_cache(_REMEMBERED)(self._cell)
        self._likenesses: dict[tuple[object, ...], Likeness | None] = {}

    def groups_of(
        self, columns: Columns, today: date, zone: tzinfo | None, most_new: float = inf
    ) -> RowGroups:
        """If more than `most_new` groups have not been seen before, those get no likeness."""
        members, codes, alone = columns = with_dates_counted(columns, today, zone)
        cells = self._cells(members)
        is_alone = np.array([cell.alone for cell in cells])
        amounts = np.array([cell.number for cell in cells], float)
        timed = _TIMED if "glucose_timing" in codes else frozenset()
        numbers = {name: amounts[codes[name]] for name in codes.keys() - timed if _is_number(name)}
        for column in codes.values() if is_alone.any() else ():
            alone = alone | is_alone[column]
        kinds, keys = self._keys(columns, cells, self._categories | timed)
        checks = list(self._cross_checks(numbers, len(alone)))
        first, groups = group([*keys.values(), *checks, alone], len(alone))
        shared = np.flatnonzero(~alone[first])
        leaders = first[shared]
        # Unlike a code, a group's description means the same in the next request.
        descriptions = zip(
            *(kinds[key[leaders]].tolist() for key in keys.values()),
            *(check[leaders].tolist() for check in checks),
            [f"{today} {sorted(codes)}"] * len(leaders),
            strict=True,
        )
        likenesses = np.full(len(first), None)
        likenesses[shared] = self._likenesses_of([*descriptions], leaders, columns, today, most_new)
        return RowGroups(np.fromiter(cells, object), codes, numbers, groups, likenesses.tolist())

    def _cells(self, members: list[bytes]) -> list[Cell]:
        if len(members) > _REMEMBERED:  # They would only push each other out of the cache.
            return list(map(self._cell, members))
        return [self._known_cell(one) if _is_common(one) else self._cell(one) for one in members]

    def _cell(self, member: bytes) -> Cell:
        name, given = orjson.loads(member)
        if given is None:
            return _EMPTY
        plain = PLAIN_RANGES.get(name)
        if plain and type(given) is float and plain[0] <= given <= plain[1]:
            return Cell(given, given, self._profiler.outliner.range_of(name, given) or name)
        try:
            value = check_value(name, given) if name in ACCEPTED else given
        except Invalid:
            return _ALONE
        if type(value) is Reported and value.comparator:
            return _ALONE
        if not _is_number(name):
            return Cell(value, kind=None if name in _NO_RULE_READS else member)
        number = value.unit.to_default(value.value) if type(value) is Reported else value
        return Cell(value, number, self._profiler.outliner.range_of(name, value) or name)

    def _keys(
        self, columns: Columns, cells: list[Cell], exact: set[str]
    ) -> tuple[NDArray[Any], dict[str, Numbers]]:
        """Every kind of cell, and for each field that the rules read, each row's kind."""
        members, codes, _ = columns
        places = {kind: n for n, kind in enumerate({cell.kind: None for cell in cells})}
        kinds = np.fromiter([*places, *members], object)
        kind_of_cell = np.array([places[cell.kind] for cell in cells], np.int32)
        return kinds, {
            name: codes[name] + np.int32(len(places))
            if name in exact
            else kind_of_cell[codes[name]]
            for name in sorted(codes)
            if name in exact or self._is_read(name, codes)
        }

    def _is_read(self, name: str, others: Iterable[str]) -> bool:
        """Whether more than its number matters: its range, or that she has it."""
        is_asked = name in OF_WOMEN_ONLY and "sex" in others
        return name in self._profiler.outliner.scales or is_asked or name.startswith(EXTRA)

    def _cross_checks(self, numbers: dict[str, Floats], rows: int) -> Iterator[NDArray[Any]]:
        for check in cross_check(numbers):
            yield np.broadcast_to(check, rows)
        if (bmi := numbers.get("bmi")) is not None:  # It may have come from height and weight.
            scale = self._profiler.outliner.scales.get("bmi")
            above = np.searchsorted(scale.edges if scale else [], bmi, "right")
            yield np.where(np.isnan(bmi), 0, above + 1)

    def _likenesses_of(
        self,
        descriptions: list[tuple[object, ...]],
        leaders: Numbers,
        columns: Columns,
        today: date,
        most_new: float,
    ) -> list[Likeness | None]:
        """`leaders` are the first rows of these groups."""
        if len(self._likenesses) > _REMEMBERED:
            self._likenesses = {}
        known = self._likenesses
        new = [place for place, one in enumerate(descriptions) if one not in known]
        if len(new) <= most_new:
            patients = columns.patients(leaders[new], columns.codes, today)
            for place, patient in zip(new, patients, strict=True):
                known[descriptions[place]] = self._likeness(patient) if patient else None
        return list(map(known.get, descriptions))

    def _likeness(self, patient: Patient) -> Likeness:
        profile = self._profiler.profile_of(patient)
        scorer = profile.fit.version.scorer(self._guideline) if profile.fit.version else None
        inputs = table_of([patient], scorer)[0] if scorer else np.empty(0)
        extras = tuple(name for name in patient.values if name.startswith(EXTRA))
        return Likeness(profile, scorer, inputs, unasked_of(patient), extras)


grouper_for = lru_cache(maxsize=8)(RowGrouper)


def score(rows: RowGroups, explain: bool) -> Iterator[Block]:
    """The rows that have a likeness."""
    by_scorer: dict[Scorer | None, dict[int, Likeness]] = {}
    for number, likeness in enumerate(rows.likenesses):
        if likeness:
            by_scorer.setdefault(likeness.scorer, {})[number] = likeness
    for scorer, its in by_scorer.items():
        likenesses, place_of_group = list(its.values()), np.full(len(rows.likenesses), -1)
        place_of_group[list(its)] = np.arange(len(its))
        every = np.flatnonzero(place_of_group[rows.groups] >= 0)
        inputs = np.array([one.inputs for one in likenesses])
        for start in range(0, len(every), BLOCK_ROWS):
            block = every[start : start + BLOCK_ROWS]
            places, scores = place_of_group[rows.groups[block]], None
            if scorer:
                table = inputs[places]
                for column, name in enumerate(scorer.columns):
                    if name in rows.numbers:
                        table[:, column] = rows.numbers[name][block]
                scores = scorer.score(table, explain)
            yield Block(block, likenesses, places, scorer, scores)


def _is_common(member: bytes) -> bool:
    """Worth remembering. No one's identifier or birth date is kept."""
    return len(member) <= _LONGEST_REMEMBERED and not member.startswith(
        (b'["patient_id"', b'["birth_date"')
    )


@lru_cache(maxsize=1024)
def _is_number(name: str) -> bool:
    """Not `ogtt_load`: `parse_patient` may fill that in, so it is read as a choice."""
    is_amount = name in ACCEPTED and ACCEPTED[name].kind in ("measurement", "count")
    return (is_amount and name != "ogtt_load") or name.startswith(EXTRA)
