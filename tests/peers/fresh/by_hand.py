"""The endings that other frameworks put on a detector, whose outputs have as many rows as there are objects."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision

from .seeded import Export, Feed

CANDIDATES = 700
CLASSES = 5


def candidates(seed: int, batch: int) -> Feed:
    random = np.random.default_rng(seed)
    corners = random.random((batch, CANDIDATES, 2)) * 300
    boxes = np.concatenate([corners, corners + 20 + random.random(corners.shape) * 80], 2)
    scores = random.random((batch, CLASSES, CANDIDATES)) ** 8
    return {"boxes": boxes.astype(np.float32), "scores": scores.astype(np.float32)}


class Selection(torch.autograd.Function):  # type: ignore[misc]
    """ONNX's NonMaxSuppression. While tracing, any indices will do."""

    @staticmethod
    def forward(*_: Any) -> Any:
        return torch.zeros((7, 3), dtype=torch.int64)

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return graph.op("NonMaxSuppression", *inputs)


class Yolov7(torch.nn.Module):  # type: ignore[misc]
    """Rows of picture, box, class and score, as `--end2end --max-wh 640` gives them."""

    def forward(self, boxes: Any, scores: Any) -> Any:
        best, labels = scores.transpose(1, 2).max(2, keepdim=True)
        limits = torch.tensor([100]), torch.tensor([0.45]), torch.tensor([0.8])
        selected = Selection.apply(boxes + labels.float() * 640, best.transpose(1, 2), *limits)
        picture, row = selected[:, 0], selected[:, 2]
        fields = boxes[picture, row, :], labels[picture, row, :].float(), best[picture, row, :]
        return torch.cat([picture.unsqueeze(1).float(), *fields], 1)


class Torchvision(torch.nn.Module):  # type: ignore[misc]
    """Boolean masks and torchvision.ops.nms, with the older way to fill a table of fixed size."""

    def forward(self, boxes: Any, scores: Any) -> Any:
        best, labels = scores[0].max(0)
        passed = best > 0.7
        boxes, best, labels = boxes[0][passed], best[passed], labels[passed].float()
        kept = torchvision.ops.nms(boxes + (labels * (boxes.max() + 1))[:, None], best, 0.3)[:200]
        rows = torch.cat([boxes[kept], best[kept].view(-1, 1), labels[kept].view(-1, 1)], 1)
        table = torch.zeros(1, 200, 6)
        table[0, : kept.shape[0]] = rows
        return table, rows[:, 4].sum(), torch.nn.functional.pad(rows, (0, 0, 0, 200 - rows.shape[0]))


def export(module: Any, batch: int, path: Path) -> Export:
    inputs = [candidates(seed, batch) for seed in (1, 2)]
    example = tuple(map(torch.from_numpy, inputs[0].values()))
    torch.onnx.export(module(), example, path, input_names=["boxes", "scores"], opset_version=12, dynamo=False)
    return Export(inputs)


# The operators that Paddle2ONNX makes of PP-YOLOE's multiclass_nms3.
PADDLE = f"""
<ir_version: 8, opset_import: ["": 12]>
ending (float[1,{CANDIDATES},4] boxes, float[1,{CLASSES},{CANDIDATES}] scores) => (float[n,6] rows, int32[1] count)
<int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] flat = {{-1}}, int64[3] column = {{1,-1,1}},
 int64[1] stride = {{{CANDIDATES}}}, int64[1] each = {{1000}}, int64[1] most = {{100}},
 float[1] iou = {{0.6}}, float[1] least = {{0.8}}>
{{
  selected = NonMaxSuppression(boxes, scores, each, iou, least)
  labels = Gather<axis=1>(selected, one)
  numbers = Gather<axis=1>(selected, two)
  starts = Mul(labels, stride)
  places = Add(starts, numbers)
  flat_places = Reshape(places, flat)
  flat_scores = Reshape(scores, flat)
  own_scores = Gather<axis=0>(flat_scores, flat_places)
  shape = Shape(own_scores)
  size = Slice(shape, zero, one, zero)
  sizes = Concat<axis=0>(size, most)
  k = ReduceMin<axes=[0]>(sizes)
  best, order = TopK(own_scores, k)
  flat_labels = Squeeze(labels)
  flat_numbers = Squeeze(numbers)
  best_labels = Gather<axis=0>(flat_labels, order)
  best_numbers = Gather<axis=0>(flat_numbers, order)
  best_boxes = Gather<axis=1>(boxes, best_numbers)
  real_labels = Cast<to=1>(best_labels)
  label_column = Reshape(real_labels, column)
  score_column = Reshape(best, column)
  joined = Concat<axis=2>(label_column, score_column, best_boxes)
  rows = Squeeze<axes=[0]>(joined)
  rows_shape = Shape(rows)
  long_count = Slice(rows_shape, zero, one, zero)
  count = Cast<to=6>(long_count)
}}
"""


def paddle(path: Path) -> Export:
    onnx.save(onnx.parser.parse_model(PADDLE), path)
    return Export([candidates(seed, 1) for seed in (1, 2)])


CASES: dict[str, Callable[[Path], Export]] = {
    "yolov7-ending": partial(export, Yolov7, 2),
    "torchvision-nms": partial(export, Torchvision, 1),
    "paddle-ending": paddle,
}
