"""Writing ops of your own, and finding the op that answers a node."""
