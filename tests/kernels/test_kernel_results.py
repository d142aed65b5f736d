"""Every instruction set that this machine has, against each op's NumPy form."""

import pytest
from kernel_cases import FAMILIES, cases
from kernel_running import run_here

from tflite_ext.backends.cpu import instruction_sets

each_isa = pytest.mark.parametrize("isa", instruction_sets.supported(), ids=lambda isa: isa.name)


@each_isa
@pytest.mark.parametrize("family", FAMILIES)
def test_kernels_give_the_numpy_results(family, isa):
    for case in cases(family):
        case.check(run_here(case, isa))
