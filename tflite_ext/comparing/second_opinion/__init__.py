"""Holding stock's work against its other kernels: node by node, and then where they are fused."""
