"""What export does with each kind of node, and with the folder. Few of these compile anything."""

import ctypes
import json
from pathlib import Path

import numpy as np
import pytest
from exported_models import load, run

import tflite_ext
from support.availability import needs_compiler
from support.command import nnrun_json
from support.models import Stock, assert_identical, chain, if_model, while_model
from support.paths import EXAMPLES
from tflite_ext import CKernel, ModelBuilder, Notice, OpError, RunError, UsageError, export
from tflite_ext.bridge.abi.node import options_in_every_release
from tflite_ext.model.builtins import OPTIONS_TABLES

pytestmark = needs_compiler

X = np.float32([-2, -0.5, 1, 3])
UNARY = """#include <stdint.h>
%s
int kernel(void *const *inputs, void *const *outputs, const int64_t *counts) {
  for (int64_t i = 0; i < counts[0]; i++) ((float *)outputs[0])[i] = f(((float *)inputs[0])[i]);
  return 0;
}"""


def c_op(name, source, function):
    class InC(tflite_ext.Op):
        def prepare(self, node):
            node.outputs[0].resize(node.inputs[0].shape)
            return CKernel(source)

        def eval(self, node):
            node.outputs[0].data[...] = function(node.inputs[0].data)

    InC.name = name
    return InC


def squaring(builtin):
    def lower(node, graph):
        return graph.builtin(builtin, [node.inputs[0], node.inputs[0]])

    return tflite_ext.op("Square2", lower=lower)(lambda x: x * x)


@pytest.fixture
def no_cc(monkeypatch):
    monkeypatch.setenv("CC", "/absent/cc")


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def test_twins_and_kernels_that_share_names(tmp_path):
    """The op's name would end a C string, a comment or a CMake argument."""
    odd = 'a"\\ */ ${X} ??/ %s\n# é'
    shared = (
        "const float /* of f */ GAIN = 2;\nfloat unset[4], last;\nint one(void) { return 1; }\n"
    )
    (tmp_path / "shared.h").write_text(shared + "#define STEP one()\n")
    (tmp_path / "ops").mkdir()
    file = tmp_path / "ops/my kernel.c"
    file.write_text(UNARY % '#include "../shared.h"\nfloat f(float x) { return x + STEP; }')
    ops = [
        c_op(odd, file, lambda x: x + 1),
        c_op("Twice", UNARY % (shared + "float f(float x) { return GAIN * x; }"), lambda x: 2 * x),
        squaring("MUL"),
    ]
    result = export(chain(odd, "Square2", "Twice", "Twice"), tmp_path / "out", ops=ops)
    assert [(n.index, n.op, n.reason) for n in result.rewritten] == [
        (1, "Square2", "it runs in Python")
    ]
    assert_identical(run(load(result.library, result.model), [X])[0], 4 * (X + 1) ** 2)
    assert "${X}" not in (tmp_path / "out/CMakeLists.txt").read_text()
    assert '\n    1 a"\\ */ ${X} ??/ %s\\n# é\n' in (tmp_path / "out/README.md").read_text()


@pytest.mark.slow
def test_a_header_that_is_named_from_the_kernels_folder(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/f.h").write_text('#include "lib/step.h"\n#define f(x) (x + STEP)\n')
    (tmp_path / "add.c").write_text(UNARY % '#include "lib/f.h"')
    for step in (1, 2):
        (tmp_path / "lib/step.h").write_text(f"#define STEP {step}\n")
        ops = [c_op("Step", tmp_path / "add.c", lambda x, step=step: x + step)]
        result = export(chain("Step"), tmp_path / f"out{step}", ops=ops)
        assert_identical(run(load(result.library, result.model), [X])[0], X + step)


@pytest.mark.slow
def test_subgraphs_and_signatures(tmp_path):
    ops = [c_op("Twice", UNARY % "float f(float x) { return 2 * x; }", lambda x: 2 * x)]
    ops.append(c_op("Half", UNARY % "float f(float x) { return x / 2; }", lambda x: x / 2))
    result = export(while_model(3, "Twice"), tmp_path / "while", ops=ops)
    assert_identical(run(load(result.library, result.model), [X])[0], 8 * X)
    result = export(if_model("Twice", "Half"), tmp_path / "if", ops=ops)
    interpreter = load(result.library, result.model)
    for choice, expected in ((True, 2 * X), (False, X / 2)):
        assert_identical(run(interpreter, [np.array([choice]), X])[0], expected)
    main = ModelBuilder()
    for builder, name in ((main, "Twice"), (main.subgraph(), "Half")):
        builder.output(builder.custom(name, [builder.input("x", [4])]), "y")
        builder.signature(name)
    result = export(main.build(), tmp_path / "signatures", ops=ops)
    interpreter = load(result.library, result.model)
    for name, expected in (("Twice", 2 * X), ("Half", X / 2)):
        assert_identical(interpreter.get_signature_runner(name)(x=X)["y"], expected)


@pytest.mark.slow
def test_signatures_that_differ_only_in_their_shapes(native, tmp_path):
    main, scale = ModelBuilder(), tflite_ext.Quantization(0.05, 3)
    inputs = {
        f"rows{n}": np.arange(n * 512).astype(np.int8).reshape(1, n, 32, 16) for n in (16, 32)
    }
    for builder, (key, x) in zip((main, main.subgraph()), inputs.items(), strict=True):
        q = builder.input("x", x.shape, np.int8, scale)
        builder.output(builder.builtin("HARD_SWISH", [q]), "y")
        builder.signature(key)
    result = export(main.build(), tmp_path)
    assert [node.subgraph for node in result.nodes] == [0, 1]
    ours, stock = load(result.library, result.model), Stock(model_content=main.build())
    for key, x in inputs.items():
        assert_identical(*(side.get_signature_runner(key)(x=x)["y"] for side in (ours, stock)))


@pytest.mark.parametrize(
    "op", [squaring("ADD"), c_op("Square2", UNARY % "#define f(x) (x + x)", np.square)]
)
def test_a_wrong_twin_or_kernel_is_not_exported(tmp_path, op):
    with pytest.warns(Notice, match="nothing was exported"):
        result = export(chain("Square2"), tmp_path / "out", ops=[op])
    assert (result.status, result.library, result.model) == ("mismatch", None, None)
    assert "Square2 (node 0)" in result.reason and not list(tmp_path.iterdir())


def test_each_node_with_no_kernel_and_no_twin_is_named(tmp_path):
    done = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(lambda *_: 0)

    class Compiled(tflite_ext.Op):
        name = "Compiled"

        def prepare(self, node):
            return done

    ops = [Compiled, tflite_ext.op("Plain")(np.cos), tflite_ext.op("EXP")(np.exp)]
    with pytest.raises(OpError) as raised:
        export(chain("Plain", "Abs", "Compiled", "EXP"), tmp_path / "out", ops=ops)
    _, plain, compiled, replacing, remedy = str(raised.value).splitlines()
    assert plain.startswith("Plain (node 0) has no C kernel: it runs in Python, and it has no twin")
    assert compiled.startswith("Compiled (node 2) has no C kernel: its kernel is machine code")
    assert replacing.startswith("EXP (node 3) has no C kernel")
    assert "CKernel" in remedy and not list(tmp_path.iterdir())


def test_the_shapes_are_those_of_the_inputs(no_cc, tmp_path):
    result = export(chain("Abs", shape=[-1, 4]), tmp_path, np.zeros((5, 4), np.float32))
    assert ".shape = (const int[]){5, 4}" in (tmp_path / "plans/nodes.c").read_text()
    assert tflite_ext.inspect(result.model)["inputs"][0]["shape"] == [5, 4]


def test_without_a_compiler_the_project_is_still_written(tmp_path):
    arguments = "export", EXAMPLES / "edges_int8.tflite", "-o", tmp_path / "a/b"
    report = nnrun_json(*arguments, env={"CC": "/absent/cc"})
    assert (report["library"], report["comparison"]["status"]) == (None, "skipped")
    assert report["model"] == str(tmp_path / "a/b/model.tflite")
    assert {"CMakeLists.txt", "README.md", "example.c"} <= contents(tmp_path / "a/b").keys()


def test_exporting_again_keeps_only_what_is_the_users(no_cc, tmp_path):
    export(chain("Neg"), tmp_path / "fresh")
    export(EXAMPLES / "edges_int8.tflite", tmp_path / "used")
    for folder in ("fresh", "used"):
        (tmp_path / folder / "plans/notes.txt").write_text("mine")
    export(chain("Neg"), tmp_path / "used")
    assert contents(tmp_path / "used") == contents(tmp_path / "fresh")


@pytest.mark.parametrize("name", ["example.c", "model.tflite", "plans", ".exported.json"])
@pytest.mark.parametrize("was_exported", [False, True])
def test_no_file_of_the_users_is_replaced(no_cc, tmp_path, name, was_exported):
    if was_exported and name != "plans":
        export(chain("Abs"), tmp_path)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(UsageError, match="will not replace"):
        export(chain("Neg"), tmp_path)
    assert contents(tmp_path) == before


def test_a_listing_cannot_name_a_file_outside_the_folder(no_cc, tmp_path):
    export(chain("Abs"), tmp_path / "out")
    listing = tmp_path / "out/.exported.json"
    digests = json.loads(listing.read_text())
    (tmp_path / "example.c").write_bytes((tmp_path / "out/example.c").read_bytes())
    listing.write_text(json.dumps(digests | {"../example.c": digests["example.c"]}))
    export(chain("Neg"), tmp_path / "out")
    assert (tmp_path / "example.c").exists()


def test_a_failure_leaves_the_folder_as_it_was(no_cc, monkeypatch, tmp_path):
    export(chain("Abs"), tmp_path)
    before, rename = contents(tmp_path), Path.rename

    def fails_halfway(source, target):
        if source.match("new/plans/nodes.c"):
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fails_halfway)
    with pytest.raises(RunError, match="No space left"):
        export(chain("Neg"), tmp_path)
    monkeypatch.setenv("CC", "false")
    with pytest.raises(RunError, match="ended with status 1"):
        export(chain("Neg"), tmp_path)
    assert contents(tmp_path) == before


def test_the_options_of_every_builtin_that_we_run_have_no_padding_in_c():
    for name in {getattr(op, "builtin", None) for op in tflite_ext.ops.SHIPPED} & {*OPTIONS_TABLES}:
        options = options_in_every_release(name)
        is_byte = [option.type == "bool" for option in options]
        assert is_byte == sorted(is_byte), name
        for option in options:
            assert not option.is_vector, name
            assert option.members or option.type in ("bool", "int", "float"), name


def test_a_builtin_that_we_stand_in_for_is_held_with_its_options(native, tmp_path):
    def product(**options):
        builder, scale = ModelBuilder(), tflite_ext.Quantization(0.05, 3)
        operands = [builder.input(name, [16, 16], "int8", scale) for name in "ab"]
        y = builder.tensor([16, 16], "int8", tflite_ext.Quantization(0.7))
        builder.output(builder.builtin("BATCH_MATMUL", operands, y, options=options))
        return builder.build()

    result = export(product(adj_y=False), tmp_path, kernels="reference")
    assert (result.status, [node.op for node in result.nodes]) == ("match", ["BATCH_MATMUL"])
    with pytest.raises((RuntimeError, ValueError), match="it has other options"):
        load(result.library, product(adj_y=True))


@pytest.mark.parametrize("size", [256, 259])
def test_an_op_between_conversions_is_one_table(native, tmp_path, size):
    """Halving puts every other value on a tie, which stock may round in two ways."""
    builder, scale = ModelBuilder(), tflite_ext.Quantization(0.25, 1)
    q = builder.input("q", [size], np.int8, scale)
    halved = builder.custom("Halve", [builder.builtin("DEQUANTIZE", [q], builder.tensor([size]))])
    stored = builder.builtin("QUANTIZE", [halved], builder.tensor([size], np.int8, scale))
    builder.output(builder.custom("Halve", [stored]))
    ops = [tflite_ext.op("Halve", elementwise=True)(lambda x: x / 2)]
    result = export(builder.build(), tmp_path, ops=ops, kernels="optimized")
    assert [(node.index, node.op) for node in result.nodes] == [(0, "Halve"), (1, "Halve")]
    x = np.arange(size).astype(np.int8)
    (expected,) = tflite_ext.Runner(builder.build(), ops=ops, kernels="optimized").run(x).values()
    assert_identical(run(load(result.library, result.model), [x])[0], expected)
