"""An exported library holds one plan for every number of threads."""

import numpy as np
from kernel_cases import FAMILIES, cases

from tflite_ext.backends.base import kernel_maker
from tflite_ext.backends.cpu.instruction_sets import AVX2
from tflite_ext.backends.cpu.params import Scratch
from tflite_ext.backends.cpu.recipe import Target


def test_a_plan_for_fewer_threads_differs_only_in_threads_and_scratch():
    lowered = 0
    for case in (case for family in FAMILIES for case in cases(family)[::7]):
        plan = case.node.plan
        many, few = (kernel_maker(plan, "cpu")(plan, Target(AVX2, n, 64)) for n in (32, 2))
        if not (many and many.params):
            continue
        assert many.symbol == few.symbol
        for (name, a), (_, b) in zip(many.params.values(), few.params.values(), strict=True):
            if name.endswith(".threads"):
                assert min(a, 2) == b
                lowered += a > b
            elif isinstance(a, Scratch):
                assert a.bytes >= b.bytes
            else:
                np.testing.assert_array_equal(a, b)
    assert lowered > 50
