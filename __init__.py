"""Streaming viability scores for embryos in time-lapse incubators. For research use only."""
