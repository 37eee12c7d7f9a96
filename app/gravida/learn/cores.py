"""Work spread over cores, in pieces that do not depend on how many cores there are."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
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
# Work that is many quick steps waits for the GIL more often, and needs larger pieces.
LARGE_PIECE = 2_000_000


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _n_cores() -> int:
    return int(cpu_count())


_kept = threading.local()


def _helpers(n_helpers: int) -> ThreadPoolExecutor:
    """This thread's own pool, which shares its priority and ends with it. A fork needs another."""
    pools: dict[str, ThreadPoolExecutor] = vars(_kept)
    if (key := f"{n_helpers} in {os.getpid()}") not in pools:
        pools[key] = ThreadPoolExecutor(n_helpers)
    return pools[key]


@contextmanager
def use_cores(n_jobs: int | None) -> Iterator[Spread]:
    """Lend `n_jobs` threads (None or -1: one for each core), and hold BLAS to one thread.

    numpy and scipy each bring a BLAS thread pool. Left alone, the pools fight each other, and
    their sums depend on the number of cores.
    """
    n_threads = n_jobs if n_jobs and n_jobs > 0 else _n_cores()
    unread: set[Future[Any]] = set()

    def spread(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
        # This thread takes its turn. Were it to sleep, two helpers would often wake on one core.
        lent = {
            k: _helpers(n_threads - 1).submit(function, item)
            for k, item in enumerate(items)
            if k % n_threads
        }
        unread.update(lent.values())
        for k, item in enumerate(items):
            if future := lent.pop(k, None):
                yield future.result()
                unread.remove(future)
            else:
                yield function(item)

    with _blas().limit(limits=1, user_api="blas"):
        try:
            yield spread
        finally:
            wait([future for future in unread if not future.cancel()])


def pieces(n_items: int, numbers_each: int, size: int = _PIECE) -> list[slice]:
    """Cut a run of items into even slices of at most about `size` numbers."""
    numbers = n_items * numbers_each
    # An even number of pieces keeps both cores of a small machine busy to the end.
    n_pieces = min(n_items, 1 if numbers < _PIECE else 2 * -(-numbers // (2 * size)))
    return [slice(n_items * k // n_pieces, n_items * (k + 1) // n_pieces) for k in range(n_pieces)]


def in_pieces(fitness: Fitness, numbers_each: int, spread: Spread) -> Fitness:
    """The same fitness, worked out a few candidates at a time on every core."""

    def spread_fitness(candidates: Array) -> Array:
        parts = [candidates[part] for part in pieces(len(candidates), numbers_each)]
        return np.concatenate(list(spread(fitness, parts)))

    return spread_fitness
