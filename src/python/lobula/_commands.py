"""The commands as functions. Each returns what the command prints with --json."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _core
from ._errors import InputError
from ._inputs import Color, Picture, frame_of, path_of
from ._model import Model
from ._options import LoadOptions, StrPath, model_options, run_options
from ._tensors import Tensor, inputs_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _report(text: str) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(text)
    return report


def _open(model: Model | StrPath, options: LoadOptions, timing_only: bool = False) -> _core.Model:
    if not isinstance(model, Model):
        return _core.Model(model, model_options(options, timing_only))
    if options:
        raise TypeError(f"unexpected keyword argument {next(iter(options))!r} for a model that is already loaded")
    return model._native


def inspect(source: StrPath, **options: Unpack[LoadOptions]) -> dict[str, Any]:
    """Describes a model, and opens no device."""
    return _report(_core.inspect(source, model_options(options)))


def build(
    source: StrPath,
    output: StrPath,
    *,
    batch: int | Sequence[int] = 1,
    target: str | Sequence[str] = (),
    **options: Unpack[LoadOptions],
) -> dict[str, Any]:
    """Writes an engine file, compiled for these batch sizes, and also for GPU architectures such as "sm_87"."""
    batches = batch if isinstance(batch, Sequence) else [batch]
    targets = [target] if isinstance(target, str) else target
    return _report(_core.build(source, output, model_options(options), batches, targets))


def verify(
    source: StrPath,
    pictures: Picture | Sequence[Picture] = (),
    *,
    tensors: Mapping[str, Tensor] | None = None,
    color: Color = "rgb",
    conf: float | None = None,
    iou: float | None = None,
    tolerance: float | None = None,
    **options: Unpack[LoadOptions],
) -> dict[str, Any]:
    """Compares a device and precision with the reference: on pictures, on tensors, or else on random tensors."""
    listed: Any = pictures if isinstance(pictures, list | tuple) else [pictures]
    if listed and tensors:
        raise InputError("verify takes pictures or tensors, not both")
    frames = [frame_of(picture, color) for picture in listed]
    paths = [path_of(picture) or "" for picture in listed]
    arrays = {} if tensors is None else inputs_of(tensors)
    thresholds = run_options({"conf": conf, "iou": iou})
    return _report(_core.verify(source, model_options(options), frames, paths, arrays, thresholds, tolerance))


def eval(
    model: Model | StrPath,
    images: StrPath,
    *,
    coco: StrPath | None = None,
    yolo: StrPath | None = None,
    conf: float | None = None,
    iou: float | None = None,
    sigmas: Sequence[float] = (),
    save: StrPath | None = None,
    **options: Unpack[LoadOptions],
) -> dict[str, Any]:
    """Measures COCO mAP on a folder of pictures, whose labels are a COCO JSON file or a folder of YOLO text files."""
    thresholds = run_options({"conf": conf, "iou": iou})
    return _report(_open(model, options).eval(images, coco, yolo, thresholds, sigmas, save))


def bench(
    model: Model | StrPath,
    picture: Picture | None = None,
    *,
    color: Color = "rgb",
    batch: int = 1,
    scope: Literal["network", "pixels", "host"] = "network",
    seconds: float = 2,
    profile: bool = False,
    **options: Unpack[LoadOptions],
) -> dict[str, Any]:
    """Times a model. The scopes "pixels" and "host" run on the picture, or else on 1920x1080 of noise."""
    frame = None if picture is None else frame_of(picture, color)
    return _report(_open(model, options, timing_only=True).bench(batch, scope, seconds, profile, frame))
