"""The time limit that an env applies, from its wrappers and from the truncations observed."""

from collections import Counter
from collections.abc import Iterable

from tasklib_envs.adapters.wrapper_inspection import get_episode_limit
from tasklib_envs.aliases import Env


class TimeLimitEstimator:
    """Infers a time limit from episode lengths, since an env such as MiniGrid truncates without a `TimeLimit`.

    A length is the time limit if no episode was longer, and either two episodes were truncated at that length or all
    truncated episodes were. Other truncations depend on the state, or mark the end of a recording.

    Args:
        env: its `TimeLimit` wrappers give the limit until the episodes show another.

    Attributes:
        max_length: the length of the longest episode so far, finished or not.
        truncation_counts: the number of truncated episodes of each length.
    """

    def __init__(self, env: Env) -> None:
        self.declared_limit = get_episode_limit(env, default=0) or None
        self.max_length = 0
        self.truncation_counts: Counter[int] = Counter()

    def add_episode(self, length: int, truncated: bool) -> None:
        """Record an episode of `length` steps. An unfinished one counts as not truncated."""
        self.max_length = max(self.max_length, length)
        if truncated:
            self.truncation_counts[length] += 1

    def add_episodes(self, lengths: Iterable[int], truncations: Iterable[bool]) -> None:
        """Call `add_episode` for each pair of a length and a truncation flag."""
        for length, truncated in zip(lengths, truncations, strict=True):
            self.add_episode(int(length), bool(truncated))

    @property
    def limit(self) -> int | None:
        """The time limit in steps, or None if the env has shown none."""
        count = self.truncation_counts[self.max_length]
        is_observed = count >= 2 or 0 < count == self.truncation_counts.total()
        return self.max_length if is_observed else self.declared_limit
