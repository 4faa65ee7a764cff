"""Fitting a model bundle from an export and its outcomes."""
