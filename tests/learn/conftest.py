import numpy as np
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def simulate():
    """Correlated inputs. The first three matter, the third through its square; the rest do not."""

    def simulate(n_rows, seed=0, n_inputs=5):
        rng = np.random.default_rng(seed)
        X = 0.8 * rng.normal(size=(n_rows, n_inputs)) + 0.6 * rng.normal(size=(n_rows, 1))
        log_odds = 1.5 * X[:, 0] + 0.7 * X[:, 1] + 0.7 * X[:, 2] ** 2 - 2.7
        return X, (rng.random(n_rows) < expit(log_odds)).astype(int)

    return simulate
