"""The commands other than train, eval and report."""
