"""Multilayer perceptrons, trained by back-propagation or by a search of all their weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from gravida.learn.arrays import Array
from gravida.learn.design import Production, Published
from gravida.learn.evidence import Evidence, likeliest_penalty
from gravida.learn.logistic import sigmoid
from gravida.learn.outputs import Fitted, SingleOutput
from gravida.learn.problem import Linear, Rows
from gravida.learn.ridge import leave_one_out_brier
from gravida.scoring.nodes import activations, feed

# Held-out rows choose among these. The first leaves little but the direct links.
WEIGHT_DECAYS = np.array([30.0, 4.0, 2.0])
EPOCHS = 300
PUBLISHED_EPOCHS = 1000
# A genetic algorithm trains a network for each subset, so it does so briefly and on fewer rows.
SUBSET_EPOCHS = 30
PUBLISHED_SUBSET_EPOCHS = 200
SUBSET_ROWS = 3000

# Given the gradient and the epoch, counted from 1, gives the change to subtract from the weights.
Update = Callable[[Array, int], Array]


class Layout:
    """Where each weight lies in a vector: the hidden layers, the output node, the direct links."""

    def __init__(self, n_inputs: int, widths: tuple[int, ...]) -> None:
        self._shapes = [(nodes, fed + 1) for fed, nodes in pairwise((n_inputs, *widths, 1))]
        self._ends = np.cumsum([0] + [nodes * fed for nodes, fed in self._shapes])
        self.n_unlinked = int(self._ends[-1])
        self.n_weights = self.n_unlinked + n_inputs + 1

    def layers(self, vectors: Array) -> list[Array]:
        """Views of the hidden layers and the output node."""
        return [
            vectors[:, start:stop].reshape(len(vectors), *shape)
            for (start, stop), shape in zip(pairwise(self._ends), self._shapes, strict=True)
        ]

    def direct(self, vectors: Array) -> Array:
        return vectors[:, self.n_unlinked :]

    def scales(self) -> Array:
        """For each weight, a range that keeps its node's sum near unit variance."""
        return np.concatenate(
            [np.full(nodes * fed, (3 / fed) ** 0.5, np.float32) for nodes, fed in self._shapes]
        )

    def mask(self, inputs: Array, deeper: bool, biases: bool) -> Array:
        """One mask of all weights for each mask of inputs."""
        masks = np.full((len(inputs), self.n_weights), deeper)
        layers = self.layers(masks)
        layers[0][..., :-1] = inputs[:, None, :]
        self.direct(masks)[:, :-1] = inputs
        for weights in (*layers, self.direct(masks)):
            weights[..., -1] = biases
        return masks

    def forward(self, vectors: Array, z: Array) -> tuple[list[Array], Array]:
        """Each hidden layer's activations, and the log-odds."""
        *hidden, output = self.layers(vectors)
        given = activations(hidden, z)
        return given, feed(output, given[-1])[:, 0] + (self.direct(vectors)[:, None] @ z)[:, 0]

    def gradient(self, vectors: Array, rows: Rows, squared_error: bool) -> Array:
        """Back-propagate the mean log loss, or half the mean squared error."""
        given, log_odds = self.forward(vectors, rows.z)
        p = sigmoid(log_odds)
        error = ((p - rows.y) / len(rows))[:, None, :]
        if squared_error:
            error *= (p * (1 - p))[:, None, :]
        gradient = np.empty_like(vectors)
        self.direct(gradient)[:] = (error @ rows.z.T)[:, 0]
        layers, slopes = self.layers(vectors), self.layers(gradient)
        for layer, slope, fed in zip(layers[:0:-1], slopes[:0:-1], given[::-1], strict=True):
            slope[..., :-1] = error @ fed.mT
            slope[..., -1] = error.sum(axis=-1)
            back = layer[..., :-1].mT
            # numpy's matmul is slow where the shared axis has length 1, as the output node's has.
            error = back * error if layer.shape[1] == 1 else back @ error
            error *= np.subtract(1, np.square(fed, out=fed), out=fed)
        slopes[0][:] = error @ rows.z.T
        return gradient


def _adam(epochs: int) -> Update:
    """Adam (Kingma and Ba, 2015), with a rate that falls to zero and is bolder if time is short."""
    rate = 0.85 / epochs**0.5
    mean: Array | float = 0.0
    square: Array | float = 0.0

    def update(gradient: Array, epoch: int) -> Array:
        nonlocal mean, square
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.99 * square + 0.01 * gradient**2
        size = np.sqrt(square / (1 - 0.99**epoch)) + 1e-7
        return np.asarray(rate * (1 - (epoch - 1) / epochs) / (1 - 0.9**epoch) * mean / size)

    return update


@dataclass
class Mlp(Production):
    """Past the first layer every weight is non-negative, if any input must be monotone."""

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.n_inputs, self.widths)

    @cached_property
    def _rising(self) -> Array:
        rising = self.problem.rising
        return np.asarray(self._layout.mask(rising[None], bool(rising.any()), biases=False)[0])

    @property
    def n_variables(self) -> int:
        return self._layout.n_unlinked

    def prepare(self) -> None:
        self._drawn = self.random_vectors(8)
        rows = self.linear.rows
        self._order = self.rng.permutation(len(rows))
        self._brief_split = self._split(self._order[:SUBSET_ROWS])

    def score_vectors(self, vectors: Array) -> Array:
        """The network's one output joins the direct links in a ridge layer."""
        return leave_one_out_brier(self.linear, self._layout.layers(2 * self._weights(vectors)), 1)

    def score_subsets(self, subsets: Array) -> Array:
        fitted, held_out = self._brief_split
        vectors = self._descend(fitted, subsets, subsets, WEIGHT_DECAYS[1:2], SUBSET_EPOCHS)
        return np.asarray(self._squared_errors(vectors, held_out).mean(axis=1, dtype=np.float64))

    def from_vector(self, vector: Array) -> Fitted:
        found, *drawn = (self._hidden(2 * self._weights(one)) for one in (vector, *self._drawn))
        unflattered = likeliest_penalty([Evidence(self.linear, layers) for layers in drawn])
        return self._finish(found, unflattered)

    def train(self, subset: Array) -> Fitted:
        """Uses the strongest decay within a standard error of the best on held-out rows."""
        subsets = np.tile(subset, (len(WEIGHT_DECAYS), 1))
        linked = np.ones_like(subsets)
        fitted, held_out = self._split(self._order)
        trials = self._descend(fitted, subsets, linked, WEIGHT_DECAYS, EPOCHS)
        errors = self._squared_errors(trials, held_out)
        excess = errors - errors[errors.mean(axis=1).argmin()]
        close = excess.mean(axis=1) <= excess.std(axis=1) / len(held_out) ** 0.5
        decay = WEIGHT_DECAYS[close][:1]
        vector = self._descend(self.linear, subsets[:1], linked[:1], decay, EPOCHS)[0]
        return self._finish(self._hidden(vector), float(decay[0]))

    def _split(self, order: Array) -> tuple[Linear, Rows]:
        """Three quarters of these rows to fit, and the rest to judge by."""
        cut = 3 * len(order) // 4
        rows = self.linear.rows
        return Linear(rows.take(order[: cut or 1]), self.problem.rising), rows.take(order[cut:])

    def _squared_errors(self, vectors: Array, rows: Rows) -> Array:
        return np.asarray(np.square(sigmoid(self._layout.forward(vectors, rows.z)[1]) - rows.y))

    def _weights(self, vectors: Array) -> Array:
        signed = np.where(self._rising[: self.n_variables], vectors, 2 * vectors - 1)
        return np.asarray(signed * self._layout.scales(), np.float32)

    def _hidden(self, vector: Array) -> list[Array]:
        return [layer[0].copy() for layer in self._layout.layers(vector[None])[:-1]]

    def _descend(
        self, linear: Linear, subsets: Array, linked: Array, decays: Array, epochs: int
    ) -> Array:
        """Train one network for each subset, starting from logistic regression."""
        layout = self._layout
        present = layout.mask(subsets, deeper=True, biases=True)
        layout.direct(present)[:, :-1] = linked
        start = np.append(self._weights(self._drawn[0]), linear.weights).astype(np.float32)
        layout.layers(start[None])[-1][:] *= 0.1
        decay = decays[:, None] * layout.mask(np.ones_like(subsets), deeper=True, biases=False)
        layout.direct(decay)[:] = linear.penalty
        decay = (decay / len(linear.rows)).astype(np.float32)
        floor = np.where(self._rising, 0, -np.inf).astype(np.float32)
        vectors: Array = start * present
        update = _adam(epochs)
        for epoch in range(1, epochs + 1):
            gradient = layout.gradient(vectors, linear.rows, squared_error=False) + decay * vectors
            vectors = np.maximum(vectors - update(gradient * present, epoch), floor)
        return vectors


@dataclass
class PublishedMlp(Published):
    """Squared error by gradient descent with momentum, or a search for the least error rate."""

    # The paper gives no rate, momentum or number of epochs, so these are ours.
    RATE = 1.0
    MOMENTUM = 0.9

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.n_inputs, self.widths)

    @property
    def n_variables(self) -> int:
        return self._layout.n_unlinked

    def prepare(self) -> None:
        self._drawn = self.random_vectors(1) * self._layout.scales()

    def score_vectors(self, vectors: Array) -> Array:
        return self._error_rate(self._layout.forward(self._unlinked(vectors), self.judge.z)[1])

    def score_subsets(self, subsets: Array) -> Array:
        return self.score_vectors(self._descend(subsets, PUBLISHED_SUBSET_EPOCHS))

    def from_vector(self, vector: Array) -> Fitted:
        *hidden, output = (layer[0] for layer in self._layout.layers(vector[None]))
        return SingleOutput(self.coding, hidden, output[0])

    def train(self, subset: Array) -> Fitted:
        return self.from_vector(self._descend(subset[None], PUBLISHED_EPOCHS)[0])

    def _unlinked(self, vectors: Array) -> Array:
        """Weight vectors with direct links of zero."""
        return np.pad(vectors.astype(np.float32), ((0, 0), (0, self.n_inputs + 1)))

    def _descend(self, subsets: Array, epochs: int) -> Array:
        present = self._layout.mask(subsets, deeper=True, biases=True)
        self._layout.direct(present)[:] = False
        vectors = self._unlinked(self._drawn) * present
        velocity = np.zeros_like(vectors)
        for _ in range(epochs):
            gradient = self._layout.gradient(vectors, self.rows, squared_error=True)
            velocity = self.MOMENTUM * velocity - self.RATE * gradient * present
            vectors += velocity
        return np.asarray(vectors[:, : self.n_variables])
