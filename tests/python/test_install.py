"""`cmake --install`, and a program that is built against it outside the checkout."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_model(path: Path, graph: str) -> Path:
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13, "example" : 1]> test {graph}'), path)
    return path


def check_own_operator(program: Path, command: Path, folder: Path) -> None:
    model = write_model(folder / "snake.onnx", "(float[3] x) => (float[3] y) { y = example.Snake<alpha = 0.5>(x) }")
    x = np.array([-1, 0.5, 2], np.float32)
    np.save(folder / "x.npy", x)
    name, *values = run(program, model, folder / "x.npy").split()
    assert name == "y"
    np.testing.assert_allclose(np.array(values, float), x + np.sin(x / 2) ** 2 * 2, rtol=1e-4)
    refused = subprocess.run([command, "inspect", model], check=False, capture_output=True, text=True)
    assert "example.Snake" in refused.stderr


def check_own_head(program: Path, photo: Path, folder: Path) -> None:
    """Each cell of 8x8 scores its mean colour, and has a box of 8x8."""
    graph = """(float[1, 3, 32, 64] x) => (float[1, 3, 4, 8] heat, float[1, 2, 4, 8] size) {
        heat = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(x)
        shape = Constant<value = int64[4] {1, 2, 4, 8}>()
        size = ConstantOfShape<value = float[1] {8}>(shape)
    }"""
    assert run(program, write_model(folder / "centres.onnx", graph), photo) == "0 16 16 32 32\n2 80 32 96 48\n"


def test_the_examples_build_against_a_moved_installation(tmp_path: Path, detector: Path, photo: Path) -> None:
    run("cmake", "--install", os.environ["LOBULA_BUILD"], "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    build = tmp_path / "build"
    run("cmake", "-GNinja", "-S", prefix / "share/doc/lobula/examples", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)

    assert run(build / "detect", detector, photo, tmp_path / "drawn.png").split()[::2] == ["red", "blue"]
    assert (tmp_path / "drawn.png").read_bytes().startswith(b"\x89PNG")
    assert "2 objects" in run(prefix / "bin/lobula", "run", detector, photo)
    check_own_operator(build / "own_operator", prefix / "bin/lobula", tmp_path)
    check_own_head(build / "own_head", photo, tmp_path)

    # The program catches what the library throws.
    failed = subprocess.run([build / "detect", "none.onnx", photo, "x.png"], check=False, capture_output=True)
    assert failed.returncode == 1
    assert b"none.onnx" in failed.stderr

    symbols = run("nm", "--dynamic", "--defined-only", "--format=posix", next(prefix.rglob("liblobula.so")))
    assert [line for line in symbols.splitlines() if "6lobula" not in line[:12]] == []
