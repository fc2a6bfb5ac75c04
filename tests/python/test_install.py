"""`cmake --install`, and a program that is built against it outside the checkout."""

import os
import subprocess
from pathlib import Path


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_an_example_builds_against_a_moved_installation(tmp_path: Path, detector: Path, photo: Path) -> None:
    run("cmake", "--install", os.environ["LOBULA_BUILD"], "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    build = tmp_path / "build"
    run("cmake", "-GNinja", "-S", prefix / "share/doc/lobula/examples", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)

    assert run(build / "detect", detector, photo, tmp_path / "drawn.png").split()[::2] == ["red", "blue"]
    assert (tmp_path / "drawn.png").read_bytes().startswith(b"\x89PNG")
    assert "2 objects" in run(prefix / "bin/lobula", "run", detector, photo)

    # The program catches what the library throws.
    failed = subprocess.run([build / "detect", "none.onnx", photo, "x.png"], check=False, capture_output=True)
    assert failed.returncode == 1
    assert b"none.onnx" in failed.stderr

    symbols = run("nm", "--dynamic", "--defined-only", "--format=posix", next(prefix.rglob("liblobula.so")))
    assert [line for line in symbols.splitlines() if "6lobula" not in line[:12]] == []
