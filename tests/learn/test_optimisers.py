import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gravida.learn.optimisers import ChaoticJaya, Genetic, Jaya, TeachingLearning
from gravida.learn.search import Budget, CachedBudget, minimise


class Script:
    """Stands in for a generator, and gives out these draws in order."""

    def __init__(self, *draws):
        self.draws = list(draws)

    def random(self, *_):
        return np.array(self.draws.pop(0))

    integers = random

    def permutation(self, values):
        return values


def sphere(x):
    return (x**2).sum(axis=1)


def started(kind, population, rng):
    optimiser = kind(np.array(population, float), (-100, 100), rng)
    optimiser.tell(optimiser.ask(), sphere(optimiser.ask()))
    return optimiser


def test_a_jaya_step_by_hand():
    # Best is (1, 2) and worst (-4, 6). For the first variable of the last member:
    # 3 + 0.5 * (1 - 3) - 0.25 * (-4 - 3) = 3.75.
    jaya = started(Jaya, [[1, 2], [-4, 6], [3, -1]], Script([[0.5, 0.1], [0.25, 0.2]]))
    proposed = jaya.ask()
    assert_allclose(proposed, [[2.25, 1.2], [-3.5, 5.6], [3.75, -1.9]])
    jaya.tell(proposed, sphere(proposed))
    assert_allclose(jaya.population, [[1, 2], [-3.5, 5.6], [3, -1]])


def test_chaotic_jaya_steps_by_hand():
    # The orbits are 0.1, 0.36, 0.9216 and 0.2, 0.64, 0.9216.
    jaya = started(ChaoticJaya, [[1], [3]], Script([[0.1], [0.2]]))
    assert_allclose(jaya.ask(), [[1 - 0.64 * 2], [3 - 0.36 * 2]])
    assert_allclose(jaya.ask(), [[1 - 0.9216 * 2], [3 - 0.9216 * 2]])


@pytest.mark.parametrize("dead", [0.0, 0.25, 0.5, 0.75, 1.0])
def test_a_dead_orbit_starts_afresh(dead):
    jaya = started(ChaoticJaya, [[1], [3]], Script([[dead], [0.2]], [0.1]))
    assert_allclose(jaya.ask(), [[1 - 0.64 * 2], [3 - 0.36 * 2]])


def test_both_phases_of_tlbo_by_hand():
    half = [[0.5]] * 3
    tlbo = started(
        TeachingLearning, [[1], [2], [6]], Script([[1], [2], [1]], half, [1, 1, 1], half)
    )
    # The teacher is 1 and the mean 3, so the second moves by 0.5 * (1 - 2 * 3).
    taught = tlbo.ask()
    assert_allclose(taught, [[0], [-0.5], [5]])
    tlbo.tell(taught, sphere(taught))
    # Each meets the next: the first two move away from a worse one, the last towards a better.
    assert_allclose(tlbo.ask(), [[0.25], [-3.25], [2.5]])


def test_a_genetic_generation_by_hand():
    population = np.array([[0, 0, 1, 1], [1, 1, 0, 0], [0, 1, 0, 1]], bool)
    none = np.zeros(0, int)
    flips = [[1, 1, 1, 1], [1, 1, 0.005, 1]]
    genetic = Genetic(population, Script(none, 0.5, [1, 2], [0.79, 0.81], flips, none))
    genetic.tell(genetic.ask(), np.array([0.2, 0.1, 0.3]))
    # The ranks end at 1, 1.71 and 2.28, so pointers at 0.29, 0.86, 1.43 and 2.00 pick ranks
    # 1, 1, 2 and 3. The first pair crosses after one bit; the second is copied, and mutates.
    assert_array_equal(genetic.ask(), [[1, 1, 0, 0], [1, 0, 1, 1], [1, 1, 1, 0]])


def rosenbrock(x):
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def ackley(x):
    bowl = -20 * np.exp(-0.2 * np.sqrt((x**2).mean(axis=1)))
    return bowl - np.exp(np.cos(2 * np.pi * x).mean(axis=1)) + 20 + np.e


@pytest.mark.parametrize("kind", [Jaya, ChaoticJaya, TeachingLearning])
@pytest.mark.parametrize(
    ("function", "n_variables"),
    [(sphere, 10), (lambda x: sphere(x - 2), 10), (rosenbrock, 2), (ackley, 5)],
)
def test_standard_functions_are_minimised(kind, function, n_variables):
    rng = np.random.default_rng(0)
    optimiser = kind(rng.uniform(-5, 5, (30, n_variables)), (-5, 5), rng)
    search = minimise(optimiser, Budget(function), 600)
    assert function(search.best[None])[0] == search.convergence[-1] < 1e-3
    assert (np.diff(search.convergence) <= 0).all()


def test_the_genetic_algorithm_finds_a_string_then_stops_and_never_scores_one_twice():
    rng = np.random.default_rng(0)
    target, seen = np.arange(12) % 3 == 0, []

    def distance(strings):
        seen.extend(string.tobytes() for string in strings)
        return (strings != target).sum(axis=1)

    budget = CachedBudget(distance)
    search = minimise(Genetic(rng.random((50, 12)) < 0.5, rng), budget, 300)
    assert_array_equal(search.best, target)
    assert np.count_nonzero(search.convergence == 0) == 6
    assert budget.spent == len(seen) == len(set(seen))


@pytest.mark.parametrize("kind", [Jaya, ChaoticJaya, TeachingLearning])
@pytest.mark.parametrize("limit", [3, 10, 47])
def test_a_budget_is_spent_exactly(kind, limit):
    rng, scored = np.random.default_rng(0), []

    def counted(x):
        scored.append(len(x))
        return sphere(x)

    search = minimise(kind(rng.random((10, 3)), (0, 1), rng), Budget(counted, limit), 100)
    assert sum(scored) == search.evaluations[-1] == limit
