"""Several agents in one env: a learner for each team, and what the teams share."""
