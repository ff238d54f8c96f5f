"""Whether an autoscaler could add a node for pods that have none."""
