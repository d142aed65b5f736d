"""A profile for a runtime release that nobody has measured, found by asking the runtime."""

from __future__ import annotations

from typing import Any

import numpy as np

from tflite_ext.core.errors import note
from tflite_ext.core.tensor import Quantization
from tflite_ext.hosts import Profile
from tflite_ext.model.builder import ModelBuilder
from tflite_ext.ops.fixed_point import Rescale


def probed_profile(nearest: Profile, version: str, module: Any) -> Profile:
    """`nearest`, with the arithmetic that this interpreter module really has.

    Its faults are taken on trust, since a probe for one could end the process.
    """
    builder = ModelBuilder()
    # 0.11 / 0.1 is above 1.1 in float32 and below it in float64, which moves 24 of the results.
    x = builder.input("x", [256], np.int8, Quantization(0.11))
    y = builder.builtin("ABS", [x], builder.tensor([256], np.int8, Quantization(0.1)))
    builder.output(y)
    values = np.arange(-128, 128).astype(np.int8)
    interpreter = module.Interpreter(
        model_content=builder.build(),
        experimental_op_resolver_type=module.OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(x.index, values)
    interpreter.invoke()
    for profile in (nearest._replace(ratio_type=kind) for kind in ("float32", "float64")):
        rescale = Rescale.between(x, y, profile)
        ours = rescale.stored(np.abs(rescale.centred(values)), y.dtype)
        if np.array_equal(ours, interpreter.get_tensor(y.index)):
            return profile
    note(
        f"{nearest.name} {version} rounds integers in a way that is new to us, so our quantised "
        'ops can be one step from its own; `builtins="none"` leaves every builtin to it'
    )
    return nearest
