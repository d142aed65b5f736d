"""The same cases in other builds: under sanitizers, with clang, for AArch64, and AVX-512 emulated.

These compile for minutes, so they run only when `.ci/kernels` asks for them.
"""

import functools
import os
import platform
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from kernel_cases import cases, families_of
from kernel_running import replay

from tflite_ext.backends.cpu import instruction_sets
from tflite_ext.backends.cpu.instruction_sets import AVX512, NEON, NEON_DOT

pytestmark = pytest.mark.skipif(
    os.environ.get("TFLITE_EXT_TEST_BUILDS") != "1", reason="slow builds; run .ci/kernels"
)

HERE = Path(__file__).parent
KERNELS = HERE.parents[1] / "tflite_ext/backends/cpu/kernels"
FLAGS = (*(KERNELS / "compile_flags.txt").read_text().split(), "-Wall", "-Wextra", "-Werror")
SANITIZERS = (
    "-O1",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
)
IS_X86 = platform.machine() == "x86_64"


@dataclass(frozen=True)
class Build:
    compiler: str
    isas: tuple[instruction_sets.InstructionSet, ...]
    flags: tuple[str, ...] = ()
    emulator: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()


NATIVE = instruction_sets.supported()
BUILDS = {
    "sanitizers": Build("gcc", NATIVE, SANITIZERS),
    "clang": Build("clang", NATIVE),
    "aarch64": Build(
        "aarch64-linux-gnu-gcc",
        (NEON_DOT, NEON),
        emulator=("qemu-aarch64", "-cpu", "max", "-L", "/usr/aarch64-linux-gnu"),
    ),
    "emulated": Build(
        "gcc",
        (AVX512,) if IS_X86 and AVX512 not in NATIVE else (),
        ("-O1", "-fno-inline", "-fsanitize=address", "-Wno-psabi", f"-isystem{HERE / 'emulated'}"),
        headers=("/usr/include/simde",),
    ),
}


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def require(tools=(), headers=()):
    missing = [tool for tool in tools if not shutil.which(tool)]
    missing += [header for header in headers if not Path(header).exists()]
    if missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {missing}")


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    @functools.cache
    def program(name):
        build, folder = BUILDS[name], tmp_path_factory.mktemp(name)
        require([build.compiler, *build.emulator[:1]], build.headers)
        sources = [path for path in KERNELS.glob("*.c") if not path.stem.startswith("isa_")]
        sources += [path for isa in build.isas for path in KERNELS.glob(f"isa_{isa.name}*.c")]
        compiler = (build.compiler, *FLAGS, *build.flags)

        def compiled(source):
            target = folder / f"{source.stem}.o"
            run(*compiler, f"-I{KERNELS}", "-c", source, "-o", target)
            return target

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compiled, [*sources, HERE / "replay.c"]))
        run(*compiler, *objects, "-rdynamic", "-ldl", "-lm", "-o", folder / "replay")
        return folder / "replay"

    return program


@pytest.mark.parametrize(
    ("name", "isa", "family"),
    [
        pytest.param(name, isa, family, id=f"{name}-{isa.name}-{family}")
        for name, build in BUILDS.items()
        for isa in build.isas
        for family in families_of(isa)
    ],
)
def test_build_gives_the_numpy_results(built, name, isa, family):
    results = replay([*BUILDS[name].emulator, built(name)], cases(family), isa)
    for case, outputs in zip(cases(family), results, strict=True):
        case.check(outputs)


@pytest.mark.parametrize(
    ("function", "instruction"),
    [
        ("run_lookup_8_to_8", r"tbx\s+v\d+\.16b"),
        ("run_product_int16", r"sqrdmulh\s+v\d+\.4s"),
        ("run_sum_int8", r"fmla\s+v\d+\.4s"),
        ("run_prelu_float32", r"fmul\s+v\d+\.4s"),
        ("run_prelu_float16", r"fcvtl\s+v\d+\.4s"),
        ("run_two_lines_int8", r"umull2\s+v\d+\.4s"),
        ("quickly_max_int8", r"smax\s+v\d+\.16b"),
        ("quickly_average_uint8", r"sqrdmulh\s+v\d+\.8h"),
        ("finish_l2_float32", r"fsqrt\s+v\d+\.4s"),
    ],
)
def test_aarch64_kernels_are_neon(built, function, instruction):
    program = built("aarch64")
    code = run("aarch64-linux-gnu-objdump", f"--disassemble={function}", program)
    assert re.search(instruction, code)


def test_clang_compiles_the_sets_that_this_machine_cannot_run():
    require(["clang", "aarch64-linux-gnu-gcc"])
    run("clang", *FLAGS, "-O0", "-c", "-o", os.devnull, KERNELS / "isa_avx512.c")
    for source in KERNELS.glob("*.c"):
        run("clang", *FLAGS, "-O0", "--target=aarch64-linux-gnu", "-c", "-o", os.devnull, source)


@pytest.mark.skipif(not IS_X86, reason="it emulates older x86 processors")
@pytest.mark.parametrize(
    "compiler",
    [("gcc",), (sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-linux-gnu.2.17", "-s")],
    ids=["gcc", "zig"],
)
def test_each_processor_gets_its_instruction_set(compiler, tmp_path):
    require(["qemu-x86_64"])
    main, program = tmp_path / "main.c", tmp_path / "widest"
    main.write_text(
        '#include <stdio.h>\n#include "processor.c"\n'
        'int main(void) { printf("%d", tfx_widest_vector_bytes()); }'
    )
    run(*compiler, f"-I{KERNELS}", main, "-o", program)
    assert int(run(program)) == NATIVE[0].vector_bytes
    widths = {
        "Nehalem": 16,
        "IvyBridge": 16,
        "Haswell": 32,
        "Haswell,-xsave": 16,
        "Haswell,-fma": 16,
    }
    assert {cpu: int(run("qemu-x86_64", "-cpu", cpu, program)) for cpu in widths} == widths
