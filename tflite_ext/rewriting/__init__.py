"""Twins: models that have builtins in place of our custom nodes."""
