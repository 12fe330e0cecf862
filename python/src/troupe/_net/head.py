"""The control plane, for code that is not asynchronous."""

from __future__ import annotations

import asyncio
import functools
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from google.protobuf.message import Message
from grpclib.client import Stream
from grpclib.const import Cardinality
from grpclib.exceptions import StreamTerminatedError

from troupe._limits import PIECE_BYTES
from troupe._net.grpc import Transport, sole_answer
from troupe._net.reactor import Reactor
from troupe.exceptions import RaySystemError
from troupe.v1 import control_pb2 as control

T = TypeVar("T")
M = TypeVar("M", bound=Message)


class Head:
    """The transport's thread never takes the reactor's lock, so a thread that holds it may still `call`."""

    def __init__(self, transport: Transport, reactor: Reactor) -> None:
        self.transport = transport
        self._reactor = reactor
        self._watchers: dict[str, Callable[[Any], None]] = {}
        self._watch: _Watch | None = None

    def call(self, request: Message, answer: type[M]) -> M:
        """Make the unary call that request is named after."""
        answered = self.transport.try_here(_method_of(request), request, answer)
        return self._result(self._submit(request, answer)) if answered is None else answered

    def tell(self, request: Message, answer: type[Message]) -> None:
        """Like `call`, but also fit for a finalizer, which the garbage collector may run on the transport's thread."""
        if threading.current_thread() is self.transport.thread:
            self.start(request, answer)
        else:
            self.call(request, answer)

    def start(self, request: Message, answer: type[M], done: Callable[[M | BaseException], None] | None = None) -> None:
        """Make a call without waiting. The reactor runs done with its answer or error."""

        def finish(future: Future[M]) -> None:
            if done is not None and not future.cancelled():
                self._reactor.post(functools.partial(done, future.exception() or future.result()))

        self._submit(request, answer).add_done_callback(finish)

    def put_code(self, data: bytes) -> None:
        self._result(self.transport.submit(self.upload(data)))

    async def upload(self, data: bytes) -> None:
        async def converse(stream: Stream[Any, control.PutCodeResponse]) -> None:
            for start in range(0, len(data), PIECE_BYTES):
                await stream.send_message(control.PutCodeRequest(data=data[start : start + PIECE_BYTES]))
            await stream.end()
            await sole_answer(stream)

        await self.transport.exchange(
            "PutCode", Cardinality.STREAM_UNARY, converse, control.PutCodeRequest(), control.PutCodeResponse
        )

    def watch(self, field: str, subject: str, changed: Callable[[Any], None]) -> None:
        """Have the reactor run changed with each record of an actor or group, or with None if there is no such thing.

        field is `actor_ids` or `group_ids`. A subject has one watcher. The caller holds the reactor's lock.
        """
        if self._watch is None:
            self._watch = _Watch(self.transport, lambda news: self._reactor.post(lambda: self._deliver(news)))
        self._watchers[subject] = changed
        self.transport.loop.call_soon_threadsafe(self._watch.add, field, subject)

    def unwatch(self, subject: str) -> None:
        if self._watch is not None and self._watchers.pop(subject, None) is not None:
            self.transport.loop.call_soon_threadsafe(self._watch.drop, subject)

    def _deliver(self, news: control.WatchResponse) -> None:
        records: list[tuple[str, object]] = [(actor.id, actor) for actor in news.actors]
        records += [(group.id, group) for group in news.groups]
        records += [(subject, None) for subject in news.unknown_ids]
        for subject, record in records:
            if changed := self._watchers.get(subject):
                changed(record)

    def _submit(self, request: Message, answer: type[M]) -> Future[M]:
        return self.transport.submit(self.transport.unary(_method_of(request), request, answer))

    def _result(self, future: Future[T]) -> T:
        if threading.current_thread() is self.transport.thread:
            raise RaySystemError("a finalizer cannot wait for the head. Release the resource explicitly")
        try:
            return future.result()
        except CancelledError:
            raise RaySystemError("this process is no longer connected to the cluster") from None


def _method_of(request: Message) -> str:
    return type(request).__name__.removesuffix("Request")


class _Watch:
    """The one Watch stream, which asks for everything again after a break. It lives on the transport's thread."""

    def __init__(self, transport: Transport, deliver: Callable[[control.WatchResponse], None]) -> None:
        self._deliver = deliver
        self._fields: dict[str, str] = {}
        self._unsent: dict[str, str] = {}
        self._changed = asyncio.Event()
        request, answer = control.WatchRequest(), control.WatchResponse
        self._running = transport.submit(
            transport.exchange("Watch", Cardinality.STREAM_STREAM, self._converse, request, answer, patient=True)
        )

    def add(self, field: str, subject: str) -> None:
        self._fields[subject] = self._unsent[subject] = field
        self._changed.set()

    def drop(self, subject: str) -> None:
        del self._fields[subject]
        self._unsent[subject] = "drop_ids"
        self._changed.set()

    async def _converse(self, stream: Stream[Any, control.WatchResponse]) -> None:
        self._unsent = dict(self._fields)
        self._changed.set()
        await stream.send_request()
        sending = asyncio.ensure_future(self._send_changes(stream))
        try:
            async for news in stream:
                self._deliver(news)
        finally:
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)
        await stream.end()
        await stream.recv_trailing_metadata()
        raise StreamTerminatedError("the head ended the watch")

    async def _send_changes(self, stream: Stream[Any, control.WatchResponse]) -> None:
        while await self._changed.wait():
            self._changed.clear()
            request = control.WatchRequest()
            for subject, field in self._unsent.items():
                getattr(request, field).append(subject)
            self._unsent.clear()
            await stream.send_message(request)
