"""Builds the C kernels. They use no Python API, so one wheel serves every Python version.

`CC` names the compiler. TFLITE_EXT_STRICT_BUILD=1 makes a warning or a failed build an error, and
TFLITE_EXT_PURE_BUILD=1 leaves the kernels out.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

KERNELS = Path("tflite_ext/backends/cpu/kernels")
STRICT = os.environ.get("TFLITE_EXT_STRICT_BUILD") == "1"
HAS_NO_KERNELS = sysconfig.get_platform() in ("win-arm64", "win32")
PURE = os.environ.get("TFLITE_EXT_PURE_BUILD") == "1" or HAS_NO_KERNELS
# Contraction is off: a fused multiply-add rounds once, which would change results between machines.
FLAGS = [
    *(KERNELS / "compile_flags.txt").read_text().split(),
    *("-fPIC", "-g0"),
    *(("-Wall", "-Wextra", "-Werror") if STRICT else ()),
]
# Microsoft's compiler does not take GNU C, so pyproject.toml asks for zig on Windows.
ZIG = [sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu"]


def words_of(variable: str) -> list[str]:
    text = os.environ.get(variable, "")
    return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)


def run_compiler(*arguments: str | Path) -> None:
    compiler = words_of("CC") or (ZIG if sys.platform == "win32" else ["cc"])
    try:
        subprocess.run([*compiler, *words_of("CFLAGS"), *arguments], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise CompileError(str(error)) from error


class BuildPlainLibrary(build_ext):
    """Calls the compiler itself. Python's own flags would tie the library to this machine."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"

    def build_extension(self, ext: Extension) -> None:
        def compiled(source: str) -> Path:
            target = Path(self.build_temp, Path(source).stem + ".o")
            run_compiler(*FLAGS, "-c", source, "-o", target)
            return target

        library = Path(self.get_ext_fullpath(ext.name))
        for folder in Path(self.build_temp), library.parent:
            folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # each instruction set takes seconds
            objects = list(pool.map(compiled, ext.sources))
        # Linkers for Windows leave an import library beside their output.
        linked = Path(self.build_temp, library.name)
        run_compiler("-shared", *words_of("LDFLAGS"), *objects, "-o", linked, "-lm", "-pthread")
        self.copy_file(str(linked), str(library))


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


kernels = Extension(
    "tflite_ext.backends.cpu.libkernels",
    sources=sorted(path.as_posix() for path in KERNELS.glob("*.c")),
    # Without a compiler the package still installs, and runs on the NumPy backend.
    optional=not STRICT,
)

setup(
    packages=["nnrun", *find_packages(include=["tflite_ext*"])],
    package_dir={"nnrun": "cli", "tflite_ext": "tflite_ext"},
    ext_modules=[] if PURE else [kernels],
    cmdclass={"build_ext": BuildPlainLibrary, "bdist_wheel": WheelForAnyPython},
)
