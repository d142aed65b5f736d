"""Whole jobs, usable without the command line."""
