"""The runtimes that can run the frame encoder."""
