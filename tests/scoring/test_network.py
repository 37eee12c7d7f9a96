import json
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError
from scipy.special import expit, logit

from gravida.scoring.algorithms import Params
from gravida.scoring.document import ModelDocument
from gravida.scoring.model import Model
from gravida.scoring.network import MAX_MAGNITUDE, ForwardPass, Network

NAN = np.nan


def small():
    return {
        "scaling": {"mean": [10, 0], "scale": [2, 1], "low": [0, -3], "high": [14, 3]},
        "hidden": [{"weights": [[1.0], [-1.0]], "biases": [0.5]}],
        "pattern_inputs": [1],
        "outputs": [
            {"hidden": [2.0], "direct": [0.5, 0.25], "bias": -1.0},
            {"hidden": [1.0], "direct": [1.0, 0.0], "bias": -2.0},
        ],
    }


def test_the_forward_pass_by_hand():
    X = np.array([[12, 2], [99, NAN], [NAN, 0]])
    expected = expit([2 * expit(-0.5) + 0.5 + 0.5 - 1, expit(2.5) + 2 - 2, 2 * expit(0.5) - 1])
    assert_allclose(ForwardPass(Network(**small())).probability(X), expected, rtol=1e-14)


def test_the_largest_weights_and_inputs_give_probabilities():
    big = MAX_MAGNITUDE
    network = Network(
        scaling={"mean": [0, 0], "scale": [1 / big] * 2, "low": [-big] * 2, "high": [big] * 2},
        hidden=[{"weights": [[big, -big], [big, big]], "biases": [big, -big]}] * 2,
        outputs=[{"hidden": [big, -big], "direct": [big, -big], "bias": big}],
    )
    values = [-np.inf, -1e308, 0, NAN, 1e308, np.inf]
    with np.errstate(over="raise", invalid="raise"):
        p, effects = ForwardPass(network, slope=100).explain(
            np.array([[a, b] for a in values for b in values])
        )
    assert ((p >= 0) & (p <= 1)).all()
    assert np.isfinite(effects).all()


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("scaling", "scale"), [0, 1], "scale must be at least"),
        (("scaling", "mean"), [10], "one number per input"),
        (("scaling", "low"), [11, 0], "between its low and its high"),
        (("hidden", 0, "biases"), [NAN], "finite"),
        (("hidden", 0, "biases"), [1e300], "less than or equal"),
        (("hidden", 0, "weights"), [[1], [1, 2]], "one number for each bias"),
        (("hidden", 0, "weights"), [[1]], "needs 2 rows"),
        (("hidden",), [], "needs 0 hidden"),
        (("hidden",), [{"weights": [[1]], "biases": [1]}] * 6, "at most 5"),
        (("pattern_inputs",), [2], "positions of inputs"),
        (("pattern_inputs",), [1, 1], "distinct"),
        (("pattern_inputs",), [], "one output layer for each pattern"),
        (("outputs", 1, "direct"), [1], "2 direct"),
        (("code",), "print()", "Extra inputs"),
    ],
)
def test_a_malformed_network_is_refused(path, value, message):
    part = data = small()
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    with pytest.raises(ValidationError, match=message):
        Network(**data)


def bundled(**changes):
    document = json.loads(files("gravida.bundled").joinpath("gdm.json").read_bytes())
    return Model(ModelDocument.model_validate(document | changes))


@pytest.fixture(scope="module")
def model():
    return bundled()


@pytest.fixture(scope="module")
def rows(model):
    rng, scaling = np.random.default_rng(0), model.document.network.scaling
    X = rng.normal(scaling.mean, 2 * np.array(scaling.scale), (1500, len(model.inputs)))
    return np.where(rng.random(X.shape) < 0.25, NAN, X)


def test_an_effect_is_the_probability_less_that_at_the_mean(model, rows):
    p, effects = model.explain(rows)
    assert_allclose(p, model.probability(rows), rtol=0, atol=1e-12)
    assert not effects[np.isnan(rows)].any()
    for column, mean in enumerate(model.document.network.scaling.mean):
        at_mean = rows.copy()
        at_mean[~np.isnan(rows[:, column]), column] = mean
        assert_allclose(effects[:, column], p - model.probability(at_mean), rtol=0, atol=1e-12)


def test_a_row_does_not_depend_on_its_batch(model, rows):
    together = np.column_stack(model.explain(rows))
    alone = np.vstack([np.column_stack(model.explain(row[None])) for row in rows])
    assert_allclose(alone, together, rtol=0, atol=1e-12)
    assert model.explain(rows[:0])[1].shape == (0, len(model.inputs))


def test_certainties_and_recalibration_are_applied(model, rows):
    rules = [{"input": "age", "at_least": limit} for limit in (40, 45)]
    plain = bundled(certainties=[], recalibration={}).probability(rows)
    changed = bundled(certainties=rules, recalibration={"slope": 0.5, "intercept": 1})
    settled = rows[:, model.inputs.index("age")] >= 40
    assert_array_equal(changed.probability(rows) == 1, settled)
    assert_allclose(changed.probability(rows)[~settled], expit(logit(plain) / 2 + 1)[~settled])


def test_settings_must_apply_to_the_algorithm():
    assert Params(n_hidden=7, random_state=0).for_algorithm("elm") == {
        "n_hidden": 7,
        "random_state": 0,
    }
    with pytest.raises(ValueError, match="elm takes no n_generations"):
        Params(n_generations=3).for_algorithm("elm")
    with pytest.raises(ValueError, match="unknown algorithm"):
        Params().for_algorithm("forest")


@pytest.mark.parametrize("given", [{"n_hidden": 301}, {"n_hidden": True}, {"depth": 3}])
def test_settings_have_limits(given):
    with pytest.raises(ValidationError):
        Params(**given)


def test_scoring_loads_no_training_library():
    code = "import sys, gravida.scoring.model, gravida.scoring.algorithms; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "scipy", "gravida.learn"} & set(loaded)
