"""The drivers, which play a policy and record a `Trajectory` of each episode."""
