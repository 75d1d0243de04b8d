"""Engines that step many simulations of one model."""
