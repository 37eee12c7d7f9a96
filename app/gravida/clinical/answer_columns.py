"""The answers of many rows as JSON text: a form that they share, with blanks for what is her own.

The form is an answer from `assess`, so nothing is decided here.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import cache, lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from gravida.clinical.answer import Action, Finding
from gravida.clinical.assess import (
    Profile,
    assessment_like,
    evidence_of,
    recommendation_of,
    step_of,
)
from gravida.clinical.interpretation import Comparison
from gravida.clinical.likeness import Block, Cell, RowGroups
from gravida.clinical.pathway import Step
from gravida.clinical.patient import Patient
from gravida.clinical.risk import as_bytes, inputs_of, ranked
from gravida.clinical.scorer import DECIMALS, Flags, Scorer, Scores

_REMEMBERED = 16_384
_STEPS = 10**DECIMALS
# JSON never holds a bare NUL.
_BLANK: Any = orjson.Fragment("\0")
_BLANK_LIST: Any = orjson.Fragment("[\0]")
_DATED_BY = ("gestational_weeks", "weeks_postpartum")
"""With a form's `facts`, all that dates a test for a row that has no record."""


class Answers(NamedTuple):
    """Each has an item for each row of a block."""

    pieces: list[Iterable[str]]
    """Joined across, these are the members of an `Assessment`, without its braces."""
    findings: Sequence[Finding]
    actions: Sequence[Action]
    probabilities: Sequence[float | None]
    patient_ids: Sequence[str | None]


class _Form(NamedTuple):
    between_blanks: tuple[str, ...]
    finding: Finding
    action: Action
    comparisons: Sequence[Comparison]
    step: Step | None
    facts: frozenset[str]
    """The results that she has, and `pregnant` if she is."""


def answers_of(block: Block, rows: RowGroups, today: date) -> Answers:
    def cells(name: str) -> list[Cell]:
        if name not in rows.codes:
            return [rows.cells[0]] * len(block.rows)
        found: list[Cell] = rows.cells[rows.codes[name][block.rows]].tolist()
        return found

    likenesses = np.fromiter(block.likenesses, object)[block.likeness_of_row].tolist()
    marks = as_bytes(block.scores.marks()) if block.scores else repeat(b"")
    forms = map(_form, [one.profile for one in likenesses], marks)
    texts, findings, actions, comparisons, steps, facts = zip(*forms, strict=True)

    results = {
        name: cells(name) for name in {one.field for each in set(comparisons) for one in each}
    }
    patient_ids = [cell.value for cell in cells("patient_id")]
    blanks: list[Iterable[str]] = [
        [_json(id) if id else "null" for id in patient_ids],
        [
            ",".join([_evidence(one, results[one[0]][row]) for one in each])
            for row, each in enumerate(comparisons)
        ],
    ]
    probabilities: list[Any] = [None] * len(block.rows)
    if block.scorer and block.scores:
        probabilities = block.scores.probability.tolist()
        blanks.append(_json(probabilities)[1:-1].split(","))
        blanks += _inputs(block.scorer, block.scores, [one.unasked for one in likenesses])
    days = [cell.value or today for cell in cells("observed_at")]
    blanks.append(map(_recommendation, steps, facts, days, *map(cells, _DATED_BY)))
    first, *later = zip(*texts, strict=True)
    pieces = [first, *(piece for pair in zip(blanks, later, strict=True) for piece in pair)]
    return Answers(pieces, findings, actions, probabilities, patient_ids)


def _json(value: object) -> str:
    return orjson.dumps(value).decode()


@lru_cache(maxsize=_REMEMBERED)
def _form(profile: Profile, marks: bytes) -> _Form:
    verdict, answer = profile.facts.verdict, assessment_like(profile, marks, _BLANK)
    answer["diagnosis"]["evidence"] = _BLANK_LIST
    if answer["risk"]:
        answer["risk"]["drivers"] = _BLANK_LIST
    situation = verdict.situation
    return _Form(
        tuple(_json(answer)[1:-1].split("\0")),
        verdict.finding,
        answer["action"],
        verdict.comparisons,
        step_of(profile, marks),
        frozenset(
            [*(one.field for one in situation.results), *["pregnant"] * bool(situation.pregnant)]
        ),
    )


@lru_cache(maxsize=_REMEMBERED)
def _evidence(comparison: Comparison, cell: Cell) -> str:
    return _json(evidence_of(comparison, cell.value))


@lru_cache(maxsize=_REMEMBERED)
def _recommendation(step: Step | None, facts: frozenset[str], day: date, *dated_by: Cell) -> str:
    weeks = {name: cell.number for name, cell in zip(_DATED_BY, dated_by, strict=True)}
    patient = Patient({}, dict.fromkeys(facts, True) | weeks, {}, [], as_of=day)
    return _json(recommendation_of(step, patient))


def _inputs(scorer: Scorer, scores: Scores, unasked: list[frozenset[str]]) -> list[Iterable[str]]:
    """Each row's `adjusted_for`, `drivers` and `missing`."""
    each = map(_inputs_as_json, repeat(scorer), as_bytes(scores.counted), unasked)
    adjusted_for, shown, missing = zip(*each, strict=True)
    flags = np.frombuffer(b"".join(shown), bool).reshape(scores.counted.shape)
    return [adjusted_for, _drivers(scorer, scores, flags), missing]


@lru_cache(maxsize=4096)
def _inputs_as_json(
    scorer: Scorer, counted: bytes, unasked: frozenset[str]
) -> tuple[str, bytes, str]:
    adjusted_for, shown, missing = inputs_of(scorer, counted, unasked)
    return _json(adjusted_for), shown, _json(missing)


def _drivers(scorer: Scorer, scores: Scores, shown: Flags) -> Iterator[str]:
    most = shown.sum(axis=1).max()
    row, order = (
        np.arange(len(shown))[:, None],
        ranked(np.where(shown, scores.effects, np.nan))[:, :most],
    )
    names = [_json({"field": name, "effect": _BLANK}).split("\0")[0] for name in scorer.drivers]
    pieces = np.empty((len(shown), most, 2), object)
    pieces[:, :1, 0] = np.array(names, object)[order[:, :1]]
    pieces[:, 1:, 0] = np.array([f",{name}" for name in names], object)[order[:, 1:]]
    pieces[:, :, 1] = _effects()[np.rint(scores.effects[row, order] * _STEPS).astype(np.intp)]
    pieces[~shown[row, order]] = ""
    return map("".join, pieces.reshape(len(shown), -1).tolist())


@cache
def _effects() -> NDArray[Any]:
    """Every effect from -1 to 1, and the brace after it, by its signed number of steps."""
    steps = np.concatenate([np.arange(_STEPS + 1), np.arange(-_STEPS, 0)])
    texts = _json((steps / _STEPS).tolist())[1:-1].split(",")
    return np.array([text + "}" for text in texts], object)
