"""The tokenisers of TensorFlow Text and tflite-support."""
