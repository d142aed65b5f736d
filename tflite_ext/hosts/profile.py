"""The traits in which stock runtimes differ."""

from __future__ import annotations

import functools
import platform
from typing import Literal, NamedTuple, TypeAlias

from tflite_ext.hosts.fault import Fault, Faults, Release, by_builtin
from tflite_ext.hosts.site import Site

RuntimeName: TypeAlias = Literal["tflite-runtime", "litert", "tensorflow"]


class Profile(NamedTuple):
    """How a release of one runtime computes, and where it is wrong. Ops read it as `node.host`."""

    name: RuntimeName
    release: Release
    """The release of LiteRT whose kernels it has."""

    ratio_type: Literal["float32", "float64"]
    """The precision in which kernels divide one scale by another."""

    default_omits_8_bit_xnnpack: bool
    """Whether XNNPACK has 8-bit kernels that the default leaves off, and "fast" turns on."""

    has_block_scales: bool
    """Whether it knows blockwise quantisation. One that does not gives zeros, or crashes."""

    has_composites: bool
    """Whether it runs STABLEHLO_COMPOSITE."""

    uses_reference_kernels: bool = False
    """Whether the interpreter at hand is known to have that kernel set."""

    @property
    def is_on_arm(self) -> bool:
        return platform.machine().lower().startswith(("arm", "aarch"))

    @property
    def faults(self) -> Faults:
        """The rows of the table that this release has, for each builtin that has any."""
        return _faults_of(self.release, self.uses_reference_kernels, only_fatal=False)

    @property
    def fatal_faults(self) -> Faults:
        """Those from which no shapes can save a node."""
        return _faults_of(self.release, self.uses_reference_kernels, only_fatal=True)

    def faults_at(self, site: Site) -> list[Fault]:
        """Those that occur in a node at its present shapes."""
        return [fault for fault in self.faults.get(site.name, ()) if fault.occurs(site)]


@functools.cache
def _faults_of(release: Release, uses_reference_kernels: bool, *, only_fatal: bool) -> Faults:
    from tflite_ext.hosts.table import (
        TABLE,  # a file of ops imports this module, and needs no table
    )

    rows = (f for f in TABLE if f.since <= release < f.mended and (f.is_fatal or not only_fatal))
    return by_builtin(f for f in rows if uses_reference_kernels or not f.needs_reference_kernels)
