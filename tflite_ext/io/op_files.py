"""Loading a user's ops from a file or a module. This runs their code."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from types import ModuleType

from tflite_ext.bridge.settings import ops_in
from tflite_ext.errors import UsageError, printable
from tflite_ext.resolver import OpSource


def load_ops(source: str) -> list[OpSource]:
    is_file = source.lower().endswith(".py") or "/" in source
    try:
        # Last on the path, so that files which happen to lie there replace no installed module.
        sys.path.append(str(Path(source).absolute().parent if is_file else Path.cwd()))
        module = _run_file(Path(source)) if is_file else importlib.import_module(source)
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise UsageError(printable(f"cannot load ops from {source}: {cause}")) from error
    if found := ops_in(module):
        return found
    raise UsageError(
        f"{printable(source)} holds no op: decorate a function with @tflite_ext.op(name), "
        "or subclass tflite_ext.Op and give it a name"
    )


def _run_file(path: Path) -> ModuleType:
    """Under a name that no real module has, and with no bytecode file left beside it."""
    code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
    module = ModuleType(f"tflite_ext_ops_{len(sys.modules)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(code, vars(module))
    return module
