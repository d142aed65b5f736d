"""Users' `CKernel`s in an exported project: their sources as written, and their parameters."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np

from tflite_ext.backends.cpu import c_text
from tflite_ext.core.c_kernel import NOT_CODE, CKernel, own_headers
from tflite_ext.core.contract import Node
from tflite_ext.exporting.c_source import source_file, wrapped

DEFINED_NAME = r"(?<=[\w*,@])\s*\b([A-Za-z]\w*)\s*(?:%\s*@|(?:\[[^\]]*\]\s*)*(?:=[^,;]*|(?=[,;])))"
"""In an outline, where `%` stands for a pair of parentheses and `@` for a pair of braces."""


class UserKernels:
    """Collects nodes with a `CKernel`, and gives the files of user/ and plans/ that hold them."""

    def __init__(self) -> None:
        self._kernels: dict[tuple[str, Path | None], tuple[str, CKernel]] = {}
        self._definitions: list[str] = []

    def add(self, name: str, kernel: CKernel, node: Node) -> str:
        """The name of the node's `Variant`."""
        new = f"kernel_{len(self._kernels)}", kernel
        folder, _ = self._kernels.setdefault((kernel.text, kernel.include_folder), new)
        function, variant = f"tfx_{folder}_{kernel.function}", f"tfx_{name}"
        params = np.frombuffer(kernel.params_bytes(node), np.uint8)
        self._definitions.append(
            f"int {function}(void *const *inputs, void *const *outputs, const void *params);\n"
            f"{wrapped('_Alignas(64) ' + c_text.table_definition(f'{variant}_params', params))}\n"
            f"const Variant {variant} = {{.kernel = {function}, .params = {variant}_params}};"
        )
        return variant

    def files(self) -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {}
        for folder, kernel in self._kernels.values():
            main, sources = _sources(kernel)
            files |= {f"user/{folder}/{name}": content for name, content in sources.items()}
            text = b"\n".join(sources.values()).decode(errors="replace")
            names = sorted({kernel.function, *_defined_names(text)})
            files[f"user/{folder}.c"] = source_file(
                "A user's kernel, under names that no other kernel has.",
                "\n".join(f"#define {name} tfx_{folder}_{name}" for name in names),
                f'#include "{folder}/{main}"',
            )
        if self._definitions:
            files["plans/user_kernels.c"] = source_file(
                "The plans for users' kernels.", '#include "../plugin/plan.h"', *self._definitions
            )
        return files


def _sources(kernel: CKernel) -> tuple[str, dict[str, bytes]]:
    """The kernel's own file, and with it all that it includes from beside it, by relative path."""
    if kernel.path is None:
        return "kernel.c", {"kernel.c": kernel.text.encode()}
    main = kernel.path.with_name(re.sub(r"[^\w.-]", "_", kernel.path.name))
    files = {main: kernel.text.encode(), **own_headers(kernel)}
    found = {Path(os.path.normpath(path)): content for path, content in files.items()}
    root = os.path.commonpath([path.parent for path in found])
    sources = {path.relative_to(root).as_posix(): content for path, content in found.items()}
    return next(iter(sources)), sources


def _defined_names(text: str) -> set[str]:
    """The functions and variables at file scope, which two kernels may both have."""
    outline = re.sub(NOT_CODE, " ", text)
    for pair, mark in ((r"\{[^{}]*\}", "@"), (r"\([^()]*\)", "%")):
        while re.search(pair, outline):
            outline = re.sub(pair, mark, outline)
    outline = re.sub(r"__attribute__\s*%|\b(?:extern|typedef)\b[^;]*", " ", outline)
    macros = re.findall(r"#\s*define\s+(\w+)", text)
    return set(re.findall(DEFINED_NAME, outline)) - set(macros)
