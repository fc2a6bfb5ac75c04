#!/usr/bin/env python3
"""Checks fresh exports by ultralytics and torchvision against ONNX Runtime.

`make` writes seeded models, their inputs and ONNX Runtime's answers to a folder, and skips those that are there. It
downloads nothing. `check` runs them through `lobula run --tensor`, and needs only NumPy, so it can be on another machine.
"""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TOLERANCE = 1e-3
HALF_TOLERANCE = 0.1
# Of ranked rows, the share that may differ because a near tie at a threshold or at the last place fell the other way.
STRAY_ROWS = 0.01
HALF_STRAY_ROWS = 0.15


class MismatchError(Exception):
    pass


def errors(actual: Array, expected: Array) -> Array:
    """Relative to each value, and near zero to the tensor's own scale."""
    expected = expected.astype(np.float64)
    scale = min(1.0, float(np.sqrt(np.mean(expected**2))))
    result: Array = np.nan_to_num(np.abs(actual - expected) / (np.abs(expected) + scale), nan=np.inf)
    return result


def difference(actual: Array, expected: Array, ranked: bool, strays: float) -> float:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return np.inf
    if ranked:  # Each row that is not padding, against the nearest one of the other side.
        nearest = []
        shape = (*expected.shape[:2], -1)
        for ours, theirs in zip(actual.reshape(shape), expected.reshape(shape), strict=True):
            pairs = errors(ours[:, None], theirs[None]).max(2)
            nearest += [*pairs.min(0)[theirs.any(1)], *pairs.min(1)[ours.any(1)]]
        return float(np.quantile(nearest, 1 - strays, method="higher"))
    if expected.dtype.kind != "f":  # Counts, and classes that a near tie may change.
        return float(np.quantile(actual != expected, 1 - strays, method="higher"))
    return float(errors(actual, expected).max())


def lobula(options: argparse.Namespace, *arguments: str | Path) -> str:
    done = subprocess.run([options.lobula, *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise MismatchError(done.stderr.strip())
    return done.stdout


def device_flags(options: argparse.Namespace) -> list[str]:
    return ["--device", options.device, "--precision", options.precision, "--threads", str(options.threads)]


def build_engine(options: argparse.Namespace, model: Path, engine: Path) -> Path:
    """By the command line of TensorRT-YOLO's manual, with a plugin library that need not exist."""
    plugins = ["--staticPlugins=x.so", "--setPluginsToSerialize=x.so"]
    lobula(options, "trtexec", f"--onnx={model}", f"--saveEngine={engine}", "--fp16", *plugins)
    return engine


def run_tensors(options: argparse.Namespace, model: Path, folder: Path, names: list[str], run: int) -> list[Array]:
    tensors = [f"--tensor={name}={folder}/run{run}-input{index}.npy" for index, name in enumerate(names)]
    with tempfile.TemporaryDirectory() as out:
        lines = lobula(options, "run", model, *tensors, *device_flags(options), "--json", "--out", out)
        return [np.load(json.loads(line)["path"]) for line in lines.splitlines()]


def check_tensors(options: argparse.Namespace, folder: Path, scratch: Path) -> str:
    case = json.loads((folder / "case.json").read_text())
    half = case["half"] or options.precision == "fp16"
    tolerance, strays = (HALF_TOLERANCE, HALF_STRAY_ROWS) if half else (TOLERANCE, STRAY_ROWS)
    ranked = [name in case["ranked"] for name in case["outputs"]]
    answers = [[np.load(folder / f"run{run}-output{i}.npy") for i in range(len(ranked))] for run in range(case["runs"])]

    if not all(np.isfinite(tensor).all() and tensor.any() for answer in answers for tensor in answer):
        raise MismatchError("the case proves nothing: an output is empty, all zeros or not finite")
    spread = max(difference(*both, STRAY_ROWS) for both in zip(answers[0], answers[1], ranked, strict=True))
    if spread < 100 * TOLERANCE:
        raise MismatchError(f"the case proves nothing: two inputs differ by only {spread:.2g}")

    model = folder / "model.onnx"
    if case.get("through_trtexec"):
        model = build_engine(options, model, scratch / "model.engine")
    worst = 0.0
    for run, answer in enumerate(answers):
        outputs = run_tensors(options, model, folder, case["inputs"], run)
        for name, actual, expected, by_rank in zip(case["outputs"], outputs, answer, ranked, strict=True):
            worst = max(worst, difference(actual, expected, by_rank, strays))
            if worst > tolerance:
                raise MismatchError(f"run {run}, {name} {actual.shape} for {expected.shape}: off by {worst:.2g}")
    return f"off by {worst:.1e}, where two inputs differ by {spread:.2g}"


def check(options: argparse.Namespace) -> int:
    folders = [path.parent for path in sorted(options.folder.glob("*/case.json"))]
    folders = [folder for folder in folders if fnmatch.fnmatch(folder.name, options.only)]
    if not folders:
        sys.exit(f"{options.folder} has no case like '{options.only}'; run `make` first")
    failures = 0
    for folder in folders:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                print(f"ok    {folder.name}: {check_tensors(options, folder, Path(scratch))}", flush=True)
        except MismatchError as error:
            print(f"FAIL  {folder.name}: {error}", flush=True)
            failures += 1
    print(f"{len(folders) - failures} of {len(folders)} match")
    return 1 if failures else 0


def make(options: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory() as settings:
        # Ultralytics reads these as it is imported.
        os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=settings)
        from fresh import make as maker

        for name in fnmatch.filter(maker.CASES, options.only):
            if not (options.folder / name / "case.json").exists():
                maker.make(name, options.folder / name)
                print(f"made  {name}", flush=True)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["make", "check"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="the cases to take, such as 'yolo26*'")
    parser.add_argument("--lobula", default="build/bin/lobula")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32", choices=["fp32", "fp16"])
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    return make(options) if options.step == "make" else check(options)


if __name__ == "__main__":
    sys.exit(main())
