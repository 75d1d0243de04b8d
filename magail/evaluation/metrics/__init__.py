"""What trajectories amount to. Nothing here steps an env."""
