#!/usr/bin/env python3
"""Checks a DETR from Hugging Face against the transformers package: the bare network, then the detections in a photo.

Both download the model. Needs torch, transformers, timm and OpenCV.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from transformers import DetrForObjectDetection, DetrImageProcessor

CONF = 0.5
# Of a logit, a box as a share of the picture, a score, and a corner in pixels.
TOLERANCES = {"logits": 0.01, "pred_boxes": 0.001, "scores": 0.01, "corners": 1}


def lobula(options: argparse.Namespace, *arguments: str | Path) -> list[Any]:
    flags = ["--device", options.device, "--precision", "fp32", "--threads", str(options.threads), "--json"]
    command = [options.lobula, "run", f"hf:{options.repository}", *arguments, *flags]
    return [json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()]


def compare(options: argparse.Namespace, folder: Path) -> dict[str, float]:
    photo = cv2.imread(str(options.photo))
    if photo is None:
        sys.exit(f"{options.photo} is not a picture")
    width, height = map(int, options.size.split("x"))
    processor = DetrImageProcessor.from_pretrained(options.repository, do_resize=False)
    pixels = processor(cv2.resize(photo, (width, height))[..., ::-1].copy(), return_tensors="pt")["pixel_values"]
    with torch.no_grad():
        theirs = DetrForObjectDetection.from_pretrained(options.repository).eval()(pixels)

    np.save(folder / "pixels.npy", pixels.contiguous().numpy())
    lobula(options, f"--tensor=pixel_values={folder}/pixels.npy", "--out", folder)
    errors = {name: np.abs(np.load(folder / f"{name}.npy") - theirs[name].numpy()) for name in ("logits", "pred_boxes")}

    expected = processor.post_process_object_detection(theirs, CONF, [photo.shape[:2]])[0]
    order = expected["scores"].argsort(descending=True)
    found = lobula(options, options.photo, "--size", options.size, "--conf", str(CONF))[0]["results"]
    print("found:", ", ".join(f"{result['name']} {result['score']:.3f}" for result in found))
    if not found or [result["class_id"] for result in found] != expected["labels"][order].tolist():
        sys.exit(f"the classes should be {expected['labels'][order].tolist()}, and at least one")
    corners = expected["boxes"][order].numpy().clip(0, [photo.shape[1], photo.shape[0]] * 2)
    errors["scores"] = np.abs([result["score"] for result in found] - expected["scores"][order].numpy())
    errors["corners"] = np.abs([result["box"] for result in found] - corners)
    return {name: float(error.max()) for name, error in errors.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--repository", default="facebook/detr-resnet-50")
    parser.add_argument("--size", default="640x480")
    parser.add_argument("--lobula", default="build/bin/lobula")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as folder:
        errors = compare(options, Path(folder))
    for name, error in errors.items():
        print(f"{'ok  ' if error <= TOLERANCES[name] else 'FAIL'}  {name}: off by {error:.1e}")
    return 0 if all(error <= TOLERANCES[name] for name, error in errors.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
