"""The one loop that runs every optimiser, with its budget and its progress."""

import sys
from dataclasses import dataclass

import numpy as np

from gravida.learn.arrays import Array, Fitness, Progress, silent
from gravida.learn.optimisers import Optimiser


class Budget:
    """Counts the candidates scored. Past the limit, each is given infinity unseen."""

    def __init__(self, fitness: Fitness, limit: int | None = None) -> None:
        self._fitness = fitness
        self.limit = limit or sys.maxsize
        self.spent = 0

    def __call__(self, candidates: Array) -> Array:
        scores = np.full(len(candidates), np.inf)
        if n := min(len(candidates), self.limit - self.spent):
            scores[:n] = self._fitness(candidates[:n])
            self.spent += n
        return scores


class CachedBudget(Budget):
    """Scores each distinct candidate once, and charges for it once."""

    def __init__(self, fitness: Fitness, limit: int | None = None) -> None:
        super().__init__(fitness, limit)
        self.known: dict[bytes, float] = {}

    def __call__(self, candidates: Array) -> Array:
        keys = [candidate.tobytes() for candidate in candidates]
        new = {key: row for row, key in enumerate(keys) if key not in self.known}
        self.known.update(zip(new, super().__call__(candidates[list(new.values())]), strict=True))
        return np.array([self.known[key] for key in keys])


@dataclass(frozen=True)
class Search:
    """The best candidate, and the best score and evaluations spent after each generation."""

    best: Array
    convergence: Array
    evaluations: Array


def minimise(
    optimiser: Optimiser, budget: Budget, n_generations: int, progress: Progress = silent
) -> Search:
    """Score the starting population, then up to `n_generations` more."""
    convergence, evaluations = [], []
    for generation in range(n_generations + 1):
        candidates = optimiser.ask()
        optimiser.tell(candidates, budget(candidates))
        convergence.append(float(optimiser.scores.min()))
        evaluations.append(budget.spent)
        done = max((generation + 1) / (n_generations + 1), budget.spent / budget.limit)
        progress(done, convergence[-1])
        if optimiser.converged or budget.spent == budget.limit:
            break
    return Search(optimiser.best, np.array(convergence), np.array(evaluations))
