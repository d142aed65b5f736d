"""The nnrun command."""
