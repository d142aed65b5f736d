"""Finding where a difference comes from, by measuring it."""
