"""The prediction for one action in one local view, and the objectives that a plan can have."""

from enum import IntEnum, auto
from typing import NamedTuple

from tasklib_agents.objects.effects import Change
from tasklib_agents.objects.episode_map import MotionPrior
from tasklib_agents.objects.events import Event


class Objective(IntEnum):
    """The reasons to end a plan with an action, in decreasing priority. Only `learn` seeks novel actions."""

    NEARBY_NOVEL_ACTION = auto()  # a NOVEL_ACTION within a few steps
    REWARD = auto()
    FRONTIER = auto()
    NOVEL_ACTION = auto()  # the action has too few visits on these cell types
    NOVEL_EVENT = auto()  # no similar event has occurred in this task, so it may be rewarded
    # The next three transform cells, which may be irreversible, so they rank below those that only move objects.
    IRREVERSIBLE_NOVEL_ACTION = auto()
    STOCHASTIC_EDIT = auto()  # the edit is unpredictable, as when a container is opened
    IRREVERSIBLE_EVENT = auto()
    NOVEL_IN_TESTED_CHANNELS = auto()
    OTHER_EVENT = auto()
    NOVEL_IN_ANY_CHANNEL = auto()
    EXTRAPOLATION = auto()  # the effect is predicted from other cell types, or was a failure in a source task
    NONE = auto()


class ActionPrediction(NamedTuple):
    """The model's prediction for one action in one local view.

    Attributes:
        change, event: the predicted result.
        probability: the probability of that result.
        cost: the expected cost in steps, including retries and failures.
        is_covered: whether the rule was fitted to these cell types.
        motion_prior: localizes the agent after the action, if the view is ambiguous.
        is_passable: whether a search may expand the resulting state.
        is_safe: whether the event is not a known failure.
        is_repeatable: whether `objective`, after it was reached without a reward, still applies at other poses.
    """

    action: int
    change: Change
    event: Event
    probability: float
    cost: float
    objective: Objective
    is_covered: bool
    motion_prior: MotionPrior
    is_passable: bool
    is_safe: bool
    is_repeatable: bool
