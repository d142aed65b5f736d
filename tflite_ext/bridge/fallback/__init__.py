"""Running a TensorFlow op with the installed TensorFlow's own kernel, where the user asks for it.

Only `kernel.py` imports TensorFlow.
"""
