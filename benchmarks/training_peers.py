"""Runs one of training.py's peers, in the peers' own environment.

Usage: training_peers.py PEER DATA.npz SETTINGS_AS_JSON. The last line printed is the result.
"""

import json
import random
import sys
import time

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score


def intelelm(X, y, untouched, n_hidden, population_size, n_generations):
    from intelelm import MhaElmClassifier

    class Counted(MhaElmClassifier):
        evaluations = 0

        def objective_function(self, solution=None):
            self.evaluations += 1
            return super().objective_function(solution)

    model = Counted(
        layer_sizes=(n_hidden,),
        act_name="sigmoid",
        obj_name="AS",
        optim="OriginalJA",
        optim_params={"epoch": n_generations, "pop_size": population_size},
        seed=0,
    )
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    scores = model.predict(untouched, return_prob=True)
    return seconds, model.evaluations, scores[:, -1] - scores[:, 0]


class RidgeELM(ClassifierMixin, BaseEstimator):
    """A lean ELM for sklearn-genetic-opt to wrap: sigmoid nodes, direct links, a ridge output."""

    def __init__(self, n_hidden=48):
        self.n_hidden = n_hidden

    def fit(self, X, y):
        rng = np.random.default_rng(0)
        self.classes_ = np.unique(y)
        self.weights_ = rng.normal(size=(X.shape[1], self.n_hidden)) * 1.5 / X.shape[1] ** 0.5
        self.biases_ = rng.uniform(-3, 3, self.n_hidden)
        features = self._features(X)
        gram = features.T @ features + np.eye(features.shape[1])
        self.output_ = np.linalg.solve(gram, features.T @ y)
        return self

    def predict_proba(self, X):
        p = np.clip(self._features(X) @ self.output_, 0, 1)
        return np.column_stack([1 - p, p])

    def _features(self, X):
        return np.column_stack([expit(X @ self.weights_ + self.biases_), X, np.ones(len(X))])


def genetic(X, y, untouched, n_hidden, population_size, n_generations):
    """The faster of one process on two BLAS threads, and two processes."""
    from sklearn_genetic import GAFeatureSelectionCV
    from sklearn_genetic.callbacks import ConsecutiveStopping

    runs = []
    for n_jobs in (1, 2):
        random.seed(0)
        np.random.seed(0)
        model = GAFeatureSelectionCV(
            RidgeELM(n_hidden),
            scoring="neg_brier_score",
            population_size=population_size,
            generations=n_generations,
            algorithm="eaSimple",
            crossover_probability=0.8,
            mutation_probability=0.1,
            n_jobs=n_jobs,
            verbose=False,
        )
        start = time.perf_counter()
        model.fit(X, y, callbacks=ConsecutiveStopping(generations=5, metric="fitness_max"))
        seconds = time.perf_counter() - start
        runs.append((seconds, len(model.logbook.chapters["parameters"]), model))
    seconds, evaluations, model = min(runs, key=lambda run: run[0])
    return seconds, evaluations, model.predict_proba(untouched)[:, 1]


def hpelm(X, y, untouched, n_hidden, precision):
    from hpelm import ELM

    np.random.seed(0)
    start = time.perf_counter()
    model = ELM(X.shape[1], 1, precision=precision)
    model.add_neurons(n_hidden, "sigm")
    model.train(X, y[:, None].astype(float))
    scores = model.predict(untouched)[:, 0]
    return time.perf_counter() - start, 1, scores


if __name__ == "__main__":
    peer = {"intelelm": intelelm, "genetic": genetic, "hpelm": hpelm}[sys.argv[1]]
    data = dict(np.load(sys.argv[2]))
    # The best of five, or of as many as start within ten seconds.
    runs, deadline = [], time.monotonic() + 10
    while len(runs) < 5 and time.monotonic() < deadline:
        runs.append(peer(data["X"], data["y"], data["X_untouched"], **json.loads(sys.argv[3])))
    seconds, evaluations, scores = min(runs, key=lambda run: run[0])
    print(json.dumps([seconds, evaluations, roc_auc_score(data["y_untouched"], scores)]))
