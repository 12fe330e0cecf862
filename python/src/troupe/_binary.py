"""The troupe binary that comes with the package."""

import os
import signal
import sys

PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_bin", "troupe")


def main() -> None:
    """Become the binary. This is the `troupe` command."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(PATH, [PATH, *sys.argv[1:]])
