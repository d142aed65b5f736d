"""Compiling C on the user's machine, for a `CKernel` and for `export`."""
