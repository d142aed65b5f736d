"""The Signal ops of tflite-micro, and its CIRCULAR_BUFFER, with the bits that it gives."""
