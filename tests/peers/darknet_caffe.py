"""Compares Lobula with OpenCV's dnn module on Darknet cfgs and Caffe prototxts, given seeded weights.

    pip install numpy 'opencv-python-headless<5'
    python tests/peers/darknet_caffe.py ../shared/zoo/darknet/cfg-only/*.cfg ../shared/zoo/caffe/prototxt-only/*

Each layer's weights are scaled to give it an output of unit variance. A model passes if its outputs match for two
pictures, those of the two differ by 100 times the tolerance, and a detector keeps the same boxes, at least one.
"""

import argparse
import json
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Size = tuple[int, int]

TOLERANCE = 1e-3  # Of an output's root mean square.
ENTRANTS = 60  # Candidates that the threshold lets through.


def make_picture(random: np.random.Generator, size: Size, channels: int) -> Array:
    """Bytes with detail at several scales."""
    layers = [
        cv2.resize(random.normal(size=(cells, cells, channels)), size, interpolation=cv2.INTER_CUBIC)
        for cells in (3, 10, 40, 160)
    ]
    levels: Array = np.clip(128 + 35 * np.sum(layers, axis=0), 0, 255)
    return levels.astype(np.uint8).reshape(size[1], size[0], channels)


def planar(picture: Array) -> Array:
    return np.ascontiguousarray(picture.transpose(2, 0, 1)[None], dtype=np.float32)


def forward(net: Any, inputs: dict[str, Array], names: list[str]) -> list[Array]:
    for name, value in inputs.items():
        net.setInput(value, name)
    return [np.array(output) for output in net.forward(names)]


def as_buffer(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8)


@dataclass
class Lobula:
    command: list[str]
    folder: Path

    def run(self, model: Path, *arguments: str) -> list[Any]:
        command = [self.command[0], "run", str(model), "--json", *arguments, *self.command[1:]]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def outputs(self, model: Path, name: str, batch: Array, *arguments: str) -> dict[str, Array]:
        np.save(self.folder / "input.npy", batch)
        tensor = f"{name}={self.folder / 'input.npy'}"
        lines = self.run(model, "--tensor", tensor, "--out", str(self.folder), *arguments)
        return {line["name"]: np.load(line["path"]) for line in lines}

    def detections(self, model: Path, bgr: Array, *arguments: str) -> Array:
        """Rows of class, score and corners."""
        cv2.imwrite(str(self.folder / "picture.png"), bgr)
        size = f"{bgr.shape[1]}x{bgr.shape[0]}"
        found = self.run(model, str(self.folder / "picture.png"), "--size", size, *arguments)[0]["results"]
        return np.array([[one["class_id"], one["score"], *one["box"]] for one in found]).reshape(-1, 6)


def compare_outputs(found: list[Array], expected: list[Array]) -> str:
    """Each has the two pictures on its first axis."""
    worst, least = 0.0, np.inf
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape, f"the shape is {ours.shape}, not {theirs.shape}"
        scale = np.sqrt(np.mean(theirs.astype(np.float64) ** 2))
        worst = max(worst, np.nan_to_num(np.abs(ours - theirs).max() / scale, nan=np.inf))
        least = min(least, np.abs(theirs[0] - theirs[1]).max() / scale)
    text = (
        f"{' '.join('x'.join(map(str, one.shape[1:])) for one in found)}, error {worst:.1e}, inputs differ {least:.2f}"
    )
    assert worst < TOLERANCE and least > 100 * TOLERANCE, text
    return text


def compare_detections(found: Array, expected: Array, size: Size) -> str:
    expected[:, 2:] = np.clip(expected[:, 2:], 0, size * 2)
    assert len(found) == len(expected) > 0, f"{len(found)} boxes, not {len(expected)}"
    for row in expected:
        assert (np.abs(found - row) < [0.5, 1e-3, 0.25, 0.25, 0.25, 0.25]).all(axis=1).any(), f"missing: {row}"
    return f", {len(found)} boxes"


def threshold_for(scores: Array) -> float:
    """In the widest gap near the wanted number of candidates."""
    best = np.sort(scores.ravel())[::-1][ENTRANTS // 2 : ENTRANTS]
    gap = int(np.argmin(np.diff(best)))
    return float(best[gap] + best[gap + 1]) / 2


def read_cfg(text: str) -> list[dict[str, str]]:
    sections: list[dict[str, str]] = []
    for line in re.sub(r"[ \t]|#.*", "", text).splitlines():
        if line.startswith("["):
            sections.append({"type": line[1:-1]})
        elif "=" in line:
            sections[-1].setdefault(*line.split("=", 1))
    return sections


def seed_darknet(sections: list[dict[str, str]], x: Array, random: np.random.Generator) -> tuple[bytes, bytes]:
    """Runs the layers one at a time, to see what each convolution is given. The second file is for OpenCV."""
    header = struct.pack("<3iq", 0, 2, 5, 0)

    def run_alone(section: dict[str, str], blocks: list[Array]) -> Array:
        text = f"[net]\nchannels={x.shape[1]}\nheight={x.shape[2]}\nwidth={x.shape[3]}\n[{section['type']}]\n"
        text += "".join(f"{key}={value}\n" for key, value in section.items() if key != "type")
        net = cv2.dnn.readNetFromDarknet(as_buffer(text.encode()), as_buffer(header + join(blocks)))
        return forward(net, {"": x}, list(net.getUnconnectedOutLayersNames()))[0]

    def join(blocks: list[Array]) -> bytes:
        return b"".join(block.astype("<f4").tobytes() for block in blocks)

    stored, adjusted = [header], [header]
    outputs: list[Array] = []
    for section in sections[1:]:
        kind = section["type"]
        sources = [outputs[int(i)] for i in section.get("layers", section.get("from", "")).split(",") if i]
        if kind == "convolutional":
            filters, size = int(section["filters"]), int(section["size"])
            shape = (filters, x.shape[1] // int(section.get("groups", 1)), size, size)
            blocks: list[Array] = [random.normal(0, 0.1, filters)]
            if section.get("batch_normalize") == "1":
                blocks += [random.uniform(0.7, 1.3, filters), random.normal(0, 0.1, filters)]
                blocks += [random.uniform(0.5, 2, filters)]
            blocks.append(random.standard_normal(shape, dtype=np.float32))
            blocks[-1] /= run_alone(section | {"activation": "linear"}, blocks).std()
            stored.append(join(blocks))
            if len(blocks) > 2:
                blocks[3] += 1e-5 - 1e-6  # Darknet's epsilon, less OpenCV's.
            adjusted.append(join(blocks))
            x = run_alone(section, blocks)
        elif kind == "route":
            groups, group = int(section.get("groups", 1)), int(section.get("group_id", 0))
            x = np.concatenate([np.split(source, groups, axis=1)[group] for source in sources], axis=1)
        elif kind == "shortcut":
            x, shared = x.copy(), min(x.shape[1], sources[0].shape[1])
            x[:, :shared] += sources[0][:, :shared]
        elif kind in ("sam", "scale_channels"):
            x = x * sources[0]
        elif kind not in ("yolo", "region", "dropout"):
            x = run_alone(section, [])
        outputs.append(x)
    return b"".join(stored), b"".join(adjusted)


def check_darknet(cfg: Path, size: Size | None, lobula: Lobula, random: np.random.Generator) -> str:
    text = cfg.read_text()
    sections = read_cfg(text)
    size = size or (int(sections[0]["width"]), int(sections[0]["height"]))
    pictures = [make_picture(random, size, int(sections[0]["channels"])) for _ in range(2)]
    batch = np.concatenate([planar(picture) / 255 for picture in pictures])
    weights = lobula.folder / "seeded.weights"
    stored, adjusted = seed_darknet(sections, batch[:1], random)
    weights.write_bytes(stored)

    # OpenCV would zero the scores below a head's own thresh.
    text = re.sub(r"(?m)^thresh\s*=.*", "", text)
    net = cv2.dnn.readNetFromDarknet(as_buffer(text.encode()), as_buffer(adjusted))
    names = list(net.getLayerNames())
    heads = list(net.getUnconnectedOutLayersNames())
    raws = [names[names.index(head) - 1] for head in heads]
    first, second = (forward(net, {"": one[None]}, raws + heads) for one in batch)
    expected = [np.concatenate([first[i], second[i]]).transpose(0, 3, 1, 2) for i in range(len(raws))]
    found = lobula.outputs(cfg, "input", batch, "--weights", str(weights))
    report = compare_outputs(list(found.values()), expected)

    rows = np.concatenate(first[len(raws) :]).astype(np.float64)
    if sections[-1]["type"] == "region":  # OpenCV has already zeroed some scores, by a suppression of its own.
        shares = np.exp(first[0].reshape(rows.shape)[:, 5:])
        rows[:, 5:] = rows[:, 4:5] * shares / shares.sum(axis=1, keepdims=True)
    scores, classes = rows[:, 5:].max(axis=1), rows[:, 5:].argmax(axis=1)
    boxes = np.hstack([(rows[:, :2] - rows[:, 2:4] / 2) * size, rows[:, 2:4] * size])
    conf = threshold_for(scores)
    kept = np.array(cv2.dnn.NMSBoxesBatched(boxes.tolist(), scores.tolist(), classes.tolist(), conf, 0.45), dtype=int)
    wanted = np.column_stack([classes, scores, boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])[kept]
    ours = lobula.detections(cfg, pictures[0][..., ::-1], "--weights", str(weights), "--conf", str(conf))
    return report + compare_detections(ours, wanted, size)


def field(number: int, payload: bytes) -> bytes:
    """Protobuf's encoding of a string, a message or a packed list."""
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def stored_layer(name: str, blobs: list[Array]) -> bytes:
    encoded = [
        field(7, field(1, b"".join(map(varint, blob.shape)))) + field(5, blob.astype("<f4").tobytes()) for blob in blobs
    ]
    return field(100, field(1, name.encode()) + b"".join(field(7, blob) for blob in encoded))


def split_layers(text: str) -> Iterator[str]:
    depth = start = 0
    for token in re.finditer(r"\blayer\s*\{|\{|\}", text):
        start = token.start() if depth == 0 else start
        depth += -1 if token[0] == "}" else 1
        if depth == 0 and text.startswith("layer", start):
            yield text[start : token.end()]


def settings(layer: str, key: str) -> list[str]:
    return re.findall(rf'\b{key}\s*:\s*"?([^\s"]+)', layer)


def setting(layer: str, key: str, otherwise: str = "") -> str:
    return [*settings(layer, key), otherwise][0]


def make_blobs(layer: str, x: Array, random: np.random.Generator) -> list[Array]:
    kind, channels = setting(layer, "type"), 1 if setting(layer, "channel_shared") == "true" else x.shape[1]
    if kind in ("Convolution", "Deconvolution", "InnerProduct"):
        filters, groups = int(setting(layer, "num_output")), int(setting(layer, "group", "1"))
        kernel = [int(setting(layer, key, setting(layer, "kernel_size", "1"))) for key in ("kernel_h", "kernel_w")]
        shape = {
            "Convolution": [filters, channels // groups, *kernel],
            "Deconvolution": [channels, filters // groups, *kernel],
            "InnerProduct": [filters, x[0].size],
        }[kind]
        weights = random.standard_normal(shape, dtype=np.float32)
        return [weights] if setting(layer, "bias_term") == "false" else [weights, random.normal(0, 0.1, filters)]
    if kind == "BatchNorm":
        return [random.normal(0, 0.3, channels), random.uniform(1.5, 6, channels), np.array([3.0])]
    if kind in ("Scale", "Normalize") and len(settings(layer, "bottom")) == 1:
        bias = [random.normal(0, 0.1, channels)] if setting(layer, "bias_term") == "true" else []
        return [random.uniform(0.7, 1.3, channels), *bias]
    return [random.uniform(-0.2, 0.4, channels)] if kind == "PReLU" else []


def seed_caffe(layers: list[str], values: dict[str, Array], random: np.random.Generator) -> bytes:
    """Runs the layers one at a time, to see what each is given."""

    def run_alone(layer: str, blobs: list[Array]) -> list[Array]:
        inputs = {name: values[name] for name in settings(layer, "bottom")}
        text = "".join(f'input: "{name}"\n' for name in inputs) + layer
        name = setting(layer, "name")
        net = cv2.dnn.readNetFromCaffe(as_buffer(text.encode()), as_buffer(stored_layer(name, blobs)))
        for key, value in inputs.items():
            net.setInput(value, key)
        tops = len(settings(layer, "top"))
        return [np.array(one) for one in net.forwardAndRetrieve([name])[0]] if tops > 1 else [np.array(net.forward())]

    stored = []
    for layer in layers:
        if setting(layer, "type") in ("Input", "DetectionOutput"):
            continue
        blobs = make_blobs(layer, values[setting(layer, "bottom")], random)
        if settings(layer, "num_output"):
            blobs[0] /= run_alone(layer, blobs)[0].std()
        values.update(zip(settings(layer, "top"), run_alone(layer, blobs), strict=True))
        stored.append(stored_layer(setting(layer, "name"), blobs))
    return b"".join(stored)


def check_caffe(prototxt: Path, size: Size | None, lobula: Lobula, random: np.random.Generator) -> str:
    text = re.sub(r"#.*", "", prototxt.read_text())
    layers = list(split_layers(text))
    name = setting(text, "input") or setting(layers[0], "top")
    _, channels, height, width = map(int, settings(text, "(?:input_)?dim")[:4])
    # OpenPose's size is a placeholder.
    size = (size or (640, 480)) if setting(layers[-1], "top") == "net_output" else (width, height)
    pictures = [make_picture(random, size, channels) for _ in range(2)]
    batch = np.concatenate([planar(picture) / 127.5 - 1 for picture in pictures])
    weights = lobula.folder / "seeded.caffemodel"
    weights.write_bytes(seed_caffe(layers, {name: batch[:1]}, random))

    net = cv2.dnn.readNetFromCaffe(as_buffer(text.encode()), as_buffer(weights.read_bytes()))
    selects = setting(layers[-1], "type") == "DetectionOutput"
    chosen = ["--outputs", ",".join(settings(layers[-1], "bottom")[:2])] if selects else []
    found = lobula.outputs(prototxt, name, batch, "--weights", str(weights), *chosen)
    writers = {top: setting(layer, "name") for layer in layers for top in settings(layer, "top")}
    report = compare_outputs(list(found.values()), forward(net, {name: batch}, [writers[top] for top in found]))
    if not selects:
        return report

    rows = forward(net, {name: batch[:1]}, [setting(layers[-1], "name")])[0][0, 0]
    rows = rows[rows[:, 2] > 0]
    description = lobula.folder / "ssd.yaml"
    description.write_text(f"model: {prototxt.resolve()}\nweights: {weights}\nmean: 127.5\nstd: 127.5\n")
    wanted = np.hstack([rows[:, 1:3], rows[:, 3:] * (size * 2)])
    return report + compare_detections(lobula.detections(description, pictures[0]), wanted, size)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help=".cfg and .prototxt files")
    parser.add_argument("--size", help="WxH, for Darknet and OpenPose; by default the cfg's own, and 640x480")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--lobula", default="build/bin/lobula")
    options = parser.parse_args()
    cv2.setNumThreads(options.threads)
    size = (int(options.size.split("x")[0]), int(options.size.split("x")[1])) if options.size else None
    command = [options.lobula, "--device", options.device, "--precision", "fp32", "--threads", str(options.threads)]

    failures = 0
    for model in options.models:
        check = check_darknet if model.suffix == ".cfg" else check_caffe
        with tempfile.TemporaryDirectory() as folder:
            try:
                report = check(model, size, Lobula(command, Path(folder)), np.random.default_rng(1))
                print(f"ok    {model.name}: {report}", flush=True)
            except AssertionError as error:
                failures += 1
                print(f"FAIL  {model.name}: {error}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
