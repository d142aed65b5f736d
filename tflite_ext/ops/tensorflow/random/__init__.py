"""Random values, from the same generator as TensorFlow's, so that seeds give its values."""
