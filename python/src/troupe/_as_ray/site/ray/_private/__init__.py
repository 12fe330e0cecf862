"""The private names of Ray that engines reach for."""

from ray._private import services, state, worker

__all__ = ["services", "state", "worker"]
