"""Arithmetic, reductions and linear algebra, in the types and ranks that builtins lack."""
