"""Text: strings, which are arrays of `bytes`, and the ragged tensors that hold words."""
