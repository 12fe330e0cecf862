from troupe.cluster_utils import *  # noqa: F403
