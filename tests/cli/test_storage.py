"""A full disk, a kill, or a cache that cannot be written leaves nothing broken."""

import json
import os
import resource
import signal
import stat
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from .harness import DETECTOR, Outcome, lobula, network, output, results

ON_CPU = [DETECTOR, "--device=cpu"]
# Each command, and a file that it writes.
WRITERS: dict[str, list[object]] = {
    "out/a.lobula": ["build", *ON_CPU, "-o", "out/a.lobula"],
    "out/photo.png": ["run", *ON_CPU, "photo.png", "--out=out"],
    "out/output0.npy": ["run", *ON_CPU, "--tensor", "images=input.npy", "--out=out"],
    "out/trace.json": ["bench", *ON_CPU, "--seconds=0.01", "--trace=out/trace.json"],
    "out/results.json": ["eval", *ON_CPU, "--images=pictures", "--yolo=.", "--save=out/results.json"],
    "out/tracks.txt": ["track", "detections.txt", "-o", "out/tracks.txt"],
}


@pytest.fixture(autouse=True)
def inputs(folder: None) -> None:
    np.save("input.npy", np.zeros((1, 3, 32, 64), np.float32))
    Path("detections.txt").write_text("".join(f"{frame},-1,10,10,20,20,0.9\n" for frame in range(1, 9)))
    Path("photo.txt").write_text("0 0.1875 0.375 0.1875 0.375\n")
    Path("pictures").mkdir()
    os.link("photo.png", "pictures/photo.png")


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_is_named_and_leaves_the_older_file(name: str) -> None:
    output(*WRITERS[name])
    older = Path(name).read_bytes()
    outcome = lobula(*WRITERS[name], limits={resource.RLIMIT_FSIZE: len(older) // 2})
    assert outcome.returncode == 1
    assert f"{name}: cannot be written" in outcome.stderr and "free space" in outcome.stderr
    assert Path(name).read_bytes() == older
    assert os.listdir("out") == [Path(name).name]


@pytest.mark.parametrize("name", WRITERS)
def test_a_read_only_folder_is_named(name: str) -> None:
    Path("out").mkdir(0o555)
    outcome = lobula(*WRITERS[name])
    assert outcome.returncode == 1
    assert f"{name}: cannot be written: Permission denied" in outcome.stderr


def test_results_that_cannot_be_printed_are_a_failure() -> None:
    with open("/dev/full", "w") as full:
        outcome = lobula("run", *ON_CPU, "photo.png", stdout=full)
    assert outcome.returncode == 1
    assert "No space left" in outcome.stderr


def test_a_pipe_is_written_and_not_replaced() -> None:
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    output("eval", *ON_CPU, "--images=pictures", "--yolo=.", "--save=pipe")
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)
    assert json.loads(os.read(reader, 4096))[0]["bbox"] == [12, 12, 24, 24]
    os.close(reader)


@pytest.mark.parametrize("written", [0, 0.05, 0.5, 0.999])
def test_a_kill_while_an_engine_file_is_written_leaves_the_older_one(written: float) -> None:
    Path("names.txt").write_text("rouge\nvert\nbleu\n")
    command = ["build", *ON_CPU, "-o", "a.lobula"]
    output(*command)
    room = {resource.RLIMIT_FSIZE: int(written * os.path.getsize("a.lobula"))}
    assert lobula(*command, "--labels=names.txt", limits=room, full_disk_kills=True).returncode == -signal.SIGXFSZ
    assert results("a.lobula")[0]["name"] == "red"
    output(*command, "--labels=names.txt")
    assert results("a.lobula")[0]["name"] == "rouge"


def build_kernels(**options: Any) -> Outcome:
    """Of a model with one kernel, with its cache in cache/."""
    Path("a.onnx").write_bytes(network("(float[64] x) => (float[64] y) { y = Relu(x) }").SerializeToString())
    environment = os.environ | {"LOBULA_CACHE": "cache"}
    outcome = lobula("build", "a.onnx", "--device=cpu", "--target=sm_75", "-o", "a.lobula", env=environment, **options)
    if outcome.returncode == 1 and "NVRTC" in outcome.stderr:
        pytest.skip(outcome.stderr)
    return outcome


def test_kernels_compile_without_a_cache_that_can_be_written() -> None:
    Path("cache").write_text("a file in the folder's place")
    assert build_kernels().returncode == 0
    first = Path("a.lobula").read_bytes()
    Path("cache").unlink()
    Path("cache").mkdir(0o555)
    assert "for sm_75" in build_kernels().stdout
    assert Path("a.lobula").read_bytes() == first
    assert os.listdir("cache") == []


def test_neither_a_full_disk_nor_a_kill_leaves_part_of_a_kernel_in_the_cache() -> None:
    room = {resource.RLIMIT_FSIZE: 1000}
    assert "a.lobula: cannot be written" in build_kernels(limits=room).stderr
    assert os.listdir("cache/kernels") == []
    assert build_kernels(limits=room, full_disk_kills=True).returncode == -signal.SIGXFSZ
    assert [Path(name).suffix for name in os.listdir("cache/kernels")] == [".part"]
    assert "for sm_75" in build_kernels().stdout
