"""Deciding who runs each node, and recording the answer."""
