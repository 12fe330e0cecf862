from troupe.util.queue import *  # noqa: F403
