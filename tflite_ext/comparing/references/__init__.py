"""What our outputs are held against. Each is a `base.Reference`."""
