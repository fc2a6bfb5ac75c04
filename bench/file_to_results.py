#!/usr/bin/env python3
"""Times picture files to detections on the CPU, under the Python packages of Lobula and of Ultralytics.

Both run the same ONNX file, an Ultralytics export, by turns and with their default threads. The run fails unless they
find the same objects. It needs: pip install . ultralytics onnx onnxruntime
"""

import argparse
import importlib.metadata
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

CONF = 0.25
IOU = 0.7
SCORE_TOLERANCE = 0.001
# In pixels of the network's input. Resizing rounds a picture's shorter side by up to half of one. Ultralytics 8.4 maps
# boxes back by the rounded side, and Lobula by the scale before rounding.
PIXEL_TOLERANCE = 0.5

Detections = NDArray[np.float64]  # N x 6: left, top, right, bottom, score and class.
Detector = Callable[[Path], Detections]
Opener = Callable[[Path], Detector]


@dataclass(frozen=True)
class Turn:
    detections: Detections
    median_ms: float


def open_lobula(file: Path) -> Detector:
    import lobula

    model = lobula.load(file, device="cpu")

    def detect(picture: Path) -> Detections:
        result = model(picture, conf=CONF, iou=IOU)
        return np.column_stack([result.boxes, result.scores, result.class_ids]).astype(np.float64)

    return detect


def open_ultralytics(file: Path) -> Detector:
    # Otherwise it reports each use to its makers, and installs packages.
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    import onnxruntime
    import ultralytics

    onnxruntime.disable_telemetry_events()
    model = ultralytics.YOLO(file, task="detect")

    def detect(picture: Path) -> Detections:
        (result,) = model(picture, conf=CONF, iou=IOU, device="cpu", verbose=False)
        return np.asarray(result.boxes.data, np.float64)

    return detect


def measure(opener: Opener, model: Path, pictures: list[Path], runs: int) -> list[Turn]:
    detect = opener(model)
    turns = []
    for picture in pictures:
        detections = detect(picture)  # This also warms up.
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            detect(picture)
            times.append(1000 * (time.perf_counter() - start))
        turns.append(Turn(detections, statistics.median(times)))
    return turns


def measure_apart(opener: Opener, model: Path, pictures: list[Path], runs: int) -> list[Turn]:
    """In a process of its own, neither contestant meets the other's spinning threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, opener, model, pictures, runs).result()


def reduction(model: Path, picture: Path) -> float:
    """How many of the picture's pixels one of the network's spans."""
    import lobula

    result = lobula.load(model, device="cpu")(picture)
    size = lobula.inspect(model)["size"]
    return float(max(result.width / size["width"], result.height / size["height"]))


def same_objects(ours: Detections, theirs: Detections, pixels: float) -> bool:
    """Objects of nearly equal scores may come in either order."""
    tolerances = [pixels] * 4 + [SCORE_TOLERANCE, 0]
    matches = (np.abs(ours[:, None] - theirs[None, :]) <= tolerances).all(axis=2)
    return bool((matches.sum(axis=0) == 1).all() and (matches.sum(axis=1) == 1).all())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each contestant (default 3)")
    parser.add_argument("--runs", type=int, default=10, help="of each picture in a turn (default 10)")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.runs) < 1:
        parser.error("--rounds and --runs must be at least 1")

    packages = ("lobula", "ultralytics", "onnxruntime")
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages), end="")
    print(f", on {len(os.sched_getaffinity(0))} cores\n", flush=True)
    work = (arguments.model, arguments.pictures, arguments.runs)
    rounds = [
        (measure_apart(open_lobula, *work), measure_apart(open_ultralytics, *work)) for _ in range(arguments.rounds)
    ]

    print("| Picture | Objects | Lobula, ms | Ultralytics, ms | Ratio |\n|---|---|---|---|---|")
    ratios, differing = [], []
    for i, picture in enumerate(arguments.pictures):
        ours, theirs = ([turns[side][i] for turns in rounds] for side in (0, 1))
        our_ms, their_ms = (statistics.median(turn.median_ms for turn in side) for side in (ours, theirs))
        ratios.append(their_ms / our_ms)
        print(f"| {picture.name} | {len(ours[0].detections)} | {our_ms:.1f} | {their_ms:.1f} | {ratios[-1]:.2f} |")
        pixels = PIXEL_TOLERANCE * reduction(arguments.model, picture)
        if not same_objects(ours[0].detections, theirs[0].detections, pixels):
            differing.append(f"{picture}\nLobula:\n{ours[0].detections}\nUltralytics:\n{theirs[0].detections}")
    print(f"\nThe geometric mean of the ratios is {statistics.geometric_mean(ratios):.2f}.")
    if differing:
        sys.exit("The objects differ in " + "\n\nand in ".join(differing))
    print(
        f"The objects are the same, within {PIXEL_TOLERANCE} of the network's pixel and {SCORE_TOLERANCE} of a score."
    )


if __name__ == "__main__":
    main()
