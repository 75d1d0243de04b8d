"""Envs with several agents: PettingZoo's, and crowds."""
