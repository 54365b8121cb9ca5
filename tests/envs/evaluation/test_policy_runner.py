import numpy as np

from tasklib_envs.evaluation.policy_runner import PolicyRunner


class CountingPolicy:
    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic
        assert episode_start.tolist() == [state is None]
        return state or 0, (state or 0) + 1


def test_recurrent_state_lasts_for_one_episode():
    runner = PolicyRunner(CountingPolicy())
    assert [runner.select_action(None) for _ in range(3)] == [0, 1, 2]
    runner.reset()
    assert runner.select_action(None) == 0


def test_recurrent_state_passes_through_keyword_arguments():
    class ForwardingPolicy:
        def predict(self, observation, **options):
            return options.get("state", 0), options.get("state", 0) + 1

    runner = PolicyRunner(ForwardingPolicy())
    assert [runner.select_action(None) for _ in range(3)] == [0, 1, 2]


def test_action_mask_reaches_a_policy_that_declares_it():
    class MaskedPolicy:
        def predict(self, observation, action_masks=None):
            return action_masks.argmax(), None

    assert PolicyRunner(MaskedPolicy()).select_action(0, np.array([False, True])) == 1


def test_policy_may_take_only_an_observation_and_return_only_an_action():
    class PlainPolicy:
        def predict(self, observation):
            return observation + 1

    assert PolicyRunner(PlainPolicy()).select_action(4, np.array([True])) == 5
