"""A model as data: everything needed to score a patient and to judge the score."""

from typing import Literal, Self

from pydantic import Field, model_validator

from gravida.scoring.card import Card
from gravida.scoring.network import Network
from gravida.scoring.part import Part


class Input(Part):
    """One input, in its field's default unit. A site's own column is named `extra.NAME`."""

    name: str = Field(min_length=1, max_length=120)
    low: float = Field(description="The lowest value in training.")
    high: float = Field(description="The highest value in training.")


class Meaning(Part):
    """What the probability is the probability of, and in whom."""

    outcome: str = Field(
        min_length=1,
        max_length=300,
        description="A phrase that completes 'about 18 in 100 women like her have ...'.",
    )
    population: str = Field(min_length=1, max_length=500)
    pregnant: bool | None = Field(None, description="Whether the population is pregnant.")
    defined_by: list[str] = Field([], description="The fields of the test that gives the outcome.")
    future: bool = Field(False, description="No result of today can settle the outcome.")


class Certainty(Part):
    """A value from which one input settles the outcome by rule, so the probability is 1."""

    input: str
    at_least: float


class Recalibration(Part):
    """A line applied to the network's log-odds."""

    slope: float = Field(1.0, gt=0, le=100)
    intercept: float = Field(0.0, ge=-100, le=100)


class ModelDocument(Part):
    format: Literal[1] = 1
    algorithm: str = Field(min_length=1, max_length=40)
    meaning: Meaning
    inputs: list[Input] = Field(min_length=1, max_length=200)
    prevalence: float = Field(gt=0, lt=1, description="The average risk in the population.")
    threshold: float = Field(ge=0, le=1, description="Keeps 90% sensitivity, out of fold.")
    certainties: list[Certainty] = Field([])
    recalibration: Recalibration = Recalibration()
    network: Network
    card: Card

    @model_validator(mode="after")
    def _inputs_agree(self) -> Self:
        names = {one.name for one in self.inputs}
        if not len(names) == len(self.inputs) == self.network.n_inputs:
            raise ValueError("the inputs must be distinct, one for each input of the network")
        if any(rule.input not in names for rule in self.certainties):
            raise ValueError("a certainty must name one of the model's inputs")
        return self
