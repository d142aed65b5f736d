import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu_nodes import NO_SCALES, check, evaluated, output_of, random_values

from support.command import nnrun, nnrun_json
from support.models import Case
from support.paths import EXAMPLES
from tflite_ext import OpError, Runner
from tflite_ext.backends.base import LaunchSite
from tflite_ext.backends.wgpu import WgpuBackend
from tflite_ext.backends.wgpu.recipes import abs_neg_recipe
from tflite_ext.ops import Neg, PRelu


def test_a_device_is_chosen_by_its_index_or_its_api(wgpu_devices):
    for device in wgpu_devices:
        assert WgpuBackend(str(device.index)).device == device
        assert WgpuBackend(device.platform.lower()).device.platform == device.platform


def test_the_command_lists_the_devices_and_takes_one(wgpu):
    listed = nnrun_json("ops")["wgpu_devices"][wgpu.device.index]
    assert (listed["name"], listed["platform"]) == (wgpu.device.name, wgpu.device.platform)
    assert f"{wgpu.device.index}: {wgpu.device.name}" in nnrun("ops").stdout
    model, device = EXAMPLES / "edges_float.tflite", wgpu.device.platform
    report = nnrun_json("compare", model, "--backend", "wgpu", "--device", device)
    assert {node["backend"] for node in report["nodes"]} == {"wgpu"}
    assert report["comparison"]["status"] == "match"


def test_a_machine_with_no_desktop_gets_no_errors_about_one(wgpu_devices, monkeypatch):
    monkeypatch.delenv("XDG_RUNTIME_DIR", raising=False)
    script = "os.dup2(1, 2); Backend(); print(sorted(os.environ))"
    assert "XDG_RUNTIME_DIR" not in output_of("wgpu", script)


def test_a_tensor_beyond_the_device_runs_on_the_processor(wgpu, native):
    limit = wgpu.device.max_buffer_bytes // 4
    if limit > 2**25:
        pytest.skip("the device's buffers are too large to fill in a test")
    case = Case("Neg", np.ones(limit + 1, np.float32))
    runner = Runner(case.model(), backend="wgpu")
    assert (runner.run(case.inputs)["y"] == -1).all()
    assert [node.backend for node in runner.nodes] == ["cpu"]


def test_a_failed_shader_gives_the_compilers_message(wgpu):
    recipe = abs_neg_recipe(evaluated(Neg, [np.float32([1])]).plan)
    broken = dataclasses.replace(recipe.program, defines={"LANES": "missing"})
    with pytest.raises(OpError, match=r"(?s)the wgpu build failed on .*missing"):
        wgpu.launcher.bind(broken, recipe.steps[0])
    check(wgpu, Neg, [np.float32([1])])


def test_threads_may_share_a_device(wgpu_devices):
    def work(seed):
        backend, arrays = WgpuBackend(), [random_values(999, "float32", seed + n) for n in (0, 9)]
        return sum(check(backend, PRelu, arrays, NO_SCALES).size for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [20 * 999] * 4


def test_a_plan_of_another_type_has_no_kernel(wgpu):
    for dtype in ("float64", "int32"):
        assert wgpu.kernel(evaluated(Neg, [np.ones(3, dtype)]).plan, LaunchSite()) is None


def test_without_wgpu_the_error_says_how_to_install_it():
    script = "assert 'wgpu' not in sys.modules\nsys.modules['wgpu'] = None\nattempt(Backend)"
    output = output_of("wgpu", script)
    assert output.startswith("UsageError: the wgpu backend needs wgpu")
    assert "pip install wgpu" in output


def test_without_a_driver_the_error_says_what_to_install(wgpu_devices, tmp_path):
    lists = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES")
    output = output_of("wgpu", "attempt(Backend)", **dict.fromkeys(lists, str(tmp_path / "none")))
    assert output.startswith("UsageError: no Vulkan, OpenGL ES 3.1 or Metal driver offers a device")
