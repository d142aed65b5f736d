"""Finding the stock runtime."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from tflite_ext.core.errors import UsageError
from tflite_ext.hosts import Profile, RuntimeName, measured_profile, nearest_profile
from tflite_ext.system import host_os

MEASURED_ON = "linux"
"""A build for another system had another compiler, so it is asked how it rounds."""
RUNTIME_VARIABLE = "TFLITE_EXT_RUNTIME"
PACKAGES: dict[RuntimeName, str] = {"litert": "ai_edge_litert", "tflite-runtime": "tflite_runtime"}
NAMES_BY_PACKAGE: dict[str, RuntimeName] = {
    **{package: name for name, package in PACKAGES.items()},
    "tensorflow": "tensorflow",
}
KERNEL_SETS = {
    "default": "AUTO",
    "optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "reference": "BUILTIN_REF",
    "fast": "AUTO",
}


class Runtime(NamedTuple):
    """An installed stock runtime. `module` holds its Interpreter class."""

    name: RuntimeName
    version: str
    module: ModuleType

    @property
    def profile(self) -> Profile:
        measured = measured_profile(self.name, self.version)
        return measured if measured and host_os.NAME == MEASURED_ON else _unmeasured_profile(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return find_runtime, (self.name,)

    def kernel_set(self, kernels: str) -> Any:
        if kernels not in KERNEL_SETS:
            raise UsageError(f"kernels is {kernels!r}; it must be one of {', '.join(KERNEL_SETS)}")
        return self.module.OpResolverType[KERNEL_SETS[kernels]]


def find_runtime(name: str | None = None) -> Runtime:
    """The runtime of that name. By default it is LiteRT, or failing that tflite-runtime."""
    name = name or os.environ.get(RUNTIME_VARIABLE)
    if name and name not in PACKAGES:
        raise UsageError(f"the runtime is {name!r}; it must be one of {', '.join(PACKAGES)}")
    remedies = []
    for candidate, package in PACKAGES.items():
        if name in (None, "", candidate) and importlib.util.find_spec(package):
            try:
                return _imported(candidate)
            except UsageError as error:
                remedies.append(str(error))
    wanted = "tflite-runtime 'numpy<2'" if name == "tflite-runtime" else "ai-edge-litert"
    absent = f"{name or 'a TFLite runtime'} is not installed; run: pip install {wanted}"
    raise UsageError("\n".join(remedies) or absent)


def runtime_of(interpreter: object) -> Runtime:
    """The runtime that an interpreter, or a subclass of its class, comes from."""
    for cls in type(interpreter).__mro__:
        package = cls.__module__.partition(".")[0]
        if package in NAMES_BY_PACKAGE:
            version = getattr(sys.modules[package], "__version__", "unknown")
            return Runtime(NAMES_BY_PACKAGE[package], version, sys.modules[cls.__module__])
    raise UsageError(f"{interpreter!r} is not a stock TFLite Interpreter")


@functools.cache
def _unmeasured_profile(runtime: Runtime) -> Profile:
    from tflite_ext.bridge.stock.unmeasured import probed_profile

    release = runtime.name, runtime.version
    nearest = measured_profile(*release) or nearest_profile(*release)
    return probed_profile(nearest, runtime.version, runtime.module)


def _imported(name: RuntimeName) -> Runtime:
    if name == "tflite-runtime" and not np.__version__.startswith("1."):
        raise UsageError(
            f"tflite-runtime needs NumPy 1, but NumPy {np.__version__} is installed; run "
            "`pip install 'numpy<2'`, or use its successor, ai-edge-litert"
        )
    # Loading the 32-bit Arm wheel flushes subnormals, and NumPy warns if it first looks after that.
    np.finfo(np.float32), np.finfo(np.float64)
    try:
        package = importlib.import_module(PACKAGES[name])
        module = importlib.import_module(f"{PACKAGES[name]}.interpreter")
    except (ImportError, OSError) as error:
        raise UsageError(
            f"{name} is installed, but cannot be imported ({error}); run: "
            f"pip install --force-reinstall --no-deps {PACKAGES[name].replace('_', '-')}"
        ) from error
    return Runtime(name, getattr(package, "__version__", "unknown"), module)
