"""The description of a task's state features."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeatureSpace:
    """The ranges and roles of a task's integer state features.

    Args:
        sizes: the number of values of each feature. Feature `i` takes the values 0 to `sizes[i] - 1`.
        wraps: the indices of cyclic features, such as a heading.
        place: the indices of the features that give the agent's position.
        revealed: the indices of features that belong to a position and are observed only on entering it. The value 0
            means absent.

    Raises:
        ValueError: a size is below 1, a feature index is out of range, or `revealed` is given without `place`.
    """

    sizes: tuple[int, ...]
    wraps: tuple[int, ...] = ()
    place: tuple[int, ...] = ()
    revealed: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        for name in ("sizes", "wraps", "place", "revealed"):
            object.__setattr__(self, name, tuple(int(value) for value in getattr(self, name)))
        if not self.sizes or min(self.sizes) < 1:
            raise ValueError(f"every feature needs at least one value, but sizes is {self.sizes}")
        for feature in (*self.wraps, *self.place, *self.revealed):
            if not 0 <= feature < len(self.sizes):
                raise ValueError(f"there is no feature {feature}: sizes={self.sizes} has {len(self.sizes)} features")
        if self.revealed and not self.place:
            raise ValueError(f"revealed={self.revealed} requires position features, but place is empty")
