"""Layers of tanh nodes, worked out the same way in training and in scoring.

A layer is an array of (nodes, values fed + 1), with the bias last. A leading axis, if any, runs
over candidates. The inputs `z` have one column for each row of data, ending in a 1.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Layers = Sequence[Array]


def feed(layer: Array, values: Array, out: Array | None = None) -> Array:
    """The weighted sums of a layer that is fed by another."""
    sums: Array = np.matmul(layer[..., :-1], values, out=out)
    sums += layer[..., -1:]
    return sums


def activations(layers: Layers, z: Array, out: Array | None = None) -> list[Array]:
    """What each layer gives for each column of `z`. The last is written to `out`."""
    given: list[Array] = []
    for depth, layer in enumerate(layers, start=1):
        into = out if depth == len(layers) else None
        sums = feed(layer, given[-1], into) if given else np.matmul(layer, z, out=into)
        given.append(np.tanh(sums, out=sums))
    return given
