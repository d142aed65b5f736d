import sys

import numpy as np
import pytest
from gpu_nodes import NO_SCALES, assert_same_bits, check, evaluated, poisoned, random_values

from tflite_ext.backends.base import LaunchSite
from tflite_ext.backends.opencl.abs_neg import abs_neg_recipe
from tflite_ext.backends.opencl.source import source_of
from tflite_ext.ops import Abs, Erf, MaxPool, Neg, PRelu
from tflite_ext.ops.abs_neg import AbsNegPlan


def traffic(backend):
    counts = backend.launcher.traffic
    return counts.uploaded, counts.downloaded, counts.mapped


def placed(values, offset=0):
    """A copy that starts `offset` bytes past a 64-byte boundary."""
    memory = np.zeros(values.nbytes + 128, np.uint8)
    start = -memory.ctypes.data % 64 + offset
    copy = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def neg_then_abs(backend, x, is_private):
    first = LaunchSite(input_keys=("x",), output_keys=("t",), is_private=is_private)
    second = LaunchSite(input_keys=("t",), output_keys=("y",))
    return (
        backend.kernel(evaluated(Neg, [x]).plan, first),
        backend.kernel(evaluated(Abs, [x]).plan, second),
    )


def test_a_tensor_is_mapped_or_copied_but_not_both(gpu, transfer):
    x, y = placed(np.float32([1, -2, 3])), placed(np.float32([0, 0, 0]))
    x.flags.writeable = False
    gpu.kernel(evaluated(Neg, [x]).plan, LaunchSite())([x], [y])
    assert y.tolist() == [-1, 2, -3]
    assert traffic(gpu) == {"mapped": (0, 0, 24), "copied": (12, 12, 0)}[transfer[1]]


def test_memory_that_is_not_aligned_is_copied(gpu):
    x = placed(random_values(2**20, "float32"), offset=4)
    y = placed(x, offset=8)
    gpu.kernel(evaluated(Neg, [x]).plan, LaunchSite())([x], [y])
    assert_same_bits(y, -x)
    assert traffic(gpu) == (x.nbytes, y.nbytes, 0)


@pytest.mark.parametrize("is_private", [False, True])
def test_a_launch_keeps_no_view(gpu, is_private):
    x, y = placed(np.float32([1, -2])), placed(np.float32([0, 0]))
    launch = gpu.kernel(evaluated(Neg, [x]).plan, LaunchSite(is_private=lambda: is_private))
    before = sys.getrefcount(x), sys.getrefcount(y)
    launch([x], [y])
    assert (sys.getrefcount(x), sys.getrefcount(y)) == before


def test_tensors_may_move_between_launches(gpu):
    tensors = [(placed(np.float32([step, 1])), placed(np.float32([0, 0]))) for step in (1, 2, 3)]
    launch = gpu.kernel(evaluated(Neg, [tensors[0][0]]).plan, LaunchSite())
    for x, y in tensors:
        launch([x], [y])
    assert [y.tolist() for _, y in tensors] == [[-1, -1], [-2, -1], [-3, -1]]


def test_a_private_tensor_stays_on_the_device_while_its_input_is_reused(gpu):
    values = random_values(2**22, "float32")
    x, between, y = placed(values), placed(np.zeros_like(values)), placed(poisoned(abs(values)))
    neg, absolute = neg_then_abs(gpu, x, is_private=lambda: True)
    neg([x], [between])
    x[::-1] = 5
    absolute([between], [y])
    assert_same_bits(y, abs(values))
    assert not between.any()
    assert sum(traffic(gpu)) == x.nbytes + y.nbytes


def test_privacy_is_asked_at_every_launch(gpu):
    answers = iter([True, False, True])
    neg, absolute = neg_then_abs(gpu, np.float32([0]), is_private=lambda: next(answers))
    seen = []
    for value in (1, 2, 3):
        between, y = placed(np.float32([0])), placed(np.float32([0]))
        neg([placed(np.float32([value]))], [between])
        absolute([between], [y])
        seen.append((between.item(), y.item()))
    assert seen == [(0, 1), (-2, 2), (0, 3)]


def test_a_private_tensor_follows_a_resize(gpu):
    for count in (3, 5000, 2):
        x = random_values(count, "float32")
        between, y = np.zeros_like(x), poisoned(abs(x))
        neg, absolute = neg_then_abs(gpu, x, is_private=lambda: True)
        neg([x], [between])
        absolute([between], [y])
        assert_same_bits(y, abs(x))


def test_a_tensor_whose_node_leaves_the_device_is_read_from_the_host(gpu):
    x, y = np.float32([1]), np.float32([0])
    neg, absolute = neg_then_abs(gpu, x, is_private=lambda: True)
    neg([x], [np.float32([0])])
    too_large = AbsNegPlan("neg", x.dtype, 2**31, None)
    assert gpu.kernel(too_large, LaunchSite(input_keys=("x",), output_keys=("t",))) is None
    absolute([np.float32([-7])], [y])
    assert y.item() == 7


def test_a_constant_is_uploaded_once(gpu):
    alpha = np.float32([0.5, 2])
    site = LaunchSite(input_keys=("x", "alpha"), output_keys=("y",), constants=(None, alpha))
    moved = 0
    for rows in (1, 3):
        x = np.full((rows, 2), -4, np.float32)
        launch = gpu.kernel(evaluated(PRelu, [x, alpha], NO_SCALES).plan, site)
        for _ in range(2):
            y = np.zeros_like(x)
            launch([x, alpha], [y])
            assert y.tolist() == [[-2, -8]] * rows
            moved += x.nbytes + y.nbytes
    assert sum(traffic(gpu)) == moved + alpha.nbytes


def test_an_alpha_that_is_not_constant_is_read_at_every_launch(gpu):
    x, alpha, y = placed(np.float32([-4])), placed(np.float32([0])), placed(np.float32([0]))
    site = LaunchSite(input_keys=("x", "alpha"), output_keys=("y",), constants=(None, None))
    launch = gpu.kernel(evaluated(PRelu, [x, alpha], NO_SCALES).plan, site)
    for slope in (2, 3):
        alpha[0] = slope
        launch([x, alpha], [y])
        assert y.item() == -4 * slope


def test_a_tensor_given_twice_crosses_once(gpu):
    x, y = placed(np.float32([-3, 2])), placed(np.float32([0, 0]))
    site = LaunchSite(input_keys=("x", "x"), output_keys=("y",))
    gpu.kernel(evaluated(PRelu, [x, x], NO_SCALES).plan, site)([x, x], [y])
    assert y.tolist() == [9, 2]
    assert sum(traffic(gpu)) == x.nbytes + y.nbytes


def test_nodes_of_any_size_take_turns_with_the_shared_buffers(gpu):
    for size in (9, 40, 10):
        x = random_values((1, size, size, 2), "float32")
        check(gpu, MaxPool, [x], options={"filter": 9, "padding": "SAME"})


def test_another_op_has_no_kernel(gpu):
    assert gpu.kernel(evaluated(Erf, [np.float32([1])]).plan, LaunchSite()) is None


def test_small_nodes_of_a_type_share_one_program():
    def source(kind, count):
        return source_of(abs_neg_recipe(AbsNegPlan(kind, np.dtype("float32"), count, None)).program)

    assert source("abs", 10) == source("neg", 5000) != source("neg", 2**20)


def test_a_program_is_built_once_for_all_interpreters(gpu):
    check(gpu, MaxPool, [random_values((1, 4, 4, 2), "float32")], options={"filter": 2})
    other = type(gpu)()
    builds = other.launcher.compiler.build.cache_info().misses
    check(other, MaxPool, [random_values((2, 9, 7, 3), "float32")], options={"filter": 3})
    assert other.launcher.compiler is gpu.launcher.compiler
    assert other.launcher.compiler.build.cache_info().misses == builds
