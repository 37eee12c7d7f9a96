import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from gravida.learn import CJayaELMClassifier, GAELMClassifier, make_estimator
from gravida.scoring.algorithms import ALGORITHMS, SERVABLE, SETTINGS
from gravida.scoring.network import ForwardPass, Network

SEARCHES = [name for name in ALGORITHMS if "n_generations" in SETTINGS[name]]


def quick(algorithm, **params):
    small = {"n_hidden": 8, "population_size": 8, "n_generations": 4}
    small = {name: value for name, value in small.items() if name in SETTINGS[algorithm]}
    return make_estimator(algorithm, **small | params)


def risk(model, X):
    return model.predict_proba(X)[:, 1]


def only(X, given):
    return np.where(np.isin(range(X.shape[1]), given), X, np.nan)


def with_gaps(X, share=0.15):
    return np.where(np.random.default_rng(9).random(X.shape) < share, np.nan, X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [CJayaELMClassifier, GAELMClassifier])
def test_scikit_learns_estimator_checks(estimator):
    check_estimator(estimator())


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_learns_from_rows_with_gaps(simulate, algorithm, paper):
    (X, y), (new_X, new_y) = simulate(500), simulate(2000, seed=1)
    longer = {"population_size": 20, "n_generations": 20} if algorithm in SEARCHES else {}
    model = quick(algorithm, paper=paper, **longer).fit(with_gaps(X, 0.05), y)
    assert set(SETTINGS[algorithm]) <= set(model.get_params())
    assert roc_auc_score(new_y, risk(model, with_gaps(new_X, 0.05))) > (0.65 if paper else 0.78)
    assert hasattr(model, "network_") == (algorithm in SERVABLE)


@pytest.mark.parametrize("algorithm", ["cjaya-elm", "ga-elm", "tlbo-mlp", "ga-bp"])
@pytest.mark.parametrize("paper", [False, True])
def test_a_seed_gives_one_model_on_one_core_or_two(simulate, algorithm, paper):
    X, y = simulate(1500 if algorithm == "ga-bp" else 14_000, n_inputs=8)
    one, two, other = (
        quick(algorithm, paper=paper, max_pattern_inputs=2, **params).fit(X, y).network_
        for params in ({"n_jobs": 1}, {"n_jobs": 2}, {"random_state": 1})
    )
    assert one == two != other


def test_the_exported_network_gives_the_same_answers_whatever_was_asked_first(simulate):
    X, y = simulate(600)
    X, rules = with_gaps(X), {1: 2.0}
    asked, fresh = (quick("cjaya-elm", certainties=rules).fit(X, y) for _ in range(2))
    expected = np.r_[risk(asked, X[:7]), risk(pickle.loads(pickle.dumps(asked)), X[7:])]
    network = Network.model_validate_json(fresh.network_.model_dump_json())
    assert network == asked.network_
    assert_allclose(ForwardPass(network, rules).probability(X), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("algorithm", SERVABLE)
def test_risk_keeps_its_direction_even_where_the_data_bend_back(algorithm):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 4))
    log_odds = 2 * np.sin(2 * X[:, 0]) + X[:, 0] - X[:, 1] + X[:, 1] ** 2 + X[:, 0] * X[:, 2]
    model = quick(algorithm, monotonic_cst=[1, -1, 0, 0]).fit(X, rng.random(2500) < expit(log_odds))
    sweep = np.r_[-1e300, -1e4, np.linspace(-5, 5, 60), 1e4, 1e300]
    for column, sign in ((0, 1), (1, -1)):
        rows = np.repeat(with_gaps(2 * X[:60], 0.3), len(sweep), axis=0)
        rows[:, column] = np.tile(sweep, 60)
        steps = sign * np.diff(risk(model, rows).reshape(60, -1))
        assert steps.min() > -1e-12
        assert steps.sum(axis=1).mean() > 0.2


@pytest.mark.parametrize("algorithm", ["cjaya-elm", "ga-elm", "mlp"])
@pytest.mark.parametrize("gaps", [0.0, 0.3])
def test_the_risk_is_right_for_the_inputs_given(simulate, algorithm, gaps):
    (X, y), (new_X, new_y) = simulate(6000), simulate(20_000, seed=1)
    model = make_estimator(algorithm).fit(with_gaps(X, gaps), y)
    for inputs in ([0, 1, 2, 3, 4], [1, 2], [0], [3, 4]):
        p = risk(model, only(new_X, inputs))
        plain = make_estimator("logistic").fit(X[:, inputs], y)
        floor = roc_auc_score(new_y, risk(plain, new_X[:, inputs])) - 0.005
        assert roc_auc_score(new_y, p) > floor
        for half in (p > np.quantile(p, 0.75), p >= 0):
            assert 0.9 < new_y[half].mean() / p[half].mean() < 1.1
    assert_allclose(risk(model, only(new_X[:1], [])), y.mean(), atol=1e-3)


@pytest.mark.parametrize("algorithm", ["elm", "cjaya-elm", "ga-elm"])
def test_hidden_nodes_find_a_bend_and_invent_none(simulate, algorithm):
    (X, y), (new_X, new_y) = simulate(2000), simulate(10_000, seed=1)
    network, plain = (make_estimator(name).fit(X, y) for name in (algorithm, "logistic"))
    gain = roc_auc_score(new_y, risk(network, new_X)) - roc_auc_score(new_y, risk(plain, new_X))
    assert gain > 0.015
    shuffled = risk(network.fit(X, np.random.default_rng(0).permutation(y)), new_X)
    assert shuffled.std() < 0.04


def test_rows_settled_by_rule_count_only_where_that_input_is_not_seen():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 2))
    y = (X[:, 0] >= 1) | (rng.random(8000) < 0.1)
    model = quick("cjaya-elm", monotonic_cst=[1, 0], certainties={0: 1.0}).fit(X, y)
    assert_allclose(risk(model, [[0.99, 0], [1, 0], [np.nan, 0]]), [0.1, 1, y.mean()], atol=0.02)


def test_one_typing_error_does_not_flatten_an_input(simulate):
    X, y = simulate(1000)
    clean = risk(quick("logistic").fit(X, y), X[1:])
    X[0, 0] = 7015
    assert np.abs(risk(quick("logistic").fit(X, y), X[1:]) - clean).max() < 0.1


def test_the_most_influential_inputs_choose_the_output_layer(simulate):
    X, y = simulate(3000, n_inputs=12)
    network = quick("elm", max_pattern_inputs=3).fit(X[:, ::-1], y).network_
    assert network.pattern_inputs == [9, 10, 11]


def test_the_genetic_algorithm_reports_the_best_subset_of_each_size(simulate):
    model = GAELMClassifier().fit(*simulate(3000, n_inputs=8))
    assert [len(subset.inputs) for subset in model.subsets_] == list(range(1, 9))
    assert (model.subsets_[0].inputs, model.subsets_[2].inputs) == ((0,), (0, 1, 2))
    assert model.subsets_[0].loss > model.subsets_[1].loss > model.subsets_[2].loss
    assert model.support_[:3].all()
    assert model.support_[3:].sum() <= 1
    assert model.n_evaluations_ <= 255
    network = model.export()
    assert not np.array(network.hidden[0].weights)[~model.support_].any()
    assert np.all(network.outputs[0].direct)


@pytest.mark.parametrize("algorithm", ["ga-elm", "ga-bp"])
def test_the_published_genetic_algorithm_drops_inputs_outright(simulate, algorithm):
    X, y = simulate(200, n_inputs=8)
    model = make_estimator(algorithm, paper=True).fit(X, y)
    assert not model.support_.all()
    assert_allclose(risk(model, X), risk(model, np.where(model.support_, X, 3.0)))


@pytest.mark.parametrize("algorithm", ["cjaya-elm", "jaya-mlp"])
def test_only_the_published_form_chooses_on_the_selection_rows(simulate, algorithm):
    (X, y), (other_X, other_y) = simulate(300), simulate(130, seed=1)
    selection = {"X_select": other_X, "y_select": other_y}
    model = quick(algorithm, paper=True).fit(X, y, **selection)
    assert model.convergence_[-1] == pytest.approx(1 - model.score(other_X, other_y))
    assert quick(algorithm).fit(X, y, **selection).network_ == quick(algorithm).fit(X, y).network_


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("algorithm", SEARCHES)
def test_every_search_stops_at_the_same_budget(simulate, algorithm, paper):
    model = quick(algorithm, paper=paper, max_evaluations=21, n_generations=500, population_size=16)
    model.fit(*simulate(200, n_inputs=10))
    assert model.n_evaluations_ == model.evaluations_[-1] == 21
    assert len(model.convergence_) == len(model.evaluations_)


@pytest.mark.parametrize("algorithm", ["cjaya-elm", "ga-elm", "mlp", "svm"])
def test_progress_rises_to_one_and_can_cancel(simulate, algorithm):
    X, y = simulate(200)
    seen = []
    model = quick(algorithm).fit(X, y, progress=lambda fraction, best: seen.append(fraction))
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == (0, 1)

    def cancel(fraction, best):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        model.fit(X, y, progress=cancel)
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_hidden": 0}, "n_hidden"),
        ({"population_size": 1}, "population_size"),
        ({"max_evaluations": 0}, "max_evaluations"),
        ({"monotonic_cst": [1]}, "each of the 5 inputs"),
        ({"monotonic_cst": [2, 0, 0, 0, 0]}, "-1, 0 or 1"),
        ({"certainties": {5: 1.0}}, "positions"),
        ({"certainties": {0: -99.0}}, "settle every row"),
    ],
)
def test_bad_settings_are_named(simulate, params, message):
    with pytest.raises(ValueError, match=message):
        CJayaELMClassifier(**params).fit(*simulate(50))


def test_an_unknown_algorithm_is_named():
    with pytest.raises(ValueError, match="'forest'; use one of elm, "):
        make_estimator("forest")


@pytest.mark.filterwarnings("error")
@settings(max_examples=120)
@given(
    algorithm=st.sampled_from(SERVABLE),
    paper=st.booleans(),
    X=arrays(
        float,
        st.tuples(st.integers(2, 30), st.integers(1, 3)),
        elements=st.floats(-1e12, 1e12) | st.sampled_from([np.nan, 0.0, 1.0]),
    ),
    sign=st.sampled_from([-1, 0, 1]),
)
def test_any_table_gives_probabilities(algorithm, paper, X, sign):
    model = quick(algorithm, paper=paper, monotonic_cst=[sign] * X.shape[1])
    model.fit(X, np.arange(len(X)) % 3 == 0)
    p = ForwardPass(model.network_).probability(np.vstack([X, 1e200 * X]))
    assert ((p >= 0) & (p <= 1)).all()


@pytest.mark.parametrize("algorithm", ["elm", "logistic", "tree"])
@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e16])
def test_training_refuses_an_input_that_is_infinite_or_vast(simulate, algorithm, paper, value):
    X, y = simulate(50)
    X[3, 1], X[4, 1] = value, np.nan
    with pytest.raises(ValueError, match="Inputs must lie between"):
        make_estimator(algorithm, paper=paper).fit(X, y)
