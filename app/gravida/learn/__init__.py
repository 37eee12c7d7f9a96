"""Extreme learning machines and perceptrons, and the searches that tune them."""

from gravida.learn.catalogue import make_estimator
from gravida.learn.estimators import CJayaELMClassifier, GAELMClassifier
from gravida.learn.selection import Subset

__all__ = ["CJayaELMClassifier", "GAELMClassifier", "Subset", "make_estimator"]
