"""Actors and helpers that the tests share."""

import os
import time
from pathlib import Path

import troupe
from troupe.util.scheduling_strategies import PlacementGroupSchedulingStrategy

TIMEOUT = 90


def get(refs):
    return troupe.get(refs, timeout=TIMEOUT)


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def hold(gate):
    """Make the file gate, and return when someone has removed it."""
    gate.touch()
    eventually(lambda: not gate.exists())


def raise_(error):
    raise error


def within(group, bundles=-1, capture=None):
    return PlacementGroupSchedulingStrategy(group, bundles, capture)


def place():
    return troupe.get_runtime_context().get_node_name(), troupe.get_gpu_ids()


@troupe.remote(num_cpus=0)
class Probe:
    def __init__(self, *notes):
        self.notes = list(notes)

    def run(self, function, *args, **kwargs):
        return function(*args, **kwargs)

    def echo(self, value):
        return value

    def note(self, note):
        self.notes.append(note)

    def read(self):
        return self.notes

    def pid(self):
        return os.getpid()

    def each(self, function, *args):
        yield from function(*args)


@troupe.remote
def run(function, *args):
    return function(*args)
