"""Borrows other libraries' tensors, through DLPack or the CUDA Array Interface."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import InputError

_CUDA_DEVICES = (2, 13)  # DLPack's numbers for device memory and managed memory.
_LEGACY_DEFAULT_STREAM = 1


class DLPackTensor(Protocol):
    def __dlpack_device__(self) -> tuple[Any, int]: ...


class CudaArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> Mapping[str, Any]: ...


Tensor: TypeAlias = "NDArray[Any] | DLPackTensor | CudaArray"
Borrowed: TypeAlias = "NDArray[Any] | _core.GpuArray"


def borrow(tensor: Any) -> Borrowed | None:
    """The same elements, with no copy. None for anything but a tensor."""
    if isinstance(tensor, np.ndarray | np.generic):
        return np.asarray(tensor)
    try:
        table = getattr(type(tensor), "__dlpack_c_exchange_api__", None)
        if table is not None and (borrowed := _core.from_exchange(tensor, table)) is not None:
            return borrowed
        # DLPack comes first, since PyTorch's CUDA Array Interface does not name its stream.
        if hasattr(tensor, "__dlpack_device__"):
            return _from_dlpack(tensor)
        interface = getattr(tensor, "__cuda_array_interface__", None)
    except (BufferError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]  # PyTorch appends its C++ stack.
        raise InputError(f"the {type(tensor).__name__} cannot be shared: {cause}") from error
    return None if interface is None else _from_interface(interface, tensor)


def _from_dlpack(tensor: Any) -> Borrowed:
    # The producer makes this stream wait for its work, and Lobula then waits for the stream.
    ordering = {"stream": _LEGACY_DEFAULT_STREAM} if tensor.__dlpack_device__()[0] in _CUDA_DEVICES else {}
    try:
        capsule = tensor.__dlpack__(max_version=(1, 0), **ordering)
    except TypeError:  # A producer from before DLPack 1.
        capsule = tensor.__dlpack__(**ordering)
    return _core.from_capsule(capsule)


def _from_interface(interface: Mapping[str, Any], owner: object) -> _core.GpuArray:
    dtype = np.dtype(interface["typestr"])
    if interface.get("mask") is not None or not dtype.isnative:
        raise InputError("a CUDA array can have no mask, and its bytes must be in this machine's order")
    address, read_only = interface["data"]
    name = "uint8" if dtype.char == "B" else dtype.name  # NumPy takes microseconds to name a type.
    stream = interface.get("stream") or 0
    return _core.GpuArray(address, name, interface["shape"], interface.get("strides"), stream, not read_only, owner)


def _borrow_all(tensors: Mapping[str, Tensor], role: str) -> dict[str, Borrowed]:
    kinds = "a NumPy array, a DLPack tensor or a CUDA array"
    if not isinstance(tensors, Mapping):
        raise InputError(f"the network's {role}s are a dict from each name to {kinds}, not {type(tensors).__name__}")
    arrays = {}
    for name, tensor in tensors.items():
        if not isinstance(name, str) or (array := borrow(tensor)) is None:
            raise InputError(f"an {role} is a name with {kinds}, not {name!r} with {type(tensor).__name__}")
        arrays[name] = array
    return arrays


def inputs_of(tensors: Mapping[str, Tensor]) -> dict[str, Borrowed]:
    """Those in host memory are copied if they are not dense and in the machine's byte order."""
    return {
        name: np.require(array, array.dtype.newbyteorder("="), ["C", "A"]) if isinstance(array, np.ndarray) else array
        for name, array in _borrow_all(tensors, "input").items()
    }


def outputs_of(tensors: Mapping[str, Tensor]) -> dict[str, Borrowed]:
    arrays = _borrow_all(tensors, "output")
    for name, array in arrays.items():
        if isinstance(array, np.ndarray) and not array.dtype.isnative:
            raise InputError(f"the bytes of output {name!r} must be in this machine's order")
    return arrays
