"""Penalised logistic regression in which chosen weights may not be negative."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.optimize import nnls

from gravida.learn.arrays import Array
from gravida.learn.cores import LARGE_PIECE, Spread, pieces
from gravida.scoring.nodes import Layers, activations

_MAX_STEPS = 60
# Stop when about this much log-likelihood is left to gain: a thirtieth of a standard error.
_TOLERANCE = 5e-4
# The share of one step's gain, above which the next step's counts as slow progress.
_SLOW = 0.1
# The Hessian only steers, and is the costly part, so it is estimated from about this many rows.
_HESSIAN_ROWS = 8000
_RUNS = 16
# Features beyond this many are worked out anew on each pass. That bounds the memory, and is as
# quick as reading them back.
_KEPT = 8_000_000
# Log-odds beyond which float32 cannot tell a probability from 1.
_CERTAIN = 30.0


@dataclass(frozen=True)
class Block:
    """Some rows, in float32: a column of features, a 0 or 1 outcome and a weight for each."""

    features: Callable[[], Array]
    y: Array
    weight: Array

    @cached_property
    def sign(self) -> Array:
        """What turns the log-odds of a case into those against the outcome that the row had."""
        return np.asarray(1 - 2 * self.y)


def output_blocks(layers: Layers, z: Array, y: Array, weight: Array) -> list[Block]:
    """Rows as an output layer sees them: the last hidden layer, if any, then the direct links."""
    n_hidden = len(layers[-1]) if layers else 0
    width = n_hidden + len(z)
    # One large array gets huge pages from the system. Many smaller ones cost more to map than fill.
    store = np.empty((min(len(y), _KEPT // width), width), np.float32)

    def work_out(part: slice, kept: bool) -> Array:
        memory = store[part] if kept else np.empty(len(y[part]) * width, np.float32)
        features = memory.reshape(width, -1)
        features[n_hidden:] = z[:, part]
        activations(layers, features[n_hidden:], out=features[:n_hidden])
        return features

    def block(part: slice) -> Block:
        kept = part.stop <= len(store)
        features = partial(work_out, part, kept)
        return Block(cache(features) if kept else features, y[part], weight[part])

    return [block(part) for part in pieces(len(y), width, LARGE_PIECE)]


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

    def penalised(weights: Array, curved: bool) -> tuple[float, Array, Array]:
        loss, gradient, hessian = measure(blocks, weights, curved * stride, spread)
        pull = penalty * weights
        return loss + pull @ weights / 2, gradient + pull, hessian + np.diag(penalty)

    weights, gained = start, None
    loss, gradient, curvature = penalised(weights, True)
    for _ in range(_MAX_STEPS):
        step = newton_target(weights, gradient, curvature, rising) - weights
        promised = -(gradient @ step + step @ curvature @ step / 2)
        # While gains shrink fast, the last two foretell what this step will leave. With many rows,
        # that saves a costly pass.
        rate = promised / gained if gained else 1
        if promised * (max(rate, 0.01) if rate < _SLOW and stride > 1 else 1) < _TOLERANCE:
            return np.asarray(weights + step)
        # Close to the optimum the curvature changes little, and the gradients show how. If gains
        # come slowly there, the curvature is wrong: perhaps the sample misjudged a rare feature.
        curved = promised > max(1, n_rows / 200)
        if gained and not curved and rate > _SLOW:
            curved, stride = True, 1
        for _ in range(20):
            new_loss, new_gradient, new_curvature = penalised(weights + step, curved)
            if new_loss < loss:
                break
            step, curved, stride = step / 2, True, 1
        else:
            break
        curvature = new_curvature if curved else _bfgs(curvature, step, new_gradient - gradient)
        weights, gained, loss, gradient = weights + step, loss - new_loss, new_loss, new_gradient
    return weights


def measure(
    blocks: Sequence[Block], weights: Array, stride: int, spread: Spread
) -> tuple[float, Array, Array]:
    """The log loss, its gradient and, unless `stride` is 0, a Hessian from one row in `stride`."""
    parts = spread(partial(_measure, weights.astype(np.float32), stride), blocks)
    losses, gradients, hessians = zip(*parts, strict=True)
    return sum(losses), np.asarray(sum(gradients)), np.asarray(sum(hessians))


def _measure(weights: Array, stride: int, block: Block) -> tuple[float, Array, Array | float]:
    features = block.features()
    # Unlike `@`, `dot` lets other threads run even when its result is small.
    against = np.dot(weights, features)
    against *= block.sign
    odds = np.exp(np.minimum(against, _CERTAIN))
    total = odds + 1
    losses = np.maximum(np.log(total), against)
    losses *= block.weight
    loss = float(losses.sum(dtype=np.float64))
    errors = odds / total
    errors *= block.weight
    gradient = np.dot(features, errors * block.sign).astype(np.float64)
    if not stride:
        return loss, gradient, 0.0
    variance = _sample(errors, stride) / _sample(total, stride)
    root = np.sqrt(variance * (len(errors) / variance.size))
    weighted = (_sample(features, stride) * root).reshape(len(weights), -1)
    return loss, gradient, np.dot(weighted, weighted.T).astype(np.float64)


def _sample(values: Array, stride: int) -> Array:
    """One in `stride` along the last axis, in evenly spaced runs, which are quick to read."""
    if stride == 1:
        return values
    stretch = values.shape[-1] // _RUNS
    stretches = values[..., : _RUNS * stretch].reshape(*values.shape[:-1], _RUNS, stretch)
    return stretches[..., : -(-stretch // stride)]


def _bfgs(curvature: Array, step: Array, change: Array) -> Array:
    """The curvature, corrected to agree with how the gradient changed over a step."""
    expected = curvature @ step
    if change @ step <= 0:  # only by rounding
        return curvature
    gain = np.outer(change, change) / (change @ step)
    return np.asarray(curvature + gain - np.outer(expected, expected) / (expected @ step))


def newton_target(weights: Array, gradient: Array, curvature: Array, rising: Array) -> Array:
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
