"""From `--expert` to the data that a method learns from."""
