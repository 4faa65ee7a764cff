"""From a decoded frame to its finished row, as one PyTorch module that every back end runs.

Start at `graph.FrameGraph`. Nothing here branches on a tensor's value, so it exports as it is.
"""
