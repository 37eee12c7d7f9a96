"""Penalised logistic regression in which chosen weights may not be negative."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.optimize import nnls

from gravida.learn.arrays import Array
from gravida.learn.cores import Spread

_MAX_STEPS = 60
# Stop when Newton's step promises less log-likelihood than this: a thirtieth of a standard error.
_TOLERANCE = 5e-4
# The Hessian only steers, and is the costly part, so it is estimated from about this many rows.
_HESSIAN_ROWS = 12_000


@dataclass(frozen=True)
class Block:
    """Some rows, in float32: a column of features, a 0 or 1 outcome and a weight for each."""

    features: Array
    y: Array
    weight: Array


def sigmoid(log_odds: Array) -> Array:
    probability: Array = np.tanh(0.5 * log_odds)
    probability += 1
    probability *= 0.5
    return probability


def fit_logistic(
    blocks: Sequence[Block], penalty: Array, rising: Array, start: Array, spread: Spread = map
) -> Array:
    """Minimise the log loss plus `penalty * weights**2 / 2`, with `weights[rising] >= 0`.

    Each Newton step is solved exactly under the constraints, and halved until it gains.
    """

    n_rows = sum(len(block.y) for block in blocks)
    stride = max(1, n_rows // _HESSIAN_ROWS)

    def measure(weights: Array, curved: bool) -> tuple[Any, ...]:
        parts = spread(partial(_measure, weights.astype(np.float32), curved * stride), blocks)
        loss, gradient, hessian = (sum(part) for part in zip(*parts, strict=True))
        return loss + penalty @ weights**2 / 2, gradient + penalty * weights, hessian

    weights = start
    loss, gradient, hessian = measure(weights, True)
    for _ in range(_MAX_STEPS):
        curvature = hessian + np.diag(penalty)
        step = _newton_target(weights, gradient, curvature, rising) - weights
        promised = -(gradient @ step + step @ curvature @ step / 2)
        if promised < _TOLERANCE:
            return np.asarray(weights + step)
        # Close to the optimum the curvature barely changes.
        curved = promised > max(1, n_rows / 2000)
        for _ in range(20):
            new_loss, new_gradient, new_hessian = measure(weights + step, curved)
            if new_loss < loss:
                break
            # Perhaps the sample missed a rare feature's rows.
            step, curved, stride = step / 2, True, 1
        else:
            break
        weights, loss, gradient = weights + step, new_loss, new_gradient
        hessian = new_hessian if curved else hessian
    return weights


def _measure(weights: Array, stride: int, block: Block) -> tuple[float, Array, Array | float]:
    """The block's log loss, its gradient and, unless `stride` is 0, a sample's Hessian."""
    log_odds = weights @ block.features
    p = sigmoid(log_odds)
    losses = np.log1p(np.exp(-np.abs(log_odds))) + (np.maximum(log_odds, 0) - block.y * log_odds)
    loss = float((losses * block.weight).sum(dtype=np.float64))
    gradient = (block.features @ ((p - block.y) * block.weight)).astype(np.float64)
    if not stride:
        return loss, gradient, 0.0
    weighted = block.features[:, ::stride] * np.sqrt(stride * p * (1 - p) * block.weight)[::stride]
    return loss, gradient, weighted @ weighted.T


def _newton_target(weights: Array, gradient: Array, curvature: Array, rising: Array) -> Array:
    """The minimum of the quadratic model, where no rising weight is negative.

    With the free weights first, the Cholesky factor leaves the rising ones a small non-negative
    least-squares problem of their own.
    """
    order = np.argsort(rising, kind="stable")
    n_free = len(order) - np.count_nonzero(rising)
    curvature = curvature[order][:, order]
    # The Hessian was summed in float32, so that of collinear features may need a little damping.
    for damping in (1e-7, 1e-5, 1e-3):
        upper, failed = dpotrf(curvature + np.diag(damping * curvature.diagonal()))
        if not failed:
            break
    aim = upper @ weights[order] - dtrtrs(upper, gradient[order], trans=1)[0]
    target = np.zeros(len(order))
    if n_free < len(order):
        target[order[n_free:]] = nnls(upper[n_free:, n_free:], aim[n_free:], maxiter=10_000)[0]
    rest = aim[:n_free] - upper[:n_free, n_free:] @ target[order[n_free:]]
    target[order[:n_free]] = dtrtrs(upper[:n_free, :n_free], rest)[0]
    return target
