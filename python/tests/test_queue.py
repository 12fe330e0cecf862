import asyncio
import queue

import pytest
from support import TIMEOUT, get

import troupe
from troupe.exceptions import ActorDiedError
from troupe.util.queue import Empty, Full, Queue

pytestmark = pytest.mark.usefixtures("one_node")


def test_a_bounded_queue_passes_every_item_in_order_to_a_task():
    items = Queue(maxsize=2)
    taken = troupe.remote(lambda source: [source.get(timeout=TIMEOUT) for _ in range(50)]).remote(items)
    for number in range(50):
        items.put(number, timeout=TIMEOUT)
    assert get(taken) == list(range(50))
    assert items.empty()


def test_batches_are_all_or_nothing_and_timeouts_lose_nothing():
    items = Queue(maxsize=3)
    with pytest.raises(queue.Empty):
        items.get(timeout=0.01)
    items.put_nowait_batch([None, "b"])
    with pytest.raises(Full):
        items.put_nowait_batch("cd")
    with pytest.raises(Empty):
        items.get_nowait_batch(3)
    items.put(troupe.put("c"))
    assert items.full()
    with pytest.raises(queue.Full):
        items.put("d", timeout=0.01)
    with pytest.raises(ValueError, match="timeout"):
        items.get(timeout=-1)
    assert items.get_nowait() is None
    assert items.get_nowait_batch(len(items)) == ["b", "c"]


def test_waiting_readers_are_served_in_turn():
    async def exchange(items):
        readers = asyncio.gather(*(items.get_async() for _ in range(20)))
        for number in range(20):
            await items.put_async(number)
        return await readers

    assert asyncio.run(exchange(Queue())) == list(range(20))


def test_shutdown_ends_the_queue_for_every_handle():
    items = Queue()
    actor = items.actor
    items.shutdown()
    items.shutdown()
    with pytest.raises(RuntimeError, match="shut down"):
        items.put(1)
    with pytest.raises(ActorDiedError):
        get(actor.size.remote())
