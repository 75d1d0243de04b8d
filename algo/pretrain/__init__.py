"""Supervised learning before reinforcement learning: cloning, and the actions to clone."""
