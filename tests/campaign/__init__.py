"""A seeded search for stock's faults, in small random graphs of the builtins that XNNPACK takes."""
