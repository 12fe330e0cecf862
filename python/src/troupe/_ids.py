"""Ids in the shape that Ray gives them."""

from __future__ import annotations

import os


class BaseID:
    def __init__(self, text: str) -> None:
        self._text = text

    def hex(self) -> str:
        return self._text

    def binary(self) -> bytes:
        return bytes.fromhex(self._text)

    def is_nil(self) -> bool:
        return not self._text

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and isinstance(other, BaseID) and other._text == self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._text})"


class ActorID(BaseID):
    """Names an actor through all its restarts."""


class PlacementGroupID(BaseID):
    """Names a placement group."""


def mint() -> str:
    return os.urandom(16).hex()
