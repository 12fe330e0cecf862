"""Sync and pipelined calls to a Monarch actor in another process, by the method of ray_bench.py.

The last line of output is one JSON object of figures by name.
"""

import json
import statistics
import time
from collections.abc import Callable

from monarch.actor import Actor, endpoint, shutdown_context, this_host

BATCH = 1000


class Echo(Actor):
    @endpoint
    def ping(self) -> bytes:
        return b"ok"


class AsyncEcho(Actor):
    @endpoint
    async def ping(self) -> bytes:
        return b"ok"


def rate(step: Callable[[], object], units: int) -> float:
    step()
    windows = []
    for _ in range(3):
        steps, start = 0, time.perf_counter()
        while time.perf_counter() - start < 1:
            step()
            steps += 1
        windows.append(steps * units / (time.perf_counter() - start))
    return statistics.median(windows)


def rates(kind: type[Actor]) -> tuple[float, float]:
    processes = this_host().spawn_procs()
    ping = processes.spawn("echo", kind).ping

    def pipeline() -> None:
        for reply in [ping.call_one() for _ in range(BATCH)]:
            reply.get()

    measured = rate(lambda: ping.call_one().get(), 1), rate(pipeline, BATCH)
    processes.stop().get()
    return measured


def main() -> None:
    # Monarch runs plain and async methods differently, so it gets the better of the two.
    sync, pipelined = map(max, rates(Echo), rates(AsyncEcho))
    shutdown_context().get()
    print(json.dumps({"calls_sync_per_s": sync, "calls_pipelined_per_s": pipelined}))


if __name__ == "__main__":
    main()
