"""The only code that knows a stock runtime: finding it, and running our nodes inside it."""
