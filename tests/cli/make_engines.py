"""`python -m tests.cli.make_engines` writes this release's engine files into tests/engine/releases, for later ones to
open. Beside each is what its source gave on the reference back end, or for INT8 what it gave itself."""

import json
import os
import shutil
import struct
import tempfile
from pathlib import Path

import numpy as np
import onnx
import PIL.Image

from .harness import RELEASES, SEEDS, network, output

RANDOM = np.random.default_rng(1)
DARKNET_WEIGHTS = 262


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number: int, content: bytes) -> bytes:
    return varint(number * 8 + 2) + varint(len(content)) + content


def caffe_layer(name: bytes, *blobs: tuple[list[int], float]) -> bytes:
    """Each blob is a shape and the spread of its values."""
    content = field(1, name)
    for shape, spread in blobs:
        values = RANDOM.normal(0, spread, shape).astype("<f4")
        content += field(7, field(7, field(1, bytes(shape))) + field(5, values.tobytes()))
    return field(100, content)


def write_sources() -> None:
    shutil.copy(SEEDS / "darknet/detector.cfg", ".")
    weights = RANDOM.normal(0, 0.7, DARKNET_WEIGHTS).astype("<f4")
    weights[12:16] = 1  # The first layer's variances.
    Path("detector.weights").write_bytes(struct.pack("<3iq", 0, 2, 0, 0) + weights.tobytes())
    Path("detector.names").write_text("café\nit's tea\n", "utf-8")

    shutil.copy(SEEDS / "caffe/ssd.prototxt", ".")
    layers = caffe_layer(b"both", ([28, 3, 2, 2], 0.005), ([28], 0.5)) + caffe_layer(b"bend", ([28], 0.5))
    Path("ssd.caffemodel").write_bytes(layers)

    # Each of two cells proposes itself, and its class is its strongest colour.
    plugin = network("""(float[N,3,32,64] x) => (int32[N,1] n, float[N,4,4] b, float[N,4] s, int32[N,4] c)
    <float[1,2,4] cells = {0,0,32,32,32,0,64,32}, int64[3] flat = {0,3,2}, float zero = {0}> {
      means = AveragePool<kernel_shape=[32,32], strides=[32,32]>(x)
      table = Reshape(means, flat)
      scores = Transpose<perm=[0,2,1]>(table)
      any = ReduceMax<axes=[2]>(scores)
      nothing = Mul(any, zero)
      boxes = Add(nothing, cells)
      n, b, s, c = TRT.EfficientNMS_TRT<max_output_boxes=4, score_threshold=0.1, iou_threshold=0.5, box_coding=0,
                                        background_class=-1, score_activation=0>(boxes, scores)
    }""")
    onnx.save(plugin, "plugin.onnx")
    Path("plugin.yaml").write_text(
        "model: plugin.onnx\nhead: trtyolo\nlabels: [b, g, r]\ncolor: bgr\nresize: stretch\n"
    )

    sums = network("(float[N,3,8,8] x) => (float[N,3,1,1] y) { y = GlobalAveragePool(x) }", head="classifier")
    onnx.save(sums, "means.onnx")


def main() -> None:
    folder = RELEASES / output("--version").split()[1]
    folder.mkdir(parents=True)
    photo = folder / "photo.png"
    PIL.Image.fromarray(RANDOM.integers(0, 256, (4, 8, 3), np.uint8)).resize((64, 32), 0).save(photo)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_sources()
        for name, source, *flags in [
            ["darknet", "detector.cfg"],
            ["caffe", "ssd.prototxt"],
            ["plugin", "plugin.yaml", "--precision=fp16"],
            ["kernels", "means.onnx", "--target=sm_75"],
            ["int8", "detector.cfg", "--precision=int8", f"--calibrate={folder}", "--max-loss=1"],
        ]:
            engine = folder / f"{name}.lobula"
            output("build", source, "-o", engine, "--device=cpu", *flags)
            found = output("run", engine if name == "int8" else source, photo, "--json", "--device=reference")
            engine.with_suffix(".json").write_text(json.dumps(json.loads(found)["results"]) + "\n")


if __name__ == "__main__":
    main()
