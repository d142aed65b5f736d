"""A program written against a release keeps working: things may be added, and none may go."""

import json
import signal
import subprocess

import numpy as np
import pytest
from recording import RELEASES, arguments, flags, json_cases, key_paths

import tflite_ext
from support.command import COMMAND, nnrun, nnrun_json
from support.paths import EXAMPLES

INTERFACES = {path.name: json.loads((path / "interface.json").read_text()) for path in RELEASES}
MODEL = EXAMPLES / "edges_float.tflite"
# A None that stands for the released default. Each has a test below of what it comes to.
EFFECTIVE_DEFAULTS = {("compare", "builtins", "None"): "'all'"}
ATTRIBUTES = {
    "runner": "inputs outputs nodes run reset",
    "ran node": "index subgraph op backend",
    "report": "status reason outputs nodes first_divergence blame repro to_html to_dict "
    "unchecked layers worst_layer save_outputs save_html",
    "divergence": "index subgraph op backend accumulated isolated reference note",
    "rewrite": "content save rewritten remaining status reason",
    "rewritten node": "index subgraph op reason",
    "node": "inputs outputs options raw_options name version index subgraph runtime plan",
    "tensor": "name shape ndim size dtype is_constant declared_shape shape_signature quantization",
    "quantization": "scales zero_points axis scale zero_point",
    "graph": "tensor constant builtin approximate fix_shapes",
    "builder": "index",
    "op": "name versions",
    "kernel": "function params",
}


def each(part):
    """Parametrises a test with the `name` of each entry in a release, and what was `released`."""
    return pytest.mark.parametrize(
        ("name", "released"),
        [
            pytest.param(name, released, id=f"{release}-{name}")
            for release, interface in INTERFACES.items()
            for name, released in interface[part].items()
        ],
    )


def in_any_release(*path):
    found = [interface[path[0]] for interface in INTERFACES.values()]
    if path[1:]:
        found = [part.get(path[1], ()) for part in found]
    return set().union(*found)


def test_names_stay():
    assert in_any_release("names") <= set(tflite_ext.__all__)
    assert [name for name in in_any_release("names") if not hasattr(tflite_ext, name)] == []


@each("bases")
def test_errors_are_caught_by_the_same_classes(name, released):
    bases = {base.__name__ for base in getattr(tflite_ext, name).__mro__}
    assert set(released) <= bases


@pytest.mark.parametrize("name", sorted(in_any_release("ops")))
def test_op_classes_stay(name):
    op = getattr(tflite_ext.ops, name)
    assert issubclass(op, tflite_ext.Op)
    assert op.name == name
    assert op in tflite_ext.ops.SHIPPED
    assert name in tflite_ext.ops.__all__


@each("arguments")
def test_arguments_keep_their_kind_position_and_default(name, released):
    def effective(listed):
        return [
            [argument, kind, EFFECTIVE_DEFAULTS.get((name, argument, default), default)]
            for argument, kind, default in listed
        ]

    today, released = effective(arguments(name)), effective(released)
    assert [argument for argument in released if argument not in today] == []
    by_position = [argument for argument in released if argument[1].startswith("POSITIONAL")]
    assert today[: len(by_position)] == by_position
    added = [argument for argument in today if argument not in released]
    assert [name for name, kind, default in added if not default and "VAR" not in kind] == []


def test_compare_takes_all_builtins_by_default():
    builder = tflite_ext.ModelBuilder()
    builder.output(builder.builtin("ABS", [builder.input("x", [4])]))
    model, x = builder.build(), np.float32([-1, 0, 1, 2])
    default = tflite_ext.compare(model, x)
    assert default.nodes == tflite_ext.compare(model, x, builtins="all").nodes
    assert default.nodes != tflite_ext.compare(model, x, builtins="auto").nodes


def test_documented_attributes_stay(tmp_path):
    absent = {}

    def look_at(kind, value):
        absent[kind] = [name for name in ATTRIBUTES[kind].split() if not hasattr(value, name)]

    class Wrong(tflite_ext.Op):
        name = "Wrong"

        def eval(self, node):
            look_at("node", node)
            look_at("tensor", node.inputs[0])
            node.outputs[0].data[...] = node.inputs[0].data

        def lower(self, node, graph):
            look_at("graph", graph)
            return graph.builtin("NEG", node.inputs)

    builder = tflite_ext.ModelBuilder()
    builder.output(builder.custom("Wrong", [builder.input("x", [4])]), "y")
    runner = tflite_ext.Runner(builder.build(), ops=[Wrong])
    runner.run(np.ones(4, np.float32))
    report = tflite_ext.compare(builder.build(), ops=[Wrong])
    rewritten = tflite_ext.rewrite(MODEL, "builtin")
    look_at("runner", runner)
    look_at("ran node", runner.nodes[0])
    look_at("report", report)
    look_at("divergence", report.first_divergence)
    look_at("rewrite", rewritten)
    look_at("rewritten node", rewritten.rewritten[0])
    look_at("quantization", tflite_ext.Quantization(0.5, 1))
    look_at("builder", builder)
    look_at("op", Wrong)
    look_at("kernel", tflite_ext.Kernel(1))
    assert absent == {kind: [] for kind in ATTRIBUTES}
    assert not report
    assert report.to_html(title="Title").count("Title")
    assert report.repro.save(folder=tmp_path) == (
        tmp_path / "model.tflite",
        tmp_path / "inputs.npz",
    )
    with pytest.raises(tflite_ext.MissingOpsError) as missing:
        tflite_ext.Runner(builder.build())
    assert missing.value.names == ("Wrong",)


def test_check_op_says_which_checks_applied():
    checked = tflite_ext.check_op(tflite_ext.ops.Abs, [np.float32([-1, 2])])
    assert set(checked) >= {"kernel", "resize", "eval", "twin", "outputs"}


@each("flags")
def test_flags_and_their_choices_stay(name, released):
    today = flags(name)
    for flag, choices in released.items():
        assert set(choices) <= set(today[flag]), flag
        assert bool(choices) == bool(today[flag]), flag


@pytest.mark.parametrize("case", sorted(in_any_release("keys")))
def test_json_keys_and_exit_codes_stay(case, tmp_path):
    status, command = json_cases(tmp_path)[case]
    no_compiling = {"CC": "/absent/cc"} if case == "export" else {}
    document = nnrun_json(*command, status=status, env=no_compiling)
    released = in_any_release("keys", case)
    for kind in ("devices", "wgpu_devices"):
        if case == "ops" and not document[kind]:
            released = {path for path in released if not path.startswith(f"{kind}.")}
    assert released - key_paths(document) == set()


def test_the_library_returns_the_same_keys():
    results = {
        "bench": tflite_ext.bench(MODEL, runs=1, warmup=0),
        "run": tflite_ext.compare(MODEL).to_dict(),
        "inspect": tflite_ext.inspect(MODEL),
    }
    for case, result in results.items():
        assert {key for key in in_any_release("keys", case) if "." not in key} - {*result} == {
            "notes"
        }


def test_a_failure_while_running_is_3_and_an_interrupt_is_130(tmp_path):
    source = 'import time, tflite_ext\n@tflite_ext.op("Abs", shape=lambda x: x)\ndef f(x):\n'
    (ops := tmp_path / "ops.py").write_text(source + "    raise KeyError")
    failure = nnrun_json(MODEL, "--ops", ops, status=3)["error"]
    assert (failure["type"], failure["exit_status"]) == ("EvalError", 3)
    ops.write_text(source + "    print(flush=True); time.sleep(60)")
    with subprocess.Popen([*COMMAND, MODEL, "--ops", ops], stderr=subprocess.PIPE) as process:
        while process.stderr.readline().strip():
            pass
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_the_tensor_limit_is_read_from_the_environment_and_the_flag_wins():
    small = {"TFLITE_EXT_MAX_TENSOR_BYTES": "100"}
    assert "the limit is 100" in nnrun(MODEL, env=small, status=2).stderr
    nnrun(MODEL, "--no-compare", "--max-tensor-bytes", 10**6, env=small)
