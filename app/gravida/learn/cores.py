"""Work spread over cores, in pieces that do not depend on how many cores there are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from gravida.learn.arrays import Array, Fitness

# Like `map`: applies a function to each piece and gives the results in order.
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

# Numbers in a piece. With fewer, threads wait for the GIL; with more, they miss the cache.
_PIECE = 500_000


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _n_cores() -> int:
    return int(cpu_count())


@contextmanager
def use_cores(n_jobs: int | None) -> Iterator[Spread]:
    """Lend `n_jobs` threads (None or -1: one for each core), and hold BLAS to one thread.

    numpy and scipy each bring a BLAS thread pool. Left alone, the pools fight each other, and
    their sums depend on the number of cores.
    """
    n_threads = n_jobs if n_jobs and n_jobs > 0 else _n_cores()
    pool = ThreadPoolExecutor(n_threads)

    def spread(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
        return pool.map(function, items) if min(n_threads, len(items)) > 1 else map(function, items)

    with _blas().limit(limits=1, user_api="blas"):
        try:
            yield spread
        finally:
            pool.shutdown(cancel_futures=True)


def pieces(n_items: int, numbers_each: int) -> list[slice]:
    """Cut a run of items into even slices of a size that suits one core."""
    return _cut(n_items, -(-n_items * numbers_each // _PIECE))


def _cut(n_items: int, n_pieces: int) -> list[slice]:
    n_pieces = min(n_items, n_pieces)
    return [slice(n_items * k // n_pieces, n_items * (k + 1) // n_pieces) for k in range(n_pieces)]


def in_pieces(fitness: Fitness, numbers_each: int, spread: Spread) -> Fitness:
    """The same fitness, worked out a few candidates at a time on every core."""

    def spread_fitness(candidates: Array) -> Array:
        numbers = len(candidates) * numbers_each
        # An even number of batches keeps both cores of a small machine busy to the end.
        n_batches = 1 if numbers < _PIECE else 2 * -(-numbers // (2 * _PIECE))
        parts = [candidates[part] for part in _cut(len(candidates), n_batches)]
        return np.concatenate(list(spread(fitness, parts)))

    return spread_fitness
