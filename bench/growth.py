#!/usr/bin/env python3
"""Prints the command's CPU time and peak memory for each kind of work, at a usual size and at ten times that."""

import argparse
import json
import os
import resource
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import PIL.Image

ROOT = Path(__file__).resolve().parents[1]
DETECTOR = str(ROOT / "tests/engine/format1.lobula")  # So small that it takes none of the time.
ON_CPU = ["--device=cpu", "--threads=1"]
RANDOM = np.random.default_rng(1)


def save_photo(name: str, pixels: int) -> str:
    side = round(pixels**0.5)
    PIL.Image.fromarray(RANDOM.integers(0, 256, (32, 32, 3), np.uint8)).resize((side, side)).save(name)
    return name


def save_model(text: str, **metadata: str) -> str:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> graph {text}')
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, "model.onnx")
    return "model.onnx"


def pixels(count: int) -> list[str]:
    return ["run", DETECTOR, save_photo("a.jpg", count), "--out=out", *ON_CPU]


def tiles(count: int) -> list[str]:
    return ["run", DETECTOR, save_photo("a.jpg", count * 160**2), "--tile-size=200", *ON_CPU]


def files(count: int) -> list[str]:
    save_photo("0.jpg", 300_000)
    for number in range(1, count):
        os.link("0.jpg", f"{number}.jpg")
    return ["run", DETECTOR, ".", *ON_CPU]


def onnx_nodes(count: int) -> list[str]:
    blocks = count // 4
    nodes = " ".join(
        f"c{i} = Conv(v{i}, w) s{i} = Sigmoid(c{i}) m{i} = Mul(c{i}, s{i}) v{i + 1} = Add(v{i}, m{i})"
        for i in range(blocks)
    )
    weights = f"<float[16,16,1,1] w = {{{','.join(['0'] * 256)}}}>"
    model = save_model(f"(float[1,16,8,8] v0) => (float[1,16,8,8] v{blocks}) {weights} {{ {nodes} }}")
    return ["bench", model, "--seconds=0.001", *ON_CPU]


def cfg_layers(count: int) -> list[str]:
    block = "[convolutional]\nfilters=8\nactivation=leaky\n[shortcut]\nfrom=-2\n"
    Path("a.cfg").write_text("[net]\nwidth=8\nheight=8\n[convolutional]\nfilters=8\n" + block * (count // 2))
    return ["inspect", "a.cfg"]


def prototxt_layers(count: int) -> list[str]:
    layers = (
        f'layer {{ name: "{i}" type: "Convolution" bottom: "v{i}" top: "v{i + 1}" '
        "convolution_param { num_output: 8 kernel_size: 1 } }\n"
        for i in range(count)
    )
    Path("a.prototxt").write_text('input: "v0" input_shape { dim: 1 dim: 3 dim: 8 dim: 8 }\n' + "".join(layers))
    return ["inspect", "a.prototxt"]


def candidates(count: int) -> list[str]:
    """All pass the threshold, and they crowd around 100 objects."""
    model = save_model(
        f"(float[1,3,64,64] x) => (float[1,5,{count}] y) <float zero = {{0}}> "
        "{ m = ReduceMax<keepdims=0>(x) n = Mul(m, zero) y = Add(rows, n) }",
        head="yolov8",
    )
    rows = np.full((1, 5, count), 4, np.float32)
    rows[0, :2] = RANDOM.integers(0, 10, (2, count)) * 6 + 4
    rows[0, 4] = RANDOM.uniform(0.3, 1, count)
    whole = onnx.load(model)
    whole.graph.initializer.append(onnx.numpy_helper.from_array(rows, "rows"))
    onnx.save(whole, model)
    return ["run", model, save_photo("a.jpg", 4096), *ON_CPU]


def scored_results(count: int) -> list[str]:
    """A hundred results and ten labels for each picture."""

    def boxes(each: int) -> list[dict[str, object]]:
        corners = RANDOM.integers(0, 60, (count // 100 * each, 2)).tolist()
        return [
            {"id": i + 1, "image_id": i // each, "category_id": i % 5, "bbox": [*corner, 40, 40], "area": 1600}
            | {"score": RANDOM.random()}
            for i, corner in enumerate(corners)
        ]

    images = [{"id": i, "file_name": f"{i}.jpg", "width": 100, "height": 100} for i in range(count // 100)]
    categories = [{"id": i, "name": str(i)} for i in range(5)]
    Path("labels.json").write_text(json.dumps({"images": images, "categories": categories, "annotations": boxes(10)}))
    Path("results.json").write_text(json.dumps(boxes(100)))
    return ["eval", "--results=results.json", "--coco=labels.json"]


def tracked_objects(count: int) -> list[str]:
    """In each of 300 frames."""
    lines = (f"{t + 1},-1,{i % 50 * 40 + t},{i // 50 * 80},30,60,0.9\n" for t in range(300) for i in range(count))
    Path("detections.txt").write_text("".join(lines))
    return ["track", "detections.txt"]


def sources_of_720p(model: str, count: int, options: str) -> list[str]:
    """It needs scripts/build-stream."""
    source = f"videotestsrc {options} pattern=ball ! video/x-raw,format=I420,width=1280,height=720,framerate=1/1"
    return ["stream", model, *[source] * count, *ON_CPU]


def cameras(count: int) -> list[str]:
    """Each sends a frame a second, which two cores keep up with at either size."""
    return sources_of_720p(DETECTOR, count, "is-live=true")


def videos(count: int) -> list[str]:
    """Each sends frames as fast as they are taken. The model is slower, so that queues fill at either size."""
    model = save_model(
        "(float[1,3,640,640] x) => (float[1,5,100] y) <int64[3] rows = {1,5,100}, "
        f"float[5,3,64,64] w = {{{','.join(['0'] * 5 * 3 * 64 * 64)}}}> "
        "{ c = Conv<strides=[32,32]>(x, w) p = MaxPool<kernel_shape=[10,10]>(c) y = Reshape(p, rows) }",
        head="yolov8",
    )
    return sources_of_720p(model, count, "num-buffers=30")


ENDLESS = {cameras}
USUAL: dict[Callable[[int], list[str]], int] = {
    pixels: 12_000_000,
    tiles: 100,
    files: 100,
    onnx_nodes: 2000,
    cfg_layers: 500,
    prototxt_layers: 500,
    candidates: 25_200,
    scored_results: 50_000,
    tracked_objects: 100,
    cameras: 8,
    videos: 8,
}


def children_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def run_once(command: list[str]) -> tuple[float, float]:
    """CPU seconds and MiB. GNU time gives the MiB: a child of this process would count this one's memory as its own."""
    before = children_seconds()
    timed = ["time", "--format=%M", *command]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True)
    return children_seconds() - before, int(done.stderr.splitlines()[-1]) / 1024


def measure(program: Path, work: Callable[[int], list[str]], size: int, rounds: int) -> tuple[float, float]:
    """Of the quickest round."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        stop = ["timeout", "--foreground", "--preserve-status", "20"] if work in ENDLESS else []
        command = [*stop, str(program), *work(size)]
        return min(run_once(command) for _ in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=", ".join(work.__name__ for work in USUAL))
    parser.add_argument("--lobula", type=Path, default=ROOT / "build/bin/lobula")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    program = arguments.lobula.absolute()
    print("| Work | Usual size | CPU seconds | At ten times | MiB | At ten times |\n|---|---|---|---|---|---|")
    for work, size in USUAL.items():
        if not arguments.work or work.__name__ in arguments.work:
            seconds, mib = measure(program, work, size, arguments.rounds)
            more_seconds, more_mib = measure(program, work, 10 * size, arguments.rounds)
            name = work.__name__.replace("_", " ")
            print(
                f"| {name} | {size:,} | {seconds:.3f} | {more_seconds:.3f} | {mib:.0f} | {more_mib:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
