"""The fitness kernel: how well candidate hidden layers predict rows that they were not fitted to.

A candidate's output layer is one Newton step away from logistic regression on the direct links.
That step is a weighted ridge regression, so each row's leave-one-out prediction has a closed form
(Rad and Maleki, 2020), and the nodes earn credit only for what logistic regression misses.
"""

import numpy as np
from scipy.linalg.blas import strsm
from scipy.linalg.lapack import spotrf

from gravida.learn.arrays import Array
from gravida.learn.layers import rising_nodes
from gravida.learn.logistic import sigmoid
from gravida.learn.problem import JITTER, Linear
from gravida.scoring.nodes import Layers, activations

# A penalty that holds a weight at zero.
_BARRED = np.float32(1e12)
# The inverse factor is triangular. Multiplying by panels of this many rows skips most of its zeros.
_PANEL = 48


def leave_one_out_brier(
    linear: Linear, layers: Layers, penalty: float, inputs: Array | None = None
) -> Array:
    """Each candidate's Brier score. `inputs` masks each one's direct links, if given."""
    # A link that every candidate masks is left out. The bias is the last link.
    links = np.arange(len(linear.weighted))
    if inputs is not None:
        links = links[np.append(inputs.any(axis=0), True)]
    n_candidates, n_direct = len(layers[0]), len(links)
    n_features = n_direct + layers[-1].shape[1]
    # malloc keeps twice its largest block for reuse. Two arrays would be mapped anew on each call.
    n_spare = min(_PANEL, n_features)
    store = np.empty((n_candidates, n_features + n_spare, len(linear.rows)), np.float32)
    features, spare = store[:, :n_features], store[:, n_features:]
    # The direct links come first, so that their part of the Cholesky factor is the same for all.
    features[:, :n_direct] = linear.weighted if inputs is None else linear.weighted[links]
    hidden = activations(layers, linear.rows.z, out=features[:, n_direct:])[-1]
    hidden *= linear.root_variance
    gram = _gram(linear.gram[links][:, links], features)
    moments = (features @ linear.target)[:, :, None]

    penalties = np.full((n_candidates, n_features), penalty, np.float32)
    penalties[:, :n_direct] = linear.penalty[links]
    if inputs is not None:
        penalties[:, : n_direct - 1][~inputs[:, links[:-1]]] = _BARRED
    inverse, weights = _solve(gram, penalties, moments)
    if linear.rising.any():
        # One active-set step: refit without the features whose weights have the wrong sign.
        wrong = weights[:, :, 0] < 0
        wrong[:, :n_direct] &= np.append(linear.rising, False)[links]
        wrong[:, n_direct:] &= rising_nodes(layers, linear.rising)
        penalties[wrong] = _BARRED
        inverse, weights = _solve(gram, penalties, moments)

    all_linked = inputs is None and penalties[:, :n_direct].max() < _BARRED
    leverage = linear.leverage if all_linked else np.float32(0)
    for start in range(n_direct if all_linked else 0, n_features, _PANEL):
        stop = start + _PANEL
        panel = inverse[:, start:stop, :stop]
        whitened = np.matmul(panel, features[:, :stop], out=spare[:, : panel.shape[1]])
        leverage = leverage + np.einsum("cfn,cfn->cn", whitened, whitened)
    fitted = (weights.mT @ features)[:, 0]
    fitted -= leverage * linear.target
    fitted /= np.maximum(1 - leverage, 1e-4) * linear.root_variance
    errors = sigmoid(fitted) - linear.rows.y
    return np.asarray(np.square(errors).mean(axis=1, dtype=np.float64))


def _gram(corner: Array, features: Array) -> Array:
    """The lower triangle, at least, of each Gram matrix. `corner` is that of the direct links."""
    n_direct, n_features = len(corner), features.shape[1]
    if n_features > 5 * n_direct:
        return np.asarray(features @ features.mT)
    # With few nodes, it saves more to reuse the direct links' corner than to use the symmetry.
    gram = np.zeros((len(features), n_features, n_features), np.float32)
    gram[:, :n_direct, :n_direct] = corner
    gram[:, n_direct:] = (features @ features[:, n_direct:].mT).mT
    return gram


def _solve(gram: Array, penalties: Array, moments: Array) -> tuple[Array, Array]:
    """Each candidate's inverse Cholesky factor (lower triangular) and ridge weights."""
    factors, inverse = gram.copy(), np.zeros_like(gram)
    diagonals = np.einsum("cff->cf", factors)
    diagonals += penalties + JITTER * diagonals
    np.einsum("cff->cf", inverse)[:] = 1
    # The transpose is the layout that LAPACK works on in place.
    for factor, its_inverse in zip(factors.mT, inverse.mT, strict=True):
        if spotrf(factor, overwrite_a=True)[1]:
            its_inverse[:] = 0  # Too ill-conditioned to trust: it will be scored as a coin toss.
        else:
            strsm(1, factor, its_inverse, side=1, overwrite_b=True)
    return inverse, inverse.mT @ (inverse @ moments)
