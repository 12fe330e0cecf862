"""This process's connection, for modules that lie below the one that makes it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from troupe._runtime import Runtime

connected: Runtime | None = None


def runtime() -> Runtime:
    """Return the connection, making it as `init()` would if there is none."""
    if connected is not None:
        return connected
    from troupe import _session

    return _session.connect_by_default()
