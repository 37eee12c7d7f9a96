"""The study's baselines, from scikit-learn. A model document cannot hold them."""

from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from gravida.learn.arrays import Array
from gravida.learn.base import Classifier, Task
from gravida.learn.problem import span_unit_range, standardise
from gravida.scoring.network import Scaler

# An SVM's training time grows with the square of its rows, or faster.
SVM_ROWS = 4000


class _Baseline(Classifier):
    """Scales the inputs, fills missing ones with their mean, and applies the certainties."""

    def _fit(self, task: Task) -> Any:
        coding = span_unit_range(task.X) if self.paper else standardise(task.X, task.monotonic_cst)
        self._scale = Scaler(coding.scaling)
        self.n_evaluations_ = 1
        return self._learn(self._scale(task.X)[:-1].T, task)

    def _probability(self, X: Array) -> Array:
        probability: Array = self._fitted.predict_proba(self._scale(X)[:-1].T)[:, 1]
        if not self.paper:
            for column, limit in self._certainties().items():
                probability[X[:, column] >= limit] = 1.0
        return probability

    def _learn(self, z: Array, task: Task) -> Any:
        raise NotImplementedError


class SVMClassifier(_Baseline):
    """A support vector machine with a radial kernel and Platt's scaling. It cannot be monotone."""

    def _learn(self, z: Array, task: Task) -> Any:
        share = min(1.0, SVM_ROWS / len(z))
        classes = [task.rng.permutation(np.flatnonzero(task.y == label)) for label in (0, 1)]
        rows = np.concatenate([one[: max(3, round(share * len(one)))] for one in classes])
        n_folds = min(3, *map(len, classes))
        if n_folds < 2:
            raise ValueError("An SVM needs at least two cases and two non-cases.")
        return CalibratedClassifierCV(SVC(), cv=n_folds, ensemble=False).fit(z[rows], task.y[rows])


class TreeClassifier(_Baseline):
    """A decision tree whose leaves each hold 2% of the rows and at least 20; in full if `paper`."""

    def _learn(self, z: Array, task: Task) -> Any:
        tree = DecisionTreeClassifier(random_state=int(task.rng.integers(2**31)))
        if not self.paper:
            tree.set_params(
                min_samples_leaf=max(20, len(z) // 50),
                monotonic_cst=task.monotonic_cst.astype(int),
            )
        return tree.fit(z, task.y)
