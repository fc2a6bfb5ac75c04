"""What a model found in one picture."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import InputError, ModelError
from ._inputs import Frame
from ._options import StrPath

if TYPE_CHECKING:
    import supervision


class Result:
    """N objects or classes, the best first. Positions are in pixels of the picture, from its top left corner.

    The model's task decides which members are None, whatever the picture shows.
    """

    def __init__(self, native: _core.Result, frame: Frame, path: str | None, description: Mapping[str, Any]) -> None:
        self._native = native
        self._frame = frame
        self._path = path
        self._task: str = description["task"]
        self._keypoints: int = description["head"]["keypoints"]

    @property
    def path(self) -> str | None:
        """The picture's file, if it came from one."""
        return self._path

    @property
    def width(self) -> int:
        return self._native.width

    @property
    def height(self) -> int:
        return self._native.height

    @property
    def truncated(self) -> bool:
        """More objects passed the thresholds than the model has room to report."""
        return self._native.truncated

    @cached_property
    def names(self) -> list[str]:
        """N: each one's label, or its class id where the model has no labels."""
        return self._native.names()

    @cached_property
    def scores(self) -> NDArray[np.float32]:
        """N. For a class map, each class's share of the picture."""
        return self._native.scores()

    @cached_property
    def class_ids(self) -> NDArray[np.int32]:
        """N."""
        return self._native.class_ids()

    @cached_property
    def boxes(self) -> NDArray[np.float32]:
        """N x 4: left, top, right and bottom. 0 x 4 for a task without objects."""
        return self._native.boxes().reshape(-1, 4)

    @cached_property
    def keypoints(self) -> NDArray[np.float32] | None:
        """N x K x 3: x, y and the score, which is 1 where the model gives none."""
        return self._native.keypoints().reshape(len(self), self._keypoints, 3) if self._keypoints else None

    @cached_property
    def masks(self) -> NDArray[np.bool_] | None:
        """N x height x width."""
        return self._native.masks() if self._task == "segment" else None

    @cached_property
    def xywhr(self) -> NDArray[np.float32] | None:
        """N x 5: an oriented box's centre, width, height, and clockwise angle in radians."""
        return self._native.xywhr().reshape(-1, 5) if self._task == "obb" else None

    @cached_property
    def class_map(self) -> NDArray[np.int32] | None:
        """Height x width: each pixel's class."""
        return self._native.class_map().reshape(self.height, self.width) if self._task == "semantic" else None

    @cached_property
    def matte(self) -> NDArray[np.float32] | None:
        """Height x width: each pixel's opacity, from 0 to 1."""
        return self._native.matte().reshape(self.height, self.width) if self._task == "matte" else None

    def plot(self, *, color: Literal["rgb", "bgr"] = "rgb") -> NDArray[np.uint8]:
        """A height x width x 3 copy of the picture with the result on it. An array is read now, not at the call."""
        if color not in ("rgb", "bgr"):
            raise InputError(f"color takes 'rgb' or 'bgr', not {color!r}")
        drawn = self._native.draw(self._frame)
        return np.ascontiguousarray(drawn[..., ::-1]) if color == "bgr" else drawn

    def save(self, path: StrPath) -> None:
        """Writes plot() as the JPEG, PNG or WebP file that the extension names, making missing folders."""
        _core.write_picture(path, Frame(self.plot()))

    def to_json(self) -> str:
        """The line that `lobula run --json` prints."""
        return self._native.json(self._path or "")

    def to_supervision(self) -> supervision.Detections:
        """The objects, for the package supervision, which must be installed."""
        if self._task in ("classify", "semantic", "matte"):
            raise ModelError(f"supervision.Detections holds objects, and the task {self._task} finds none")
        import supervision

        data: dict[str, Any] = {"class_name": np.array(self.names, dtype=str)}
        if self._task == "obb":
            data["xyxyxyxy"] = self._native.corners().reshape(-1, 4, 2)
        return supervision.Detections(
            xyxy=self.boxes, mask=self.masks, confidence=self.scores, class_id=self.class_ids, data=data
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        found = "".join(f", {count} {name}" for name, count in Counter(self.names).items())
        return f"<lobula.Result {self.width}x{self.height}{found}>"

    def _repr_jpeg_(self) -> bytes:
        """Notebooks show this."""
        return _core.encode_picture(Frame(self.plot()), ".jpg")
