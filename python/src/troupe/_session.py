"""Connecting and disconnecting: `init`, `shutdown`, and what a fork does to them."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from troupe import _current, _settings
from troupe._launch import runtime_env as environments
from troupe._runtime import Runtime
from troupe.exceptions import RaySystemError
from troupe.v1 import control_pb2 as control

# Ray's options that tune what Troupe does not have, and change nothing that a program could notice.
_HARMLESS = frozenset(
    {
        "_metrics_export_port",
        "_node_ip_address",
        "_plasma_directory",
        "_redis_password",
        "_system_config",
        "_temp_dir",
        "configure_logging",
        "dashboard_host",
        "dashboard_port",
        "include_dashboard",
        "logging_config",
        "logging_format",
        "logging_level",
        "object_store_memory",
    }
)

_lock = threading.RLock()
_teardown = contextlib.ExitStack()
# What a forked child inherited. Finalizing any of it could act on the parent's behalf.
_disowned: list[object] = []


class Context:
    """What `init` returns. As a context manager it shuts down on exit."""

    dashboard_url: str | None = None

    def __init__(self, runtime: Runtime) -> None:
        self.address_info = {"address": runtime.address, "gcs_address": runtime.address}

    def __getitem__(self, key: str) -> str:
        return self.address_info[key]

    def __enter__(self) -> Context:
        return self

    def __exit__(self, *_: object) -> None:
        shutdown()

    def disconnect(self) -> None:
        shutdown()


def init(
    address: str | None = None,
    *,
    num_cpus: float | None = None,
    num_gpus: int | None = None,
    resources: Mapping[str, float] | None = None,
    labels: Mapping[str, str] | None = None,
    namespace: str | None = None,
    runtime_env: Mapping[str, Any] | None = None,
    forward_env: Sequence[str] = (),
    log_to_driver: bool = True,
    ignore_reinit_error: bool = False,
    **others: Any,
) -> Context:
    """Connect to a cluster, or start a private one.

    Args:
        address: The heads, comma-separated. By default TROUPE_ADDRESS or RAY_ADDRESS, and without those a private
            cluster. "auto" falls back to a head on this machine instead; "local" always starts a private cluster.
            A subprocess of a driver or worker joins its parent's job, unless it names an address or sizes a cluster.
        num_cpus, num_gpus, resources, labels: The node of a private cluster. GPUs that the machine lacks are simulated.
        namespace: Where names of actors and groups are looked up. By default each job has its own.
        runtime_env: The default `env_vars`, `working_dir` and `py_executable` of the job's workers.
        forward_env: Variables of this process to pass to workers, by name or as `PREFIX*`.
        log_to_driver: Whether to print what workers print.
        ignore_reinit_error: Whether a second call does nothing, instead of raising RuntimeError.
    """
    memory = others.pop("_memory", None)
    if unsupported := sorted(name for name, value in others.items() if value and name not in _HARMLESS):
        raise ValueError(f"init() does not support {', '.join(unsupported)}")
    node = {"cpus": num_cpus, "gpus": num_gpus, "memory": memory, "resources": resources, "labels": labels}
    node = {
        key: dict(value) if isinstance(value, Mapping) else value for key, value in node.items() if value is not None
    }
    global _teardown
    with _lock:
        if _current.connected is not None:
            if ignore_reinit_error:
                return Context(_current.connected)
            raise RuntimeError("init() was called twice. Call shutdown() first, or pass ignore_reinit_error=True")
        with contextlib.ExitStack() as undo:
            settings = _choose_cluster(undo, address, namespace, node)
            runtime = Runtime(settings)
            undo.callback(runtime.close)
            runtime.describe_cluster()
            if not settings.joins:
                _open_job(undo, runtime, log_to_driver)
            _export(undo, runtime)
            environments.set_default(runtime, runtime_env, forward_env)
            _current.connected, _teardown = runtime, undo.pop_all()
        return Context(runtime)


def shutdown(_exiting_interpreter: bool = False) -> None:
    """Disconnect. In a driver this ends the job, with all that is not detached, and a private cluster too."""
    with _lock:
        if _current.connected is not None and _current.connected.setup is None:
            _current.connected = None
            _teardown.close()


def is_initialized() -> bool:
    """Report whether this process is connected. A forked child is not, until it first uses Troupe."""
    return _current.connected is not None


def connect_by_default() -> Runtime:
    if sys.is_finalizing():  # No thread can start any more, and the attempt would hang.
        raise RaySystemError("the program is exiting, and its job has ended already")
    with _lock:
        init(ignore_reinit_error=True)
        assert _current.connected is not None
        return _current.connected


@contextlib.contextmanager
def briefly() -> Iterator[Runtime]:
    """Give the connection. One that had to be made for this is ended again, so that `init` can still be called."""
    if _current.connected is not None:
        yield _current.connected
        return
    with _lock, contextlib.ExitStack() as undo:
        if _current.connected is None:
            undo.callback(shutdown)
        yield connect_by_default()


def _choose_cluster(
    undo: contextlib.ExitStack, asked: str | None, namespace: str | None, node: Mapping[str, object]
) -> _settings.Settings:
    parents = _settings.inherited()
    if parents is not None and asked in (None, "auto") and not node:
        return parents._replace(namespace=namespace or parents.namespace)
    address = None if parents is not None and asked is None else _settings.find_address(asked)
    if address is not None and node:
        raise ValueError(
            f"num_cpus, num_gpus, resources and labels size a private cluster, but the address is {address}. "
            'Leave them out, or pass address="local"'
        )
    if address is not None:
        return _settings.for_new_job(address, namespace)
    from troupe._embedded import Embedded

    cluster = Embedded([node])
    undo.callback(cluster.close)
    import troupe._net.job  # noqa: F401  Loading gRPC takes about as long as the cluster's start, so the two overlap.

    return _settings.for_new_job(cluster.address, namespace, cluster.node)


def _open_job(undo: contextlib.ExitStack, runtime: Runtime, log_to_driver: bool) -> None:
    from troupe._net.job import Job

    request = control.RunJobRequest(job_id=runtime.job_id, skip_output=not log_to_driver)
    undo.callback(Job(runtime.head, request, runtime.code).end)
    undo.callback(_flush, runtime)


def _flush(runtime: Runtime) -> None:
    with runtime.reactor.lock:
        runtime.reactor.flush()


def _export(undo: contextlib.ExitStack, runtime: Runtime) -> None:
    """Let subprocesses find the job."""
    before = {name: os.environ.get(name) for name in _settings.JOB_VARIABLES}
    undo.callback(_set_variables, before)
    if not runtime.settings.joins:
        if before["TROUPE_JOB"]:
            _set_variables(dict.fromkeys(before))
        os.environ["TROUPE_ADDRESS"] = runtime.address
        os.environ["TROUPE_JOB"] = f"{runtime.job_id}@{runtime.address}"
        _set_variables({"TROUPE_NODE": runtime.settings.node or None})
    os.environ["TROUPE_NAMESPACE"] = runtime.namespace


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _forget_in_child() -> None:
    global _lock, _teardown
    if _current.connected is not None:
        _current.connected.disown()
    _disowned.append((_current.connected, _teardown))
    _lock, _teardown, _current.connected = threading.RLock(), contextlib.ExitStack(), None


os.register_at_fork(after_in_child=_forget_in_child)
atexit.register(shutdown)
