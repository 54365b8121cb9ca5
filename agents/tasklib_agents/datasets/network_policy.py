"""A policy as arrays: its network's weights if they are readable, or else a network fitted by behavior cloning."""

import warnings
from typing import Any

import numpy as np

from tasklib_agents.datasets.step_log import to_env_actions
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.network import Network, build_input_scaling

MIN_AGREEMENT = 0.9
_EXACT_AGREEMENT = 0.995  # rounding may change the greedy action in a near tie
_EXACT_TOLERANCE, _CLONE_TOLERANCE = 1e-3, 0.05  # between Box actions, as fractions of the Box's width
_HIDDEN_LAYERS = (64, 64)
_HELD_OUT_PERIOD = 10
_LEARNING_RATES = (1e-2, 2e-3, 2e-4)
_STEPS_PER_LEARNING_RATE, _BATCH_SIZE, _MAX_EPOCHS = 800, 128, 100


def compute_agreement(actions: Array, expected_actions: Array, widths: Array | None, exact: bool = False) -> float:
    """Return the fraction of rows in which two batches of actions agree.

    Args:
        widths: the width of a Box of actions along each axis, or None for Discrete actions.
        exact: whether Box actions may differ only by rounding, rather than by 5% of the width.
    """
    if widths is None:
        return float(np.mean(actions == expected_actions))
    tolerance = _EXACT_TOLERANCE if exact else _CLONE_TOLERANCE
    return float(np.mean((np.abs(actions - expected_actions) <= tolerance * widths).all(axis=1)))


def measure_agreement(
    network: Network, spaces: ContinuousSpaces, observations: Array, actions: Array, exact: bool = False
) -> float:
    """Return the fraction of `observations` at which `network` selects the corresponding row of `actions`."""
    widths = None if spaces.n_discrete_actions else spaces.action_high - spaces.action_low
    return compute_agreement(spaces.clip_actions(network(observations)), actions, widths, exact)


def describe_policy(
    network: Network | None, weights: dict[str, Array], spaces: ContinuousSpaces, observations: Array, actions: Array
) -> dict[str, Any]:
    """Return the keys of a state dict that hold the policy that selected `actions` at `observations`.

    That is `network` with the model's `weights` if it reproduces those actions, and otherwise a fitted copy.
    """
    if network is not None and (len(network.scaling[0]), len(network.layers[-1][1])) == (
        observations.shape[1],
        spaces.n_outputs,
    ):
        fraction = measure_agreement(network, spaces, observations, actions, exact=True)
        if fraction >= _EXACT_AGREEMENT:
            return network.state_dict() | weights | {"policy_origin": "weights", "policy_agreement": fraction}
    cloned_policy = clone_policy(spaces, observations, actions)
    _warn_if_low_agreement(cloned_policy.get("policy_agreement", 1))
    return cloned_policy


def _warn_if_low_agreement(fraction: float) -> None:
    if fraction < MIN_AGREEMENT:
        warnings.warn(
            f"the stored copy of the policy agrees with only {fraction:.0%} of its actions. Forecasts are of the copy",
            stacklevel=4,
        )


def clone_policy(spaces: ContinuousSpaces, observations: Array, actions: Array) -> dict[str, Any]:
    """Return the state dict keys of a fitted network. "policy_agreement" is measured on every tenth row, if any."""
    is_held_out = np.arange(len(actions)) % _HELD_OUT_PERIOD == _HELD_OUT_PERIOD - 1
    network = fit_network(spaces, observations[~is_held_out], actions[~is_held_out])
    state = network.state_dict() | {"policy_origin": "copy"}
    if is_held_out.any():
        state["policy_agreement"] = measure_agreement(network, spaces, observations[is_held_out], actions[is_held_out])
    return state


def fit_network(spaces: ContinuousSpaces, observations: Array, actions: Array) -> Network:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.preprocessing import StandardScaler

    scaler, batch_size = StandardScaler().fit(observations), min(_BATCH_SIZE, len(actions))
    inputs = scaler.transform(observations).astype(np.float32)
    epochs = min(_STEPS_PER_LEARNING_RATE * batch_size // len(actions) + 1, _MAX_EPOCHS)
    estimator = (MLPClassifier if spaces.n_discrete_actions else MLPRegressor)(
        hidden_layer_sizes=_HIDDEN_LAYERS,
        batch_size=batch_size,
        max_iter=epochs,
        n_iter_no_change=_MAX_EPOCHS * len(_LEARNING_RATES),
        warm_start=True,
        random_state=0,
    )
    encoded_actions = spaces.encode_actions(actions)  # one-hot, so that there is an output for each action, used or not
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for rate in _LEARNING_RATES:
            estimator.set_params(learning_rate_init=rate).fit(
                inputs, encoded_actions[:, 0] if encoded_actions.shape[1] == 1 else encoded_actions
            )
    layers = list(zip(estimator.coefs_, estimator.intercepts_, strict=True))
    scaling = build_input_scaling(inputs.shape[1], scaler.mean_, scaler.scale_)
    if spaces.n_discrete_actions:
        return Network(tuple(layers), "relu", "argmax", np.zeros((2, 0)), scaling)
    low, high = spaces.action_low, spaces.action_high
    weights, biases = layers[-1]  # the network was fitted to actions from −1 to 1, so rescale it to the Box
    layers[-1] = np.float32(weights * (high - low) / 2), np.float32(low + (biases + 1) * (high - low) / 2)
    return Network(tuple(layers), "relu", "clip", np.array([low, high]), scaling)


class NetworkPolicy:
    """A `Network` with stable-baselines3's `predict`, for one observation or a batch."""

    def __init__(self, network: Network, env: Env) -> None:
        self.network = network
        self._observation_space, self._action_space = env.observation_space, env.action_space

    def predict(
        self, observation: Any, state: object = None, episode_start: object = None, deterministic: bool = True
    ) -> tuple[Any, None]:
        is_batch = np.ndim(observation) > len(self._observation_space.shape or ())
        inputs = np.reshape(observation, (-1, len(self.network.scaling[0])))
        actions = to_env_actions(self._action_space, self.network(inputs))
        return actions if is_batch else actions[0], None
