"""Population optimisers. Each proposes candidates and is told their scores; lower is better."""

from abc import ABC, abstractmethod

import numpy as np

from gravida.learn.arrays import Array


class Optimiser(ABC):
    """Alternate `ask` and `tell`. The first `ask` gives the starting population."""

    def __init__(self, population: Array, rng: np.random.Generator) -> None:
        self.population = population
        self.scores = np.full(len(population), np.inf)
        self._rng = rng
        self._started = False

    def ask(self) -> Array:
        return self._propose() if self._started else self.population

    def tell(self, candidates: Array, scores: Array) -> None:
        """Let each candidate replace the member it came from, if it is better."""
        better = scores < self.scores
        self.population[better] = candidates[better]
        self.scores[better] = scores[better]
        self._started = True

    @property
    def best(self) -> Array:
        best: Array = self.population[self.scores.argmin()]
        return best

    @property
    def converged(self) -> bool:
        return False

    @abstractmethod
    def _propose(self) -> Array: ...


class BoxOptimiser(Optimiser):
    """Searches real vectors whose every variable lies within the same bounds."""

    def __init__(
        self, population: Array, bounds: tuple[float, float], rng: np.random.Generator
    ) -> None:
        super().__init__(population, rng)
        self._bounds = bounds

    def _propose(self) -> Array:
        moved: Array = np.clip(self.population + self._step(), *self._bounds)
        return moved

    @abstractmethod
    def _step(self) -> Array: ...


class Jaya(BoxOptimiser):
    """Move towards the best member and away from the worst (Rao, 2016)."""

    def _step(self) -> Array:
        towards, away = self._draw()
        size = np.abs(self.population)
        worst = self.population[self.scores.argmax()]
        step: Array = towards * (self.best - size) - away * (worst - size)
        return step

    def _draw(self) -> Array:
        """Two numbers between 0 and 1 for each variable."""
        return self._rng.random((2, self.population.shape[1]))


class ChaoticJaya(Jaya):
    """Jaya, with each random number replaced by its own orbit of the logistic map."""

    _orbits: Array | None = None

    def _draw(self) -> Array:
        orbits = super()._draw() if self._orbits is None else self._orbits
        # The map dies at each multiple of a quarter, so an orbit that lands there starts afresh.
        while (dead := np.abs(4 * orbits - np.rint(4 * orbits)) < 1e-9).any():
            orbits[dead] = self._rng.random(dead.sum())
        following: Array = 4 * orbits * (1 - orbits)
        self._orbits = following
        return following


class TeachingLearning(BoxOptimiser):
    """TLBO (Rao, Savsani and Vakharia, 2011). Its two phases each count as one generation."""

    _teaching = False

    def _step(self) -> Array:
        self._teaching = not self._teaching
        direction = self._teach() if self._teaching else self._learn()
        step: Array = self._rng.random(self.population.shape) * direction
        return step

    def _teach(self) -> Array:
        factor = self._rng.integers(1, 3, (len(self.population), 1))
        direction: Array = self.best - factor * self.population.mean(axis=0)
        return direction

    def _learn(self) -> Array:
        n = len(self.population)
        partner = (np.arange(n) + self._rng.integers(1, n, n)) % n
        apart = self.population - self.population[partner]
        return np.where((self.scores < self.scores[partner])[:, None], apart, -apart)


class Genetic(Optimiser):
    """Searches bit strings that have at least one bit set.

    Parents are chosen by stochastic uniform selection on their rank, and the best twentieth of
    each generation survives unchanged.
    """

    CROSSOVER = 0.8
    MUTATION = 0.01
    PATIENCE = 5
    TOLERANCE = 5e-6

    def __init__(self, population: Array, rng: np.random.Generator) -> None:
        super().__init__(population, rng)
        self._set_a_bit(population)
        self._bests: list[float] = []

    def tell(self, candidates: Array, scores: Array) -> None:
        self.population, self.scores, self._started = candidates, scores, True
        self._bests.append(scores.min())

    @property
    def converged(self) -> bool:
        recent = self._bests[-1 - self.PATIENCE :]
        return len(recent) > self.PATIENCE and recent[0] - recent[-1] < self.TOLERANCE

    def _propose(self) -> Array:
        n, n_bits = self.population.shape
        ranked = self.population[np.argsort(self.scores, kind="stable")]
        n_elite = -(-n // 20)
        n_children = n - n_elite
        mothers, fathers = ranked[self._select(2 * n_children).reshape(2, n_children)]
        cuts = self._rng.integers(1, max(n_bits, 2), n_children)
        cuts[self._rng.random(n_children) >= self.CROSSOVER] = n_bits
        children = np.where(np.arange(n_bits) < cuts[:, None], mothers, fathers)
        children ^= self._rng.random(children.shape) < self.MUTATION
        self._set_a_bit(children)
        return np.vstack([ranked[:n_elite], children])

    def _select(self, n_parents: int) -> Array:
        """Ranks, shuffled: evenly spaced pointers on a line where rank r has length 1/sqrt(r)."""
        line = np.cumsum(np.arange(1, len(self.population) + 1) ** -0.5)
        pointers = (self._rng.random() + np.arange(n_parents)) / n_parents * line[-1]
        return self._rng.permutation(np.searchsorted(line, pointers))

    def _set_a_bit(self, strings: Array) -> None:
        empty = np.flatnonzero(~strings.any(axis=1))
        strings[empty, self._rng.integers(0, strings.shape[1], len(empty))] = True
