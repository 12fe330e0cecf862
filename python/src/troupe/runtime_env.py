"""The `runtime_env` option as a type."""

from troupe._launch.runtime_env import RuntimeEnv

__all__ = ["RuntimeEnv"]
