"""The warnings and errors that several parts of the package raise."""

import warnings


class NoEvidenceWarning(UserWarning):
    """A measure or a forecast has insufficient data for an estimate, and returned NaN."""


class SkippedEntryWarning(UserWarning):
    """A library entry was skipped, because it is damaged or its spaces do not match the target's."""


class ModelValidationError(ValueError):
    """A dynamics model cannot be fitted, or fails on real transitions. The message gives the cause."""


def warn_skipped_entry(name: str, error: Exception) -> str:
    """Issue a `SkippedEntryWarning` for the entry `name`, and return the message of `error`."""
    warnings.warn(f"skipped entry {name!r}: {error}", SkippedEntryWarning, stacklevel=4)
    return str(error)
