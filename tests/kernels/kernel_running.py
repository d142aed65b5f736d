"""Two ways to run a recipe: in this process, or in a build of replay.c."""

import ctypes
import functools
import io
import struct
import subprocess

import numpy as np

from tflite_ext.backends.base import kernel_maker
from tflite_ext.backends.cpu import library
from tflite_ext.backends.cpu.params import CACHE_LINE, Scratch
from tflite_ext.backends.cpu.recipe import Target

UNWRITTEN = 0xA5


def recipe_for(case, isa):
    """Even the smallest case is shared among its threads."""
    plan = case.node.plan
    return kernel_maker(plan, "cpu")(plan, Target(isa, case.threads, work_per_thread=1))


def places(struct, prefix="", start=0):
    """The designator, offset and ctypes type of every number and pointer in a ctypes type."""
    if issubclass(struct, ctypes.Structure):
        for name, field in struct._fields_:
            yield from places(field, f"{prefix}.{name}", start + getattr(struct, name).offset)
    elif issubclass(struct, ctypes.Array):
        size = ctypes.sizeof(struct._type_)
        for index in range(struct._length_):
            yield from places(struct._type_, f"{prefix}[{index}]", start + index * size)
    else:
        yield prefix, start, struct


@functools.cache
def offsets(struct):
    return {designator: offset for designator, offset, _ in places(struct)}


def call(function, params, node):
    """The kernel's status, and its outputs."""
    outputs = [np.empty(y.shape, y.dtype) for y in node.outputs]
    for output in outputs:
        output.reshape(-1).view(np.uint8)[:] = UNWRITTEN
    return call_on(function, params, [values_of(x) for x in node.inputs], outputs), outputs


def values_of(x):
    """A state is copied, since the kernel changes it."""
    return np.zeros(0) if x is None else x.data.copy() if x.is_variable else x.data


def call_on(function, params, inputs, outputs):
    pointers = [
        (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        for arrays in (inputs, outputs)
    ]
    return function(*pointers, params and ctypes.byref(params))


def run_here(case, isa):
    recipe = recipe_for(case, isa)
    params = recipe.params and recipe.params.pack()
    status, outputs = call(getattr(library.load(), recipe.symbol), params, case.node)
    assert status == 0, case
    return outputs


def run_in_place(case, isa, place):
    """The output, written into a copy of that input."""
    inputs = [x.data.copy() for x in case.node.inputs]
    output = inputs[place].view(case.node.outputs[0].dtype)
    recipe = recipe_for(case, isa)
    function = getattr(library.load(), recipe.symbol)
    assert call_on(function, recipe.params and recipe.params.pack(), inputs, [output]) == 0
    return output


def replay(command, cases, isa):
    """Yields each case's outputs. The format is described in replay.c."""

    def word(value):
        return struct.pack("<Q", value)

    def block(array):
        if isinstance(array, Scratch):
            return word(array.bytes) + word(CACHE_LINE) + bytes(array.bytes)
        return word(array.nbytes) + word(array.itemsize) + array.tobytes()

    script = []
    for case in cases:
        recipe, node = recipe_for(case, isa), case.node
        # A build may lack the narrower set that a recipe prefers; the parameters are the same.
        symbol = recipe.symbol.replace("avx2", isa.extends or isa.name)
        script += [block(np.frombuffer(f"{symbol}\0".encode(), np.uint8))]
        packed, tables = b"", {}
        if recipe.params:
            packed = recipe.params.pack()
            for designator, value in recipe.params.values():
                if isinstance(value, np.ndarray | Scratch):
                    tables[offsets(type(packed))[designator]] = value
        script += [block(np.frombuffer(packed, np.uint64))]
        script += [word(len(tables)), word(len(node.inputs)), word(len(node.outputs))]
        script += [word(offset) + block(values) for offset, values in tables.items()]
        script += [block(values_of(x)) for x in node.inputs]
        script += [word(y.data.nbytes) + word(y.dtype.itemsize) for y in node.outputs]
        script += [word(case.calls)]
    done = subprocess.run(command, input=b"".join(script), capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    results = io.BytesIO(done.stdout)
    for case in cases:
        yield [
            np.frombuffer(results.read(y.data.nbytes), y.dtype).reshape(y.shape)
            for y in case.node.outputs
        ]
