from typing import NoReturn

from troupe._as_ray import scope as _scope


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(_scope.explain(f"ray.experimental.{name}"))
