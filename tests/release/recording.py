"""What a release offers and what it writes, seen through its public interface alone.

The tests here hold today's code to the folders in `recorded/`. This script wrote each, with that
release on its path. A recording is never edited: a later release gets a folder of its own, from
which the files in a format that an earlier one has pinned are deleted.

    PYTHONPATH=tests python tests/release/recording.py FOLDER
"""

import functools
import inspect
import json
import operator
import re
import shutil
import sys
from pathlib import Path

import numpy as np

import tflite_ext
from support.command import SKEWED_PRELU, nnrun, nnrun_json
from support.paths import EXAMPLES
from tflite_ext import Quantization

RECORDED = Path(__file__).with_name("recorded")
RELEASES = sorted(RECORDED.glob("*"))
COMMANDS = ("run", "compare", "inspect", "bench", "rewrite", "export", "ops")
CALLABLES = {
    "": "Interpreter Kernel MissingOpsError ModelBuilder Node OpResolver Quantization Runner "
    "Tensor CKernel bench catalog check_op compare delegate export extend extending find_crash "
    "inspect op rewrite supervise",
    "ModelBuilder.": "build builtin constant custom input output save signature subgraph tensor",
    "Op.": "eval lower prepare",
    "OpResolver.": "add find",
    "Quantization.": "dequantize quantize",
    "Runner.": "reset run",
    "Tensor.": "mark_dynamic resize",
}
POOL_OPTIONS = {
    "one_integer": {"filter": 2},
    "strides": {"filter": [3, 2], "strides": [2, 1]},
    "dilations": {"filter": 2, "dilations": [2, 3]},
    "same": {"filter": 3, "strides": 2, "padding": "SAME"},
    "pads": {"filter": 3, "pads": [1, 2, 0, 1]},
    "counted_pads": {"filter": 3, "pads": [1, 2, 0, 1], "exclude_padding": False},
    "ceil": {"filter": 2, "strides": 2, "rounding": "ceil"},
    "floor": {"filter": 2, "strides": 2, "rounding": "floor", "padding": "VALID", "layout": "NHWC"},
    "global": {"global": True, "activation": "NONE"},
    "nchw": {"filter": 2, "layout": "NCHW"},
    "relu": {"filter": 2, "activation": "RELU"},
    "relu6": {"filter": 2, "activation": "RELU6"},
    "relu_n1_to_1": {"filter": 2, "activation": "RELU_N1_TO_1"},
    "half_sums": {"filter": 3, "mixed_precision": False},
    "tensorflow": {"ksize": [1, 2, 3, 1], "strides": [1, 2, 1, 1], "data_format": "NHWC", "T": 0},
    "explicit": {
        "ksize": [1, 3, 3, 1],
        "padding": "EXPLICIT",
        "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0],
        "_output_shapes": 0,
    },
}
POOL_3D_OPTIONS = {
    "same": {"filter": [2, 3, 2], "strides": [1, 2, 1], "padding": "SAME"},
    "ncdhw": {"ksize": [1, 1, 2, 2, 1], "data_format": "NCDHW", "pads": [1, 0, 0, 1, 0, 0]},
}
POOL_TYPES = {"float32": None, "float16": None, "int8": Quantization(0.125, -3)}
AWKWARD_NAMES = ("../up", "file", "bell\a", "twice", "twice")
SAVED_OUTPUTS = {
    "plain.npz": ("float32",),
    "quantised.npz": ("int8",),
    "dequantised.npz": ("int8", "--dequantize"),
    "single.npy": ("single",),
}


def arguments(path):
    """The name, kind and default of each argument of something in `tflite_ext`."""
    found = inspect.signature(operator.attrgetter(path)(tflite_ext)).parameters.values()
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in found]


@functools.cache
def flags(command):
    """Each spelling of each flag in `--help`: its choices, else whether it takes a value."""
    found = {}
    for spellings, value in re.findall(
        r"^  (-[\w-]+(?:, -[\w-]+)*) ?(\S*)", nnrun(command, "--help").stdout, re.MULTILINE
    ):
        choices = value[1:-1].split("|") if "|" in value else ["VALUE"] * bool(value)
        found |= dict.fromkeys(spellings.split(", "), choices)
    return found


def key_paths(value, prefix=""):
    """Every key of a JSON value, as `outer.inner`. An op's own options are not ours to pin."""
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, prefix)}
    if not isinstance(value, dict) or prefix.endswith(".options."):
        return set()
    nested = (key_paths(item, f"{prefix}{key}.") for key, item in value.items())
    return {prefix + key for key in value}.union(*nested)


def json_cases(scratch):
    """Commands whose objects hold every key between them, each with its exit status."""
    model, skewed, odd = EXAMPLES / "edges_float.tflite", scratch / "skewed.py", scratch / "odd"
    skewed.write_text(SKEWED_PRELU)
    builder = tflite_ext.ModelBuilder()
    x = builder.input("x", [1, 4], np.int8, Quantization(0.5, 1))
    unknown = builder.custom("Unknown", [builder.custom("Abs", [x])], options=b"\xff")
    builder.output(unknown, "y")
    builder.signature("main")
    builder.save(odd)
    written = ("--to", "builtin", "-o", scratch / "out.tflite")
    return {
        "run": (1, ["run", model, "--ops", skewed]),
        "compare": (1, ["compare", model, "--ops", skewed, "--repro", scratch / "bug"]),
        "inspect": (0, ["inspect", odd]),
        "bench": (0, ["bench", model, "--runs", 1, "--warmup", 0]),
        "rewrite": (0, ["rewrite", model, *written]),
        "rewrite_in_part": (2, ["rewrite", odd, *written]),
        "layers": (0, ["compare", EXAMPLES / "edges_int8.tflite", "--against", model]),
        "export": (0, ["export", model, "-o", scratch / "plugin"]),
        "ops": (0, ["ops"]),
        "error": (2, ["run", scratch / "absent.tflite"]),
    }


def pool_model(dtype):
    builder = tflite_ext.ModelBuilder()
    x = builder.input("x", [1, 5, 7, 2], dtype, POOL_TYPES[dtype])

    def add(op, case, source, options, count=1):
        like = [builder.tensor([-1] * source.ndim, dtype, POOL_TYPES[dtype])]
        outputs = like + [builder.tensor([-1] * source.ndim, np.int64) for _ in range(count - 1)]
        for number, y in enumerate(builder.custom(op, [source], outputs, options=options)):
            builder.output(y, f"{op}.{case}.{number}")

    for op in ("MaxPool", "AveragePool", "L2Pool"):
        for case, options in POOL_OPTIONS.items():
            add(op, case, x, options)
    add("AvgPool", "alias", x, {"filter": 2})
    if dtype == "float32":
        volume = builder.input("volume", [1, 3, 4, 3, 2])
        for op in ("MaxPool3D", "AvgPool3D"):
            for case, options in POOL_3D_OPTIONS.items():
                add(op, case, volume, options)
        for counted in (False, True):
            options = {"filter": 2, "strides": 2, "include_batch_in_index": counted}
            add("MaxPoolWithArgmax", f"batch_{counted}", x, options, count=2)
    return builder.build()


def named_model(kind):
    builder = tflite_ext.ModelBuilder()
    dtype = "int8" if kind == "int8" else "float32"
    x = builder.input("x", [1, 6], dtype, POOL_TYPES[dtype])
    for number, name in enumerate(AWKWARD_NAMES[: 1 if kind == "single" else None]):
        builder.output(builder.custom(("Abs", "Neg")[number % 2], [x]), name)
    return builder.build()


def record_files(folder):
    random = np.random.default_rng(0)
    for dtype, quantization in POOL_TYPES.items():
        model = folder / f"pools_{dtype}.tflite"
        model.write_bytes(pool_model(dtype))
        runner = tflite_ext.Runner(model)
        real = {port.name: random.uniform(-9, 9, port.shape) for port in runner.inputs}
        inputs = {
            name: quantization.quantize(x, dtype) if quantization else x.astype(dtype)
            for name, x in real.items()
        }
        np.savez_compressed(folder / f"pools_{dtype}_inputs.npz", **inputs)
        np.savez_compressed(folder / f"pools_{dtype}_outputs.npz", **runner.run(inputs))
    np.save(folder / "x.npy", np.float32([[-2.5, -1, 0, 0.125, 3, 7.75]]))
    for name, (kind, *more) in SAVED_OUTPUTS.items():
        (model := folder / f"named_{kind}.tflite").write_bytes(named_model(kind))
        nnrun(model, "-i", folder / "x.npy", "-o", folder / name, *more)


def record_repro(folder, scratch):
    builder = tflite_ext.ModelBuilder()
    negated = builder.custom("Neg", [builder.input("x", [1, 2, 2, 3])])
    builder.output(builder.custom("PRelu", [negated, builder.constant([0.1, 0.2, 0.3])]), "y")
    builder.save(scratch / "prelu.tflite")
    ops = ("--ops", scratch / "skewed.py")
    nnrun("compare", scratch / "prelu.tflite", *ops, "--repro", folder / "repro", status=1)


def record_dump_and_export(folder, scratch):
    model, x = shutil.copy(EXAMPLES / "edges_int8.tflite", folder), folder / "image.npy"
    (port,) = tflite_ext.Runner(model).inputs
    np.save(x, np.random.default_rng(0).integers(-128, 128, port.shape, np.int8))
    nnrun(model, "-i", x, "--dump", folder / "dump.npz")
    nnrun("export", model, "-o", scratch / "exported")
    shutil.make_archive(folder / "exported", "gztar", scratch / "exported")


def record(folder, scratch):
    paths = [owner + name for owner, names in CALLABLES.items() for name in names.split()]
    interface = {
        "names": tflite_ext.__all__,
        "bases": {
            name: [base.__name__ for base in value.__mro__[1:]]
            for name in tflite_ext.__all__
            if isinstance(value := getattr(tflite_ext, name), type) and issubclass(value, Exception)
        },
        "ops": [name for name in tflite_ext.ops.__all__ if name != "SHIPPED"],
        "arguments": {path: arguments(path) for path in paths},
        "flags": {command: flags(command) for command in COMMANDS},
        "keys": {
            case: sorted(key_paths(nnrun_json(*command, status=status)))
            for case, (status, command) in json_cases(scratch).items()
        },
    }
    compact = re.sub(
        r"\[[^][]*\]", lambda m: " ".join(m[0].split()), json.dumps(interface, indent=1)
    )
    (folder / "interface.json").write_text(compact + "\n")
    record_files(folder)
    record_repro(folder, scratch)
    record_dump_and_export(folder, scratch)


if __name__ == "__main__":
    import tempfile

    Path(sys.argv[1]).mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        record(Path(sys.argv[1]), Path(temporary))
