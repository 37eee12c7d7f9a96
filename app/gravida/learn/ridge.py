"""The fitness kernel: how well candidate hidden layers predict rows that they were not fitted to.

A candidate's output layer is one Newton step away from logistic regression on the direct links.
That step is a weighted ridge regression, so each row's leave-one-out prediction has a closed form
(Rad and Maleki, 2020), and the nodes earn credit only for what logistic regression misses.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import spotrf, strtri

from gravida.learn.arrays import Array
from gravida.learn.layers import Layers, activations, rising_nodes
from gravida.learn.logistic import sigmoid
from gravida.learn.problem import JITTER, Linear

# A penalty that holds a weight at zero.
_BARRED = np.float32(1e12)
# The inverse factor is triangular. Multiplying by panels of this many rows skips most of its zeros.
_PANEL = 48
# The sizes that the hidden layer's share of the log-odds may be expected to have.
_SPREADS = np.geomspace(0.05, 25, 28)
# A log Bayes factor beyond what a search finds in noise.
_OVERWHELMING = 12.0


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
    # The direct links come first, so that their part of the Cholesky factor is the same for all.
    features = np.empty((n_candidates, n_features, len(linear.rows)), np.float32)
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
        whitened = inverse[:, start:stop, :stop] @ features[:, :stop]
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
    inverse = gram.copy()
    diagonals = np.einsum("cff->cf", inverse)
    diagonals += penalties + JITTER * diagonals
    for matrix in inverse:
        # The transpose is the layout that LAPACK works on in place.
        if spotrf(matrix.T, overwrite_a=True)[1] or strtri(matrix.T, overwrite_c=True)[1]:
            matrix[:] = 0  # Too ill-conditioned to trust: it will be scored as a coin toss.
    return inverse, inverse.mT @ (inverse @ moments)


def evidence_penalty(
    linear: Linear, candidates: Sequence[Layers], incumbent: float | None = None
) -> float:
    """The ridge penalty on hidden nodes that the data make most likely (MacKay, 1992).

    It is large where logistic regression already explains the outcome, and so the network stays
    close to logistic regression unless the data show cause. A layer that was searched for
    flatters itself, so for one of those the `incumbent` stands unless the evidence is overwhelming.
    """
    n_hidden = len(candidates[0][-1])
    penalties = n_hidden / _SPREADS[:, None] ** 2
    evidence = np.zeros(len(_SPREADS))
    # Laplace's approximation needs the true curvature, not that of the damped step.
    p = sigmoid(linear.log_odds)
    root_variance = np.sqrt(np.maximum(p * (1 - p), 1e-6))
    residual = (linear.rows.y - p) / root_variance
    direct = linear.rows.z * root_variance
    covariance = linear.invert(direct @ direct.T)
    for layers in candidates:
        hidden = activations(layers, linear.rows.z)[-1]
        hidden *= root_variance
        hidden -= (hidden @ direct.T @ covariance).astype(np.float32) @ direct
        strengths, directions = np.linalg.eigh((hidden @ hidden.T).astype(np.float64))
        strengths = np.maximum(strengths, 0)
        pulls = directions.T @ (hidden @ residual)
        evidence += (pulls**2 / (strengths + penalties) - np.log1p(strengths / penalties)).sum(1)
    if incumbent is not None:
        evidence[np.abs(penalties[:, 0] - incumbent).argmin()] += 2 * _OVERWHELMING
    return float(penalties[evidence.argmax(), 0])
