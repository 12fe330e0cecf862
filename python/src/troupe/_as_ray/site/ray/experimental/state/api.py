from troupe._as_ray.actor_state import get_actor

__all__ = ["get_actor"]
