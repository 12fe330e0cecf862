"""Types for annotations."""

from troupe._values.refs import ObjectRef

__all__ = ["ObjectRef"]
