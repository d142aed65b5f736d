"""The six custom ops of MediaPipe's published models. All are float32 and NHWC."""
