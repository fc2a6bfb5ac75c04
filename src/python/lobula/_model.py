"""A loaded model."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from numpy.typing import NDArray

from . import _core
from ._inputs import Color, Picture, frame_of, path_of
from ._options import LoadOptions, RunOptions, StrPath, model_options, run_options
from ._result import Result
from ._tensors import Tensor, inputs_of, outputs_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

AnyPicture = TypeVar("AnyPicture", bound=Picture)


class Model:
    """A model on one device, from load(). Any number of threads may call it at once."""

    def __init__(self, native: _core.Model) -> None:
        self._native = native
        self._description: dict[str, Any] = json.loads(native.description())
        self._device, self._precision = native.device()

    @property
    def device(self) -> str:
        """Where it runs: "cpu", "cuda:N" or "reference"."""
        return self._device

    @property
    def precision(self) -> str:
        """One of "fp32", "fp16" and "int8"."""
        return self._precision

    @property
    def task(self) -> str | None:
        """One of detect, segment, pose, obb, classify, semantic and matte, or None if unknown."""
        task: str | None = self._description["task"]
        return task

    @property
    def labels(self) -> list[str]:
        """The classes' names, by class id. Empty if the model names none."""
        return list(self._description["labels"])

    @property
    def description(self) -> dict[str, Any]:
        """What `lobula inspect --json` prints."""
        description: dict[str, Any] = json.loads(self._native.description())
        return description

    @overload
    def __call__(self, picture: Picture, /, *, color: Color = "rgb", **options: Unpack[RunOptions]) -> Result: ...

    @overload
    def __call__(
        self,
        pictures: list[AnyPicture] | tuple[Picture, ...],
        /,
        *,
        color: Color = "rgb",
        **options: Unpack[RunOptions],
    ) -> list[Result]: ...

    def __call__(self, given: Any, /, *, color: Color = "rgb", **options: Unpack[RunOptions]) -> Result | list[Result]:
        """Runs a picture, or a list of them as a batch. `color` says what the bytes of arrays and tensors are."""
        settings = run_options(options)
        if not isinstance(given, list | tuple):
            frame = frame_of(given, color)
            return Result(self._native.run((frame,), settings)[0], frame, path_of(given), self._description)
        frames = [frame_of(picture, color) for picture in given]
        return [
            Result(native, frame, path_of(picture), self._description)
            for native, frame, picture in zip(self._native.run(frames, settings), frames, given, strict=True)
        ]

    @overload
    def run(self, inputs: Mapping[str, Tensor], /) -> dict[str, NDArray[Any]]: ...

    @overload
    def run(self, inputs: Mapping[str, Tensor], /, *, out: Mapping[str, Tensor]) -> dict[str, Any]: ...

    def run(self, inputs: Mapping[str, Tensor], /, *, out: Mapping[str, Tensor] | None = None) -> dict[str, Any]:
        """Runs the bare network. The outputs, in the model's order, are new arrays or the filled tensors of `out`."""
        if out is None:
            return self._native.run_network(inputs_of(inputs), {})
        return {**self._native.run_network(inputs_of(inputs), outputs_of(out)), **out}

    def prepare(self, batch: int = 1, *, picture_size: tuple[int, int] | None = None) -> None:
        """Compiles for a batch of pictures now, not at the first call. Smaller batches then use it too."""
        self._native.prepare(batch, picture_size)

    def __repr__(self) -> str:
        return f"<lobula.Model {self._description['model']} on {self.device}, {self.precision}>"


def load(source: StrPath, **options: Unpack[LoadOptions]) -> Model:
    """Opens a model's file, an engine file, a YAML description, or "hf:OWNER/REPO[/FILE]"."""
    return Model(_core.Model(source, model_options(options)))
