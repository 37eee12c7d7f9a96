"""Estimators by the names of their algorithms."""

from typing import Any

from gravida.learn import baselines, estimators
from gravida.learn.base import Classifier

_PAPER_1 = {"population_size": 100, "n_generations": 100}
# An iteration of TLBO is two generations: a teacher phase and a learner phase.
_PAPER_1_TLBO = {"population_size": 100, "n_generations": 200}
_PAPER_1_NODES = {"n_hidden": 230}
_PAPER_2 = {"population_size": 50, "n_generations": 300}

# Each algorithm's estimator, and the settings with which it was published.
_CATALOGUE: dict[str, tuple[type[Classifier], dict[str, int]]] = {
    "elm": (estimators.ELMClassifier, _PAPER_1_NODES),
    "jaya-elm": (estimators.JayaELMClassifier, _PAPER_1 | _PAPER_1_NODES),
    "cjaya-elm": (estimators.CJayaELMClassifier, _PAPER_1 | _PAPER_1_NODES),
    "tlbo-elm": (estimators.TLBOELMClassifier, _PAPER_1_TLBO | _PAPER_1_NODES),
    "ga-elm": (estimators.GAELMClassifier, _PAPER_2),
    "mlp": (estimators.MLPClassifier, {}),
    "jaya-mlp": (estimators.JayaMLPClassifier, _PAPER_1),
    "cjaya-mlp": (estimators.CJayaMLPClassifier, _PAPER_1),
    "tlbo-mlp": (estimators.TLBOMLPClassifier, _PAPER_1_TLBO),
    "ga-bp": (estimators.GABPClassifier, _PAPER_2),
    "svm": (baselines.SVMClassifier, {}),
    "tree": (baselines.TreeClassifier, {}),
    "logistic": (estimators.LogisticClassifier, {}),
}


def make_estimator(algorithm: str, *, paper: bool = False, **params: Any) -> Classifier:
    """An unfitted estimator. `paper` gives its published form and settings; `params` beat them."""
    if algorithm not in _CATALOGUE:
        raise ValueError(f"unknown algorithm {algorithm!r}; use one of {', '.join(_CATALOGUE)}")
    estimator, published = _CATALOGUE[algorithm]
    settings: dict[str, Any] = (published if paper else {}) | params
    return estimator(paper=paper, **settings)
