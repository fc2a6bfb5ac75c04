"""Turns what callers pass into the arrays that the extension takes."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import InputError

if TYPE_CHECKING:
    import PIL.Image

Color = Literal["rgb", "bgr"]
Picture: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | NDArray[Any] | PIL.Image.Image"


class Frame(NamedTuple):
    """Rows of packed pixels: H x W of grey, or H x W x 3."""

    pixels: NDArray[np.uint8]
    bgr: bool = False


def is_bgr(color: Color) -> bool:
    if color not in ("rgb", "bgr"):
        raise InputError(f"color takes 'rgb' or 'bgr', not {color!r}")
    return color == "bgr"


def path_of(picture: Picture) -> str | None:
    return os.fspath(picture) if isinstance(picture, str | os.PathLike) else None


def frame_of(picture: Picture, color: Color) -> Frame:
    bgr = is_bgr(color)
    if isinstance(picture, np.ndarray):
        return _frame_of_array(picture, bgr)
    if isinstance(picture, str | os.PathLike):
        return Frame(_core.read_picture(picture))
    if isinstance(picture, bytes | bytearray | memoryview):
        return Frame(_core.decode_picture(bytes(picture)))
    # Whoever has a PIL image has imported PIL.
    if (pil := sys.modules.get("PIL.Image")) and isinstance(picture, pil.Image):
        return _frame_of_image(picture)
    raise InputError(
        "a picture is a path, the bytes of a JPEG, PNG or WebP file, a PIL image or a NumPy array, "
        f"not {type(picture).__name__}"
    )


def _frame_of_image(image: PIL.Image.Image) -> Frame:
    if image.mode.startswith(("I", "F")):
        raise InputError(f"a PIL image of mode {image.mode} has more than 8 bits a channel; scale it to mode L")
    return _frame_of_array(np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB")), False)


def _frame_of_array(array: NDArray[Any], bgr: bool) -> Frame:
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or channels not in (1, 3, 4) or array.size == 0:
        raise InputError(
            "an array of pixels is uint8, and height x width or height x width x 1, 3 or 4 channels, "
            f"not {array.dtype} of shape {array.shape}; a batch is a list, and model.run() takes the network's tensors"
        )
    if array.ndim == 3:
        array = array[..., 0] if channels == 1 else array[..., :3]
    if array.ndim == 3 and array.strides[2] == -1:  # The usual frame[..., ::-1] needs no copy.
        array, bgr = array[..., ::-1], not bgr
    packed = (1,) if array.ndim == 2 else (3, 1)
    if array.strides[1:] != packed or array.strides[0] < array.shape[1] * packed[0]:
        array = np.ascontiguousarray(array)
    return Frame(array, bgr)


def arrays_of(tensors: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    if not isinstance(tensors, Mapping):
        raise InputError(f"the network's inputs are a dict from names to NumPy arrays, not {type(tensors).__name__}")
    for name, array in tensors.items():
        if not isinstance(name, str) or not isinstance(array, np.ndarray | np.generic):
            raise InputError(f"an input is a name with a NumPy array, not {name!r} with {type(array).__name__}")
    return {name: np.asarray(array) for name, array in tensors.items()}
