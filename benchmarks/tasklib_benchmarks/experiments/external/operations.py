"""Three problems of operations research, each with a price, a cost and a demand that differ between tasks."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.stats import binom, poisson

from tasklib_envs import TabularMDP
from tasklib_envs.core.mdp import Outcome

_STATE_COUNT = 20


class ScaleFactors(NamedTuple):
    """The factors on a problem's nominal price, cost and demand."""

    price: float = 1.0
    cost: float = 1.0
    demand: float = 1.0


def build_inventory(factors: ScaleFactors) -> TabularMDP:
    """Build an inventory MDP with lost sales. The state is the stock, and the action an order of up to 7 units.

    Demand is Poisson. `factors.cost` scales the holding cost per unit and step.
    """
    price, holding_cost, demand_rate = 4 * factors.price, 0.4 * factors.cost, 3 * factors.demand

    def list_outcomes(stock: int, order: int) -> Iterator[Outcome]:
        available = min(stock + order, _STATE_COUNT - 1)
        cost = (3 + 1.5 * order if order else 0) + holding_cost * available
        for sales, probability in enumerate(_censor_poisson(demand_rate, available)):
            yield probability, available - sales, price * sales - cost, False

    return _build_mdp(list_outcomes, action_count=8)


def build_machine_replacement(factors: ScaleFactors) -> TabularMDP:
    """Build a machine replacement MDP. The state is the wear level, and the actions are run, repair and replace.

    A repair removes five levels of wear. Demand raises both the output and the wear, and output falls with the square
    of the wear. `factors.cost` scales the cost of a repair or a replacement.
    """
    max_wear = _STATE_COUNT - 1

    def list_outcomes(wear: int, action: int) -> Iterator[Outcome]:
        wear, cost = [(wear, 0), (max(wear - 5, 0), 20), (0, 40)][action]
        revenue = 10 * factors.price * factors.demand * (1 - (wear / max_wear) ** 2)
        for added_wear, probability in enumerate(_censor_poisson(0.8 * factors.demand, max_wear - wear)):
            yield probability, wear + added_wear, revenue - factors.cost * cost, False

    return _build_mdp(list_outcomes, action_count=3)


def build_queue(factors: ScaleFactors) -> TabularMDP:
    """Build a queueing MDP. The state is the queue length, and the action the number of open servers, up to 4.

    Arrivals are Poisson, and arrivals at a full queue are lost. Each served customer yields the price. `factors.cost`
    scales the waiting cost per customer and step.
    """
    capacity = _STATE_COUNT - 1

    def list_outcomes(length: int, server_count: int) -> Iterator[Outcome]:
        cost = 0.6 * server_count**2 + 0.4 * factors.cost * length
        busy_count = min(length, server_count)
        for served, service_probability in enumerate(binom.pmf(range(busy_count + 1), busy_count, 0.7)):
            remaining = length - served
            for arrivals, probability in enumerate(_censor_poisson(1.2 * factors.demand, capacity - remaining)):
                yield service_probability * probability, remaining + arrivals, 6 * factors.price * served - cost, False

    return _build_mdp(list_outcomes, action_count=5)


@lru_cache(_STATE_COUNT)
def _censor_poisson(rate: float, maximum: int) -> list[float]:
    """Return the distribution of `min(X, maximum)` for a Poisson variable `X`."""
    return [*poisson.pmf(np.arange(maximum), rate), poisson.sf(maximum - 1, rate)]


def _build_mdp(list_outcomes: Callable[[int, int], Iterator[Outcome]], action_count: int) -> TabularMDP:
    actions = range(action_count)
    return TabularMDP.from_transitions(
        [[list(list_outcomes(state, action)) for action in actions] for state in range(_STATE_COUNT)]
    )
