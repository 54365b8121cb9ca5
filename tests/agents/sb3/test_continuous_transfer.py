import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import collect, transfer
from tasklib_agents.datasets.network_policy import NetworkPolicy
from tasklib_agents.sb3 import SB3Agent, continuous_transfer
from tasklib_benchmarks.cli.agents import train
from tasklib_similarity import TaskLibrary, load_state
from tasklib_similarity.data.network import Network, build_input_scaling

NETWORK_SETTINGS = {"policy_kwargs": {"net_arch": [16, 16]}}
OFF_POLICY_SETTINGS = {"buffer_size": 300, "learning_starts": 300, **NETWORK_SETTINGS}
ON_POLICY_SETTINGS = {"n_steps": 20, **NETWORK_SETTINGS}


@pytest.fixture(scope="module")
def feedback_source(make_integrator, make_feedback_network):
    return collect(make_integrator(gain=0.1), make_feedback_network(0.6), 600, seed=1)


@pytest.mark.parametrize(
    ("algorithm", "settings"), [("SAC", OFF_POLICY_SETTINGS), ("TD3", OFF_POLICY_SETTINGS), ("A2C", ON_POLICY_SETTINGS)]
)
@pytest.mark.filterwarnings("ignore:the network fits only")
def test_transfer_fits_other_architecture_to_source(make_integrator, feedback_source, algorithm, settings, monkeypatch):
    monkeypatch.setattr(continuous_transfer, "_GRADIENT_STEPS", 200)
    agent = transfer(SB3Agent(make_integrator(), 0, algorithm, **settings), feedback_source)
    states = np.array([[0.0], [0.5], [1.0]])
    assert agent.predict(states, deterministic=True)[0] == pytest.approx(-0.6 * states, abs=0.15)


def make_balancing_policy(sign):
    """Push right if `sign * (angle + angular velocity)` is positive."""
    layer = np.float32([[0, 0], [0, 0], [0, sign], [0, sign]]), np.zeros(2, np.float32)
    network = Network((layer,), "tanh", "argmax", np.zeros((2, 0)), build_input_scaling(4))
    return NetworkPolicy(network, gym.make("CartPole-v1"))


def test_train_command_initializes_from_best_source(tmp_path, capsys):
    for name, sign in [("falls", -1), ("stands", 1)]:
        TaskLibrary(tmp_path / "library").add(name, collect(gym.make("CartPole-v1"), make_balancing_policy(sign), 500))
    files = {"out": tmp_path / "agent.npz", "library": tmp_path / "library", "model_out": tmp_path / "model.zip"}
    train(task="CartPole-v1(max_episode_steps=50)", agent="sb3:DQN(buffer_size=100)", steps=204, **files)
    output = capsys.readouterr().out
    assert "It starts from stands" in output
    assert "mean return is 50" in output
    assert load_state(files["out"])["steps"] == 4
    assert files["model_out"].exists()
