"""Incubator and record readers, and the gateway."""
