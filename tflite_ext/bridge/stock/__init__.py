"""Finding the stock runtime, calling it, and handling its delegates."""
