"""A fitted network as data, and the one forward pass that scores it.

The limits on sizes and magnitudes keep every sum far inside float64's range, so that no valid
network gives NaN or infinity, whatever its inputs.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from gravida.scoring.part import Part

Floats = NDArray[np.float64]

MAX_INPUTS = 200
MAX_NODES = 1000
MAX_LAYERS = 5
MAX_PATTERN_INPUTS = 8
MAX_MAGNITUDE = 1e15

# Rows are scored in blocks whose largest product has at most this many terms. Such a block stays
# in the processor's cache.
_BLOCK = 900_000

Number = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
PerNode = Annotated[list[Number], Field(max_length=MAX_NODES)]
PerInput = Annotated[list[Number], Field(min_length=1, max_length=MAX_INPUTS)]


class Scaling(Part):
    """Each input is clipped to `low`..`high`, less `mean`, over `scale`. A missing one is 0."""

    mean: PerInput
    scale: PerInput
    low: PerInput
    high: PerInput

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not len(self.mean) == len(self.scale) == len(self.low) == len(self.high):
            raise ValueError("mean, scale, low and high must each have one number per input")
        if min(self.scale) < 1 / MAX_MAGNITUDE:
            raise ValueError(f"each scale must be at least {1 / MAX_MAGNITUDE:g}")
        if any(not a <= b <= c for a, b, c in zip(self.low, self.mean, self.high, strict=True)):
            raise ValueError("each mean must lie between its low and its high")
        return self


class Layer(Part):
    """Logistic sigmoid nodes."""

    weights: list[PerNode] = Field(
        min_length=1, max_length=MAX_NODES, description="One row for each value fed to the layer."
    )
    biases: PerNode = Field(min_length=1)

    @model_validator(mode="after")
    def _is_rectangular(self) -> Self:
        if any(len(row) != len(self.biases) for row in self.weights):
            raise ValueError("each row of weights must have one number for each bias")
        return self


class Output(Part):
    """The log-odds, as a weighted sum of the last hidden layer and the scaled inputs."""

    hidden: PerNode
    direct: PerInput
    bias: Number


class Network(Part):
    scaling: Scaling
    hidden: list[Layer] = Field([], max_length=MAX_LAYERS)
    pattern_inputs: list[Annotated[int, Field(ge=0)]] = Field(
        [],
        max_length=MAX_PATTERN_INPUTS,
        description="The positions of the inputs whose absence chooses the output layer.",
    )
    outputs: list[Output] = Field(
        max_length=2**MAX_PATTERN_INPUTS,
        description="Bit k of a layer's position is set where `pattern_inputs[k]` is missing.",
    )

    @property
    def n_inputs(self) -> int:
        return len(self.scaling.mean)

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        width = self.n_inputs
        for layer in self.hidden:
            if len(layer.weights) != width:
                raise ValueError(f"a hidden layer fed {width} values needs {width} rows of weights")
            width = len(layer.biases)
        if len(set(self.pattern_inputs) & set(range(self.n_inputs))) != len(self.pattern_inputs):
            raise ValueError("pattern_inputs must be distinct positions of inputs")
        if len(self.outputs) != 2 ** len(self.pattern_inputs):
            raise ValueError("there must be one output layer for each pattern of pattern_inputs")
        shape = (width if self.hidden else 0, self.n_inputs)
        if any((len(one.hidden), len(one.direct)) != shape for one in self.outputs):
            raise ValueError(
                f"each output layer needs {shape[0]} hidden and {shape[1]} direct weights"
            )
        return self


class Scaler:
    """Applies a `Scaling` to rows that hold NaN where an input is missing."""

    def __init__(self, scaling: Scaling) -> None:
        self.mean, self._scale, self._low, self._high = np.array(
            [scaling.mean, scaling.scale, scaling.low, scaling.high]
        )

    def __call__(self, X: Floats) -> Floats:
        scaled: Floats = np.minimum(np.maximum(X, self._low), self._high)
        scaled -= self.mean
        scaled /= self._scale
        np.copyto(scaled, 0.0, where=np.isnan(scaled))
        return scaled


class ForwardPass:
    """A network, unpacked into arrays and ready to score.

    `certainties` maps an input's position to the value from which the probability is 1.
    `slope` and `intercept` recalibrate the log-odds.
    """

    def __init__(
        self,
        network: Network,
        certainties: Mapping[int, float] | None = None,
        slope: float = 1.0,
        intercept: float = 0.0,
    ) -> None:
        d = network.n_inputs
        self._scale = Scaler(network.scaling)
        self._bits = np.zeros(d, np.intp)
        self._bits[network.pattern_inputs] = 1 << np.arange(len(network.pattern_inputs))
        # sigmoid(a) = (1 + tanh(a / 2)) / 2, and tanh is the faster: the rest joins the weights.
        self._layers = []
        for depth, layer in enumerate(network.hidden):
            weights, biases = np.array(layer.weights), np.array(layer.biases)
            if depth:
                weights, biases = weights / 2, biases + weights.sum(axis=0) / 2
            self._layers.append((weights / 2, biases / 2))
        self._hidden = slope / 2 * np.array([one.hidden for one in network.outputs])
        self._direct = slope * np.array([one.direct for one in network.outputs])
        self._bias = slope * np.array([[one.bias] for one in network.outputs]) + intercept
        self._bias += self._hidden.sum(axis=1, keepdims=True)
        self._terms = max([8 * d] + [weights.size for weights, _ in self._layers])
        self._certainties = dict(certainties or {})
        self._as_given = np.ones((1, d))
        self._each_at_mean = np.vstack([self._as_given, 1 - np.eye(d)])

    def probability(self, X: Floats) -> Floats:
        return self._score(X, self._as_given)[:, 0]

    def explain(self, X: Floats) -> tuple[Floats, Floats]:
        """Each row's probability, and how far each input moves it from that at the input's mean."""
        scores = self._score(X, self._each_at_mean)
        effects = scores[:, :1] - scores[:, 1:]
        effects[np.isnan(X)] = 0.0
        return scores[:, 0], effects

    def _score(self, X: Floats, variants: Floats) -> Floats:
        """Score each row in each variant: 1 keeps an input as given, 0 puts it at its mean."""
        scores = np.empty((len(X), len(variants)))
        for rows in self._blocks(len(X), len(variants)):
            block = X[rows]
            pattern = np.isnan(block) @ self._bits if len(self._bias) > 1 else None
            values = self._scale(block)[:, None, :] * variants
            log_odds = _weigh(values, self._direct, pattern)
            if self._layers:
                flat = values.reshape(-1, values.shape[2])
                for weights, biases in self._layers:
                    flat = flat @ weights
                    flat += biases
                    np.tanh(flat, out=flat)
                log_odds += _weigh(flat.reshape(*log_odds.shape, -1), self._hidden, pattern)
            log_odds += self._bias if pattern is None else self._bias[pattern]
            scores[rows] = 1 / (1 + np.exp(np.minimum(-log_odds, 700.0)))
        for column, at_least in self._certainties.items():
            value = np.where(variants[:, column], X[:, column, None], self._scale.mean[column])
            scores[value >= at_least] = 1.0
        return scores

    def _blocks(self, n_rows: int, n_variants: int) -> Iterator[slice]:
        step = max(1, _BLOCK // (n_variants * self._terms))
        return (slice(start, start + step) for start in range(0, n_rows, step))


def _weigh(values: Floats, weights: Floats, pattern: NDArray[np.intp] | None) -> Floats:
    """Sum each row's variants by its own pattern's weights, or by the only weights there are."""
    if pattern is None:
        sums: Floats = values.reshape(-1, values.shape[2]) @ weights[0]
        return sums.reshape(values.shape[:2])
    return (values @ weights[pattern, :, None])[:, :, 0]
