"""Actor classes, and handles to their instances."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from troupe import _current, _ids, _waiting
from troupe._calls import handles, interface
from troupe._calls.call import Argument, Call, pack_arguments
from troupe._calls.handles import Binding, Ownership
from troupe._calls.interface import Interface, Method
from troupe._launch import options as checks
from troupe._launch import specs
from troupe._launch.options import Options
from troupe._values import codec
from troupe._values.packed import Packed
from troupe._values.refs import ObjectRef
from troupe.exceptions import ActorAlreadyExistsError
from troupe.v1 import control_pb2 as control
from troupe.v1.actor_pb2 import Actor, ActorSpec, Caller
from troupe.v1.value_pb2 import ENCODING_PICKLE, Death, Failure

if TYPE_CHECKING:
    from troupe._runtime import Runtime
    from troupe.gang import GangClass

__all__ = ["ActorClass", "ActorHandle", "ActorMethod", "exit_actor", "get_actor", "kill", "method"]

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class _Target:
    """The state of a handle. Its methods share this, not the handle, since a cycle would delay the actor's end."""

    def __init__(self, runtime: Runtime, actor_id: str, known: Interface, ownership: Ownership | None) -> None:
        self.actor_id = actor_id
        self.interface = known
        self.binding = Binding(runtime, actor_id, ownership)

    def bound(self) -> Binding:
        """Return the binding, which after a fork or a shutdown is made again for the present connection."""
        if self.binding.client.runtime.reactor.closed:
            self.binding = Binding(_current.runtime(), self.actor_id, self.binding.ownership)
        return self.binding


class ActorMethod:
    """A method of an actor. Call it with `.remote(...)`."""

    def __init__(self, target: _Target, name: str, method: Method, options: Options) -> None:
        self._target = target
        self._name = name
        self._method = method
        self._options = options
        group = options.get("concurrency_group")
        self._wire_name = f"{name}@{group}" if group and group != method.options.get("concurrency_group") else name
        self._returns = options.get("num_returns", "streaming" if method.streams else 1)
        self._retries = options.get("max_task_retries", target.interface.max_task_retries)
        self._takes_nothing = False

    def remote(self, /, *args: Any, **kwargs: Any) -> Any:
        """Start a call. Return a ref, a list of refs for `num_returns`, or for a generator an ObjectRefGenerator."""
        if args or kwargs or not self._takes_nothing:
            return self._send(*self._pack(args, kwargs))
        return self._send((), ())

    def options(self, **options: Any) -> ActorMethod:
        """Return this method with other options, such as `num_returns` or `max_task_retries`."""
        merged = checks.merge(self._options, options, checks.METHOD, f"method {self._name}")
        return ActorMethod(self._target, self._name, self._method, merged)

    bind = property(interface.refuse_bind)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"a method of an actor cannot be called directly. Write .{self._name}.remote(...)")

    def __reduce__(self) -> tuple[object, ...]:
        return _rebuild_method, (ActorHandle(self._target), self._name, dict(self._options))

    def _pack(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Sequence[Argument], Sequence[str]]:
        runtime, keywords = self._target.bound().client.runtime, tuple(kwargs)
        interface.check_arguments(self._name, self._method.parameters, len(args), keywords)
        if not (args or kwargs):
            self._takes_nothing = True
        if self._target.interface.is_python:
            return pack_arguments(runtime, args, kwargs), keywords
        if args and kwargs:
            raise TypeError(
                f"{self._name}() is not written in Python. Give it one value, or only its fields by keyword"
            )
        values = (
            [{name: _waiting.get(v) if isinstance(v, ObjectRef) else v for name, v in kwargs.items()}]
            if kwargs
            else args
        )
        return pack_arguments(runtime, [_unpickled(value) for value in values], {}, as_pickle=False), ()

    def _send(self, arguments: Sequence[Argument], keywords: Sequence[str]) -> Any:
        binding = self._target.binding
        if binding.client.runtime.reactor.closed:
            binding = self._target.bound()
        client = binding.client
        runtime = client.runtime
        if client.backlog.calls:
            client.backlog.wait_for_room(runtime)
        call = Call(runtime, self._wire_name, binding)
        if arguments:
            call.set_arguments(arguments, keywords)
            call.keeps_its_turn = self._target.interface.is_ordered
        if self._retries:
            call.retries, call.retry_on = self._retries, self._options.get("retry_exceptions", False)
        results = call.result
        if self._returns != 1:
            results = call.shape_results(self._returns, self._options.get("_generator_backpressure_num_objects"))
        with runtime.reactor.lock:
            client.submit(call)
        return results


def _unpickled(value: object) -> object:
    """Replace a ref by its value where that may be a pickle, which only Python reads."""
    if not isinstance(value, ObjectRef):
        return value
    _waiting.wait([value])
    outcome = value._outcome
    is_readable = not isinstance(outcome, Packed) or (outcome.encoding and outcome.encoding != ENCODING_PICKLE)
    return value if is_readable else _waiting.get(value)


class ActorHandle(Generic[T]):
    """Calls an actor: `handle.method.remote(...)`. It may be passed to other tasks and actors."""

    def __init__(self, target: _Target) -> None:
        self._troupe_target = target

    @property
    def _actor_id(self) -> _ids.ActorID:
        return _ids.ActorID(self._troupe_target.actor_id)

    def __getattr__(self, name: str) -> ActorMethod:
        if name == "_troupe_target":
            raise AttributeError(name)
        target = self._troupe_target
        known = target.interface
        found = known.methods.get(name, None if known.is_python or name.startswith("_") else interface.ANY_METHOD)
        if found is None or name in ("__getstate__", "__setstate__", "__deepcopy__", "__copy__"):
            raise AttributeError(f"actor {known.type_name} has no method {name!r}")
        method = vars(self)[name] = ActorMethod(target, name, found, found.options)
        return method

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._troupe_target.interface.methods})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ActorHandle) and other._actor_id == self._actor_id

    def __hash__(self) -> int:
        return hash(self._troupe_target.actor_id)

    def __repr__(self) -> str:
        return f"Actor({self._troupe_target.interface.type_name}, {self._troupe_target.actor_id})"

    def __copy__(self) -> ActorHandle[T]:
        return self

    def __deepcopy__(self, memo: object) -> ActorHandle[T]:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        target = self._troupe_target
        binding = target.bound()
        anchor = binding.ownership.send_along(binding.client.runtime) if binding.ownership else None
        return _rebuild_handle, (target.actor_id, target.interface, anchor)


def _rebuild_handle(actor_id: str, known: Interface, anchor: bytes | None) -> ActorHandle[Any]:
    runtime = _current.runtime()
    ownership = None if anchor is None else Ownership(runtime, anchor=codec.receive(runtime, anchor))
    return ActorHandle(_Target(runtime, actor_id, known, ownership))


def _rebuild_method(handle: ActorHandle[Any], name: str, options: Options) -> ActorMethod:
    return handle.__getattr__(name).options(**options)


def _handle_of(
    runtime: Runtime,
    actor: Actor,
    known: Interface,
    ownership: Ownership | None = None,
    constructor_arguments: Sequence[Packed] = (),
    restarts: bool = False,
) -> ActorHandle[Any]:
    target = _Target(runtime, actor.id, known, ownership)
    client = target.binding.client
    with runtime.reactor.lock:
        if constructor_arguments:
            client.constructor_arguments, client.restarts = constructor_arguments, restarts
        if client.actor.state == Actor.STATE_UNSPECIFIED:
            client.on_news(actor)
        if constructor_arguments or actor.state == Actor.STATE_WAITING:
            client.watch()
    return ActorHandle(target)


class _Definition:
    """A class and what is worked out from it. All is lazy, since unpickling may hand over a class that is half made."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        self._pickled: tuple[bytes, bytes] | None = None

    @functools.cached_property
    def methods(self) -> dict[str, Method]:
        return interface.describe_class(self.cls)

    @functools.cached_property
    def is_async(self) -> bool:
        return interface.is_async_class(self.cls)

    def pickled(self, runtime: Runtime) -> bytes:
        import cloudpickle

        if self._pickled is None or self._pickled[0] != runtime.caller_id:
            self._pickled = (runtime.caller_id, cloudpickle.dumps(self.cls))
        return self._pickled[1]

    def __reduce__(self) -> tuple[object, ...]:
        return _Definition, (self.cls,)


class ActorClass(Generic[T]):
    """What `remote` makes of a class. Start an actor with `.remote(...)`."""

    def __init__(self, definition: _Definition, options: Options) -> None:
        self._definition = definition
        self._options = options
        self.__ray_actor_class__: type[T] = definition.cls

    def remote(self, /, *args: Any, **kwargs: Any) -> ActorHandle[T]:
        """Start an actor, and return without waiting for its constructor."""
        options = self._options
        if not options.get("get_if_exists"):
            return self._spawn(args, kwargs)
        if "name" not in options:
            raise ValueError("get_if_exists needs a name")
        from troupe._net.grpc import NotFoundError

        while True:
            try:
                return get_actor(options["name"], options.get("namespace"))
            except NotFoundError:
                pass
            try:
                return self._spawn(args, kwargs)
            except ActorAlreadyExistsError:
                continue

    def options(self, **options: Any) -> ActorClass[T]:
        """Return this class with other options."""
        subject = f"actor {self._definition.cls.__name__}"
        return type(self)(self._definition, checks.merge(self._options, options, checks.ACTOR, subject))

    def gang(self, shape: int | Mapping[str, int], *, within_node: str | None = None) -> GangClass[T]:
        """Prepare actors that are admitted, fail and restart together. Each rank takes this class's options.

        Args:
            shape: The number of ranks, or named dimensions such as `{"pp": 2, "tp": 8}`. The last varies fastest.
            within_node: A dimension along which ranks must share a node.
        """
        from troupe.gang import GangClass

        return GangClass(self, shape, within_node)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"an actor class cannot be instantiated directly. Write {self._definition.cls.__name__}.remote(...)"
        )

    def __mro_entries__(self, bases: object) -> NoReturn:
        raise TypeError("an actor class cannot be inherited from. Inherit from the plain class, and decorate that")

    def __getattr__(self, name: str) -> Any:
        if name == "_definition" or (name.startswith("__") and name not in ("__name__", "__qualname__")):
            raise AttributeError(name)
        if name == "bind" and not hasattr(self._definition.cls, name):
            interface.refuse_bind(self)
        return getattr(self._definition.cls, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *(name for name in dir(self._definition.cls) if not name.startswith("__"))})

    def __reduce__(self) -> tuple[object, ...]:
        return _actor_class, (self._definition, self._options)

    def _describe(
        self, runtime: Runtime, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[ActorSpec, Interface, list[Packed]]:
        definition, options = self._definition, self._options
        name = definition.cls.__name__
        interface.check_arguments(name, definition.methods["__init__"].parameters, len(args), tuple(kwargs))
        for method_name, described in definition.methods.items():
            group = described.options.get("concurrency_group")
            if group and group not in options.get("concurrency_groups", {}):
                raise ValueError(
                    f"{name}.{method_name} is in concurrency group {group!r}, which concurrency_groups lacks"
                )
        spec, held = specs.for_actor(runtime, options, definition.pickled(runtime), definition.is_async, args, kwargs)
        is_concurrent = definition.is_async or spec.max_concurrency > 1
        is_ordered = not options.get("allow_out_of_order_execution", is_concurrent)
        known = Interface(name, True, definition.methods, spec.max_call_retries, is_ordered)
        known.write(spec.launch.service)
        return spec, known, held

    def _spawn(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> ActorHandle[T]:
        runtime = _current.runtime()
        spec, known, held = self._describe(runtime, args, kwargs)
        request = control.SpawnActorRequest(
            caller=_caller(runtime, self._options.get("namespace")), id=_ids.mint(), spec=spec
        )
        end = handles.shut_down_soon if "__ray_shutdown__" in known.methods else handles.kill_soon
        actor = specs.admit(request.spec, lambda: runtime.head.call(request, control.SpawnActorResponse)).actor
        ownership = None if spec.detached else Ownership(runtime, functools.partial(end, runtime, actor.id))
        return _handle_of(runtime, actor, known, ownership, held, spec.max_restarts != 0)


def _actor_class(definition: _Definition, options: Options) -> ActorClass[Any]:
    cls = definition.cls
    kind: Any = type(
        f"ActorClass({cls.__name__})", (ActorClass,), {"__module__": cls.__module__, "__doc__": cls.__doc__}
    )
    made: ActorClass[Any] = kind(definition, options)
    return made


def _caller(runtime: Runtime, namespace: str | None) -> Caller:
    caller = Caller()
    caller.CopyFrom(runtime.caller)
    caller.namespace = namespace or runtime.namespace
    return caller


def get_actor(name: str, namespace: str | None = None) -> ActorHandle[Any]:
    """Return a handle to a named actor of any language, or raise ValueError. The handle does not keep it alive."""
    if not name:
        raise ValueError("get_actor() needs a name")
    runtime = _current.runtime()
    request = control.GetActorRequest(caller=_caller(runtime, namespace), name=name)
    actor = runtime.head.call(request, control.GetActorResponse).actor
    return _handle_of(runtime, actor, Interface.read(actor))


def kill(actor: ActorHandle[Any], *, no_restart: bool = True) -> None:
    """End an actor at once, with its whole gang. With no_restart=False it restarts, if it has restarts left."""
    if not isinstance(actor, ActorHandle):
        raise ValueError(f"kill() takes an actor handle, not a {type(actor).__name__}. Stop a task with cancel()")
    target = actor._troupe_target
    if _current.connected is None and target.binding.client.death is not None:
        return  # A finalizer that runs after shutdown must not start a cluster.
    client = target.bound().client
    runtime = client.runtime
    request = control.KillActorRequest(caller=runtime.caller, id=target.actor_id)
    if no_restart:
        runtime.head.tell(request, control.KillActorResponse)
        message = f"actor {target.interface.type_name} was killed by kill()"
        death = Death(cause=Death.CAUSE_KILLED, actor_id=target.actor_id, node=client.actor.node, message=message)
        with runtime.reactor.lock:
            if client.link is not None:
                client.link.channel.drain()
            client.die(Failure(kind=Failure.KIND_ACTOR_DIED, message=message, death=death))
    else:
        look_up = control.GetActorRequest(caller=runtime.caller, id=target.actor_id)
        request.only_incarnation = runtime.head.call(look_up, control.GetActorResponse).actor.incarnation
        runtime.head.call(request, control.KillActorResponse)
        news = runtime.head.call(look_up, control.GetActorResponse).actor
        with runtime.reactor.lock:
            if news.incarnation > client.actor.incarnation or news.state == Actor.STATE_DEAD:
                client.on_news(news)
    runtime.reactor.wake()


def method(**options: Any) -> Callable[[F], F]:
    """Give a method of an actor class default options, such as `num_returns` or `concurrency_group`."""

    def annotate(function: F) -> F:
        setattr(
            function, interface.METHOD_OPTIONS, checks.merge({}, options, checks.METHOD, f"method {function.__name__}")
        )
        return function

    return annotate


class _ActorExit(BaseException):
    """Unwinds the method that called exit_actor."""


def exit_actor() -> NoReturn:
    """End the calling actor for good. The call that does so fails with ActorDiedError."""
    runtime = _current.connected
    if runtime is None or runtime.setup is None or runtime.setup.assignment.spec.task_worker:
        raise TypeError("exit_actor() can be called only in an actor")
    raise _ActorExit
