"""A genetic algorithm's choice of inputs, and the best subset of each size."""

from dataclasses import dataclass

import numpy as np

from gravida.learn.arrays import Array, Progress
from gravida.learn.cores import in_pieces
from gravida.learn.design import Design, Published
from gravida.learn.optimisers import Genetic
from gravida.learn.search import CachedBudget, Search, minimise

# About this many subsets, shared among the sizes, are scored again without shortcuts.
_SHORTLIST = 24


@dataclass(frozen=True)
class Subset:
    """Some inputs, the loss of a network on them alone, and that loss with a charge for size."""

    inputs: tuple[int, ...]
    fitness: float
    loss: float


def select_inputs(
    design: Design,
    population_size: int,
    n_generations: int,
    max_evaluations: int | None,
    progress: Progress,
) -> tuple[Search, list[Subset]]:
    """The search, whose `best` is the chosen mask, and the best subset found of each size."""
    n_inputs = design.n_inputs
    score = in_pieces(design.score_subsets, design.numbers_each, design.spread)
    losses: dict[bytes, float] = {}

    def fitness(subsets: Array) -> Array:
        scores = score(subsets)
        losses.update(zip((subset.tobytes() for subset in subsets), scores, strict=True))
        return design.subset_fitness(scores, subsets.sum(axis=1))

    budget = CachedBudget(fitness, max_evaluations)
    population = design.rng.random((population_size, n_inputs)) < 0.5
    # A genetic algorithm seldom visits very small or very large subsets. These cover each size.
    nested = np.tri(n_inputs, dtype=bool)[:, np.argsort(design.linear.ranking())]
    published = isinstance(design, Published)
    if not published:
        population[0] = nested[budget(nested).argmin()]
    search = minimise(Genetic(population, design.rng), budget, n_generations, progress)
    budget(nested)

    subsets = _best_of_each_size(design, losses)
    chosen = np.isin(np.arange(n_inputs), min(subsets, key=lambda one: one.fitness).inputs)
    evaluations = np.append(search.evaluations[:-1], budget.spent)
    return Search(search.best if published else chosen, search.convergence, evaluations), subsets


def _best_of_each_size(design: Design, losses: dict[bytes, float]) -> list[Subset]:
    by_size: dict[int, list[bytes]] = {}
    for key in sorted(losses, key=losses.__getitem__):
        by_size.setdefault(key.count(1), []).append(key)

    def rescore(key: bytes) -> Subset:
        mask = np.frombuffer(key, bool)
        exact = design.rescore_subset(mask)
        loss = losses[key] if exact is None else exact
        fitness = design.subset_fitness(np.array(loss), mask.sum())
        return Subset(tuple(np.flatnonzero(mask).tolist()), float(fitness), float(loss))

    def best(size: int) -> Subset:
        shortlist = by_size[size][: max(1, _SHORTLIST // design.n_inputs)]
        return min(map(rescore, shortlist), key=lambda one: one.fitness)

    return list(design.spread(best, sorted(by_size)))
