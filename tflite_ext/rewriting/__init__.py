"""Model in, model out: twins and their reverse, and tables."""
