"""The files of an exported project, and building its library."""

from __future__ import annotations

import os
import string
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from tflite_ext.backends.cpu.c_text import KERNELS
from tflite_ext.core.c_kernel import CKernel
from tflite_ext.core.errors import printable
from tflite_ext.exporting.model_file import with_exported_names
from tflite_ext.exporting.node_table import node_table
from tflite_ext.exporting.nodes import TARGETS, PlannedNode
from tflite_ext.exporting.plans import Plans
from tflite_ext.exporting.user_kernels import UserKernels
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import load_model
from tflite_ext.model.model import Model
from tflite_ext.system.compiling.compiler import KERNEL_FLAGS, Command, run_compiler
from tflite_ext.system.compiling.targets import Target, this_machine

MODEL, PLUGIN = "model.tflite", "tflite_ext_plugin"
LIBRARY = this_machine().library_file(PLUGIN)
FIXED_FILES = Path(__file__).with_name("template")
FLAGS = (
    *(KERNELS / "compile_flags.txt").read_text("utf-8").split(),
    *("-ffunction-sections", "-fdata-sections", "-DTFX_IN_PLUGIN"),
)
ELF_FLAGS = ("-Wl,--gc-sections", "-Wl,-z,nodelete", "-Wl,--no-undefined")
PE_FLAGS = ("-Wl,--gc-sections",)
MACH_O_FLAGS = ("-Wl,-dead_strip",)


class _Template(string.Template):
    delimiter = "@"


def project_files(
    model: Model, nodes: Sequence[PlannedNode], runtime: str, target: Target
) -> dict[str, bytes]:
    """Every file but the library, by its path in the project."""
    plans, user_kernels = Plans(), UserKernels()
    variants = {
        planned: [user_kernels.add(planned.c_name, planned.kernel, planned.node)] * len(TARGETS)
        if isinstance(planned.kernel, CKernel)
        else plans.add(planned.c_name, planned.kernel)
        for planned in nodes
    }
    files: dict[str, str | bytes] = {
        path.relative_to(FIXED_FILES).as_posix(): path.read_bytes()
        for path in FIXED_FILES.rglob("*")
        if path.suffix in (".c", ".h")
    }
    files |= {**plans.files(), **user_kernels.files()}
    files[MODEL] = exported = with_exported_names(model, nodes)
    files["plans/nodes.c"] = node_table(load_model(exported), variants)
    files["CMakeLists.txt"] = _cmake_lists(files)
    files["README.md"] = _readme(model, nodes, runtime, target)
    return {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}


def build_library(folder: Path, names: Iterable[str], compiler: Command, target: Target) -> bytes:
    """Compile the project in `folder`, whose files are `names`, as its CMake file would."""

    def compiled(source: str) -> str:
        own = KERNEL_FLAGS if source.startswith("user/") else ()
        run_compiler(compiler, [*FLAGS, *own, "-fPIC", "-c", source, "-o", f"{source}.o"], folder)
        return f"{source}.o"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compiled, _sources(names)))
    library = target.library_file(PLUGIN)
    flags = {
        "windows": PE_FLAGS,
        "macos": (*MACH_O_FLAGS, f"-Wl,-install_name,@rpath/{library}"),
    }.get(target.system, (*ELF_FLAGS, f"-Wl,-soname,{library}"))
    arguments = "-shared", "-s", *flags, *objects, "-o", library, "-lm", "-pthread"
    run_compiler(compiler, arguments, folder)
    return (folder / library).read_bytes()


def _sources(names: Iterable[str]) -> list[str]:
    """The files to compile, slowest first. One in kernels/ may be included by its plans."""
    paths = {path for path in map(PurePosixPath, names) if path.match("*/*.c")}
    included = {PurePosixPath("kernels", p.name) for p in paths if p.parts[0] == "plans"}
    compiled = (str(path) for path in paths - included if len(path.parts) == 2)
    return sorted(compiled, key=lambda name: (not name.startswith("plans/isa"), name))


def _filled(name: str, **values: str) -> str:
    return _Template((FIXED_FILES / f"{name}.in").read_text("utf-8")).substitute(values)


def _cmake_lists(files: Mapping[str, object]) -> str:
    sources = _sources(files)
    return _filled(
        "CMakeLists.txt",
        sources="".join(f"\n    {name}" for name in sources if not name.startswith("user/")),
        user_sources="".join(f"\n    {name}" for name in sources if name.startswith("user/")),
        flags=" ".join(FLAGS),
        user_flags=";".join(KERNEL_FLAGS),
        elf_flags=" ".join(ELF_FLAGS),
        pe_flags=" ".join(PE_FLAGS),
        mach_o_flags=" ".join(MACH_O_FLAGS),
    )


def _readme(model: Model, nodes: Sequence[PlannedNode], runtime: str, target: Target) -> str:
    """The model's names stand in indented blocks, where Markdown gives no character a meaning."""
    entry = Entry.of(model, next((signature.key for signature in model.root.signatures), None))
    ports = [
        f"    {role:6} {port.type_name}{list(port.shape)}  {printable(port.name)}"
        for role, own in (("input", entry.inputs), ("output", entry.outputs))
        for port in own
    ]
    counts = Counter(planned.stored.name for planned in nodes)
    held = "\n".join(f"    {count} {printable(name)}" for name, count in counts.items())
    files = [f"input_{n}.bin" for n in range(len(entry.inputs))]
    files += [f"output_{n}.bin" for n in range(len(entry.outputs))]
    return _filled(
        "README.md",
        runtime=runtime,
        library=target.library_file(PLUGIN),
        ports="\n".join(ports),
        nodes=f"It runs these nodes:\n\n{held}" if held else "It runs no node: stock has them all.",
        example_files=" ".join(files),
    )
