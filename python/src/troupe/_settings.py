"""Which cluster and job a process belongs to, as its arguments and environment say."""

from __future__ import annotations

import os
from typing import NamedTuple

DEFAULT_ADDRESS = "127.0.0.1:7170"

# What a process inherits with its job, and must not pass on once it has started another.
JOB_VARIABLES = (
    "TROUPE_ADDRESS",
    "TROUPE_JOB",
    "TROUPE_NAMESPACE",
    "TROUPE_NODE",
    "TROUPE_NODE_IP",
    "TROUPE_NODE_SOCKET",
    "TROUPE_ACTOR",
    "TROUPE_GPUS",
    "TROUPE_GROUP",
    "TROUPE_BUNDLE",
    "TROUPE_SELECTION",
    "TROUPE_CAPTURE",
    "TROUPE_RUNTIME_ENV",
)


class Settings(NamedTuple):
    address: str
    job_id: str
    namespace: str
    node: str
    # Whether the job is another process's.
    joins: bool = False
    node_ip: str = ""
    actor_id: str = ""
    incarnation: int = 0
    gpus: tuple[int, ...] = ()
    group_id: str = ""
    bundle: int | None = None
    selection: tuple[int, ...] = ()
    captures: bool = False


def inherited() -> Settings | None:
    """Return the settings of the job that this process's parent belongs to, if it is meant to join that."""
    get = os.environ.get
    job_id, at, address = get("TROUPE_JOB", "").partition("@")
    if not at or address != get("TROUPE_ADDRESS"):
        return None
    actor_id, _, incarnation = get("TROUPE_ACTOR", "").partition("/")
    return Settings(
        address=address,
        job_id=job_id,
        namespace=get("TROUPE_NAMESPACE") or "default",
        node=get("TROUPE_NODE", ""),
        joins=True,
        node_ip=get("TROUPE_NODE_IP", ""),
        actor_id=actor_id,
        incarnation=int(incarnation or 0),
        gpus=_numbers("TROUPE_GPUS"),
        group_id=get("TROUPE_GROUP", ""),
        bundle=next(iter(_numbers("TROUPE_BUNDLE")), None),
        selection=_numbers("TROUPE_SELECTION"),
        captures=get("TROUPE_CAPTURE") == "1",
    )


def find_address(asked: str | None) -> str | None:
    """Return the heads to connect to, or None for a private cluster."""
    address = asked
    if address in (None, "auto"):
        address = os.environ.get("TROUPE_ADDRESS") or os.environ.get("RAY_ADDRESS") or asked
    if address and address.startswith("ray://"):
        raise ValueError(
            f"Ray Client is not supported. Connect to the head itself, at {address.removeprefix('ray://')}"
        )
    if address and address.startswith(("http://", "https://")):
        raise ValueError(f"{address} is a dashboard's URL. Give the head's HOST:PORT, or \"auto\"")
    # Programs written for Ray expect to find what `ray start` started without asking.
    if address == "auto" or (address is None and os.environ.get("TROUPE_AS_RAY")):
        from troupe import _started

        if started := _started.find():
            return started.address
    return DEFAULT_ADDRESS if address == "auto" else None if address == "local" else address


def for_new_job(address: str, namespace: str | None, node: str = "") -> Settings:
    job_id = os.urandom(16).hex()
    parents_address = os.environ.get("TROUPE_JOB", "").partition("@")[2]
    # These variables are the user's own unless they came with a job, and a node's name holds only in its cluster.
    if not namespace and not parents_address:
        namespace = os.environ.get("TROUPE_NAMESPACE")
    if not node and parents_address in ("", address):
        node = os.environ.get("TROUPE_NODE", "")
    if not node:
        from troupe import _started

        node = started.node if (started := _started.find(address)) else ""
    return Settings(address, job_id, namespace or job_id, node)


def _numbers(name: str) -> tuple[int, ...]:
    return tuple(int(number) for number in os.environ.get(name, "").split(",") if number)
