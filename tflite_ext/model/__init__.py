"""Reading, checking, building and rewriting .tflite files."""
