"""The checks before training, and the diagnosis during it."""
