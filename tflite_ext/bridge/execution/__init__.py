"""Running one node with one of our ops."""
