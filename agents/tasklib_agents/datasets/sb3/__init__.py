"""Reading the policy of a stable-baselines3 model or file. Importing this package requires the extra `sb3`."""

from tasklib_envs.extras import require_extra

with require_extra("sb3"):
    import stable_baselines3  # noqa: F401
