"""Comparing every layer of a model with another model, kernel set, runtime or stored tensors.

`pairing` and `ports` find which tensors correspond, `sides` runs both, `tally` sums the errors,
`causes` ranks and explains them, and `bounds` gives the verdict. `comparison` drives them all.
"""
