"""Ops that make, move, pick or place values, without computing on them."""
