"""The supervised fit of a model's networks to a source's actions and values, for every kind of task."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch

from tasklib_agents.sb3.networks import Model, absorb_value_scaling, find_input_layers
from tasklib_agents.sb3.normalization import Scaling, fit_scaling
from tasklib_envs.arrays import Array

_LEARNING_RATE = 5e-3


class Standardizer(NamedTuple):
    """The standardization of inputs and values during a fit. `input_scaling` is None if no layer can absorb it."""

    input_scaling: Scaling | None
    value_mean: float
    value_std: float

    @classmethod
    def from_data(cls, model: Model, get_inputs: Callable[[], Array], values: Array) -> Self:
        """Fit the statistics. `get_inputs` is called only if necessary, since a task's images may exceed memory."""
        input_scaling = fit_scaling(get_inputs()) if find_input_layers(model) else None
        return cls(input_scaling, float(values.mean()), float(values.std()) or 1.0)

    def standardize_inputs(self, inputs: Array) -> Array:
        return inputs if self.input_scaling is None else self.input_scaling.apply(inputs).astype(np.float32)

    def standardize_values(self, values: Array) -> Array:
        return (values - self.value_mean) / self.value_std


def fit_networks(
    model: Model,
    standardizer: Standardizer,
    compute_batch_loss: Callable[[], torch.Tensor],
    round_count: int,
    steps_per_round: int = 1,
    has_converged: Callable[[], bool] = lambda: False,
) -> None:
    """Minimize a loss on standardized data with Adam, and fold the standardization into the first and last layers.

    Args:
        model: the model whose policy parameters are updated in place.
        standardizer: the standardization that `compute_batch_loss` applies.
        compute_batch_loss: samples a batch and returns its loss.
        round_count: the maximum number of rounds, over which the learning rate is cosine-annealed.
        steps_per_round: the number of gradient steps at each learning rate.
        has_converged: called after each round. The fit stops if it returns True.
    """
    optimizer = torch.optim.Adam(model.policy.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, round_count)
    for _ in range(round_count):
        for _ in range(steps_per_round):
            optimizer.zero_grad()
            compute_batch_loss().backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        schedule.step()
        if has_converged():
            break
    absorb_value_scaling(model, standardizer.value_std, standardizer.value_mean)
    if standardizer.input_scaling is not None:
        standardizer.input_scaling.absorb_into(model)
