"""Finding a stock runtime, and running our nodes inside its interpreter."""
