"""Recorded episodes, and fitting them to an env."""
