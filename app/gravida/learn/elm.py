"""Extreme learning machines: one hidden layer that is drawn or searched for, never trained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gravida.learn.arrays import Array
from gravida.learn.cores import Spread, pieces
from gravida.learn.design import Production, Published, with_bias
from gravida.learn.evidence import Evidence, likeliest_penalty
from gravida.learn.outputs import Fitted, SingleOutput
from gravida.learn.ridge import leave_one_out_brier
from gravida.scoring.nodes import activations

# How steep a node may be, per standard deviation, and how far from the mean it may turn.
STEEPNESS = (0.2, 1.0)
REACH = 2.5
# The penalty is chosen on up to three random layers, or about this many nodes.
_PROBE_NODES = 100


@dataclass
class Elm(Production):
    """A node's variables are a direction among the inputs, a steepness and a turning point."""

    @property
    def n_variables(self) -> int:
        return self.widths[0] * (self.n_inputs + 2)

    def prepare(self) -> None:
        self._drawn = self.random_vectors(min(3, -(-_PROBE_NODES // self.widths[0])))

    @cached_property
    def _penalty(self) -> float:
        """Chosen on random layers: a searched one would flatter itself."""
        layers = self._layers(self._drawn)
        return likeliest_penalty([Evidence(self.linear, [layer]) for layer in layers])

    def score_vectors(self, vectors: Array) -> Array:
        return leave_one_out_brier(self.linear, [self._layers(vectors)], self._penalty)

    def score_subsets(self, subsets: Array) -> Array:
        layers = self._layers(self._drawn[:1], subsets)
        return leave_one_out_brier(self.linear, [layers], self._penalty, subsets)

    def rescore_subset(self, subset: Array) -> float:
        """One Newton step from the fit on all inputs is too far for a subset that lacks much."""
        layers = self._layers(self._drawn[:1], subset[None])[:, :, with_bias(subset)]
        return float(leave_one_out_brier(self.linear.only(subset), [layers], self._penalty)[0])

    def from_vector(self, vector: Array) -> Fitted:
        return self._finish([self._layers(vector[None])[0]], self._penalty)

    def train(self, subset: Array) -> Fitted:
        return self._finish([self._layers(self._drawn[:1], subset[None])[0]])

    def _layers(self, vectors: Array, subsets: Array | None = None) -> Array:
        # Variables come first here, because numpy is slow to reduce over a short last axis.
        shaped = vectors.reshape(len(vectors), self.widths[0], -1)
        variables = np.ascontiguousarray(shaped.transpose(2, 0, 1), np.float32)
        signed = 2 * variables[:-2] - 1
        size = np.abs(signed)
        rising = self.problem.rising
        if subsets is not None:
            size = size * subsets.T[:, :, None]
        if not rising.all():
            # Every third node is blind to the rising inputs, so its output weight is free.
            size[rising, :, 2::3] = 0
        # A high power leaves each node leaning on two or three inputs, however many there are.
        n_seen = np.sign(size).sum(axis=0)
        size /= np.maximum(size.max(axis=0), 1e-9)
        size **= np.maximum(n_seen, 1)
        size *= size >= 0.01
        size /= np.maximum(np.sqrt(np.square(size).sum(axis=0)), 1e-9)
        signed[rising] = 1
        layers = np.empty((self.n_inputs + 1, *size.shape[1:]), np.float32)
        np.copysign(size, signed, out=layers[:-1])
        layers[-1] = REACH * (1 - 2 * variables[-1])
        layers *= STEEPNESS[0] + (STEEPNESS[1] - STEEPNESS[0]) * variables[-2]
        return np.ascontiguousarray(layers.transpose(1, 2, 0))


@dataclass
class PublishedElm(Published):
    """Sigmoid nodes with weights from -1 to 1, and output weights by least squares."""

    @property
    def n_variables(self) -> int:
        return self.widths[0] * (self.n_inputs + 1)

    def prepare(self) -> None:
        self._drawn = self.random_vectors(1)

    def score_vectors(self, vectors: Array) -> Array:
        return self._score(self._layers(vectors))

    def score_subsets(self, subsets: Array) -> Array:
        return self._score(self._layers(self._drawn) * with_bias(subsets)[:, None, :])

    def from_vector(self, vector: Array) -> Fitted:
        return self._finish(self._layers(vector[None]))

    def train(self, subset: Array) -> Fitted:
        return self._finish(self._layers(self._drawn) * with_bias(subset))

    def _layers(self, vectors: Array) -> Array:
        """Halved, since tanh(a / 2) + 1 is twice the sigmoid of a."""
        return vectors.reshape(len(vectors), self.widths[0], -1).astype(np.float64) / 2

    def _score(self, layers: Array) -> Array:
        weights = self._least_squares(layers, map)
        hidden = activations([layers], self.judge.z)[0]
        return self._error_rate((weights[:, None, :-1] @ hidden)[:, 0] + weights[:, -1:])

    def _finish(self, layers: Array) -> Fitted:
        return SingleOutput(self.coding, [layers[0]], self._least_squares(layers, self.spread)[0])

    def _least_squares(self, layers: Array, spread: Spread) -> Array:
        """Each candidate's output weights and bias, in float64 because nothing penalises them.

        The fit to 0 and 1 becomes log-odds by the line that touches the sigmoid at one half.
        """

        def products(part: slice) -> tuple[Array, Array]:
            hidden = activations([layers], self.rows.z[:, part].astype(np.float64))[0]
            hidden += 1
            return hidden @ hidden.mT, hidden @ self.rows.y[part].astype(np.float64)

        parts = spread(products, pieces(len(self.rows), self.widths[0]))
        gram, moments = next(parts := iter(parts))
        for more_gram, more_moments in parts:
            gram += more_gram
            moments += more_moments
        # A ridge the size of rounding error picks the shortest solution, as a pseudoinverse does.
        np.einsum("cff->cf", gram)[:] *= 1 + 1e-13
        weights = 4 * np.linalg.solve(gram, moments[:, :, None])[:, :, 0]
        return np.column_stack([weights, weights.sum(axis=1) - 2])
