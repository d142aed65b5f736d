"""The error of every layer against another model, kernel set, runtime or stored tensors.

`pairing` and `ports` find which tensors correspond. `comparison` sums their errors in a `tally`
each, and ranks them by what `causes` makes of those. No verdict rests on this.
"""
