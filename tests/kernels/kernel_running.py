"""Two ways to run a recipe: in this process, or in a build of replay.c."""

import ctypes
import io
import struct
import subprocess

import numpy as np

from tflite_ext.backends.base import kernel_maker
from tflite_ext.backends.cpu import library
from tflite_ext.backends.cpu.recipe import Target, word_of

UNWRITTEN = 0xA5


def recipe_for(case, isa):
    """Even the smallest case is shared among its threads."""
    plan = case.node.plan
    return kernel_maker(plan, "cpu")(plan, Target(isa, case.threads, work_per_thread=1))


def call(function, params, node):
    """The kernel's status, and its outputs."""
    outputs = [np.empty(y.shape, y.dtype) for y in node.outputs]
    for output in outputs:
        output.reshape(-1).view(np.uint8)[:] = UNWRITTEN
    pointers = [
        (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        for arrays in ([x.data for x in node.inputs], outputs)
    ]
    return function(*pointers, params), outputs


def run_here(case, isa):
    recipe = recipe_for(case, isa)
    status, outputs = call(getattr(library.load(), recipe.symbol), recipe.pack(), case.node)
    assert status == 0, case
    return outputs


def replay(command, cases, isa):
    """Yields each case's outputs. The format is described in replay.c."""

    def word(value):
        return struct.pack("<Q", value)

    def block(array):
        return word(array.nbytes) + word(array.itemsize) + array.tobytes()

    script = []
    for case in cases:
        recipe, node = recipe_for(case, isa), case.node
        # A build may lack the narrower set that a recipe prefers; the parameters are the same.
        symbol = recipe.symbol.replace("avx2", isa.name)
        script += [block(np.frombuffer(f"{symbol}\0".encode(), np.uint8))]
        script += [word(len(recipe.fields)), word(len(node.inputs)), word(len(node.outputs))]
        for field in recipe.fields:
            is_array = isinstance(field, np.ndarray)
            script += [word(is_array), block(field) if is_array else word(word_of(field))]
        script += [block(x.data) for x in node.inputs]
        script += [word(y.data.nbytes) + word(y.dtype.itemsize) for y in node.outputs]
    done = subprocess.run(command, input=b"".join(script), capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    results = io.BytesIO(done.stdout)
    for case in cases:
        yield [
            np.frombuffer(results.read(y.data.nbytes), y.dtype).reshape(y.shape)
            for y in case.node.outputs
        ]
