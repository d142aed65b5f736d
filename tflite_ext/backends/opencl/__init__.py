"""Kernels for a GPU, through OpenCL 1.2. Importing this does not import pyopencl.

A plan becomes a `Job` (abs_neg.py, prelu.py and pool.py, each beside its kernels), and a job
becomes a launch on a device (launch.py, with compiler.py and memory.py).
"""

from tflite_ext.backends.opencl.backend import OpenClBackend
from tflite_ext.backends.opencl.devices import Device, list_devices

__all__ = ["Device", "OpenClBackend", "list_devices"]
