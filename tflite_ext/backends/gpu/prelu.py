"""How a PRelu kernel finds the operands of an output element."""

from __future__ import annotations

from tflite_ext.backends.gpu.recipe import Setting
from tflite_ext.ops.broadcast import Broadcast


def loop_settings(loops: Broadcast) -> dict[str, Setting]:
    """The output is walked as LOOPS nested loops, of which loop 0 is the innermost."""
    return {
        "LOOPS": len(loops.extents),
        # The outermost extent is never read. Leaving it out lets batch sizes share a build.
        "EXTENT": loops.extents[:0:-1],
        "X_STRIDE": loops.first_strides[::-1],
        "ALPHA_STRIDE": loops.second_strides[::-1],
    }
