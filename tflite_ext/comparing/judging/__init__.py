"""Deciding what the runs show. `verdict.Judge` is the way in, and holds the rule."""
