"""Every instruction set that this machine has, against each op's NumPy form."""

import pytest
from kernel_cases import cases, families_of
from kernel_running import run_here, run_in_place

from tflite_ext.backends.cpu import instruction_sets

ISAS = instruction_sets.supported()


@pytest.mark.parametrize(
    ("family", "isa"),
    [pytest.param(name, isa, id=f"{name}-{isa.name}") for isa in ISAS for name in families_of(isa)],
)
def test_kernels_give_the_numpy_results(family, isa):
    for case in cases(family):
        case.check(run_here(case, isa))


@pytest.mark.parametrize("isa", [isa for isa in ISAS if not isa.extends], ids=lambda isa: isa.name)
@pytest.mark.parametrize("family", ["table", "arithmetic", "extremes", "softmax", "float_rsqrt"])
def test_kernels_for_builtins_may_write_over_an_input(family, isa):
    """Stock's memory plan lets them, since its own kernels can."""
    runs = 0
    for case in cases(family):
        (y,) = case.node.outputs
        for place, x in enumerate(case.node.inputs):
            if (x.shape, x.dtype.itemsize) == (y.shape, y.dtype.itemsize):
                case.check([run_in_place(case, isa, place)])
                runs += 1
    assert runs > 20
