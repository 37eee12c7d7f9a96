"""What the data say for a hidden layer, beyond logistic regression on the direct links."""

from collections.abc import Sequence

import numpy as np

from gravida.learn.arrays import Array
from gravida.learn.cores import Spread
from gravida.learn.logistic import measure, newton_target, output_blocks
from gravida.learn.problem import Linear
from gravida.scoring.nodes import Layers

# The sizes that the hidden layer's share of the log-odds may be expected to have.
_SPREADS = np.geomspace(0.05, 25, 28)
# A log Bayes factor beyond what a search finds in noise.
_OVERWHELMING = 12.0


class Evidence:
    """An output layer's log loss on the search's rows, as a quadratic about logistic regression."""

    def __init__(self, linear: Linear, layers: Layers, spread: Spread = map) -> None:
        n_hidden = len(layers[-1]) if layers else 0
        self.penalties = n_hidden / _SPREADS**2
        self._linear = linear
        self._origin = np.append(np.zeros(n_hidden), linear.weights)
        z, y = linear.rows.z, linear.rows.y
        self._blocks = output_blocks(layers, z, y, np.ones_like(y))
        self._loss, self._gradient, self._hessian = measure(self._blocks, self._origin, 1, spread)

    def log_bayes_factors(self) -> Array:
        """For each of `penalties`, by Laplace's approximation."""
        n, hessian = len(self._origin) - len(self._linear.weights), self._hessian
        # Each node counts only for what the direct links cannot say in its place.
        own = np.column_stack([np.eye(n), -hessian[:n, n:] @ self._linear.invert(hessian[n:, n:])])
        strengths, directions = np.linalg.eigh(own @ hessian @ own.T)
        strengths, penalties = np.maximum(strengths, 0), self.penalties[:, None]
        pulls = directions.T @ (own @ self._gradient)
        terms = pulls**2 / (strengths + penalties) - np.log1p(strengths / penalties)
        return np.asarray(terms.sum(axis=1) / 2)

    def first_guess(self, penalty: Array, rising: Array, spread: Spread) -> Array:
        """Output weights one Newton step from logistic regression, unless that step overshoots."""
        gradient = self._gradient + penalty * self._origin
        guess = newton_target(self._origin, gradient, self._hessian + np.diag(penalty), rising)
        return guess if measure(self._blocks, guess, 0, spread)[0] < self._loss else self._origin


def likeliest_penalty(evidence: Sequence[Evidence], incumbent: float | None = None) -> float:
    """The ridge penalty on hidden nodes that the data make most likely (MacKay, 1992).

    It is large where logistic regression already explains the outcome, and so the network stays
    close to logistic regression unless the data show cause. A layer that was searched for
    flatters itself, so for one of those the `incumbent` stands unless the evidence is overwhelming.
    """
    penalties = evidence[0].penalties
    support = np.sum([one.log_bayes_factors() for one in evidence], axis=0)
    if incumbent is not None:
        support[np.abs(penalties - incumbent).argmin()] += _OVERWHELMING
    return float(penalties[support.argmax()])
