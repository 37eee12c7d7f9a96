"""The algorithms' names and the settings each takes, known without loading scikit-learn."""

from pydantic import Field

from gravida.scoring.network import MAX_LAYERS
from gravida.scoring.part import Part

_ELM = ("random_state", "n_hidden")
_MLP = (*_ELM, "n_layers")
_SEARCH = ("population_size", "n_generations", "max_evaluations")

SETTINGS = {
    "elm": _ELM,
    "jaya-elm": _ELM + _SEARCH,
    "cjaya-elm": _ELM + _SEARCH,
    "tlbo-elm": _ELM + _SEARCH,
    "ga-elm": _ELM + _SEARCH,
    "mlp": _MLP,
    "jaya-mlp": _MLP + _SEARCH,
    "cjaya-mlp": _MLP + _SEARCH,
    "tlbo-mlp": _MLP + _SEARCH,
    "ga-bp": _MLP + _SEARCH,
    "svm": ("random_state",),
    "tree": ("random_state",),
    "logistic": ("random_state",),
}
ALGORITHMS = tuple(SETTINGS)
SERVABLE = tuple(name for name in ALGORITHMS if name not in ("svm", "tree"))


class Params(Part):
    """Training settings. One that is left out takes the algorithm's default."""

    n_hidden: int | None = Field(
        None, strict=True, ge=1, le=300, description="Nodes in each hidden layer."
    )
    n_layers: int | None = Field(
        None, strict=True, ge=1, le=MAX_LAYERS, description="Hidden layers of an MLP."
    )
    population_size: int | None = Field(
        None, strict=True, ge=2, le=200, description="Candidates in each generation of a search."
    )
    n_generations: int | None = Field(
        None, strict=True, ge=1, le=500, description="The most generations a search may run."
    )
    max_evaluations: int | None = Field(
        None, strict=True, ge=2, le=100_000, description="The most candidates a search may fit."
    )
    random_state: int | None = Field(
        None, strict=True, ge=0, le=2**32 - 1, description="The seed. The default is 0."
    )

    def for_algorithm(self, algorithm: str) -> dict[str, int]:
        """The settings that were given. Raises ValueError if the algorithm takes no such one."""
        if algorithm not in SETTINGS:
            raise ValueError(f"unknown algorithm {algorithm!r}; use one of {', '.join(ALGORITHMS)}")
        given = self.model_dump(exclude_none=True)
        if foreign := [name for name in given if name not in SETTINGS[algorithm]]:
            raise ValueError(
                f"{algorithm} takes no {' or '.join(foreign)}; "
                f"its settings are {', '.join(SETTINGS[algorithm])}"
            )
        return given
