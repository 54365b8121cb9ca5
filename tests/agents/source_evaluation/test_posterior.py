import numpy as np
import pytest

from tasklib_agents.source_evaluation.allocation import select_by_knowledge_gradient
from tasklib_agents.source_evaluation.posterior import ReturnEstimator, SourceEvidence
from tasklib_envs.evaluation.episodes import Episode


def make_episode(total):
    return Episode(np.array([total], float), terminated=True)


def make_estimator(own_returns):
    return ReturnEstimator([SourceEvidence(value) for value in own_returns], horizon=10)


def test_many_episodes_give_the_sample_mean_and_its_standard_error():
    estimator, returns = make_estimator([100, 50]), np.random.default_rng(0).normal(20, 5, 400)
    for value in returns:
        estimator.add_episode(0, make_episode(value))
    posterior = estimator.compute_posterior()
    assert posterior.mean[0] == pytest.approx(returns.mean(), abs=0.01)
    assert posterior.deviation[0] == pytest.approx(returns.std(ddof=1) / 20, rel=0.05)


def test_intervals_cover_under_adaptive_allocation():
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(30):
        own_returns = rng.uniform(50, 150, 5)
        true_returns, estimator = rng.uniform(0.3, 1.2, 5) * own_returns, make_estimator(own_returns)
        for _ in range(12):
            source = select_by_knowledge_gradient(estimator.compute_posterior())
            estimator.add_episode(source, make_episode(rng.normal(true_returns[source], 20)))
        posterior = estimator.compute_posterior()
        is_covered += list(np.abs(posterior.mean - true_returns) <= posterior.compute_margins())
    assert np.mean(is_covered) >= 0.85


def test_forecasts_are_dropped_when_real_episodes_contradict_one():
    estimator = make_estimator([100, 100])
    estimator.forecasts[:] = [[100, 99, 101], [90, 89, 91]]
    assert estimator.compute_posterior().mean == pytest.approx([100, 90], abs=0.1)
    for _ in range(3):
        estimator.add_episode(0, make_episode(10))
    assert not estimator.compute_posterior().uses_forecast.any()


def test_source_that_cannot_be_best_gets_no_episode():
    assert select_by_knowledge_gradient(make_estimator([100, 95, -400]).compute_posterior()) != 2


def test_source_far_from_the_others_is_not_shrunk_toward_them():
    estimator = ReturnEstimator([SourceEvidence(np.nan)] * 4, horizon=10)
    for source, reward in enumerate([-3.0, -3.0, -3.0, 3.0]):
        estimator.add_episode(source, Episode(np.full(10, reward), truncated=True))
    assert estimator.compute_posterior().mean[3] == pytest.approx(30, rel=0.05)


def test_one_early_termination_does_not_exclude_a_source_with_a_high_reward_rate():
    estimator = ReturnEstimator([SourceEvidence(np.nan)] * 2, horizon=40)
    for _ in range(5):
        estimator.add_episode(0, Episode(np.ones(40), truncated=True))
    estimator.add_episode(1, Episode(np.full(6, 4.0), terminated=True))
    assert select_by_knowledge_gradient(estimator.compute_posterior()) == 1
