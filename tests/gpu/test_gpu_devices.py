import os

import pytest
from gpu_nodes import output_of

from support.paths import EXAMPLES
from tflite_ext import UsageError, bench
from tflite_ext.backends import open_backends


@pytest.fixture(params=["opencl", "wgpu"])
def name(request):
    request.getfixturevalue(f"{request.param}_devices")
    return request.param


@pytest.mark.parametrize("wanted", ["99", "abacus"])
def test_an_unknown_device_is_refused_with_the_list(name, wanted):
    with pytest.raises(UsageError, match=f"(?i)no {name} device matches '{wanted}'") as caught:
        open_backends(name, wanted)
    assert open_backends(name)[0].device.name in str(caught.value)


def test_bench_works_in_a_process_that_has_used_the_device(name):
    open_backends(name)
    result = bench(EXAMPLES / "edges_float.tflite", backend=name, warmup=0, runs=1)
    assert {node["backend"] for node in result["nodes"]} == {name}
    assert result["stock"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_works_if_forked_before_the_first_use_and_refuses_after(name):
    output = output_of(
        name,
        """
if os.fork() == 0:
    attempt(lambda: negate(Backend().kernel(plan, LaunchSite())))
    sys.exit()
assert os.wait()[1] == 0

backend = Backend()
launch = backend.kernel(plan, LaunchSite())
negate(launch)
if os.fork() == 0:
    attempt(list_devices)
    attempt(Backend)
    attempt(lambda: backend.kernel(plan, LaunchSite()))
    attempt(lambda: negate(launch))
    del backend, launch
    sys.exit()
assert os.wait()[1] == 0
attempt(lambda: negate(launch))
""",
    )
    early_child, *refusals, parent = output.splitlines()
    assert early_child == parent == "-2.0"
    assert len(refusals) == 4
    assert all(line.startswith("UsageError: this process was forked") for line in refusals)
