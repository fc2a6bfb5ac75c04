"""Turns what callers pass into the arrays that the extension takes."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import InputError
from ._tensors import Borrowed, Tensor, borrow

if TYPE_CHECKING:
    import PIL.Image

Color = Literal["rgb", "bgr", "nv12", "nv12-bt709"]
Picture: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | Tensor | PIL.Image.Image"

_COLORS = ("rgb", "bgr", "nv12", "nv12-bt709")
_CHANNELS = (1, 3, 4)


class Frame(NamedTuple):
    """Bytes with two axes, or three of which one holds the channels."""

    pixels: Borrowed
    color: Color = "rgb"
    channel_axis: int = 2


def path_of(picture: Picture) -> str | None:
    return os.fspath(picture) if isinstance(picture, str | os.PathLike) else None


def frame_of(picture: Picture, color: Color) -> Frame:
    if color not in _COLORS:
        raise InputError(f"color takes 'rgb' or 'bgr', or 'nv12' or 'nv12-bt709' for video, not {color!r}")
    if (array := borrow(picture)) is not None:
        return _frame_of_array(array, color)
    if isinstance(picture, str | os.PathLike):
        return Frame(_core.read_picture(picture))
    if isinstance(picture, bytes | bytearray | memoryview):
        return Frame(_core.decode_picture(bytes(picture)))
    # Whoever has a PIL image has imported PIL.
    if (pil := sys.modules.get("PIL.Image")) and isinstance(picture, pil.Image):
        return _frame_of_image(picture)
    raise InputError(
        "a picture is a path, the bytes of a JPEG, PNG or WebP file, a PIL image, a NumPy array, a DLPack tensor or a "
        f"CUDA array, not {type(picture).__name__}"
    )


def _frame_of_image(image: PIL.Image.Image) -> Frame:
    if image.mode.startswith(("I", "F")):
        raise InputError(f"a PIL image of mode {image.mode} has more than 8 bits a channel; scale it to mode L")
    return _frame_of_array(np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB")), "rgb")


def _frame_of_array(array: Borrowed, color: Color) -> Frame:
    shape = array.shape
    channel_axis = 0 if len(shape) == 3 and shape[2] not in _CHANNELS else 2
    fits = len(shape) == 2 or (len(shape) == 3 and shape[channel_axis] in _CHANNELS)
    if array.dtype != "uint8" or not fits or 0 in shape:
        raise InputError(
            "an array of pixels is uint8, and height x width, with 1, 3 or 4 channels after or before those, "
            f"not {array.dtype} of shape {shape}; a batch is a list, and model.run() takes the network's tensors"
        )
    if color.startswith("nv12") and (len(shape) != 2 or shape[0] % 3 or shape[1] % 2):
        raise InputError(f"an NV12 frame has even sides, and the shape (height * 3 / 2, width), not {shape}")
    if isinstance(array, np.ndarray):
        return _packed(array if channel_axis == 2 else array.transpose(1, 2, 0), color)
    return Frame(array, color, channel_axis)


def _packed(array: NDArray[Any], color: Color) -> Frame:
    """Copies the pixels only if they lie in no way that the library reads."""
    if array.ndim == 3 and array.shape[2] != 3:
        array = array[..., 0] if array.shape[2] == 1 else array[..., :3]
    if array.ndim == 3 and array.strides[2] == -1:  # The usual frame[..., ::-1].
        array, color = array[..., ::-1], "rgb" if color == "bgr" else "bgr"
    strides = array.strides
    packed = strides[1:] in ((1,), (3, 1)) and strides[0] >= array.shape[1] * strides[1]
    return Frame(array if packed else np.ascontiguousarray(array), color)
