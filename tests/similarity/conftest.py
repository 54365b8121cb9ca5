import numpy as np
import pytest

from tasklib_envs import solve


@pytest.fixture
def count_transitions():
    """Return a function that gives the state dict of exact counts: `visits` of each pair in `states`."""

    def build_state_dict(mdp, visits=1000, states=None, limit=30):
        states = np.unique([*mdp.start_states, *mdp.next_state[~mdp.terminated]]) if states is None else states
        outcomes = [
            (state, action, next_state, terminated, round(probability * visits), reward)
            for state in states
            for action in range(mdp.n_actions)
            for probability, next_state, reward, terminated in mdp.get_outcomes(state, action)
            if round(probability * visits)
        ]
        table = np.array(outcomes, float)
        return {
            "q": solve(mdp, 0.95).q,
            "transitions": table[:, :4].astype(int),
            "transition_counts": table[:, 4].astype(int),
            "transition_rewards": table[:, 5],
            "starts": np.round(mdp.start * visits).astype(int),
            "episode_limit": limit,
        }

    return build_state_dict
