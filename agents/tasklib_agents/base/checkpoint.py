"""The keys of a state dict that only an exact resume reads. They are versioned separately from the task data."""

from dataclasses import dataclass
from typing import Any

from tasklib_agents.base import rule as rules
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict, read_table, require_key

CHECKPOINT_VERSION = 1  # increment it when a rule's array changes its meaning but keeps its key
_PREFIX = "rule"
_RULE_Q_KEY = f"{_PREFIX}.q"
# Stored names. A file may lack the arrays under these, which then keep their initial values.
_OPTIONAL_COMPONENTS = {"scout", "updates", "constraints", "reward_prior_count", "evaluation"}


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The training state of a saved tabular agent.

    Attributes:
        episode: the state dict of its `EnvHandle`.
        next_revision: the step count at which `revise` is next called.
        spare_edges: the edge capacity that is reserved beyond one edge for each step.
        arrays: the rule's arrays, by checkpoint key.
    """

    episode: dict[str, Any]
    next_revision: int
    spare_edges: int
    arrays: dict[str, Array]

    @staticmethod
    def is_compatible(state: StateDict, rule: rules.Rule) -> bool:
        """Return whether `state` has a checkpoint of the current version, with every required array of `rule`."""
        keys = [key for key, array in rules.iterate_arrays(rule, _PREFIX) if array is not rule.q]
        required_keys = {"episode", "next_revision", "spare_edges", *(key for key in keys if not _is_optional(key))}
        return state.keys() >= required_keys and state.get("checkpoint", 1) == CHECKPOINT_VERSION

    @classmethod
    def from_state_dict(cls, state: StateDict) -> Checkpoint:
        arrays = {key: state[key] for key in state if key.startswith(f"{_PREFIX}.")}
        arrays[_RULE_Q_KEY] = read_table(state, _RULE_Q_KEY if _RULE_Q_KEY in state else "q")
        return cls(require_key(state, "episode"), int(state["next_revision"]), int(state["spare_edges"]), arrays)

    def state_dict(self) -> dict[str, Any]:
        return {
            "checkpoint": CHECKPOINT_VERSION,
            "episode": self.episode,
            "next_revision": self.next_revision,
            "spare_edges": self.spare_edges,
            **self.arrays,
        }

    @property
    def n_edges(self) -> int:
        """The edge capacity that a rule needs for `restore_rule`."""
        return max((len(array) for key, array in self.arrays.items() if _has_component(key, "edges")), default=0)

    def restore_rule(self, rule: rules.Rule) -> None:
        """Copy the arrays into a newly allocated `rule`, and validate the indices in them."""
        saved = dict(self.arrays)
        for key, array in rules.iterate_arrays(rule, _PREFIX):
            if array is rule.q:
                saved[key] = self.arrays[_RULE_Q_KEY]
            elif _is_optional(key):
                saved.setdefault(key, array)
        rules.restore_arrays(rule, _PREFIX, saved)
        for record in rules.iterate_records(rule):  # compiled code has no bounds checks
            if hasattr(record, "_is_valid") and not record._is_valid():
                raise ValueError(f"the state dict is damaged: its {type(record).__name__} has an index out of bounds")


def copy_arrays(rule: rules.Rule, with_q: bool) -> dict[str, Array]:
    """Copy the arrays of `rule` by checkpoint key, without unused edge capacity and without the constraints.

    The task data already include the constraints and "q". Pass `with_q` only if that "q" differs from `rule.q`.
    """
    used_edge_count = max((int(graph.edge_count[0]) for graph in rules.list_graphs(rule)), default=0) + 1
    copies = {}
    for key, array in rules.iterate_arrays(rule, _PREFIX):
        is_in_task_data = _has_component(key, "constraints") or (
            array is rule.q and not (with_q and key == _RULE_Q_KEY)
        )
        if not is_in_task_data:
            copies[key] = (array[:used_edge_count] if _has_component(key, "edges") else array).copy()
    return copies


def _has_component(key: str, component: str) -> bool:
    return component in key.split(".")


def _is_optional(key: str) -> bool:
    return not _OPTIONAL_COMPONENTS.isdisjoint(key.split("."))
