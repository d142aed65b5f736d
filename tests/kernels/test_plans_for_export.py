"""An exported library holds one plan for every number of threads."""

import ctypes

import numpy as np
import pytest
from kernel_cases import FAMILIES, PRODUCTS, cases
from kernel_running import call, offsets

from tflite_ext.backends.base import kernel_maker
from tflite_ext.backends.cpu import instruction_sets, library
from tflite_ext.backends.cpu.instruction_sets import AVX2
from tflite_ext.backends.cpu.params import Scratch
from tflite_ext.backends.cpu.recipe import Target


def test_a_plan_for_fewer_threads_differs_only_in_threads_and_scratch():
    lowered = 0
    for case in (
        case for family in FAMILIES if family not in PRODUCTS for case in cases(family)[::7]
    ):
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
                np.testing.assert_array_equal(a, b, f"{many.symbol}{name}")
    assert lowered > 50


@pytest.mark.parametrize("family", PRODUCTS)
def test_a_product_that_is_cut_up_for_many_threads_is_right_on_few(native, family):
    kernels, target = library.load(), Target(instruction_sets.choose(), 32, work_per_thread=1)
    kernels.tfx_reserve_threads(2)
    for number, case in enumerate(cases(family)[::3]):
        recipe = kernel_maker(case.node.plan, "cpu")(case.node.plan, target)
        params = recipe.params.pack()
        for name, offset in offsets(type(params)).items():
            if name.endswith(".threads"):
                threads = ctypes.c_int64.from_buffer(params, offset)
                threads.value = min(threads.value, 1 + number % 2)
        status, outputs = call(getattr(kernels, recipe.symbol), params, case.node)
        assert status == 0
        case.check(outputs)
