"""Hash tables, of any types of key and value."""
