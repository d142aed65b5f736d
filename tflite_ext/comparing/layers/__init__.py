"""The error of every layer against another model, kernel set, runtime or stored tensors.

`pairing` and `ports` find which tensors correspond, `meter` sums their errors in a `tally` each,
`causes` explains them, and `comparison` ranks them for the report. No verdict rests on this.
"""
