"""The embedder and scorer, and the drivers that run them."""
