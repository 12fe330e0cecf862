"""The entry point of a worker."""

import io
import os
import sys

from troupe._worker.process import Process


def main() -> None:
    if os.environ.pop("TROUPE_WORKER", None) != "1":
        sys.exit("troupe._worker is started by an agent, not by hand")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    process = Process()
    if process.spec.task_worker:
        from troupe._worker.tasks import TaskService

        TaskService(process).serve()
    else:
        from troupe._worker.actors import ActorService

        ActorService(process).serve()


if __name__ == "__main__":
    main()
