"""Sparse tensors, as embeddings and feature columns use them, and the examples that hold them."""
