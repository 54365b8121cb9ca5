import numpy as np
import pytest

from tasklib_agents.source_evaluation.allocation import should_interrupt
from tasklib_agents.source_evaluation.posterior import ReturnPosterior


@pytest.mark.parametrize(("episode_steps", "expected"), [(60, False), (100, True)])
def test_unpromising_episode_is_interrupted_on_an_ample_budget_only_if_overlong(episode_steps, expected):
    means, variances = np.array([0.0, 0.8, 0.5]), np.array([0.01, 0.05, 0.3])
    posterior = ReturnPosterior(means, np.diag(variances), np.full(3, 0.05), np.full(3, 3), np.zeros(3, bool))
    assert should_interrupt(posterior, 0, episode_steps, 10_000, 20.0, np.random.default_rng(0)) == expected
