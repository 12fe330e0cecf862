"""What the package says on stderr."""

import contextlib
import sys


def notify(message: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # A closed stderr must not fail the program.
        print(f"troupe: {message}", file=sys.stderr, flush=True)
