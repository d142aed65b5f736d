"""Each parameter struct against its C, and recipes written out as C."""

import ctypes
import functools
import importlib
import pkgutil
import shutil
import subprocess

import numpy as np
import pytest
from kernel_cases import FAMILIES, cases
from kernel_running import call, places, recipe_for

from support.availability import needs_posix
from tflite_ext.backends import cpu
from tflite_ext.backends.cpu import c_text, instruction_sets
from tflite_ext.backends.cpu.c_text import KERNELS
from tflite_ext.backends.cpu.common import Rescale
from tflite_ext.backends.cpu.params import Params, Scratch, struct_type

pytestmark = [needs_posix, pytest.mark.usefixtures("native")]
FLAGS = (KERNELS / "compile_flags.txt").read_text().split()
C_NUMBERS = {ctypes.c_int64: "int64_t", ctypes.c_double: "double"}


@functools.cache
def examples():
    """For each kernel of the narrowest instruction set, the first case that uses it."""
    isa, found = instruction_sets.supported()[-1], {}
    for case in (case for family in FAMILIES for case in cases(family)):
        recipe = recipe_for(case, isa)
        if recipe.params and all(y.size for y in case.node.outputs):
            found.setdefault(recipe.symbol, (recipe, case))
    return list(found.values())


def layout_assertions(params, pointer=ctypes.c_void_p):
    name, struct = type(params).__name__, struct_type(type(params), pointer)
    values = dict(params.values())
    yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
    for designator, offset, kind in places(struct):
        field, value = f"(({name} *)0)->{designator[1:]}", values.get(designator)
        yield f"offsetof({name}, {designator[1:]}) == {offset}"
        yield f"sizeof({field}) == {ctypes.sizeof(kind)}"
        if kind in C_NUMBERS:
            yield f"_Generic({field}, {C_NUMBERS[kind]}: 1)"
        elif isinstance(value, np.ndarray):
            yield f"_Generic({field}, const {c_text.element_type(value)} *: 1, const void *: 1)"
        elif isinstance(value, Scratch):
            yield f"_Generic({field}, char *: 1, float *: 1, int16_t *: 1, int32_t *: 1)"


def compile_c(text, *flags):
    command = ["cc", *FLAGS, "-O0", f"-I{KERNELS}", "-xc", "-", *flags]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def check_assertions(prelude, assertions, *flags):
    lines = [f'_Static_assert({claim}, "");' for claim in dict.fromkeys(assertions)]
    return compile_c("\n".join([prelude, *lines]), "-fsyntax-only", *flags)


def every_kernel():
    sources = {recipe.source for recipe, _ in examples()}
    return "".join(f'#include "{source}"\n' for source in ["isa_baseline.c", *sorted(sources)])


def test_every_struct_has_the_names_offsets_sizes_and_types_of_its_c():
    claims = [claim for recipe, _ in examples() for claim in layout_assertions(recipe.params)]
    done = check_assertions(every_kernel(), claims)
    assert done.returncode == 0, done.stderr


def test_the_layouts_hold_with_pointers_of_32_bits():
    """The x32 ABI aligns as 32-bit Arm does. Only its types are needed, not its C library."""
    preprocessed = compile_c(every_kernel(), "-E", "-P").stdout
    structs = {cls.__name__ for cls in subclasses(Params)}
    blocks = [f"typedef struct {{{text}" for text in preprocessed.split("typedef struct {")[1:]]
    blocks = [block[: block.index(";", block.index("}")) + 1] for block in blocks]
    prelude = "#include <stddef.h>\n#include <stdint.h>\nenum { MAX_STREAMS = 4, GATES = 4 };\n"
    prelude += "\n".join(block for block in blocks if block.split()[-1][:-1] in structs)
    claims = [c for r, _ in examples() for c in layout_assertions(r.params, ctypes.c_uint32)]
    abi = "-mx32" if instruction_sets.supported()[-1] is instruction_sets.SSE2 else "-mabi=ilp32"
    done = check_assertions(prelude, claims, abi, "-ffreestanding")
    assert done.returncode == 0, done.stderr


def test_swapped_fields_would_be_noticed():
    names = ["output_zero_point", "input_zero_point", "mantissa", "exponent"]
    swapped = type("Rescale", (Params,), {"__annotations__": dict.fromkeys(names, int)})
    right = Rescale.of(0, None)
    for params, status in ((right, 0), (swapped(**vars(right)), 1)):
        done = check_assertions('#include "common.h"', layout_assertions(params))
        assert done.returncode == status, done.stderr


def subclasses(cls):
    ours = [sub for sub in cls.__subclasses__() if sub.__module__.startswith(cpu.__name__)]
    return {*ours, *(deeper for sub in ours for deeper in subclasses(sub))}


def test_no_struct_goes_unchecked():
    def types_in(value):
        if isinstance(value, Params):
            return {type(value)} | types_in(tuple(vars(value).values()))
        return set().union(*map(types_in, value)) if isinstance(value, tuple) else set()

    for module in pkgutil.iter_modules(cpu.__path__):
        if module.name != "libkernels":
            importlib.import_module(f"{cpu.__name__}.{module.name}")
    assert types_in(tuple(recipe.params for recipe, _ in examples())) == subclasses(Params)


def as_c(params):
    definitions = []

    def address_of(value):
        name = f"memory_{len(definitions)}"
        if isinstance(value, Scratch):
            definitions.append(f"static _Alignas(64) char {name}[{value.bytes}];")
        else:
            definitions.append(c_text.table_definition(name, value))
        return name

    initializer = c_text.initializer(params, address_of)
    return "\n".join(definitions) + f"static const {type(params).__name__} params = {initializer};"


def sources_and_examples():
    by_source = {}
    for recipe, case in examples():
        by_source.setdefault(recipe.source, []).append((recipe, case))
    return by_source.items()


@pytest.mark.slow
def test_a_recipe_runs_as_constant_data_with_only_the_files_that_it_needs(tmp_path):
    for number, (source, found) in enumerate(sources_and_examples()):
        folder = tmp_path / str(number)
        (folder / "vector").mkdir(parents=True)
        files = c_text.needed_files(source)
        for name in [*files, "vector/for_isa.h", "isa_baseline.c"]:
            shutil.copy(KERNELS / name, folder / name)
        text = f'#include "../{source}"\n'
        for recipe, _ in found:
            text += (
                f"KERNEL(exported_{recipe.symbol}) {{ (void)params; {{ {as_c(recipe.params)}"
                f"return {recipe.symbol}(inputs, outputs, &params); }} }}\n"
            )
        (folder / "vector/all.h").write_text(text)
        others = [name for name in files if name.endswith(".c") and name != source]
        command = ["cc", *FLAGS, "-O1", "-shared", "-fPIC", "-Wl,--no-undefined"]
        subprocess.run([*command, "isa_baseline.c", *others, "-lm"], cwd=folder, check=True)
        library = ctypes.CDLL(str(folder / "a.out"))
        for recipe, case in found:
            status, outputs = call(getattr(library, f"exported_{recipe.symbol}"), None, case.node)
            assert status == 0
            case.check(outputs)
