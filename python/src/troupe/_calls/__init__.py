"""The calling side: connections to workers, order, retries and pools of task workers."""
