"""Every task and kind of export of the ultralytics package, built from its configs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ultralytics import RTDETR, YOLO

from .seeded import Export, feeds, pictures, seed_weights

SIZE = (160, 192)


def export(config: str, path: Path, size: tuple[int, int] = SIZE, classes: int = 0, **options: Any) -> Export:
    wrapper = (RTDETR if config.startswith("rtdetr") else YOLO)(f"{config}.yaml")
    if classes:
        settings = wrapper.model.args
        wrapper.model = type(wrapper.model)(f"{config}.yaml", nc=classes, verbose=False)
        wrapper.model.task, wrapper.model.args = wrapper.task, settings
    model = wrapper.model
    seed_weights(model, *size)
    inputs = feeds("images", *size, options.get("batch", 1))
    if options.get("nms"):  # A threshold that a fifth of the candidates pass.
        with torch.no_grad():
            rows = model(torch.from_numpy(inputs[0]["images"]))
        while isinstance(rows, tuple):
            rows = rows[0]
        options["conf"] = round(rows[:, 4 : 4 + len(model.names)].amax(1).quantile(0.8).item(), 3)
        options["iou"] = 0.45
    if options.get("dynamic"):
        # Another size and batch of the pictures that set the weights' scale, since others may saturate the scores.
        turned = np.concatenate([pictures(seed, *size) for seed in (1, 2)]).swapaxes(2, 3)
        inputs.append({"images": turned.copy()})

    model.pt_path = str(path.with_suffix(".pt"))  # The export is named after it.
    wrapper.export(format="onnx", imgsz=size, device="cpu", **options)
    ranked = "nms" in options or config.startswith("rtdetr")
    return Export(inputs, ["output0"] if ranked else [], half=options.get("quantize") == 16)


CASES: dict[str, Callable[[Path], Export]] = {
    "yolo11": partial(export, "yolo11n"),
    "yolo11-seg": partial(export, "yolo11n-seg"),
    "yolo11-pose": partial(export, "yolo11n-pose"),
    "yolo11-obb": partial(export, "yolo11n-obb"),
    "yolo11-cls": partial(export, "yolo11n-cls", size=(96, 96)),
    "yolo11-dynamic": partial(export, "yolo11n", dynamic=True),
    "yolo11-half": partial(export, "yolo11n", quantize=16),
    "yolov8-pose-dynamic-unsimplified": partial(export, "yolov8n-pose", dynamic=True, simplify=False, opset=12),
    "yolo11-nms": partial(export, "yolo11n", nms=True),
    "yolo11-seg-nms": partial(export, "yolo11n-seg", nms=True, simplify=False),
    "yolo11-pose-nms-dynamic": partial(export, "yolo11n-pose", nms=True, dynamic=True, batch=2),
    "yolo11-obb-nms": partial(export, "yolo11n-obb", nms=True),
    "yolov9": partial(export, "yolov9t"),
    "yolo12": partial(export, "yolo12n"),
    # nms=False asks for the head that needs none.
    "yolov10": partial(export, "yolov10n", nms=False),
    "yolo26": partial(export, "yolo26n", nms=False),
    "yolo26-seg-dynamic": partial(export, "yolo26n-seg", nms=False, dynamic=True),
    "yolo26-pose": partial(export, "yolo26n-pose", nms=False),
    "yolo26-obb": partial(export, "yolo26n-obb", nms=False),
    "yolo26-semantic": partial(export, "yolo26n-sem"),
    "yolo26-depth": partial(export, "yolo26n-depth"),
    "rtdetr": partial(export, "rtdetr-l"),
}
