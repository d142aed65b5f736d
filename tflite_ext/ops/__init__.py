"""The ops that ship with the package, each a class under its own name. Subclass one to change it.

`SHIPPED` holds them all. An op's module is imported when the op is first asked for.
"""

import typing  # not its `Any`, which is also the name of an op

from tflite_ext.ops.registry import all_shipped, shipped_op


def __getattr__(name: str) -> typing.Any:
    if name == "SHIPPED":
        return all_shipped()
    if name == "__all__":
        return __dir__()
    # Submodules are looked up here too, and their names start in lower case.
    if name[0].isupper() and (found := shipped_op(name)):
        return found
    raise AttributeError(f"module 'tflite_ext.ops' has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["SHIPPED", *(op.name for op in all_shipped() if op.name != op.builtin)]
