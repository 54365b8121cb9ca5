"""The names under which checkpoints store the arrays of a rule.

A checkpoint key is the dotted path of an array in the rule. Released files fix those keys, so a field that is renamed
must be listed here with its stored name, or exact resume from those files would end.
"""

# By record class, from a field's name to its stored name. A field of a structured array is written "array.field".
STORED_NAMES: dict[str, dict[str, str]] = {
    "TransitionPosterior": {
        "observed": "seen",
        "sample_sizes": "evidence",
        "is_predicted": "covered",
        "location_model": "navigation",
        "hyperparameters": "terms",
        "hyperparameters.pseudo_count": "strength",
        "hyperparameters.changed_fraction": "changed_share",
        "hyperparameters.uses_predicted_rewards": "trusts_rewards",
        "uncertainty": "doubt",
        "outcomes.count": "tries",
        "outcomes.probabilities": "chance",
        "hypotheses.sample_size": "evidence",
        "hypotheses.unseen_pseudo_count": "room",
    },
    "LocationModel": {
        "locations": "place",
        "next_in_location": "next_in_place",
        "statistics": "found",
        "statistics.arrival_count": "arrivals",
        "statistics.termination_count": "endings",
        "statistics.terminal_reward": "ending_reward",
        "statistics.wall_log_ratio": "bumps",
        "predictions": "expected",
        "predictions.wall_probability": "wall",
        "predictions.termination_probability": "ending",
        "predictions.terminal_reward": "ending_reward",
        "parameters": "terms",
        "parameters.collision_reward": "bump_reward",
        "parameters.uses_terminations": "uses_endings",
    },
    "TransitionGraph": {"first_edge": "first", "edge_count": "newest"},
    "PriorityQueue": {"priorities": "urgency", "heap_indices": "slot"},
    "QRule": {"update_counts": "updates", "exploration_policy": "scout"},
    "SarsaRule": {"next_pair": "promise"},
    "Constraints": {"action_mask": "legal", "is_frozen": "frozen"},
    "ExplorationPolicy": {"counters": "log"},
    "DynaRule": {"visited_pairs": "tried", "visited_pair_count": "n_tried"},
    "PolicyReuseRule": {"mean_returns": "gains", "episode_counts": "uses", "episode_state": "episode"},
    "SweepingRule": {
        "is_initialized": "met",
        "visit_counts": "tries",
        "edges.discounted_probability": "share",
        "edges.previous_edge": "earlier",
        "last_incoming_edge": "last_into",
        "backup_count": "backups",
        "optimistic_value": "optimism",
        "exploration_policy": "scout",
    },
    "ModelBasedRule": {
        "posterior": "belief",
        "status.max_terminal_reward": "best_ending",
        "status.predicted_goal_reward": "expected_goal",
    },
    "Explorer": {
        "status": "log",
        "status.step_count": "steps",
        "status.explored_step_count": "spent",
        "status.predicted_pair_count": "pairs",
        "status.start_step": "first_step",
        "status.min_priority": "rank",
        "status.priority_reset_step": "rank_until",
        "status.search_id": "search",
        "status.steps_without_progress": "stalled",
        "status.route_timeout": "patience",
        "status.self_transition_count": "stays",
        "status.is_exploring": "is_out",
        "search_nodes": "waypoints",
        "search_nodes.reached_search_id": "reached",
        "search_nodes.route_search_id": "on_route",
    },
}


def get_stored_name(record: object, field_path: str) -> str:
    """Return the stored name of the last component of `field_path`, a field of `record`."""
    return STORED_NAMES.get(type(record).__name__, {}).get(field_path, field_path.rpartition(".")[2])
