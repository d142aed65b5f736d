"""Ops that stand in for stock's slow builtin kernels, bit for bit."""
