"""The serving side: the process that an agent starts for an actor or for tasks."""
