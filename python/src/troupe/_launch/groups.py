"""The bundles of placement groups on the wire, and waiting for a group's place."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from troupe._launch import resources
from troupe._notices import notify
from troupe.v1.placement_pb2 import Bundle, Group

if TYPE_CHECKING:
    from troupe._runtime import Runtime

CALLER_NODE = "<caller>"
# The key in GroupSpec.sdk_data of the `node:` resources, which became constraints and are shown again as given.
MARKERS = "python_node_resources"

_EXPLAIN_SECONDS = 5.0


def write_bundles(
    runtime: Runtime,
    bundles: Sequence[Mapping[str, float]],
    pins: Mapping[int, str],
    selectors: Sequence[Mapping[str, str]] | None,
) -> list[Bundle]:
    if selectors and len(selectors) != len(bundles):
        raise ValueError(f"bundle_label_selector has {len(selectors)} entries for {len(bundles)} bundles")
    if stray := [index for index in pins if index not in range(len(bundles))]:
        raise ValueError(f"pin names bundle {stray[0]!r}, and the group has {len(bundles)} bundles")
    written: list[Bundle] = []
    previous = None
    for index, amounts in enumerate(bundles):
        pin, selector = pins.get(index), selectors[index] if selectors else {}
        if (amounts, pin, selector) == previous:
            written[-1].count += 1
            continue
        previous = (amounts, pin, selector)
        if not isinstance(amounts, Mapping) or not any(amounts.values()):
            raise ValueError(f"bundle {index} must be a dict with an amount above zero, not {amounts!r}")
        bundle = Bundle(count=1)
        resources.write(runtime, amounts, bundle.resources, bundle.where)
        resources.write_labels(selector, bundle.where)
        if pin == CALLER_NODE:
            bundle.where.caller_node = True
        elif pin is not None:
            bundle.where.node = pin
        written.append(bundle)
    return written


def read_bundles(group: Group) -> list[dict[str, float]]:
    bundles: list[dict[str, float]] = []
    for bundle in group.spec.bundles:
        amounts = resources.read(bundle.resources)
        bundles += (dict(amounts) for _ in range(bundle.count or 1))
    if MARKERS.encode() in group.spec.sdk_data:
        for index, markers in json.loads(group.spec.sdk_data)[MARKERS].items():
            if int(index) < len(bundles):
                bundles[int(index)] |= markers
    return bundles


def end_of(group: Group | None) -> str:
    """Say why a group will never be placed, or nothing if it may be."""
    if group is None or group.state == Group.STATE_REMOVED:
        return "the placement group was removed"
    return f"the placement group failed: {group.reason.message}" if group.state == Group.STATE_FAILED else ""


class Waiter:
    """Runs done once a group is placed, or with the reason that it never will be. It lives under the reactor's lock."""

    def __init__(self, runtime: Runtime, group_id: str, done: Callable[[str], object], known: Group | None) -> None:
        self._runtime = runtime
        self._group_id = group_id
        self._done = done
        self._group = known

    def start(self) -> None:
        waiters = self._runtime.group_waiters.setdefault(self._group_id, [])
        if waiters:
            self._group = waiters[0]._group
        else:
            self._runtime.head.watch("group_ids", self._group_id, functools.partial(_tell, waiters))
            self._runtime.reactor.later(_EXPLAIN_SECONDS, functools.partial(_explain, waiters))
        waiters.append(self)

    def stop(self) -> None:
        waiters = self._runtime.group_waiters.get(self._group_id, [])
        if self in waiters:
            waiters.remove(self)
            if not waiters:
                del self._runtime.group_waiters[self._group_id]
                self._runtime.head.unwatch(self._group_id)

    def why_waiting(self) -> str:
        if self._group is None:
            return ""
        return (
            f"placement group {self._group.spec.name or self._group_id} has no place yet: {self._group.reason.message}"
        )


def _tell(waiters: list[Waiter], group: Group | None) -> None:
    for waiter in list(waiters):
        waiter._group = group
        if group is None or group.state == Group.STATE_PLACED or end_of(group):
            waiter.stop()
            waiter._done(end_of(group))


def _explain(waiters: list[Waiter]) -> None:
    if waiters and waiters[0]._group is not None and waiters[0]._group.state == Group.STATE_WAITING:
        notify(waiters[0].why_waiting())
