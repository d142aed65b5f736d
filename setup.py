"""Builds the C kernels. They use no Python API, so one wheel serves every Python version."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from setuptools import Extension, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

KERNELS = Path("tflite_ext/backends/cpu/kernels")
STRICT = os.environ.get("TFLITE_EXT_STRICT_BUILD") == "1"
# Contraction is off: a fused multiply-add rounds once, which would change results between machines.
FLAGS = (KERNELS / "compile_flags.txt").read_text().split()


class BuildPlainLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"

    def build_extension(self, ext: Extension) -> None:
        """Compile the files side by side, since each instruction set takes several seconds."""
        compile_files = self.compiler.compile

        def compile_in_parallel(sources: list[str], **options: Any) -> list[str]:
            with ThreadPoolExecutor() as pool:
                objects = pool.map(lambda source: compile_files([source], **options), sources)
                return [path for (path,) in objects]

        self.compiler.compile = compile_in_parallel
        super().build_extension(ext)


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


kernels = Extension(
    "tflite_ext.backends.cpu.libkernels",
    sources=sorted(map(str, KERNELS.glob("*.c"))),
    depends=sorted(map(str, KERNELS.rglob("*.h"))),
    extra_compile_args=[*FLAGS, "-g0", *(["-Wall", "-Wextra", "-Werror"] if STRICT else [])],
    extra_link_args=["-pthread"],
    libraries=["m"],
    # Without a compiler the package still installs, and runs on the NumPy backend.
    optional=not STRICT,
)

setup(
    packages=["nnrun", *find_packages(include=["tflite_ext*"])],
    package_dir={"nnrun": "cli", "tflite_ext": "tflite_ext"},
    ext_modules=[kernels],
    cmdclass={"build_ext": BuildPlainLibrary, "bdist_wheel": WheelForAnyPython},
)
