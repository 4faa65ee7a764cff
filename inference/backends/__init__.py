"""The ways to run the frame encoder. `embryostream.inference.encoder` chooses among them."""
