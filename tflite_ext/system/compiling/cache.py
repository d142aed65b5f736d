"""Compiling a `CKernel` once, and keeping the library in the user's cache folder."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import os
import platform
import sys
import tempfile
from pathlib import Path
from typing import Any

from tflite_ext.core.c_kernel import CKernel, own_headers
from tflite_ext.core.errors import OpError, RunError
from tflite_ext.system import host_os
from tflite_ext.system.compiling.compiler import (
    KERNEL_FLAGS,
    CompilerError,
    NoCompilerError,
    find_compiler,
    require_compiler,
    run_compiler,
)
from tflite_ext.system.compiling.messages import SOURCE_NAME, at_users_lines
from tflite_ext.system.files import write_atomically

FLAGS = (
    *(*KERNEL_FLAGS, "-shared", "-fPIC", "-fvisibility=hidden"),
    *("-Werror=implicit-function-declaration", "-Werror=return-type"),
)
ENTRY = """
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
int tfx_entry(void *inputs, void *outputs, void *params) {{
    return {}(inputs, outputs, params);
}}
"""

_loaded: dict[str, Any] = {}


def compiled(kernel: CKernel) -> Any:
    """The kernel as a ctypes function. A NoCompilerError says that it cannot be had here."""
    machine = sys.platform, platform.machine(), platform.libc_ver(), sys.maxsize
    key = _digest(kernel.text, list(own_headers(kernel).values()), ENTRY, FLAGS, machine)
    if key not in _loaded:
        _loaded[key] = _cached(key) or _built(kernel, key)
    return _loaded[key]


def _cached(key: str) -> Any:
    """A file's name ends in the digest of its content, so a damaged one is never loaded."""
    folder = _cache_folder()
    # With no compiler left on the machine, the work of any will do.
    for path in sorted(folder.glob(f"{key}-{_compiler_digest() or '*'}-*.so")) if folder else ():
        with contextlib.suppress(OSError):
            if path.stem.endswith(_digest(path.read_bytes())):
                return ctypes.CDLL(str(path)).tfx_entry
    return None


def _built(kernel: CKernel, key: str) -> Any:
    # Windows cannot delete a library that is loaded.
    with tempfile.TemporaryDirectory(prefix="tflite_ext-", ignore_cleanup_errors=True) as scratch:
        library = Path(scratch, f"{key}.so")
        _compile(kernel, library)
        if folder := _cache_folder():
            content = library.read_bytes()
            name = f"{key}-{_compiler_digest()}-{_digest(content)}.so"
            with contextlib.suppress(RunError), write_atomically(folder / name) as file:
                file.write(content)
        try:
            return _cached(key) or ctypes.CDLL(str(library)).tfx_entry
        except OSError as error:
            raise OpError(f"its C kernel cannot be loaded: {error}") from None


def _compile(kernel: CKernel, library: Path) -> None:
    def build(entry: str) -> None:
        text = f'{kernel.text}\n\n#line 1 "the call of the kernel"{entry}\n'
        library.with_name(SOURCE_NAME).write_text(text, "utf-8")
        includes = ["-iquote", str(kernel.include_folder)] if kernel.include_folder else []
        try:
            arguments = [*FLAGS, *includes, SOURCE_NAME, "-o", library.name, "-lm"]
            run_compiler(require_compiler(), arguments, library.parent)
        except NoCompilerError:
            raise
        except CompilerError as error:
            printed = at_users_lines(str(error), kernel)
            raise OpError(f"its C kernel does not compile:\n{printed}") from None

    try:
        entry = ENTRY.format(kernel.function)
    except OpError:
        build("")  # a syntax error may be why no function was found
        raise
    build(entry)


def _cache_folder() -> Path | None:
    """None unless the folder is this user's alone, because what it holds is run."""
    base = os.environ.get("XDG_CACHE_HOME", "")
    try:
        folder = Path(base if Path(base).is_absolute() else Path.home() / ".cache", "tflite_ext")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder if host_os.is_private(folder) else None
    except (OSError, RuntimeError):
        return None


def _compiler_digest() -> str | None:
    if (compiler := find_compiler()) is None:
        return None
    status = Path(compiler[0]).stat()
    return _digest(compiler, status.st_size, status.st_mtime_ns)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
