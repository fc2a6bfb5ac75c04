#!/usr/bin/env python3
"""Prints, as JSON, what a call from Python on a PyTorch tensor adds to the same call from C++.

The two take turns, so that both meet the same clocks and caches. The tensor is on the model's device.
"""

import argparse
import json
import statistics
import time

import lobula
import numpy as np
import PIL.Image
import torch
from lobula._inputs import frame_of
from lobula._options import run_options


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("picture")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--calls", type=int, default=5000)
    arguments = parser.parse_args()

    model = lobula.load(arguments.model, device=arguments.device, threads=arguments.threads)
    tensor = torch.from_numpy(np.array(PIL.Image.open(arguments.picture).convert("RGB"))).to(model.device)
    frames, options = [frame_of(tensor, "rgb")], run_options({"conf": 0.25})
    in_cpp, in_python = [], []
    for _ in range(arguments.calls + arguments.calls // 10):
        in_cpp.append(model._native.seconds_in_cpp(frames, options))
        start = time.perf_counter()
        model(tensor, conf=0.25)
        in_python.append(time.perf_counter() - start)

    cpp_us, python_us = (1e6 * statistics.median(times[-arguments.calls :]) for times in (in_cpp, in_python))
    figures = {"cpp_us": cpp_us, "python_us": python_us, "added_us": python_us - cpp_us}
    print(json.dumps({"device": model.device, **{name: round(value, 1) for name, value in figures.items()}}))


if __name__ == "__main__":
    main()
