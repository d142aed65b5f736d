"""TensorFlow ops that TFLite has no builtin for, as plain custom nodes or as Flex nodes."""
