"""Runs the built command, and makes small inputs for it."""

import ctypes
import json
import os
import resource
import signal
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import PIL.Image

ROOT = Path(__file__).parents[2]
LOBULA = Path(os.environ.get("LOBULA_BUILD", ROOT / "build")) / "bin/lobula"
SEEDS = ROOT / "tests/fuzz/seeds"
RELEASES = ROOT / "tests/engine/releases"
# colour_detector() of tests/support/detectors.h, as an engine file.
DETECTOR = ROOT / "tests/engine/format1.lobula"

Outcome = subprocess.CompletedProcess[str]


def lobula(
    *arguments: object, limits: dict[int, int] | None = None, full_disk_kills: bool = False, **options: Any
) -> Outcome:
    """`limits` are setrlimit's. Past RLIMIT_FSIZE a write fails as on a full disk, or the process is killed there."""

    def restrict() -> None:
        drop_capability, override_permissions = 24, 1  # So that a read-only folder is that for root too.
        ctypes.CDLL(None).prctl(drop_capability, override_permissions)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if full_disk_kills else signal.SIG_IGN)
        for kind, value in ({resource.RLIMIT_CORE: 0} | (limits or {})).items():
            resource.setrlimit(kind, (value, value))

    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [str(word) for word in (LOBULA, *arguments)]
    return subprocess.run(command, preexec_fn=restrict, encoding="utf-8", errors="replace", check=False, **options)


def output(*arguments: object, **options: Any) -> str:
    outcome = lobula(*arguments, **options)
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout


def results(model: object, *arguments: object) -> Any:
    return json.loads(output("run", model, "photo.png", "--json", "--device=cpu", *arguments))["results"]


def network(text: str, **metadata: str) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> graph {text}')
    onnx.helper.set_model_props(model, metadata)
    return model


def save_photo(path: Path) -> None:
    """128x64, in which DETECTOR finds one red object at [12, 12, 36, 36]."""
    pixels = np.zeros((64, 128, 3), np.uint8)
    pixels[16:32, 16:32, 0] = 255
    PIL.Image.fromarray(pixels).save(path)
