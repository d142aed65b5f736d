"""`python -m tflite_ext.ops` writes the index of shipped ops. Run it after adding one."""

from tflite_ext.ops.registry import INDEX, index_text

if __name__ == "__main__":
    INDEX.write_text(index_text())
