"""The keyword arguments that several functions share. They are named as on the command line."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from . import _core
from ._errors import InputError

StrPath = str | os.PathLike[str]
Size = int | tuple[int, int] | str


class LoadOptions(TypedDict, total=False):
    device: str
    precision: Literal["auto", "fp32", "fp16", "int8"]
    threads: int
    size: Size | None
    head: str | None
    pad: Literal["full", "minimal"] | None
    labels: StrPath | None
    weights: StrPath | None
    cfg: StrPath | None
    outputs: Sequence[str]
    tune: bool
    max_batch: int
    calibrate: StrPath | None
    max_loss: float | None
    trust_kernels: bool


class RunOptions(TypedDict, total=False):
    conf: float | None
    iou: float | None
    top: int
    tile: bool
    tile_size: Size | None
    tile_overlap: float | None


def _with_sides(options: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Spells a size as (width, height)."""
    size = options.get(name)
    if size is None or isinstance(size, tuple | list):
        return dict(options)
    try:
        sides = [int(side) for side in size.split("x")] if isinstance(size, str) else [operator.index(size)]
    except (TypeError, ValueError):
        raise InputError(f"{name} takes a side, (width, height) or 'WIDTHxHEIGHT', not {size!r}") from None
    return {**options, name: sides * 2 if len(sides) == 1 else sides}


def model_options(options: LoadOptions, timing_only: bool = False) -> _core.ModelOptions:
    return _core.ModelOptions(_with_sides(options, "size"), timing_only)


_DEFAULT_RUN_OPTIONS = _core.RunOptions({})


def run_options(options: RunOptions) -> _core.RunOptions:
    return _core.RunOptions(_with_sides(options, "tile_size")) if options else _DEFAULT_RUN_OPTIONS
