"""Follows objects from frame to frame, as include/lobula/track.h does."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._errors import InputError
from ._result import Result


@dataclass(frozen=True, eq=False)
class Tracks:
    """The N tracks of one frame, in the order of their ids."""

    ids: NDArray[np.int64]
    """N, from 1."""
    boxes: NDArray[np.float32]
    """N x 4: left, top, right and bottom, smoothed."""
    scores: NDArray[np.float32]
    """N, of each one's last detection."""
    class_ids: NDArray[np.int32]
    """N, likewise."""
    detections: NDArray[np.int32]
    """N: each one's index among this frame's detections, or -1 where its box is only predicted."""
    velocities: NDArray[np.float32]
    """N x 2, in pixels a second."""
    first_seen: NDArray[np.float64]
    """N, in seconds."""
    last_seen: NDArray[np.float64]
    """N, in seconds."""

    def __len__(self) -> int:
        return len(self.ids)


def _numbers(name: str, values: ArrayLike, dtype: type[np.generic]) -> NDArray[Any]:
    try:
        return np.asarray(values, dtype=dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} takes an array of numbers in host memory: {error}") from None


def _one_each(name: str, values: ArrayLike, dtype: type[np.generic], count: int) -> NDArray[Any]:
    array = _numbers(name, values, dtype)
    if array.shape != (count,):
        raise InputError(f"{name} has the shape {array.shape}; give one for each of the {count} boxes")
    return array


class Tracker:
    """ByteTrack's method, for one camera.

    >>> tracker = lobula.Tracker()
    >>> tracks = tracker.update(model(frame, conf=0.1), time=seconds)

    A frame with no time comes 1 / fps after the one before it. docs/tracking.md explains the other options.
    """

    def __init__(
        self,
        *,
        fps: float = 30,
        high_score: float = 0.6,
        low_score: float = 0.1,
        min_iou: float = 0.3,
        confirm_hits: int = 2,
        coast_seconds: float = 0,
        lost_seconds: float = 1,
        separate_classes: bool = False,
    ) -> None:
        if not 0 < fps < math.inf:
            raise InputError(f"fps is {fps}; give a number above 0")
        self._native = _core.Tracker(
            high_score, low_score, min_iou, confirm_hits, coast_seconds, lost_seconds, separate_classes
        )
        self._step = 1 / fps
        self._next_time = 0.0

    def update(
        self,
        detections: Result | ArrayLike,
        scores: ArrayLike | None = None,
        class_ids: ArrayLike | None = None,
        *,
        time: float | None = None,
    ) -> Tracks:
        """Takes one frame's Result, or its N x 4 boxes as left, top, right and bottom, even if there are none."""
        if isinstance(detections, Result):
            if scores is not None or class_ids is not None:
                raise InputError("a Result has its own scores and classes; give a frame's time as time=SECONDS")
            if len(detections.boxes) != len(detections):
                raise InputError(
                    "this Result has classes but no boxes; track the results of a model that finds objects"
                )
            return self.update(detections.boxes, detections.scores, detections.class_ids, time=time)
        boxes = _numbers("boxes", detections, np.float32)
        if boxes.size == 0:
            boxes = boxes.reshape(0, 4)
        if boxes.ndim != 2 or boxes.shape[1] != 4:
            raise InputError(f"boxes has the shape {boxes.shape}; give N x 4, with scores and class_ids apart")
        count = len(boxes)
        now = self._next_time if time is None else time
        columns = self._native.update(
            boxes,
            _one_each("scores", np.ones(count) if scores is None else scores, np.float32, count),
            _one_each("class_ids", np.zeros(count) if class_ids is None else class_ids, np.int32, count),
            now,
        )
        self._next_time = now + self._step
        return Tracks(**columns)

    def predict(self, *, time: float | None = None) -> Tracks:
        """For a frame that the detector skips: the tracks of the last update, moved on."""
        now = self._next_time if time is None else time
        columns = self._native.predict(now)
        self._next_time = now + self._step
        return Tracks(**columns)

    @property
    def ended(self) -> list[int]:
        """The ids that the last update gave up for good."""
        return self._native.ended()

    def reset(self) -> None:
        """Makes it as new: it has no tracks, ids start from 1, and the next frame may have any time."""
        self._native.reset()
        self._next_time = 0.0
