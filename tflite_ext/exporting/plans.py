"""Each node's kernel parameters as constant data, for every instruction set.

A kernel's struct is known only where its source is included, so a plan goes into the file that
compiles its kernel: one for each instruction set, and one for each scalar source.
"""

from __future__ import annotations

from collections import defaultdict
from pathlib import PurePosixPath

from tflite_ext.backends.cpu import c_text
from tflite_ext.backends.cpu.params import CACHE_LINE, Params, Scratch
from tflite_ext.backends.cpu.recipe import Recipe, round_up
from tflite_ext.core.tensor import Array
from tflite_ext.exporting.c_source import source_file, wrapped

PROCESSORS = {"neon": "__aarch64__"}
PRELUDE = """\
#include "../plugin/plan.h"
#include "tables.h"

/* The kernels are static here, so the compiler drops those that no plan names. */
#undef TFX_EXPORT
#define TFX_EXPORT static __attribute__((unused))"""


class Plans:
    """Collects recipes, and gives the files of plans/ and kernels/ that hold them."""

    def __init__(self) -> None:
        self._tables: dict[tuple[str, bytes], tuple[str, Array]] = {}
        self._definitions: dict[str, list[str]] = defaultdict(list)
        self._sources: set[str] = set()

    def add(self, name: str, recipes: dict[str, Recipe]) -> list[str]:
        """The name of the `Variant` for each target. Targets with equal recipes share one."""
        sharing: dict[tuple[str, str], list[str]] = defaultdict(list)
        for target, recipe in recipes.items():
            self._sources.add(recipe.source)
            sharing[_includes(recipe), self._variant(recipe, "@")].append(target)
        variants: dict[str, str] = {}
        for (source, text), targets in sharing.items():
            variant = f"tfx_{name}" + (f"_{targets[0]}" if len(sharing) > 1 else "")
            variants |= dict.fromkeys(targets, variant)
            definition = text.replace("@", variant)
            processors = {PROCESSORS.get(target, "__x86_64__") for target in targets}
            if len(processors) == 1:
                definition = f"#ifdef {processors.pop()}\n{definition}\n#endif"
            self._definitions[source].append(definition)
        return [variants[target] for target in recipes]

    def files(self) -> dict[str, str]:
        headers = sorted(source for source in self._sources if source.startswith("vector/"))
        needed = set(c_text.needed_files("tflite.h", "threads.c", "processor.c", *self._sources))
        # Following these would bring in every kernel, through the all.h that is replaced below.
        needed |= {*self._definitions, *(["vector/for_isa.h"] if headers else [])}
        files = {f"kernels/{name}": (c_text.KERNELS / name).read_text("utf-8") for name in needed}
        if headers:
            lines = (f'#include "{PurePosixPath(header).name}"' for header in headers)
            purpose = "The vector kernels that this model needs."
            files["kernels/vector/all.h"] = source_file(purpose, "\n".join(lines))
        for source, definitions in self._definitions.items():
            prelude = f'{PRELUDE}\n#include "../kernels/{source}"'
            purpose = f"The plans whose kernels {source} compiles."
            files[f"plans/{source}"] = source_file(purpose, prelude, *definitions)
        return files | self._table_files()

    def _variant(self, recipe: Recipe, name: str) -> str:
        fields, parts = [f".kernel = {recipe.symbol}"], []
        fields += [".packs_weights = true"] * recipe.packs_weights
        if params := recipe.params:
            struct = type(params).__name__
            initializer = c_text.initializer(params, self._address_of)
            parts.append(f"static const {struct} {name}_params = {initializer};")
            fields.append(f".params = &{name}_params")
            statements, scratch_bytes = _binding(params)
            if statements:
                parts.append(
                    f"static void {name}_bind(void *params, char *scratch, int threads) {{\n"
                    f"  (void)scratch, (void)threads;\n  {struct} *p = params;\n{statements}}}"
                )
                fields += [
                    *(f".params_bytes = sizeof({struct})", f".scratch_bytes = {scratch_bytes}"),
                    *(f".most_threads = {recipe.threads}", f".bind = {name}_bind"),
                ]
        listed = "".join(f"    {field},\n" for field in fields)
        return "\n".join([*parts, f"const Variant {name} = {{\n{listed}}};"])

    def _address_of(self, value: Array | Scratch) -> str:
        if isinstance(value, Scratch):
            return "NULL"
        new = f"tfx_table_{len(self._tables)}", value
        return self._tables.setdefault((value.dtype.name, value.tobytes()), new)[0]

    def _table_files(self) -> dict[str, str]:
        tables = self._tables.values()
        declared = (f"extern const {c_text.element_type(t)} {name}[];" for name, t in tables)
        defined = (c_text.table_definition(*table).removeprefix("static ") for table in tables)
        purpose = "The tables that the plans point to."
        includes = "#include <math.h>\n#include <stdint.h>"
        return {
            "plans/tables.h": source_file(purpose, "#pragma once", includes, "\n".join(declared)),
            "plans/tables.c": source_file(purpose, '#include "tables.h"', *map(wrapped, defined)),
        }


def _includes(recipe: Recipe) -> str:
    """The .c file of kernels/ that compiles the recipe's function."""
    if recipe.source.startswith("vector/"):
        return f"isa_{recipe.symbol.rpartition('_')[2]}.c"
    return recipe.source


def _binding(params: Params) -> tuple[str, int]:
    """Statements that set the fields that differ between interpreters, and the scratch's size."""
    statements, used = "", 0
    for designator, value in params.values():
        field = f"p->{designator[1:]}"
        if isinstance(value, Scratch):
            statements += f"  {field} = (void *)(scratch + {used});\n"
            used += round_up(value.bytes, CACHE_LINE)
        elif designator.endswith(".threads") and value != 1:
            statements += f"  {field} = tfx_at_most({value}, threads);\n"
    return statements, used
