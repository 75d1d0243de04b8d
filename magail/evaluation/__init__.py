"""Playing policies into trajectories, and the metrics of those."""
