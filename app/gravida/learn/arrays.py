"""Names for the kinds of array and callback that training passes around."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

# Takes one candidate a row, and gives each a score. Lower is better.
Fitness = Callable[[Array], Array]

# Told the fraction done and the best fitness so far, if there is one. It may raise, to cancel.
Progress = Callable[[float, float | None], object]


def silent(fraction: float, best_fitness: float | None) -> None:
    """A `Progress` for when nobody is watching."""
