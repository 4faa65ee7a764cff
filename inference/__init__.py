"""Preprocessing, the frame encoder, the temporal transformer and model bundles."""
