"""The fitness kernel: how well candidate hidden layers predict rows that they were not fitted to.

A candidate's output layer is one Newton step away from logistic regression on the direct links.
That step is a weighted ridge regression, so each row's leave-one-out prediction has a closed form
(Rad and Maleki, 2020), and the nodes earn credit only for what logistic regression misses.
"""

import numpy as np
from scipy.linalg.lapack import spotrf, strtri

from gravida.learn.arrays import Array
from gravida.learn.layers import rising_nodes
from gravida.learn.problem import JITTER, Linear
from gravida.scoring.nodes import Layers, activations

# A penalty that holds a weight at zero.
_BARRED = np.float32(1e12)
# The inverse factor is triangular. Multiplying by panels of this many rows skips most of its zeros.
_PANEL = 48
# With AVX-512, OpenBLAS is at least twice as fast on a product within both of these sizes.
_SMALL_TERMS, _SMALL_RESULT = 1_000_000, 1200


def leave_one_out_brier(
    linear: Linear, layers: Layers, penalty: float, inputs: Array | None = None
) -> Array:
    """Each candidate's Brier score. `inputs` masks each one's direct links, if given."""
    # A link that every candidate masks is left out. The bias is the last link.
    links = slice(None) if inputs is None else np.append(inputs.any(axis=0), True)
    direct = linear.weighted[links]
    n_candidates, n_direct = len(layers[0]), len(direct)
    n_features = n_direct + layers[-1].shape[1]
    # malloc keeps twice its largest block for reuse. Two arrays would be mapped anew on each call.
    n_spare = min(_PANEL, n_features + 1)
    store = np.empty((n_candidates, n_features + 1 + n_spare, len(linear.rows)), np.float32)
    features, spare = store[:, :-n_spare], store[:, -n_spare:]
    # The direct links come first, so that their part of the Cholesky factor is the same for all.
    # The target comes last, so that the last row of the inverse factor gives the residuals.
    features[:, :n_direct], features[:, -1] = direct, linear.target
    hidden = activations(layers, linear.rows.z, out=features[:, n_direct:-1])[-1]
    hidden *= linear.root_variance
    gram = _gram(linear.gram[links][:, links], features)

    penalties = np.full((n_candidates, n_features + 1), penalty, np.float32)
    penalties[:, :n_direct] = linear.penalty[links]
    if inputs is not None:
        penalties[:, : n_direct - 1][~inputs[:, inputs.any(axis=0)]] = _BARRED
    inverse = _invert(gram, penalties)
    if linear.rising.any():
        # One active-set step: refit without the features whose weights have the wrong sign.
        wrong = inverse[:, -1, :-1] > 0
        wrong[:, :n_direct] &= np.append(linear.rising, False)[links]
        wrong[:, n_direct:] &= rising_nodes(layers, linear.rising)
        penalties[:, :-1][wrong] = _BARRED
        inverse = _invert(gram, penalties)

    all_linked = inputs is None and penalties[:, :n_direct].max() < _BARRED
    unexplained = 1 - linear.leverage if all_linked else np.float32(1)
    for start in range(n_direct if all_linked else 0, n_features + 1, _PANEL):
        stop = start + _PANEL
        panel = inverse[:, start:stop, :stop]
        rows = np.matmul(panel, features[:, :stop], out=spare[:, : panel.shape[1]])
        whitened = rows[:, : n_features - start]
        unexplained = unexplained - np.einsum("cfn,cfn->cn", whitened, whitened)
    left_out = linear.target - rows[:, -1] / np.maximum(unexplained, 1e-4)
    # Twice each error, since 2 sigmoid(a) - 1 = tanh(a / 2).
    errors = np.tanh(left_out * (0.5 / linear.root_variance))
    errors -= 2 * linear.rows.y - 1
    return np.asarray(np.vecdot(errors, errors), np.float64) / (4 * len(linear.rows))


def _gram(corner: Array, features: Array) -> Array:
    """The lower triangle, at least, of each Gram matrix. `corner` is that of the direct links."""
    n_candidates, n_features, n_rows = features.shape
    height = min(16, _SMALL_TERMS // (n_features * n_rows))
    if height < 8 or height * n_features > _SMALL_RESULT:
        return np.asarray(features @ features.mT)
    gram = np.zeros((n_candidates, n_features, n_features), np.float32)
    gram[:, : len(corner), : len(corner)] = corner
    for start in range(len(corner), n_features, height):
        stop = start + height
        np.matmul(features[:, start:stop], features[:, :stop].mT, out=gram[:, start:stop, :stop])
    return gram


def _invert(gram: Array, penalties: Array) -> Array:
    """Each candidate's inverse Cholesky factor, which is lower triangular.

    Its last row is scaled to hold the ridge weights, negated, and then 1 for the target.
    """
    inverse = gram.copy()
    diagonals = np.einsum("cff->cf", inverse)
    diagonals += penalties + JITTER * diagonals
    diagonals[:, -1] *= 2  # This changes no weight, and a perfect fit still has a factor.
    # The transpose is the layout that LAPACK works on in place.
    for matrix in inverse.mT:
        if spotrf(matrix, overwrite_a=True)[1] or strtri(matrix, overwrite_c=True)[1]:
            # Too ill-conditioned to trust: it will be scored as a coin toss.
            matrix[:], matrix[-1, -1] = 0, 1
    inverse[:, -1] /= inverse[:, -1, -1:].copy()
    return inverse
