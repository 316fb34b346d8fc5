"""Finds the memory of one local array: NumPy's, or any other by DLPack or the CUDA array interface."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import read_dlpack

DTYPES = [np.dtype(letter) for letter in "fdFD"]
# DLPack's devices: the CPU and pinned memory; CUDA and its managed memory.
_HOSTS, _GPUS = (1, 3), (2, 13)
# Both protocols call CUDA's default stream 1. For cogemm it is 0.
_DEFAULT_STREAM = 1


@dataclass
class Block:
    """A two-dimensional array. Its strides count bytes."""

    address: int
    shape: tuple[int, int]
    strides: tuple[int, int]
    dtype: np.dtype[Any]
    read_only: bool
    # Present for GPU memory.
    stream: int | None
    # What keeps the memory alive.
    keeper: object

    def leading_dimension(self, row_major: bool) -> int | None:
        """The elements from one row, or column, to the next; None if the array is not stored that way."""
        outer, inner = (0, 1) if row_major else (1, 0)
        size, length = self.dtype.itemsize, self.shape[inner]
        if not self.dtype.isnative or self.address % self.dtype.alignment or length > 1 and self.strides[inner] != size:
            return None
        stride = self.strides[outer] if self.shape[outer] > 1 else length * size
        return stride // size if stride % size == 0 and stride >= length * size else None

    def on_host(self) -> NDArray[Any]:
        """A NumPy array on the same host memory."""
        data = self.address, self.read_only
        interface = {
            "data": data,
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "version": 3,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, block=self))


def describe(name: str, array: Any) -> Block:
    """Raises TypeError or ValueError for anything but a two-dimensional array of one of the four types."""
    stream, keeper, in_elements = None, array, False
    if isinstance(array, np.ndarray):
        if getattr(array, "mask", None) is not None:
            raise TypeError(f"{name} is a masked array; fill it first")
        interface = array.__array_interface__
    elif hasattr(array, "__dlpack__"):
        stream, keeper = _export(name, array)
        interface, in_elements = read_dlpack(keeper), True
    elif hasattr(array, "__cuda_array_interface__"):
        interface = array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise TypeError(f"{name} is a masked array; fill it first")
        stream = 0 if interface.get("stream") in (None, _DEFAULT_STREAM) else interface["stream"]
    else:
        raise TypeError(
            f"{name} is of type {type(array).__name__}; it must be a NumPy array, or have DLPack or the CUDA array "
            "interface"
        )
    dtype, shape, strides = _dtype(name, interface["typestr"]), tuple(interface["shape"]), interface.get("strides")
    if len(shape) != 2:
        hint = f"; for one column, pass {name}[:, None]" if len(shape) == 1 else ""
        raise ValueError(f"{name} has the shape {shape}, but must have two dimensions{hint}")
    unit = dtype.itemsize if in_elements or strides is None else 1
    down, across = strides or (shape[1], 1)
    address, read_only = interface["data"]
    return Block(address, (shape[0], shape[1]), (down * unit, across * unit), dtype, read_only, stream, keeper)


def _dtype(name: str, typestr: str) -> np.dtype[Any]:
    try:
        dtype = np.dtype(typestr)
        if dtype.char in "fdFD":
            return dtype
        typestr = dtype.name
    except TypeError:
        pass
    raise TypeError(f"{name} has the dtype {typestr}; convert it to float32, float64, complex64 or complex128")


def _export(name: str, array: Any) -> tuple[int | None, object]:
    """The stream and the capsule of a DLPack array, whose library makes the default stream wait for its own."""
    device = int(array.__dlpack_device__()[0])
    if device not in _HOSTS + _GPUS:
        raise TypeError(f"{name} lies on a device of DLPack's type {device}; only host and CUDA memory can be used")
    stream, arguments = (0, {"stream": _DEFAULT_STREAM}) if device in _GPUS else (None, {})
    try:
        try:
            return stream, array.__dlpack__(max_version=(1, 0), **arguments)
        except TypeError:
            # This is how the protocol finds a library from before its version 1.
            return stream, array.__dlpack__(**arguments)
    except (BufferError, RuntimeError) as error:
        raise ValueError(f"{name} cannot be exported: {error}") from error


def empty_like(model: Any, on_gpu: bool, shape: tuple[int, int], dtype: np.dtype[Any]) -> Any:
    """A C-ordered array: PyTorch's for a tensor, the model's library's on a GPU, and otherwise NumPy's."""
    if hasattr(model, "new_empty"):
        return model.new_empty(shape)
    if not on_gpu:
        return np.empty(shape, dtype)
    if hasattr(model, "__array_function__"):
        return np.empty_like(model, shape=shape, order="C")
    raise TypeError(f"cogemm cannot make a result of type {type(model).__name__}; pass an array for it")
