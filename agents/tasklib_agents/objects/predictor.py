"""The rules and the reward model, combined into action predictions for the planner."""

from collections import Counter
from collections.abc import Sequence

from tasklib_agents.objects.dynamics import RuleSet
from tasklib_agents.objects.effects import NO_CHANGE, Change
from tasklib_agents.objects.episode_map import MotionPrior
from tasklib_agents.objects.events import Event, create_event
from tasklib_agents.objects.experience import TaskExperience, Trigger
from tasklib_agents.objects.geometry import (
    AGENT_SLOT,
    CARRIED,
    FRONT_SLOT,
    N_SLOTS,
    NEIGHBORS,
    SLOT_BY_OFFSET,
    TYPE,
    Cell,
    LocalView,
)
from tasklib_agents.objects.novelty import AbstractionLevel, NoveltyCounter, RelevantFeatures
from tasklib_agents.objects.observations import ObjectInterface
from tasklib_agents.objects.predictions import ActionPrediction, Objective
from tasklib_agents.objects.rewards import RewardEstimate, RewardModel
from tasklib_agents.objects.tree import TreeLeaf

_OBJECTIVE_BY_NOVELTY = {
    AbstractionLevel.TYPES: Objective.NOVEL_ACTION,
    AbstractionLevel.TESTED_CHANNELS: Objective.NOVEL_IN_TESTED_CHANNELS,
    AbstractionLevel.ALL_CHANNELS: Objective.NOVEL_IN_ANY_CHANNEL,
}
_MAX_CACHE_SIZE = 50_000  # local views


class ObjectPredictor:
    """Predicts the result, cost and objective of each action in the task `target`.

    Attributes:
        slots: the sorted slots that any prediction reads, starting with `CARRIED`.
        goal_events: the events that are expected to give a reward.
        novelty_counter: the visit counts of an online predictor, or None.
        evaluation_count: the number of cache misses, which the search charges to its budget.
    """

    novelty_counter: NoveltyCounter | None = None

    def __init__(
        self,
        interface: ObjectInterface,
        target: TaskExperience,
        sources: Sequence[TaskExperience],
        xi: float,
        has_view: bool,
    ) -> None:
        self.interface, self.has_view = interface, has_view
        self.dynamics, self.rewards = RuleSet(target, sources, xi), RewardModel(target, sources)
        self.evaluation_count = 0
        self._cache: dict[LocalView, list[ActionPrediction]] = {}
        self._refresh_from_rules()
        self._refresh_from_rewards()

    def predict_actions(self, cells: LocalView) -> list[ActionPrediction]:
        """Return a cached prediction for each action, given the `cells` at `slots`."""
        if (predictions := self._cache.get(cells)) is None:
            if len(self._cache) == _MAX_CACHE_SIZE:
                self._cache.clear()
            local_view = self.expand_cells(cells)
            predictions = self._cache[cells] = [
                self._predict_action(action, local_view) for action in range(self.interface.n_actions)
            ]
            self.evaluation_count += 1
        return predictions

    def expand_cells(self, cells: LocalView) -> LocalView:
        """Return a full local view with `cells` at `slots`, and absent cells elsewhere."""
        local_view = [self.interface.absent_cell] * N_SLOTS
        for slot, cell in zip(self.slots, cells, strict=True):
            local_view[slot] = cell
        return local_view

    def build_event(
        self, action: int, local_view: LocalView, change: Change, entered_cell: Cell | None = None
    ) -> Event:
        if entered_cell is None:
            entered_cell = (
                local_view[SLOT_BY_OFFSET[change.move]] if change.move in SLOT_BY_OFFSET else self.interface.absent_cell
            )
        return create_event(action, local_view, change, entered_cell, self._target_slots[action])

    def evaluate_action(
        self, action: int, local_view: LocalView, change: Change, event: Event, is_covered: bool
    ) -> ActionPrediction:
        """Compute the probability, cost and objective of an action whose predicted result is `change`."""
        leaf = self.dynamics.find_leaf(Trigger(action), local_view)
        reward_estimate = self.rewards.estimate_reward(event)
        has_effect = change != NO_CHANGE
        novelty = None
        # An observed effect needs no more exploration, unless it may have been a slip.
        if self.novelty_counter is not None and (self.relevant_features.is_noisy or not (has_effect and is_covered)):
            novelty = (
                self.novelty_counter.find_novelty_level(action, local_view) if is_covered else AbstractionLevel.TYPES
            )
        objective = self._select_objective(leaf, change, event, reward_estimate, is_covered)
        if novelty is not None and not (reward_estimate.is_failure and is_covered):
            may_be_irreversible = novelty is AbstractionLevel.TYPES and self.dynamics.may_be_irreversible(action)
            objective = min(
                objective,
                Objective.IRREVERSIBLE_NOVEL_ACTION if may_be_irreversible else _OBJECTIVE_BY_NOVELTY[novelty],
            )
        is_confident = is_covered and novelty is not AbstractionLevel.TYPES
        modal_effect = self.dynamics.get_modal_effect(action)
        probability = 1.0 if leaf is None else leaf.probability
        return ActionPrediction(
            action=action,
            change=change,
            event=event,
            probability=probability,
            cost=(1 + reward_estimate.cost + self._compute_risk(action, local_view, leaf)) / probability,
            objective=objective,
            is_covered=is_covered,
            motion_prior=MotionPrior(change.move, is_confident, None if modal_effect is None else modal_effect.move),
            is_passable=is_covered and has_effect and not reward_estimate.is_failure,
            is_safe=not reward_estimate.is_failure,
            is_repeatable=objective is Objective.STOCHASTIC_EDIT
            or (objective is Objective.REWARD and reward_estimate.is_from_target and reward_estimate.is_exact),
        )

    def _predict_action(self, action: int, local_view: LocalView) -> ActionPrediction:
        leaf = self.dynamics.find_leaf(Trigger(action), local_view)
        change = NO_CHANGE if leaf is None else leaf.effect.apply(local_view)
        is_covered = leaf is not None and leaf.covers(local_view)
        if (
            not is_covered
            and change == NO_CHANGE
            and (modal_effect := self.dynamics.get_modal_effect(action)) is not None
        ):
            optimistic_change = modal_effect.apply(local_view)
            if self.rewards.estimate_reward(self.build_event(action, local_view, optimistic_change)).is_goal:
                change = optimistic_change  # as for a goal that has been entered only from other directions
        event = self.build_event(action, local_view, change)
        return self.evaluate_action(action, local_view, change, event, is_covered)

    def _select_objective(
        self, leaf: TreeLeaf | None, change: Change, event: Event, reward_estimate: RewardEstimate, is_covered: bool
    ) -> Objective:
        """Return the objective of a plan that ends with this step, ignoring the novelty of its action."""
        if reward_estimate.is_failure:
            return Objective.NONE if reward_estimate.is_from_target else Objective.EXTRAPOLATION
        if reward_estimate.is_goal and (is_covered or change != NO_CHANGE):
            return Objective.REWARD
        if leaf is not None and is_covered and sum(bool(effect.edits) for effect in leaf.counts) > 1:
            return Objective.STOCHASTIC_EDIT
        if change == NO_CHANGE:
            return Objective.NONE
        if not is_covered:
            return Objective.EXTRAPOLATION
        if not reward_estimate.is_from_target:
            return Objective.NOVEL_EVENT if event.is_permutation() else Objective.IRREVERSIBLE_EVENT
        return Objective.OTHER_EVENT if change.edits or not reward_estimate.is_exact else Objective.NONE

    def _compute_risk(self, action: int, local_view: LocalView, leaf: TreeLeaf | None) -> float:
        """Return the expected cost of the leaf's effects other than its planning effect."""
        if leaf is None:
            return 0.0
        return sum(
            count
            / leaf.visit_count
            * self.rewards.estimate_reward(self.build_event(action, local_view, effect.apply(local_view))).cost
            for effect, count in leaf.counts.items()
            if effect != leaf.effect
        )

    def _refresh_from_rules(self) -> None:
        """Recompute the attributes that depend on the rules, and clear the cache."""
        rules = self.dynamics.rules
        scopes = {
            action: rule.scope if (rule := rules.get(Trigger(action))) else frozenset()
            for action in range(self.interface.n_actions)
        }
        candidate_slots = frozenset([FRONT_SLOT] if self.has_view else [AGENT_SLOT, *NEIGHBORS])
        channels = tuple(sorted({TYPE}.union(*(rule.channels for rule in rules.values()))))
        self.relevant_features = RelevantFeatures(
            scopes, candidate_slots, channels, any(rule.is_noisy for rule in rules.values())
        )
        self.has_slide_rules = any(trigger.slide_length for trigger in rules)
        self._target_slots = self._find_target_slots()
        exploration_slots = candidate_slots if self.novelty_counter is not None else ()
        self.slots = sorted(
            {CARRIED, *exploration_slots, *self._target_slots}.union(*(rule.slots for rule in rules.values()))
        )
        self._cache.clear()

    def _refresh_from_rewards(self) -> None:
        self.rewards.target.update_scale()
        self.goal_events = self.rewards.list_goal_events()
        self._cache.clear()

    def _find_target_slots(self) -> list[int]:
        """Return for each action the nearest slot in its rule's scope, or else the most common such slot."""
        if self.has_view:
            return [FRONT_SLOT] * self.interface.n_actions
        nearest = [min(scope - {CARRIED, AGENT_SLOT}, default=None) for scope in self.relevant_features.scopes.values()]
        modal_slots = Counter(slot for slot in nearest if slot is not None).most_common(1)
        default = modal_slots[0][0] if modal_slots and self.interface.n_headings > 1 else AGENT_SLOT
        return [default if slot is None else slot for slot in nearest]
