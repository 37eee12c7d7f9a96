"""What a kind of network offers to the searches, which know nothing else about it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gravida.learn.arrays import Array
from gravida.learn.cores import Spread
from gravida.learn.outputs import Fitted, PatternOutputs
from gravida.learn.problem import Coding, Linear, Objective, Rows
from gravida.scoring.nodes import Layers


@dataclass
class Design(ABC):
    """A kind of network on some data. Its scores take one candidate a row; lower is better."""

    widths: tuple[int, ...]
    rng: np.random.Generator
    spread: Spread

    @property
    @abstractmethod
    def linear(self) -> Linear:
        """Logistic regression on the rows that the search fits."""

    @property
    def n_inputs(self) -> int:
        return self.linear.rows.n_inputs

    @property
    def numbers_each(self) -> int:
        """About how many numbers it takes to score one candidate."""
        return len(self.linear.rows) * (sum(self.widths) + self.n_inputs)

    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """The limits on each variable of a weight vector."""

    @property
    @abstractmethod
    def n_variables(self) -> int:
        """The length of a weight vector."""

    def random_vectors(self, n_vectors: int) -> Array:
        return self.rng.uniform(*self.bounds, (n_vectors, self.n_variables)).astype(np.float32)

    def prepare(self) -> None:  # noqa: B027 (a hook that not every design needs)
        """Do whatever draws random numbers, before threads share the scoring."""

    @abstractmethod
    def score_vectors(self, vectors: Array) -> Array:
        """The loss of the network that each weight vector stands for."""

    @abstractmethod
    def score_subsets(self, subsets: Array) -> Array:
        """The loss of a network trained on just the inputs in each mask."""

    def rescore_subset(self, subset: Array) -> float | None:
        """The loss without the shortcuts of `score_subsets`, if it takes any."""
        return None

    @abstractmethod
    def subset_fitness(self, losses: Array, sizes: Array) -> Array:
        """Trade a subset's loss against its size."""

    @abstractmethod
    def from_vector(self, vector: Array) -> Fitted:
        """The model that a weight vector stands for."""

    @abstractmethod
    def train(self, subset: Array) -> Fitted:
        """The model whose hidden layers see the inputs in a mask, with no search of weights."""


@dataclass
class Production(Design):
    """Direct links, sign constraints, and an output layer for each pattern of missing inputs."""

    problem: Objective
    max_pattern_inputs: int

    @property
    def linear(self) -> Linear:
        return self.problem.linear

    @property
    def bounds(self) -> tuple[float, float]:
        # Jaya's step takes absolute values, and so favours no direction only where x >= 0.
        return 0.0, 1.0

    def subset_fitness(self, losses: Array, sizes: Array) -> Array:
        # Schwarz's charge of log(n) for each input, on the scale of the Brier score.
        y = self.linear.rows.y
        return np.asarray(losses + sizes * float(y.var()) * np.log(len(y)) / len(y))

    def _finish(self, layers: Layers, incumbent: float | None = None) -> Fitted:
        return PatternOutputs(self.problem, layers, incumbent, self.max_pattern_inputs, self.spread)


@dataclass
class Published(Design):
    """The papers' form: no direct links, one output layer, and the error rate on `judge`."""

    coding: Coding
    rows: Rows
    judge: Rows

    # The weight of accuracy in the genetic algorithm's fitness. The rest rewards fewer inputs.
    # The paper gives no value, so this one is ours.
    ALPHA = 0.99

    @property
    def linear(self) -> Linear:
        return Linear(self.rows, np.zeros(self.rows.n_inputs, bool))

    @property
    def bounds(self) -> tuple[float, float]:
        return -1.0, 1.0

    def subset_fitness(self, losses: Array, sizes: Array) -> Array:
        return np.asarray(self.ALPHA * losses + (1 - self.ALPHA) * sizes / self.n_inputs)

    def _error_rate(self, log_odds: Array) -> Array:
        return np.asarray(((log_odds > 0) != self.judge.y).mean(axis=-1))


def with_bias(subsets: Array) -> Array:
    """Masks of inputs, as masks of a first layer's weights."""
    return np.append(subsets, np.ones((*subsets.shape[:-1], 1), bool), axis=-1)
