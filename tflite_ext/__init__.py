"""Custom ops for the stock TFLite interpreter, in Python."""
