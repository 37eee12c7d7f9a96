import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

from gravida.scoring import metrics


def calibrated(rows, seed=0):
    rng = np.random.default_rng(seed)
    risk = metrics.expit(rng.normal(-2, 1.2, rows))
    return rng.random(rows) < risk, risk


def test_figures_agree_with_scikit_learn_on_tied_risks():
    outcome, risk = calibrated(3000)
    risk = risk.round(2).clip(0.01, 0.99)
    found = metrics.performance(outcome, risk)
    line = LogisticRegression(C=np.inf, tol=1e-9).fit(metrics.logit(risk)[:, None], outcome)
    assert found.auc.value == pytest.approx(roc_auc_score(outcome, risk), abs=1e-6)
    assert found.brier.value == pytest.approx(brier_score_loss(outcome, risk), abs=1e-6)
    assert found.calibration_slope.value == pytest.approx(line.coef_[0, 0], abs=1e-4)


def test_hand_worked_figures():
    outcome = [1, 1, 1, 1, 0, 0, 0, 0, 0, 0]
    risk = [0.9, 0.6, 0.5, 0.1, 0.7, 0.3, 0.1, 0.1, 0.1, 0.1]
    found = metrics.performance(outcome, risk, threshold=0.2)
    assert found.auc.value == pytest.approx(18 / 24)
    assert found.sensitivity.value == 0.75
    assert found.specificity.value == pytest.approx(4 / 6)
    assert found.positive_predictive_value.value == 0.6
    assert found.spared.value == 0.5
    assert (found.spared.low, found.spared.high) == pytest.approx((0.2366, 0.7634), abs=1e-4)
    assert found.net_benefit.value == pytest.approx(0.3 - 0.2 * 0.25)
    assert found.observed_over_expected.value == pytest.approx(4 / 3.5, abs=1e-5)


def test_intervals_cover_the_truth_19_times_in_20():
    true_auc = metrics.auc(*calibrated(400_000, seed=999)).value
    covered = []
    for seed in range(300):
        outcome, risk = calibrated(800, seed)
        rng = np.random.default_rng(seed + 1000)
        twins = metrics.logit(risk) + rng.normal(0, 0.5, (2, 800))
        pairs = [
            (metrics.auc(outcome, risk), true_auc),
            (metrics.calibration_slope(outcome, risk), 1),
            (metrics.observed_over_expected(outcome, risk), 1),
            (metrics.auc_difference(outcome, *twins), 0),
        ]
        covered.append([found.low <= truth <= found.high for found, truth in pairs])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 4, abs=0.035)


def test_a_stated_prevalence_undoes_sampling_by_outcome():
    outcome, risk = calibrated(60_000)
    sampled = outcome | (np.arange(60_000) % 6 == 0)
    whole = metrics.performance(outcome, risk)
    weighted = metrics.performance(outcome[sampled], risk[sampled], prevalence=outcome.mean())
    assert metrics.observed_over_expected(outcome[sampled], risk[sampled]).value > 2
    for figure in ("observed_over_expected", "calibration_slope", "brier", "spared", "net_benefit"):
        expected = getattr(whole, figure).value
        assert getattr(weighted, figure).value == pytest.approx(expected, rel=0.04)


def test_no_slope_exists_for_one_value_or_parted_classes():
    assert metrics.calibration_slope([0, 1, 0, 1], [0.3] * 4) is None
    assert metrics.calibration_slope([0, 1, 0, 1], [0.1, 0.8, 0.2, 0.9]) is None


rows = st.lists(st.tuples(st.booleans(), st.floats(0, 1)), min_size=1, max_size=60)


@given(rows, st.none() | st.floats(0.001, 0.999))
def test_any_rows_give_finite_figures_and_a_threshold_that_keeps_nine_in_ten(rows, prevalence):
    outcome, risk = map(np.array, zip(*rows, strict=True))
    found = metrics.performance(outcome, risk, prevalence=prevalence)
    roc = metrics.curves(outcome, risk, prevalence).roc
    if outcome.any():
        assert found.sensitivity.value >= 0.9
        assert (risk[outcome] > found.threshold).mean() < 0.9
    if roc:
        assert (roc[0].sensitivity, roc[-1].sensitivity, roc[-1].false_positive_rate) == (0, 1, 1)


def test_bins_separate_a_rare_flag_and_hold_no_ones_value():
    flag = metrics.distribution([0] * 97 + [1] * 3 + [np.nan] * 25)
    assert (flag.edges, flag.shares, flag.missing) == ([0.5], [0.97, 0.03], 0.2)
    ages = np.random.default_rng(0).integers(18, 46, 5000)
    found = metrics.distribution(ages)
    assert len(found.shares) == 10
    assert not set(found.edges) & set(ages)
    assert metrics.bin_shares(found.edges, ages) == pytest.approx(found.shares)
