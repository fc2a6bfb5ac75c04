"""Writes each case's folder: model.onnx, inputs and ONNX Runtime's answers as .npy files, and case.json."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from . import by_hand, by_torchvision, by_ultralytics

CASES = by_hand.CASES | by_ultralytics.CASES | by_torchvision.CASES


def make(name: str, folder: Path) -> None:
    torch.set_num_threads(1)
    folder.mkdir(parents=True, exist_ok=True)
    export = CASES[name](folder / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    for number, feed in enumerate(export.feeds):
        for index, tensor in enumerate(feed.values()):
            np.save(folder / f"run{number}-input{index}.npy", tensor)
        for index, tensor in enumerate(session.run(None, feed)):
            np.save(folder / f"run{number}-output{index}.npy", tensor)
    case = {
        "runs": len(export.feeds),
        "inputs": list(export.feeds[0]),
        "outputs": [output.name for output in session.get_outputs()],
        "ranked": export.ranked,
        "half": export.half,
    }
    (folder / "case.json").write_text(json.dumps(case))  # Last, since it marks the folder as complete.
