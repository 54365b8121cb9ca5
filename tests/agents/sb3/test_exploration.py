import gymnasium as gym
import pytest
from stable_baselines3.common.callbacks import BaseCallback

from tasklib_agents.sb3 import SB3Agent, warm_start

SMALL_SETTINGS = {"DQN": {"buffer_size": 500, "train_freq": 50}, "PPO": {"n_steps": 64, "n_epochs": 1}, "A2C": {}}


def make_grid_env():
    return gym.make("tasklib/SimpleGrid-v0", layout=["S.G"])


class ExplorationRateRecorder(BaseCallback):
    def __init__(self, stop_at=None):
        super().__init__()
        self.rates, self.stop_at = [], stop_at

    def _on_step(self):
        self.rates.append(self.model.exploration_rate)
        return len(self.rates) != self.stop_at


def save_model(directory, algorithm, **params):
    SB3Agent(make_grid_env(), 0, algorithm, **SMALL_SETTINGS[algorithm], **params).learn(64).model.save(
        directory / "model"
    )
    return directory / "model"


def test_exploration_schedule_restarts_only_with_reset_num_timesteps():
    agent = SB3Agent(make_grid_env(), 0, **SMALL_SETTINGS["DQN"]).learn(
        100, callback=(first := ExplorationRateRecorder())
    )
    assert first.rates[1:11] == pytest.approx([1 - 0.095 * step for step in range(1, 11)])
    agent.learn(1500, callback=(second := ExplorationRateRecorder(stop_at=100)))
    assert second.rates == pytest.approx([0.05] * 100)
    agent.learn(100, callback=(third := ExplorationRateRecorder()), reset_num_timesteps=True)
    assert third.rates[1:] == first.rates[1:]


def test_interrupted_exploration_resumes_at_current_rate():
    agent = SB3Agent(make_grid_env(), 0, **SMALL_SETTINGS["DQN"]).learn(
        1000, callback=(first := ExplorationRateRecorder(stop_at=50))
    )
    agent.learn(1500, callback=(second := ExplorationRateRecorder(stop_at=200)))
    rates = first.rates[1:] + second.rates
    assert rates == sorted(rates, reverse=True)
    assert (rates[50], rates[-1]) == pytest.approx((1 - 0.95 * 49 / 100, 0.05))


def test_exploration_is_not_skipped_after_interruption_in_first_step():
    agent = SB3Agent(make_grid_env(), 0, **SMALL_SETTINGS["DQN"]).learn(
        1000, callback=ExplorationRateRecorder(stop_at=1)
    )
    agent.learn(1000, callback=(second := ExplorationRateRecorder(stop_at=2)))
    assert second.rates[1] > 0.95


def test_warm_start_skips_exploration_phase(tmp_path):
    path = save_model(tmp_path, "DQN")
    warm_start(path, make_grid_env(), 1, exploration_final_eps=0.2).learn(
        50, callback=(recorder := ExplorationRateRecorder())
    )
    assert recorder.rates == [0.2] * 50


def test_warm_start_uses_explicit_exploration_settings(tmp_path):
    path = save_model(tmp_path, "DQN")
    model = warm_start(
        path, make_grid_env(), 1, exploration_initial_eps=0.55, exploration_fraction=1, learning_starts=7
    )
    model.learn(50, callback=(recorder := ExplorationRateRecorder()))
    assert recorder.rates == pytest.approx([0.55 - 0.01 * step for step in range(50)])
    assert model.learning_starts == 7
