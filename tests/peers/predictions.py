#!/usr/bin/env python3
"""Checks `lobula run`, with no --head, against the ultralytics package's own predictions from the same ONNX files.

The folder is one that `exports.py make` wrote. Dynamic exports run with both full and minimal padding.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ["YOLO_OFFLINE"] = "true"  # Read when the package is imported.

import cv2
import numpy as np
from numpy.typing import NDArray
from ultralytics import RTDETR, YOLO

from fresh.seeded import pictures

Array = NDArray[Any]

WIDTH, HEIGHT = 810, 1080
DYNAMIC_SIZE = 640
BEST = 20  # Seeded weights give many near ties further down.
CONF = 0.01
STRAYS = 0.05  # The package suppresses boxes shifted by their class, whose rounding can tip an IoU over the threshold.
PIXELS = 1.0
SCORE = 0.01
LEAST_SHARE = 0.95  # Of a class map's pixels that agree, and of the masks' IoU.


def lobula(*arguments: object) -> Any:
    command = [str(argument) for argument in (*arguments, "--json")]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout)


def decode_rle(rle: dict[str, Any]) -> Array:
    runs: list[int] = []
    run = shift = 0
    for letter in rle["counts"]:
        bits = ord(letter) - ord("0")
        run |= (bits & 31) << shift
        shift += 5
        if not bits & 32:
            runs.append(run - (1 << shift if bits & 16 else 0) + (runs[-2] if len(runs) > 2 else 0))
            run = shift = 0
    pixels: Array = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rle["size"], order="F")
    return pixels


def clipped(points: Array) -> Array:
    return np.asarray(np.clip(np.reshape(points, (-1, 2)), 0, [WIDTH, HEIGHT]))


def distance(ours: dict[str, Any], theirs: Any) -> float:
    """The most pixels by which a corner or a keypoint differs."""
    if theirs.obb is not None:
        x, y, width, height, angle = ours["xywhr"]
        corners = cv2.boxPoints(((x, y), (width, height), np.degrees(angle)))
        return float(np.abs(corners[:, None] - theirs.obb.xyxyxyxy[0].numpy()).max(2).min(1).max())
    errors = clipped(ours["box"]) - clipped(theirs.boxes.xyxy.numpy())
    if theirs.keypoints is not None:
        points = clipped(np.array(ours["keypoints"])[:, :2]) - clipped(theirs.keypoints.xy.numpy())
        errors = np.vstack([errors, points])
    return float(np.abs(errors).max())


def compare_objects(ours: list[dict[str, Any]], theirs: Any) -> tuple[bool, str]:
    boxes = theirs.boxes if theirs.obb is None else theirs.obb
    if len(boxes) == 0 and ours and all(one.get("mask_area") == 0 for one in ours[:BEST]):
        return True, "nothing to compare: the masks are empty for both, and the package drops such objects"
    worst, matched, shared, either = 0.0, 0, 0, 0
    for i in range(len(boxes)):
        alike = [one for one in ours if one["class_id"] == boxes.cls[i] and abs(one["score"] - boxes.conf[i]) < SCORE]
        distances = [distance(one, theirs[i]) for one in alike]
        if not alike or min(distances) > PIXELS:
            continue
        worst, matched = max(worst, min(distances)), matched + 1
        if theirs.masks is not None:
            a, b = decode_rle(alike[np.argmin(distances)]["mask_rle"]), theirs.masks.data[i].numpy() > 0
            shared, either = shared + (a & b).sum(), either + (a | b).sum()
    masks = f", masks' IoU {shared / either:.3f}" if either else ""
    passed = matched > 0 and len(boxes) - matched <= STRAYS * len(boxes) and shared >= LEAST_SHARE * either
    return passed, f"{matched} of the best {len(boxes)} objects within {worst:.2f} px{masks}"


def compare(ours: list[dict[str, Any]], theirs: Any) -> tuple[bool, str]:
    if getattr(theirs, "semantic_mask", None) is None:
        return compare_objects(ours, theirs)
    classes = theirs.semantic_mask.data.numpy()
    share = sum((decode_rle(one["mask_rle"]) & (classes == one["class_id"])).mean() for one in ours)
    return len(ours) > 1 and share >= LEAST_SHARE, f"{share:.1%} of the pixels agree, in {len(ours)} classes"


def check(model: Path, picture: Path, arguments: argparse.Namespace) -> bool:
    description = lobula(arguments.lobula, "inspect", model)
    # The package's classifiers antialias their pictures, which seeded weights do not forgive.
    if description["metadata"].get("author") != "Ultralytics" or description["task"] in ("classify", "depth"):
        return True
    if description["head"] is None:
        print(f"FAIL {model.parent.name}: {description['why_no_head']}")
        return False
    head = description["head"]["name"]
    peer = RTDETR(str(model)) if head.startswith("rtdetr") else YOLO(str(model), task=description["task"])
    dynamic = description["inputs"][0]["shape"][2] < 0
    size = {"width": DYNAMIC_SIZE, "height": DYNAMIC_SIZE} if dynamic else description["size"]
    passed = True
    for pad in ("full", "minimal") if dynamic else ("full",):
        shape = [size["height"], size["width"]]
        theirs = peer.predict(
            picture, imgsz=shape, rect=pad == "minimal", conf=CONF, max_det=BEST, retina_masks=True, verbose=False
        )[0]
        options = [
            "--size",
            f"{size['width']}x{size['height']}",
            "--pad",
            pad,
            "--conf",
            CONF,
            "--device",
            arguments.device,
        ]
        good, text = compare(lobula(arguments.lobula, "run", model, picture, *options)["results"], theirs)
        print(f"{'ok  ' if good else 'FAIL'} {model.parent.name} ({head}, {pad} padding): {text}", flush=True)
        passed &= good
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="the cases to take, such as 'yolo26*'")
    parser.add_argument("--lobula", default="build/bin/lobula")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        picture = Path(scratch) / "patches.png"
        patches = (255 * pictures(1, HEIGHT // 5, WIDTH // 5)[0]).astype(np.uint8).transpose(1, 2, 0)
        cv2.imwrite(str(picture), cv2.resize(patches, (WIDTH, HEIGHT)))
        outcomes = [
            check(model, picture, arguments) for model in sorted(arguments.folder.glob(f"{arguments.only}/model.onnx"))
        ]
    return 0 if outcomes and all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
