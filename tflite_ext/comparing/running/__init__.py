"""Running both sides of a comparison. `sides.Sides` is the way in; nothing here decides."""
