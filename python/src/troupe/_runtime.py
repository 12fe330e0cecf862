"""One process's connection to a cluster."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING, Any

from troupe._limits import PROTOCOL_VERSION
from troupe._net.channel import Dialler
from troupe._net.interrupts import InterruptGuard
from troupe._net.reactor import Action, Reactor
from troupe._net.security import Security
from troupe._settings import Settings
from troupe._values.store import Store
from troupe.exceptions import RaySystemError
from troupe.v1 import control_pb2 as control
from troupe.v1.actor_pb2 import Caller

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from troupe._calls.handles import SharedClient
    from troupe._calls.tasks import TaskPool
    from troupe._launch.groups import Waiter
    from troupe._net.head import Head
    from troupe._values.packed import Hold
    from troupe._values.refs import ObjectRef
    from troupe._worker.peers import Request
    from troupe.v1.cluster_pb2 import Node
    from troupe.v1.worker_pb2 import WorkerSetup

# The call that this thread or asyncio task is serving.
serving: ContextVar[Request | None] = ContextVar("troupe_serving", default=None)

# A task keeps its CPU through waits shorter than this, which cost less than telling the head would.
_BRIEF_WAIT_SECONDS = 0.005


class Runtime:
    """The head and the object store are reached only when first needed, which keeps most workers small."""

    def __init__(self, settings: Settings, setup: WorkerSetup | None = None) -> None:
        self.settings = settings
        self.setup = setup
        self.address = settings.address
        self.job_id = settings.job_id
        self.namespace = settings.namespace
        self.security = Security()
        self.reactor = Reactor()
        self.dialler = Dialler(self.reactor, self.security)
        self.interrupts = InterruptGuard(self.reactor)
        self.caller = Caller(
            job_id=settings.job_id,
            namespace=settings.namespace,
            actor_id=settings.actor_id,
            incarnation=settings.incarnation,
            node=settings.node,
            host_id=self.dialler.host_id,
        )
        self.caller_id = os.urandom(16)
        self.numbers = itertools.count(1)
        # Counts refs that failed, so that a wait for many can tell cheaply when to look for one.
        self.failures = 0
        self.actors: dict[str, SharedClient] = {}
        self.pools: dict[object, TaskPool] = {}
        self.group_waiters: dict[str, list[Waiter]] = {}
        self.shared: weakref.WeakValueDictionary[bytes, ObjectRef[Any]] = weakref.WeakValueDictionary()
        self.pinned: dict[bytes, Hold] = {}
        self.code: dict[str, bytes] = {}
        self.directories: dict[object, str] = {}
        self.environment: dict[str, Any] = {}
        self.forwarded: list[str] = []
        self._head: Head | None = None
        self._head_lock = threading.RLock()
        self._store: Store | None = None
        self._node: Node | None = None
        self._soon: deque[Action] = deque()
        self._helpers: ThreadPoolExecutor | None = None
        lends_cpu = setup is not None and setup.assignment.spec.task_worker and setup.assignment.spec.resources.cpu > 0
        # Waits for the work of others. A task gives up its CPU meanwhile, since that work may need it.
        self.wait: Callable[[Callable[[], object], float | None], bool] = (
            self._wait_lending_cpu if lends_cpu else self.reactor.wait
        )
        self._lease_lock = threading.Lock()
        self._blocked_threads = 0

    @property
    def head(self) -> Head:
        if self._head is None:
            from troupe._net.grpc import Transport
            from troupe._net.head import Head

            with self._head_lock:
                if self._head is None:
                    addresses = self.address.replace(",", " ").split()
                    self._head = Head(Transport(addresses, self.security, self.settings.joins), self.reactor)
        return self._head

    @property
    def node(self) -> Node:
        """This process's node or, if it has none, the one that keeps its objects."""
        if self._node is None and not self.describe_cluster().HasField("object_node"):
            raise RaySystemError("the cluster has no live node. Start one with `troupe agent`")
        assert self._node is not None
        return self._node

    @property
    def store(self) -> Store:
        store = self._store
        if store is not None and not store.closed:
            return store
        if store is not None:
            self._node = None
        home = self.setup.agent if self.setup else self.node.endpoint
        label = self.setup.assignment.spec.launch.service.type_name if self.setup else os.path.basename(sys.argv[0])
        with self.reactor.lock:
            if self._store is store or self._store is None:
                self._store = Store(self.reactor, self.dialler, home, f"{label!a} (pid {os.getpid()})")
            return self._store

    def describe_cluster(self) -> control.GetClusterResponse:
        cluster = self.head.call(control.GetClusterRequest(caller=self.caller), control.GetClusterResponse)
        if cluster.protocol_version != PROTOCOL_VERSION:
            raise ConnectionError(
                f"the head at {self.address} is Troupe {cluster.version} with protocol {cluster.protocol_version}, and "
                f"this package speaks protocol {PROTOCOL_VERSION}. Install the same release on both"
            )
        if len(cluster.heads) > 1:
            self.head.transport.learn([head.address for head in cluster.heads])
        if cluster.HasField("object_node"):
            self._node = cluster.object_node
        return cluster

    def nearest_node(self) -> str:
        """Return a node on this host to prefer, for a process that has no node of its own."""
        node = self._node
        return node.name if not self.settings.node and node and node.endpoint.host_id == self.dialler.host_id else ""

    def new_object_id(self) -> bytes:
        return self.caller_id + next(self.numbers).to_bytes(8, "big")

    def when_store_settled(self, action: Action) -> None:
        if self._store is None:
            action()
        else:
            self._store.when_settled(action)

    def soon(self, action: Action) -> None:
        """Run action now, or after the one that is running, so that a long chain of refs does not nest."""
        self._soon.append(action)
        if len(self._soon) > 1:
            return
        try:
            while self._soon:
                self._soon[0]()
                self._soon.popleft()
        finally:
            while self._soon:
                self._soon.popleft()
                if self._soon:
                    self.reactor.post(self._soon[0])

    def off_reactor(self, action: Action) -> None:
        """Run action on a thread that holds no lock, where it may wait or run the program's code."""
        if self._helpers is None:
            from concurrent.futures import ThreadPoolExecutor

            self._helpers = ThreadPoolExecutor(thread_name_prefix="troupe-future")
        with contextlib.suppress(RuntimeError):  # The interpreter is exiting.
            self._helpers.submit(action)

    def _wait_lending_cpu(self, ready: Callable[[], object], deadline: float | None) -> bool:
        brief = monotonic() + _BRIEF_WAIT_SECONDS
        if deadline is not None and deadline <= brief:
            return self.reactor.wait(ready, deadline)
        if self.reactor.wait(ready, brief):
            return True
        with self._cpu_lent():
            return self.reactor.wait(ready, deadline)

    @contextlib.contextmanager
    def _cpu_lent(self) -> Iterator[None]:
        def tell(state: control.LeaseState) -> None:
            self.head.call(
                control.SetLeaseRequest(actor_id=self.caller.actor_id, state=state), control.SetLeaseResponse
            )

        try:
            with self._lease_lock:
                self._blocked_threads += 1
                if self._blocked_threads == 1:
                    tell(control.LEASE_STATE_BLOCKED)
            yield
        finally:
            with self._lease_lock:
                self._blocked_threads -= 1
                if self._blocked_threads == 0:
                    tell(control.LEASE_STATE_ACTIVE)

    def close(self) -> None:
        from troupe._values.failures import refusal

        with self.reactor.lock:
            failure = refusal(RaySystemError, "this process has shut down its connection to the cluster")
            self.reactor.flush()
            for client in self.actors.values():
                client.die(failure)
            for pool in self.pools.values():
                pool.abandon(failure)
        self.reactor.close()
        self.interrupts.remove()
        if self._head is not None:
            self._head.transport.close()
        if self._helpers is not None:
            self._helpers.shutdown(wait=False)

    def disown(self) -> None:
        """Make the copy in a forked child inert. Its threads are gone, and its descriptors are closed already."""
        self.reactor.disown()
        self.interrupts.remove()
