"""The actor, the critic and their parts."""
