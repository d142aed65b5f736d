"""TFLite's C structs, and the live graphs and tensors that are read through them."""
