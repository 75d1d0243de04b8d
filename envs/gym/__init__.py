"""Gymnasium's side: its envs as batched ones, and our tasks as its envs."""
