import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents.datasets.step_log import StepLog
from tasklib_agents.library.continuous.candidate import PolicyCandidate
from tasklib_agents.library.continuous.policy_selector import PolicySelector
from tasklib_envs.evaluation.episodes import Episode


@pytest.mark.parametrize(
    ("expected_return", "unevaluated", "is_accepted"),
    [(-77, ("other",), False), (-30, ("other",), True), (-77, (), True)],
)
def test_proposal_with_unevaluated_sources_must_exceed_real_returns(expected_return, unevaluated, is_accepted):
    current = PolicyCandidate(np.zeros_like, np.zeros_like, "current")
    selector = PolicySelector(StepLog(gym.make("Pendulum-v1")).spaces, {}, current, epsilon=0)
    selector.add_episode(current, np.zeros(3), Episode(np.full(40, -1.0), truncated=True), is_evaluation=False)
    proposal = PolicyCandidate(
        np.ones_like, np.ones_like, "new", expected_return=expected_return, unevaluated=unevaluated
    )
    selector.accept_proposal(proposal, step=400)
    assert selector.select_best_candidate().policy is (proposal if is_accepted else current).policy
