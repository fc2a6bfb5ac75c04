"""Triton's load tool, where .ci/run has installed it."""

import csv
import os
import subprocess
from pathlib import Path

import pytest

from .harness import BUILD, PATIENCE, Server

FOLDER = BUILD / "perf_analyzer"


@pytest.mark.skipif(not FOLDER.exists(), reason="perf_analyzer is absent")
@pytest.mark.parametrize(
    "flags", ["-i http", "-i http --shared-memory=system", "-i grpc --shared-memory=system", "-i grpc --streaming"]
)
def test_it_measures_a_model(server: Server, tmp_path: Path, flags: str) -> None:
    port = server.grpc_port if "grpc" in flags else server.port
    command = [str(FOLDER / "bin/perf_analyzer"), "-m", "pair", "-b", "2", "-u", f"127.0.0.1:{port}", *flags.split()]
    # Any figures will do, however much they vary.
    command += ["--concurrency-range=4", "--measurement-mode=count_windows", "-s", "100000", "-f", f"{tmp_path}/csv"]
    env = {**os.environ, "LD_LIBRARY_PATH": str(FOLDER / "nvidia/cuda_runtime/lib")}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    (row,) = csv.DictReader((tmp_path / "csv").read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0
    assert "Execution count" in result.stdout and "Failed" not in result.stdout + result.stderr
