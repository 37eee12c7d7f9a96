"""A model's estimate for each patient, with what drives it and what it lacks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, compress, repeat
from math import nan
from operator import not_
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from gravida.clinical.adjustments import WITHOUT_A_NUMBER
from gravida.clinical.answer import Band, Notice, Risk
from gravida.clinical.fields import EXTRA, phrase
from gravida.clinical.guidelines import Guideline
from gravida.clinical.interpretation import listed
from gravida.clinical.outcome_rules import for_guideline, rule_of
from gravida.clinical.patient import Patient
from gravida.clinical.scorer import (
    BAND_EDGES,
    BANDS,
    ELEVATING,
    FASTING_FROM_WEEK,
    OF_WOMEN_ONLY,
    Marks,
    Scorer,
)
from gravida.scoring.document import Meaning
from gravida.scoring.model import Model
from gravida.scoring.network import Floats

ADULT = 18
_OF_WOMEN_ONLY, _NOTHING = frozenset(OF_WOMEN_ONLY), frozenset[str]()


def band_of(probability: float, baseline: float) -> Band:
    return BANDS[sum(probability >= edge * baseline for edge in BAND_EDGES)]


@dataclass(frozen=True, eq=False)
class ModelVersion:
    """A model under the name and number that its answers carry."""

    name: str
    number: int
    model: Model
    _scorers: dict[tuple[str, bool], Scorer] = field(default_factory=dict, init=False, repr=False)

    def scorer(self, guideline: Guideline) -> Scorer:
        """For the outcome that this version predicts under the guideline."""
        key = rule_of(guideline).name, guideline.applies_early
        if key not in self._scorers:
            model = Model(for_guideline(self.model.document, guideline))
            self._scorers[key] = Scorer(model, guideline.applies_early)
        return self._scorers[key]


class Fit(NamedTuple):
    """How a model suits a patient, before it has scored her."""

    version: ModelVersion | None
    why_none: str = ""
    superseded: bool = False
    """Her results already say more than the risk could."""
    left_out: tuple[str, ...] = ()
    """Her risk factors that the number does not count."""
    other_population: bool = False
    steroids: bool = False


def fit_of(
    values: dict[str, Any], version: ModelVersion | None, guideline: Guideline, settled: bool
) -> Fit:
    """`settled` is the verdict's."""
    if (reason := why_no_risk(values, version)) or not version:
        return Fit(None, reason)
    scorer = version.scorer(guideline)
    meaning = scorer.model.document.meaning
    tested = bool(meaning.defined_by) and all(name in values for name in meaning.defined_by)
    if values.get("ogtt_load") == 100 and "glucose_3h" not in values:
        tested = False
    factors = filter(values.get, (*ELEVATING, *WITHOUT_A_NUMBER))
    return Fit(
        version,
        "",
        (settled or tested) and not meaning.future,
        tuple([name for name in factors if name not in scorer.drivers]),
        meaning.pregnant is not None and meaning.pregnant != values.get("pregnant", False),
        values.get("corticosteroids", False),
    )


def why_no_risk(values: dict[str, Any], version: ModelVersion | None) -> str:
    """Empty if she can be given one."""
    if values.get("known_diabetes") or values.get("current_gdm"):
        return "diabetes is already diagnosed"
    if version is None:
        return "no model is active"
    if values.get("sex") == "male" and not version.model.document.meaning.men:
        return "the model is for women"
    if "age" not in values:
        return "the age is missing"
    return f"the models are not for anyone under {ADULT}" if values["age"] < ADULT else ""


def estimate(
    patients: Sequence[Patient], version: ModelVersion, guideline: Guideline
) -> tuple[list[Risk], list[bytes]]:
    """Score the patients as one array. Each gets a risk, and her packed `Marks`."""
    scorer = version.scorer(guideline)
    scores, drivers = scorer.score(table_of(patients, scorer)), scorer.drivers
    marks = as_bytes(scores.marks())
    risks: list[Risk] = []
    for patient, probability, marked, effect, ranking, counted in zip(
        patients,
        scores.probability.tolist(),
        marks,
        scores.effects.tolist(),
        ranked(scores.effects).tolist(),
        as_bytes(scores.counted),
        strict=True,
    ):
        risk = risk_like(version, guideline, marked).copy()
        risk["probability"] = probability
        risk["adjusted_for"], shown, risk["missing"] = inputs_of(
            scorer, counted, unasked_of(patient)
        )
        risk["drivers"] = [{"field": drivers[i], "effect": effect[i]} for i in ranking if shown[i]]
        risks.append(risk)
    return risks, marks


@lru_cache(maxsize=4096)
def risk_like(version: ModelVersion, guideline: Guideline, packed_marks: bytes) -> Risk:
    """What all risks with these marks share. The rest is None."""
    scorer, marks = version.scorer(guideline), Marks.unpack(packed_marks)
    document = scorer.model.document
    risk: Any = dict.fromkeys(Risk.__annotations__) | {
        "baseline": scorer.baseline,
        "elevated": marks.elevated,
        "band": BANDS[marks.band],
        "superseded": marks.certain and bool(document.certainties),
        "outcome": document.meaning.outcome,
        "model": version.name,
        "version": version.number,
        "algorithm": document.algorithm,
    }
    return cast(Risk, risk)


def ranked(effects: Floats) -> NDArray[np.intp]:
    """Each row's drivers, the strongest first and NaN last."""
    return (-abs(effects)).argsort(kind="stable")


def unasked_of(patient: Patient) -> frozenset[str]:
    """What a man was not asked is neither missing nor a driver."""
    values = patient.values
    return _OF_WOMEN_ONLY.difference(values) if values.get("sex") == "male" else _NOTHING


def bands_for(
    patients: Sequence[Patient], version: ModelVersion, guideline: Guideline
) -> list[Band]:
    """The bands alone, which are far less work than risks with their drivers."""
    scorer = version.scorer(guideline)
    return [BANDS[band] for band in scorer.score(table_of(patients, scorer), explain=False).band]


def as_bytes(flags: NDArray[Any]) -> list[bytes]:
    """Each row of an array of bytes, in a form that can be a key."""
    rows: list[bytes] = np.ascontiguousarray(flags).view(f"V{flags.shape[1]}").ravel().tolist()
    return rows


@lru_cache(maxsize=4096)
def inputs_of(
    scorer: Scorer, counted: bytes, unasked: frozenset[str]
) -> tuple[list[str], bytes, list[str]]:
    """What her risk is `adjusted_for`, which of the drivers it shows, and what is `missing`."""
    fields, drivers = scorer.model.fields, scorer.drivers
    history = compress(drivers[len(fields) :], counted[len(fields) :])
    shown = (is_in and name not in unasked for name, is_in in zip(drivers, counted, strict=True))
    missing = (name for name in compress(fields, map(not_, counted)) if name not in unasked)
    return [*history], bytes(shown), [*missing]


def table_of(patients: Sequence[Patient], scorer: Scorer) -> Floats:
    """The scorer's columns. A bound is no measurement, so it counts as missing."""
    names = scorer.columns
    cells = chain.from_iterable(map(one.values.get, names, repeat(nan)) for one in patients)
    table = np.fromiter(cells, np.float64).reshape(len(patients), len(names))
    for column, name, level in scorer.levels:
        texts = [patient.values.get(name) for patient in patients]
        table[:, column] = [nan if t is None else str(t).casefold() == level for t in texts]
    for row, patient in enumerate(patients):
        if patient.history.early_fasting_glucose:
            table[row, names.index("gestational_weeks")] = 0
        for name, result in patient.reported.items():
            if result.comparator and name in names:
                table[row, names.index(name)] = nan
    return table


def notices_of(fit: Fit, marks: Marks, guideline: Guideline) -> Iterator[Notice]:
    if not fit.version:
        yield {"code": "no_risk", "text": f"No risk is estimated: {fit.why_none}."}
        return
    document = fit.version.scorer(guideline).model.document
    for one in compress(document.inputs, marks.unusual):
        name = phrase(one.field)
        text = f"The {name} is outside the range that the model learned from: trust the risk less."
        yield {"code": "outside_training_range", "text": text}
    if marks.fasting_left_out:
        when = "during corticosteroids" if fit.steroids else f"before {FASTING_FROM_WEEK} weeks"
        text = (
            f"The risk leaves out her fasting glucose: it was drawn {when}, unlike those that the "
            "model learned from."
        )
        yield {"code": "fasting_glucose_not_modelled", "text": text}
    for name in fit.left_out:
        yield _not_modelled(name, document.meaning)
    if fit.other_population:
        text = f"The patient may not be in the model's population: {document.meaning.population}"
        yield {"code": "other_population", "text": text}


def _not_modelled(name: str, meaning: Meaning) -> Notice:
    why = WITHOUT_A_NUMBER[name] if meaning.gestational else "the true risk may be higher"
    text = f"The number leaves out {phrase(name)}: {why}."
    return {"code": "risk_factor_not_modelled", "text": text}


def unused_extras(names: Iterable[str], scorer: Scorer) -> Iterator[Notice]:
    used = scorer.drivers
    if unused := [phrase(name) for name in names if name.startswith(EXTRA) and name not in used]:
        yield {"code": "extra_ignored", "text": f"The model does not use {listed(unused)}."}
