"""From columns of patients' values to their risks, as arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gravida.clinical.adjustments import OddsFactors, adjustments_for, multiply_odds
from gravida.clinical.answer import Band
from gravida.clinical.guidelines import TESTING_WEEK
from gravida.scoring.document import Meaning
from gravida.scoring.model import Model
from gravida.scoring.network import Floats

Flags = NDArray[np.bool_]

DECIMALS = 4
BANDS: tuple[Band, ...] = ("lower", "average", "higher")
BAND_EDGES = (2 / 3, 1.5)
"""The multiples of the average risk at which `average` and `higher` begin."""
FASTING_FROM_WEEK = 20
"""Before this week, a fasting glucose is not like one drawn at the test that gives the outcome."""
ELEVATING = ("prior_gdm", "family_history")
"""History that makes any risk `elevated`, where the model has no such input."""
MALE = "sex=male"
"""The input that is 1 for a man and 0 for a woman."""
OF_WOMEN_ONLY = ("pregnancies", "parity", "prior_gdm", "prior_macrosomia", "pcos")
_CONTEXT = ("gestational_weeks", "corticosteroids", "parity", "fasting_glucose", *ELEVATING)


class Scores(NamedTuple):
    """One row for each patient."""

    probability: Floats
    band: NDArray[np.intp]
    """0 is lower, 1 is average and 2 is higher."""
    elevated: Flags
    effects: Floats
    """One column for each of the scorer's `drivers`."""
    counted: Flags
    """Which of the `drivers` are in the number."""
    unusual: Flags
    """Which of the model's inputs are outside their range in training."""
    fasting_left_out: Flags

    def marks(self) -> NDArray[np.uint8]:
        """Each row's `Marks`, packed as bytes."""
        marks = np.empty((len(self.band), 4 + self.unusual.shape[1]), np.uint8)
        marks[:, 0], marks[:, 1], marks[:, 2] = self.band, self.elevated, self.probability == 1
        marks[:, 3], marks[:, 4:] = self.fasting_left_out, self.unusual
        return marks


class Marks(NamedTuple):
    """All that the words of an answer can tell of a score."""

    band: int = 0
    elevated: bool = False
    certain: bool = False
    fasting_left_out: bool = False
    unusual: bytes = b""

    @classmethod
    def unpack(cls, row: bytes) -> "Marks":
        """An empty row is that of a patient with no score."""
        return cls(row[0], bool(row[1]), bool(row[2]), bool(row[3]), row[4:]) if row else cls()


def fill_in_by_sex(table: Floats, names: Sequence[str]) -> None:
    """What only women have is 0 for a man, and shows a woman whose sex was not given.

    Training and serving both do this.
    """
    if MALE not in names:
        return
    male = table[:, names.index(MALE)]
    columns = [names.index(name) for name in OF_WOMEN_ONLY if name in names]
    if np.count_nonzero(men := male == 1):
        for column in columns:
            np.fmax(table[:, column], 0, out=table[:, column], where=men)  # NaN becomes 0.
    if columns and np.count_nonzero(unknown := np.isnan(male)):
        male[unknown & (np.fmax.reduce(table.take(columns, axis=1), axis=1) > 0)] = 0


def fasting_is_of_the_test(meaning: Meaning, inputs: Sequence[str]) -> bool:
    """Whether a model learns its fasting glucose from the test that gives its outcome."""
    return (
        meaning.gestational
        and "fasting_glucose" in inputs
        and "fasting_glucose" in meaning.defined_by
        and "gestational_weeks" not in inputs
    )


def unlike_the_test(weeks: Floats, steroids: Floats | Flags) -> Flags:
    """The rows whose fasting glucose such a model leaves out."""
    unlike: Flags = (weeks < FASTING_FROM_WEEK) | (steroids == 1)
    return unlike


class Scorer:
    """One outcome of a model, with the clinical rules that surround its number.

    `diagnoses_early` is whether the guideline diagnoses gestational diabetes before 24 weeks.
    """

    def __init__(self, model: Model, diagnoses_early: bool) -> None:
        document = model.document
        self.model = model
        self.baseline = round(document.prevalence, DECIMALS)
        self.adjustments = adjustments_for(document)
        history = [one.field for one in self.adjustments]
        self.drivers = (*model.fields, *history)
        self.columns = tuple(dict.fromkeys((*model.inputs, *history, *_CONTEXT)))
        """What `score` takes, in default units. A flag is 0 or 1, and unknown is NaN.

        The gestation is that at which the fasting glucose was drawn.
        """

        self.levels = [
            (column, one.field, one.level.casefold())
            for column, one in enumerate(document.inputs)
            if one.level
        ]
        """The columns that are 1 where a field has a certain text."""

        place = self.columns.index
        self._weeks, self._steroids = place("gestational_weeks"), place("corticosteroids")
        self._fasting = place("fasting_glucose")
        self._odds_factors = OddsFactors(self.adjustments) if history else None
        self._history = np.array([place(name) for name in (*history, "parity", "fasting_glucose")])
        self._elevating = [place(name) for name in ELEVATING if name not in model.inputs]
        self._takes_fasting = "fasting_glucose" in model.inputs
        self._fasting_is_of_the_test = fasting_is_of_the_test(document.meaning, model.inputs)
        certain = [one.at_least for one in document.certainties if one.input == "fasting_glucose"]
        self._early_fasting_cap = None if diagnoses_early or not certain else min(certain) - 1e-6
        self._edges = np.multiply(BAND_EDGES, self.baseline).round(DECIMALS + 2)
        self._low, self._high = np.array([(one.low, one.high) for one in document.inputs]).T

    def score(self, table: Floats, explain: bool = True) -> Scores:
        """`table` has a row for each patient and a column for each of `columns`. It is changed.

        Without `explain`, the effects of the model's own inputs, most of the work, are left out.
        """
        fill_in_by_sex(table, self.columns)
        left_out = self._screen_fasting_glucose(table)
        inputs = table[:, : len(self.model.inputs)]
        if explain:
            probability, effects = self.model.explain(inputs)
        else:
            probability, effects = self.model.probability(inputs), inputs[:, :0]
        counted = ~self.model.missing(inputs)
        if self._odds_factors:
            factors = self._odds_factors(table.take(self._history, axis=1))
            applied = factors != 1
            if np.count_nonzero(applied):
                probability, effects = _adjusted(probability, effects, factors)
            else:
                effects = np.concatenate([effects, factors - 1], axis=1)
            counted = np.concatenate([counted, applied], axis=1)
        probability = probability.round(DECIMALS + 2)
        elevated = probability >= self.model.document.threshold
        for column in self._elevating:
            elevated |= table[:, column] == 1
        return Scores(
            probability,
            self._edges.searchsorted(probability, "right"),
            elevated,
            effects.round(DECIMALS) + 0.0,  # Adding zero turns -0.0 into 0.0.
            counted,
            (inputs < self._low) | (inputs > self._high),
            left_out,
        )

    def _screen_fasting_glucose(self, table: Floats) -> Flags:
        """Blank each value that is unlike those that the model learned from, and say where."""
        fasting, weeks = table[:, self._fasting], table[:, self._weeks]
        if not self._takes_fasting:
            fasting[:] = np.nan
        if not self._fasting_is_of_the_test:
            return np.zeros(len(table), bool)
        early, steroids = weeks < TESTING_WEEK, table[:, self._steroids] == 1
        if not np.count_nonzero(early | steroids):
            return early
        unlike: Flags = unlike_the_test(weeks, steroids) & (fasting > 0)
        fasting[unlike] = np.nan
        if self._early_fasting_cap:
            # Too early for this guideline to diagnose, so the value cannot make her a certain case.
            np.minimum(fasting, self._early_fasting_cap, out=fasting, where=early)
        return unlike


def _adjusted(probability: Floats, effects: Floats, factors: Floats) -> tuple[Floats, Floats]:
    """The probability with the history, the inputs' effects on that, then each factor's."""
    before, total = probability[:, None], factors.prod(axis=1, keepdims=True)
    after = multiply_odds(before, total)
    without = [multiply_odds(before - effects, total), multiply_odds(after, 1 / factors)]
    return after[:, 0], after - np.concatenate(without, axis=1)
