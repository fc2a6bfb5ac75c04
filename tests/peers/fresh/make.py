"""Writes each case's folder: model.onnx, inputs and ONNX Runtime's answers as .npy files, and case.json."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

from . import by_hand, by_torchvision, by_ultralytics, with_plugin

CASES = by_hand.CASES | by_ultralytics.CASES | by_torchvision.CASES | with_plugin.CASES


def onnx_runtime(path: Path) -> Callable[..., Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return partial(onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run, None)


def make(name: str, folder: Path) -> None:
    torch.set_num_threads(1)
    folder.mkdir(parents=True, exist_ok=True)
    export = CASES[name](folder / "model.onnx")
    answer = export.answer or onnx_runtime(folder / "model.onnx")
    for number, feed in enumerate(export.feeds):
        for index, tensor in enumerate(feed.values()):
            np.save(folder / f"run{number}-input{index}.npy", tensor)
        for index, tensor in enumerate(answer(feed)):
            np.save(folder / f"run{number}-output{index}.npy", tensor)
    case = {
        "runs": len(export.feeds),
        "inputs": list(export.feeds[0]),
        "outputs": [output.name for output in onnx.load(folder / "model.onnx").graph.output],
        "ranked": export.ranked,
        "half": export.half,
        "through_trtexec": export.through_trtexec,
    }
    (folder / "case.json").write_text(json.dumps(case))  # Last, since it marks the folder as complete.
