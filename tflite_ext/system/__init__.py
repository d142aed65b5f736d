"""The only code that knows the operating system: processes, files and the C compiler.

`host_os` is the module for this machine. The two have the same names.
"""

import sys

if sys.platform == "win32":
    from tflite_ext.system import windows as host_os
else:
    from tflite_ext.system import posix as host_os

__all__ = ["host_os"]
