"""Getting tensors to the device and back, or avoiding that."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from tflite_ext.core.tensor import Array


class Sized(Protocol):
    @property
    def size(self) -> int: ...


Buffer = TypeVar("Buffer", bound=Sized)


@dataclass
class Traffic:
    """How many bytes of tensors have crossed between host and device, and how."""

    uploaded: int = 0
    downloaded: int = 0
    mapped: int = 0


class Memory(ABC, Generic[Buffer]):
    """The device buffers of one interpreter. An API supplies allocating and copying.

    Constants and private outputs are resident: they have a buffer of their own, where readers
    find them by key. Every other tensor is copied through a buffer that all nodes share, unless
    the API can map it.
    """

    def __init__(self) -> None:
        self.traffic = Traffic()
        self._resident: dict[Hashable, Buffer] = {}
        self._shared: dict[str, Buffer] = {}

    @abstractmethod
    def allocate(self, size: int) -> Buffer: ...

    @abstractmethod
    def upload(self, buffer: Buffer, view: Array) -> None:
        """Finishes with the view before it returns, as does `download`."""

    @abstractmethod
    def download(self, buffer: Buffer, view: Array) -> None: ...

    def mapped(self, view: Array, *, is_output: bool) -> Buffer | None:
        """A buffer that is the view's own memory, where the device can use that."""
        return None

    def release(self, buffers: Iterable[Buffer]) -> None:
        """Make sure that the device has finished with those of these that are mapped."""
        return

    def table(self, values: Array) -> Buffer | None:
        """A copy that kernels only read. No API has an empty buffer."""
        if values.size == 0:
            return None
        buffer = self.allocate(values.nbytes)
        self.upload(buffer, np.ascontiguousarray(values))
        return buffer

    def hold_constant(self, key: Hashable, values: Array) -> None:
        if key not in self._resident and (buffer := self.table(values)) is not None:
            self._resident[key] = buffer
            self.traffic.uploaded += values.nbytes

    def forget(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._resident.pop(key, None)

    def shared(self, role: str, size: int) -> Buffer:
        """Nodes can take turns with one buffer, because the queue runs in order."""
        if role not in self._shared or self._shared[role].size < size:
            self._shared[role] = self.allocate(size)
        return self._shared[role]

    def readable(self, role: str, key: Hashable, view: Array) -> Buffer:
        """A buffer that holds this input."""
        if key in self._resident:
            return self._resident[key]
        if (buffer := self.mapped(view, is_output=False)) is None:
            buffer = self.shared(role, view.nbytes)
            self.upload(buffer, view)
            self.traffic.uploaded += view.nbytes
        return buffer

    def private(self, key: Hashable, size: int) -> Buffer:
        """A buffer for an output that stays on the device."""
        if key not in self._resident:
            self._resident[key] = self.allocate(size)
        return self._resident[key]

    def writable(self, key: Hashable, view: Array) -> Buffer:
        """A buffer for an output that `deliver` will bring to the host."""
        self.forget([key])
        return self.mapped(view, is_output=True) or self.shared("y", view.nbytes)

    def deliver(self, buffer: Buffer, view: Array) -> None:
        self.download(buffer, view)
        self.traffic.downloaded += view.nbytes
