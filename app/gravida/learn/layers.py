"""Hidden layers as training holds them, and their export to a `Network`.

Training uses tanh nodes, which are centred and so better conditioned in float32. The export
rewrites them exactly as the logistic nodes of a model document: tanh(a) = 2 sigmoid(2a) - 1.
"""

import numpy as np

from gravida.learn.arrays import Array
from gravida.learn.problem import Coding
from gravida.scoring.network import Layer, Output
from gravida.scoring.nodes import Layers


def rising_nodes(layers: Layers, rising: Array) -> Array:
    """Which nodes of the last layer a rising input can reach."""
    for layer in layers:
        rising = np.any((layer[..., :-1] != 0) & rising[..., None, :], axis=-1)
    return rising


def export_layers(layers: Layers, coding: Coding) -> list[Layer]:
    exported = []
    for depth, layer in enumerate(layers):
        precise = layer.astype(np.float64)
        weights = 2 * (_on_sigmoids(precise) if depth else coding.absorb(precise))
        exported.append(Layer(weights=weights[:, :-1].T.tolist(), biases=weights[:, -1].tolist()))
    return exported


def export_output(weights: Array, coding: Coding) -> Output:
    """`weights` holds those of the last hidden layer, then the direct links, then the bias."""
    n_hidden = len(weights) - len(coding.sign) - 1
    direct = coding.absorb(weights[n_hidden:])
    hidden = _on_sigmoids(np.append(weights[:n_hidden], direct[-1]))
    return Output(hidden=hidden[:-1].tolist(), direct=direct[:-1].tolist(), bias=hidden[-1])


def _on_sigmoids(weights: Array) -> Array:
    """Weights on tanh nodes, as weights on the logistic nodes that replace them."""
    rewritten = 2 * weights
    rewritten[..., -1] = weights[..., -1] - weights[..., :-1].sum(axis=-1)
    return rewritten
