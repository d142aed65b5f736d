"""Time the CPU backend against the stock runtimes, and print the results as Markdown."""

from __future__ import annotations

import argparse
import os
import platform
import re
from pathlib import Path

import builtin_nodes
import deployed
import growth
import loading
import overheads
import plot
import products
import single_ops
import streams
import whole_models
from cases import MAIN_CASES, OTHER_CASES
from timing import runtimes

from tflite_ext.backends.cpu import instruction_set

SECTIONS = (
    "deployed",
    "products",
    "models",
    "loading",
    "builtins",
    "ops",
    "other-ops",
    "growth",
    "overheads",
    "streams",
)


def describe_machine() -> str:
    details = Path("/proc/cpuinfo")
    named = details.exists() and re.search(r"model name\s*: (.*)", details.read_text())
    hosts = ", ".join(f"{runtime.name} {runtime.version}" for runtime in runtimes())
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, "
        f"{instruction_set()} kernels; Python {platform.python_version()}, {hosts}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default all")
    parser.add_argument(
        "--only", default="", help="only the ops and models with this in their name"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="for whole models")
    parser.add_argument("--plot", type=Path, help="draw the ops section into this image file")
    arguments = parser.parse_args()
    sections = arguments.sections or SECTIONS
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()!r}; the sections are {', '.join(SECTIONS)}")

    print(describe_machine())
    if "deployed" in sections:
        deployed.report(arguments.only, arguments.threads)
    if "products" in sections:
        products.report(arguments.only)
    if "models" in sections:
        whole_models.report(arguments.only, arguments.threads)
    if "loading" in sections:
        loading.report()
    if "streams" in sections:
        streams.report()
    if "builtins" in sections:
        builtin_nodes.report(arguments.only)
    if "ops" in sections:
        results = single_ops.report("Single ops", MAIN_CASES, arguments.only)
        if arguments.plot:
            plot.save(results, arguments.plot)
    if "other-ops" in sections:
        single_ops.report("Other types, shapes and layouts", OTHER_CASES, arguments.only)
    if "growth" in sections:
        growth.report()
    if "overheads" in sections:
        overheads.report()


if __name__ == "__main__":
    main()
