"""An interpreter with threads, used in a forked process."""

import os

import pytest

from support.availability import needs_posix
from support.command import python

pytestmark = needs_posix

PROGRAM = """
import os, signal, sys, warnings
import numpy as np, tflite_ext

warnings.simplefilter("ignore")
generator = np.random.default_rng(0)
x, w = (generator.integers(-3, 4, s).astype("f4") for s in ([1, 48, 48, 32], [32, 3, 3, 32]))
builder = tflite_ext.ModelBuilder()
weights = [builder.constant(w), builder.constant(np.zeros(32, "f4"))]
y = builder.builtin("CONV_2D", [builder.input("x", x.shape), *weights], options={"padding": "SAME"})
dense = [builder.custom("Neg", [y]), builder.constant(w[:, 0, 0]), None]
builder.output(builder.builtin("FULLY_CONNECTED", dense, builder.tensor([48 * 48, 32])))
for kernels in ("default", "fast", "optimized"):
    ours = tflite_ext.Interpreter(model_content=builder.build(), num_threads=2, kernels=kernels)
    ours.allocate_tensors()
    first, last = ours.get_input_details()[0]["index"], ours.get_output_details()[0]["index"]
    ours.set_tensor(first, x)
    ours.invoke()
    expected = -ours.get_tensor(last)
    ours.set_tensor(first, -x)  # before the fork, so the child must keep it
    if os.fork() == 0:
        signal.alarm(20)
        ours.invoke()
        has_xnnpack = any(n["op_name"] == "DELEGATE" for n in ours._get_ops_details())
        print(np.array_equal(ours.get_tensor(last), expected), has_xnnpack)
        del ours
        sys.exit()
    print(os.wait()[1], flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_gives_the_same_answer_and_can_end():
    assert python(PROGRAM).split() == [*("True", "True", "0") * 2, "True", "False", "0"]
