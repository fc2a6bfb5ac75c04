"""Past the limits on models and inputs in docs/limits.md comes a refusal that names it, in little memory and little time."""

import os
import resource
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

import onnx
import PIL.Image
import pytest

from .harness import DETECTOR, lobula, network

MIB = 2**20
GIB = 2**30
LITTLE = {resource.RLIMIT_AS: 512 * MIB, resource.RLIMIT_CPU: 10}
NET = "[net]\nwidth=32\nheight=32\n"
PROTOTXT = 'input: "x" input_shape { dim: 1 dim: 2 } layer { name: "a" type: "PReLU" bottom: "x" top: "y" }'


def saved(name: str, content: str | bytes = b"", size: int = 0) -> str:
    """Zeros, which take no room on the disk, bring the file to `size`."""
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    if size:
        os.truncate(name, size)
    return name


def model(text: str, **metadata: str) -> str:
    return saved("model.onnx", network(text, **metadata).SerializeToString())


def chain(count: int) -> str:
    long = network(f"(float[1] v0) => (float[1] v{count}) {{}}")
    long.graph.node.extend(onnx.helper.make_node("Relu", [f"v{i}"], [f"v{i + 1}"]) for i in range(count))
    return saved("model.onnx", long.SerializeToString())


def png_of(width: int, height: int) -> str:
    """Its header is all that it has."""
    header = b"IHDR" + struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)
    chunks = struct.pack(">I", 13) + header + struct.pack(">2I", zlib.crc32(header), 0) + b"IDAT"
    return saved("large.png", b"\x89PNG\r\n\x1a\n" + chunks + bytes(64))


def description(line: str, size: int = 0) -> str:
    return saved("model.yaml", f"model: {DETECTOR}\n{line}\n", size)


def transformer(config: str, size: int = 0) -> str:
    return saved("config.json", config, size)


def checkpoint(size: int) -> str:
    saved("model.safetensors", size=size)
    return transformer('{"model_type": "detr"}')


def roi_align(width: int, samples: int) -> str:
    return model(
        f"(float[1,{width}] row, float[1,4] boxes, int64[1] pictures) => (float y) <int64[2] axes = {{1, 2}}> "
        f"{{ x = Unsqueeze(row, axes) y = RoiAlign<sampling_ratio={samples}>(x, boxes, pictures) }}"
    )


def jpeg_of_many_scans() -> str:
    PIL.Image.new("L", (64, 64)).save("a.jpg", progressive=True)
    file = Path("a.jpg").read_bytes()
    start = file.index(b"\xff\xda")
    return saved("a.jpg", file[:start] + file[start : file.index(b"\xff\xc4", start)] * 600 + file[start:])


def on_cpu(command: str, *arguments: object) -> list[object]:
    return [command, DETECTOR, "--device=cpu", "--threads=1", *arguments]


# The command, and the limit as its message must have it.
CASES: dict[str, tuple[Callable[[], list[object]], int]] = {
    "onnx": (lambda: ["inspect", saved("a.onnx", b"\x08\x08", 2 * GIB)], 2 * GIB - 1),
    "caffemodel": (
        lambda: ["inspect", saved("a.prototxt", PROTOTXT), "--weights", saved("a.caffemodel", size=2 * GIB)],
        2 * GIB - 1,
    ),
    "darknet weights": (lambda: ["inspect", saved("a.cfg", NET + "[conv]\nfilters=30000\n" * 8)], 16 * GIB),
    "safetensors": (lambda: ["inspect", checkpoint(17 * GIB)], 16 * GIB),
    "engine": (lambda: ["inspect", saved("a.lobula", DETECTOR.read_bytes(), 33 * GIB)], 32 * GIB),
    "transformer": (lambda: ["inspect", transformer('{"model_type": "detr", "d_model": 65540}')], 65_536),
    "cfg": (lambda: ["inspect", saved("a.cfg", NET, 17 * MIB)], 16 * MIB),
    "prototxt": (lambda: ["inspect", saved("a.prototxt", PROTOTXT + " " * 17 * MIB)], 16 * MIB),
    "config.json": (lambda: ["inspect", transformer("{}", 17 * MIB)], 16 * MIB),
    "nodes": (lambda: ["inspect", chain(100_001)], 100_000),
    "layers": (lambda: ["inspect", saved("a.cfg", NET + "[conv]\n" * 60_000)], 100_000),
    "elements": (lambda: ["inspect", model("(float[65536,65536] x) => (float y) { y = Relu(x) }")], 2**31),
    "axes": (lambda: ["inspect", model(f"(float[{'1,' * 12}1] x) => (float y) {{ y = Relu(x) }}")], 12),
    "constant": (
        lambda: ["inspect", model("() => (float y) <int64[1] s = {200000000}> { y = ConstantOfShape(s) }")],
        2**27,
    ),
    "count in a cfg": (lambda: ["inspect", saved("a.cfg", NET + "[conv]\nsize=2000000\n")], 2**20),
    "candidates": (
        lambda: [
            "inspect",
            model(
                "(float[1,16777217,4] b, float[1,1,16777217] s) => (int64 y) <int64 k = {9}> { y = NonMaxSuppression(b, s, k) }"
            ),
        ],
        2**24,
    ),
    "sampled side": (lambda: ["inspect", roi_align(2**24 + 1, 1)], 2**24),
    "samples": (lambda: ["inspect", roi_align(8, 257)], 256),
    "input's side": (lambda: ["inspect", model("(float[1,3,16385,1] x) => (float y) { y = Relu(x) }")], 16_384),
    "classes": (lambda: ["inspect", DETECTOR, "--labels", saved("a.txt", "a\n" * 1_000_001)], 1_000_000),
    "labels": (lambda: ["inspect", DETECTOR, "--labels", saved("a.txt", size=65 * MIB)], 64 * MIB),
    "description": (lambda: ["inspect", description("", 5 * MIB)], 4 * MIB),
    "keypoints": (lambda: ["inspect", description("keypoints: [10001, 3]")], 10_000),
    "nesting": (lambda: ["inspect", description("labels: " + "[" * 40 + "]" * 40)], 32),
    "aliases": (
        lambda: [
            "inspect",
            description("labels: [&v0 [a, a], " + "".join(f"&v{i + 1} [*v{i}, *v{i}], " for i in range(28)) + "]"),
        ],
        4 * MIB,
    ),
    "max_detections": (lambda: ["inspect", description("max_detections: 1001")], 1000),
    "picture file": (lambda: on_cpu("run", saved("a.jpg", b"\xff\xd8\xff", GIB + 1)), GIB),
    "pixels": (lambda: on_cpu("run", png_of(16_385, 16_384)), 2**28),
    "scans": (lambda: on_cpu("run", jpeg_of_many_scans()), 500),
    "npy": (lambda: on_cpu("run", "--out=out", "--tensor", "images=" + saved("a.npy", size=9 * GIB)), 8 * GIB),
    "coco": (lambda: on_cpu("eval", "--images=.", "--coco", saved("a.json", size=GIB + 1)), GIB),
    "yolo labels": (
        lambda: on_cpu("eval", "--images=.", "--yolo", Path(saved("photo.txt", size=65 * MIB)).parent),
        64 * MIB,
    ),
    "calibration cache": (
        lambda: on_cpu("bench", "--precision=int8", "--calibrate", saved("a.cache", size=65 * MIB)),
        64 * MIB,
    ),
    "mot": (lambda: ["track", saved("a.txt", size=GIB + 1)], GIB),
    "tracked": (lambda: ["track", saved("a.txt", "1,-1,0,0,9,9,0.9\n" * 100_001)], 100_000),
    "batch": (lambda: on_cpu("run", "photo.png", "--batch=1025"), 1024),
    "tiles": (lambda: on_cpu("run", "photo.png", "--tile-size=1"), 4096),
    "threads": (lambda: ["bench", DETECTOR, "--threads=1025"], 1024),
    "seconds": (lambda: on_cpu("bench", "--seconds=3601"), 3600),
}


@pytest.mark.parametrize("name", CASES)
def test_past_a_limit(name: str) -> None:
    command, limit = CASES[name]
    outcome = lobula(*command(), limits=LITTLE)
    assert outcome.returncode in (1, 2), outcome.stderr
    assert f" {limit}" in outcome.stderr


def test_a_picture_too_large_for_the_memory_stops_no_other() -> None:
    PIL.Image.new("1", (16_000, 16_000)).save("large.png")
    outcome = lobula(*on_cpu("run", "large.png", "photo.png"), limits=LITTLE)
    assert outcome.returncode == 1
    assert "large.png: there is not enough memory" in outcome.stderr
    assert "photo.png: 128x64, 1 object" in outcome.stdout


def test_a_batch_too_large_for_the_memory_says_so() -> None:
    large = model("(float[1,3,4096,4096] x) => (float y) { y = Relu(x) }")
    outcome = lobula("bench", large, "--device=cpu", "--threads=1", "--batch=8", limits=LITTLE)
    assert outcome.returncode == 1
    assert "memory" in outcome.stderr and "batch" in outcome.stderr
