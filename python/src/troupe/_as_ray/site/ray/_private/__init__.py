"""The private names of Ray that engines reach for."""

from . import services, state, worker

__all__ = ["services", "state", "worker"]
