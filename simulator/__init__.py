"""Synthetic cycles with known truth."""
