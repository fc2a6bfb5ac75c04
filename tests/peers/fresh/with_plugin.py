"""YOLO11-pose as TensorRT-YOLO exports it. ONNX Runtime lacks the plugin, so it runs the network without the node."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import torchvision
from numpy.typing import NDArray

from . import by_ultralytics
from .seeded import Export, Feed

SIZE = (736, 960)  # 14,490 candidates.
CLASSES = 3
POINTS = 17
SLOTS = 100
IOU = 0.45


def ending(conf: float) -> str:
    return f"""
    <ir_version: 8, opset_import: ["": 17, "TRT": 1]>
    ending (float[1,{4 + CLASSES + 3 * POINTS},14490] rows)
    => (int32[1,1] num_dets, float[1,{SLOTS},4] det_boxes, float[1,{SLOTS}] det_scores, int32[1,{SLOTS}] det_classes,
        float[1,{SLOTS},{POINTS},3] det_kpts)
    <int64[3] widths = {{4,{CLASSES},{3 * POINTS}}}, int64[1] last = {{2}}, int64[4] points = {{1,{SLOTS},{POINTS},3}}>
    {{
      candidates = Transpose<perm=[0,2,1]>(rows)
      boxes, scores, keypoints = Split<axis=2>(candidates, widths)
      num_dets, det_boxes, det_scores, det_classes, numbers = TRT.EfficientIdxNMS_TRT<
        background_class=-1, box_coding=1, class_agnostic=1, iou_threshold={IOU}, max_output_boxes={SLOTS},
        plugin_version="1", score_activation=0, score_threshold={conf}>(boxes, scores)
      long_numbers = Cast<to=7>(numbers)
      tuples = Unsqueeze(long_numbers, last)
      kept = GatherND<batch_dims=1>(keypoints, tuples)
      det_kpts = Reshape(kept, points)
    }}
    """


def candidates(session: Any, feed: Feed) -> Any:
    return torch.from_numpy(session.run(None, feed)[0][0].T)


def answer(session: Any, conf: float, feed: Feed) -> list[NDArray[Any]]:
    boxes, scores, keypoints = candidates(session, feed).split([4, CLASSES, 3 * POINTS], 1)
    corners = torchvision.ops.box_convert(boxes, "cxcywh", "xyxy")
    best, labels = scores.max(1)
    passed = torch.nonzero(best >= conf)[:, 0]
    kept = passed[torchvision.ops.nms(corners[passed], best[passed], IOU)][:SLOTS]
    tables = [torch.cat([x[kept], x.new_zeros(SLOTS - len(kept), *x.shape[1:])]) for x in (corners, best, labels.int())]
    tables.append(keypoints[torch.cat([kept, kept.new_zeros(SLOTS - len(kept))])].view(SLOTS, POINTS, 3))
    return [np.array([[len(kept)]], np.int32), *(table[None].numpy() for table in tables)]


def export(path: Path) -> Export:
    plain = path.with_name("without-node.onnx")
    feeds = by_ultralytics.export("yolo11n-pose", plain, SIZE, CLASSES, opset=17).feeds
    session = onnxruntime.InferenceSession(plain, providers=["CPUExecutionProvider"])
    conf = round(candidates(session, feeds[0])[:, 4 : 4 + CLASSES].amax(1).quantile(0.99).item(), 3)

    network, tail = onnx.load(plain), onnx.parser.parse_model(ending(conf))
    tail.ir_version = network.ir_version
    del network.metadata_props[:]
    onnx.save(onnx.compose.merge_models(network, tail, [("output0", "rows")]), path)
    return Export(feeds, ["det_boxes", "det_kpts"], answer=partial(answer, session, conf), through_trtexec=True)


CASES: dict[str, Callable[[Path], Export]] = {"yolo11-pose-plugin": export}
