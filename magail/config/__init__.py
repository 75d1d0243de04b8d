"""A run's options, its presets and its config files."""
