#!/usr/bin/env python3
"""Checks what INT8 costs yolo11n and yolov8n-pose on the zoo's COCO pictures.

One run on so few pictures is noisy, so each model is built from five fixed calibration sets, and the mean counts.
Each set is the zoo's ten other photos, less two. None of them is scored.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MOST_MAP_LOST = 0.015
LEAST_INT8_SHARE = 0.9
SETS = 5
LABELS = {"yolo11n": "instances.json", "yolov8n-pose": "person_keypoints.json"}
PHOTOS = [
    "COCO_val2014_000000000241.jpg",
    "COCO_val2014_000000000536.jpg",
    "aerial.jpg",
    "bus.jpg",
    "dog.jpg",
    "horses.jpg",
    "masks1.jpg",
    "masks2.jpg",
    "person.jpg",
    "zidane.jpg",
]


@dataclass
class Build:
    accuracy: float
    int8_share: float
    loss: float
    kept: list[str]


@dataclass
class Bench:
    lobula: Path
    zoo: Path
    device: str
    threads: int
    build_options: list[str]

    def call(self, *words: str | Path) -> Any:
        command = [self.lobula, *words, "--device", self.device, "--threads", str(self.threads), "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        return json.loads(done.stdout)

    def source(self, name: str) -> Path:
        return self.zoo / "onnx" / f"{name}.onnx"

    def score(self, name: str, model: Path, precision: str) -> float:
        coco = self.zoo / "coco"
        figures = self.call(
            "eval", model, "--coco", coco / LABELS[name], "--images", coco / "images", "--precision", precision
        )
        return float(figures["mAP50_95"])

    def build_and_score(self, name: str, number: int) -> Build:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for index, photo in enumerate(PHOTOS):
                if index % SETS != number:
                    (folder / photo).symlink_to((self.zoo / "images" / photo).resolve())
            engine = folder / "int8.lobula"
            options = ["--precision", "int8", "--calibrate", scratch, *self.build_options]
            report = self.call("build", self.source(name), "-o", engine, *options)["precisions"]
            return Build(self.score(name, engine, "int8"), report["int8_share"], report["loss"], report["kept"])


def passes(name: str, exact: float, builds: list[Build]) -> bool:
    for number, build in enumerate(builds):
        print(
            f"{name} set {number}: mAP50-95 {build.accuracy:.4f}, {build.int8_share:.1%} of multiply-adds in INT8, "
            f"loss {build.loss:.4f}, {len(build.kept)} layers kept"
        )
    lost = exact - statistics.mean(build.accuracy for build in builds)
    share = min(build.int8_share for build in builds)
    good = lost <= MOST_MAP_LOST and share >= LEAST_INT8_SHARE
    print(
        f"{name}: FP32 has {exact:.4f}; INT8 loses {lost:.4f} with at least {share:.1%}: {'ok' if good else 'FAILED'}"
    )
    return good


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lobula", type=Path, default=os.environ.get("LOBULA", "build/bin/lobula"))
    parser.add_argument("--zoo", type=Path, default=os.environ.get("LOBULA_ZOO", "../shared/zoo"))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--models", nargs="+", choices=LABELS, default=list(LABELS))
    parser.add_argument("--jobs", type=int, default=1, help="builds to run at once (default 1)")
    parser.add_argument("--threads", type=int, default=0, help="for each job (default: all cores)")
    parser.add_argument("--max-loss", help="for `lobula build` (default: its own)")
    arguments = parser.parse_args()
    build_options = ["--max-loss", arguments.max_loss] if arguments.max_loss else []
    bench = Bench(arguments.lobula, arguments.zoo, arguments.device, arguments.threads, build_options)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        builds = {name: [pool.submit(bench.build_and_score, name, n) for n in range(SETS)] for name in arguments.models}
        exact = {name: pool.submit(bench.score, name, bench.source(name), "fp32") for name in arguments.models}
        verdicts = [passes(name, exact[name].result(), [one.result() for one in builds[name]]) for name in builds]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
