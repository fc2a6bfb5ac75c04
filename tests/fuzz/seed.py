"""seed.py TARGET FOLDER fills FOLDER with a target's first inputs in corpus/, a dictionary, and the files they name."""

import gzip
import json
import re
import shutil
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import onnx
from tritonclient.grpc import service_pb2

ROOT = Path(__file__).parents[2]
SEEDS = Path(__file__).with_name("seeds")
ENGINES = ROOT / "tests/engine"
NODE_TESTS = Path("/usr/share/libonnx-testdata/data/node")
TYPES = {"FP32": "f", "FP16": "e", "FP64": "d", "INT64": "q", "INT32": "i", "INT8": "b", "UINT8": "B", "BOOL": "?"}

# The outputs of a 64x32 model of each head that its metadata can name.
HEADS = {
    "yolov5": "1,126,7",
    "yolov8": "1,6,42",
    "yolo26": "1,9,6",
    "yolox": "1,42,7",
    "yolov8-pose": "1,11,42",
    "yolov8-obb": "1,7,42",
    "yolov8-seg": "1,10,42 1,4,8,16",
    "detr": "1,9,3 1,9,4",
    "ssd": "1,9,2 1,9,4",
    "classifier": "1,2",
    "semantic": "1,2,32,64",
    "openpose": "1,57,4,8",
}


def files(folder: Path, pattern: str = "*") -> Iterator[bytes]:
    return (path.read_bytes() for path in sorted(folder.glob(pattern)))


def parsed(text: str, **metadata: str) -> bytes:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "TRT": 1]> graph {text}')
    onnx.helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString())


def onnx_models() -> Iterator[bytes]:
    # ONNX's own cases, with all inputs but the first as weights, and then that one too, so that it is computed.
    for case in sorted(NODE_TESTS.iterdir()):
        model = onnx.load(case / "model.onnx")
        for i in reversed(range(len(model.graph.input))):
            if model.graph.input[i].type.HasField("tensor_type"):
                model.graph.initializer.append(onnx.load_tensor(case / f"test_data_set_0/input_{i}.pb"))
            if i <= 1 and model.ByteSize() < 2048:
                yield model.SerializeToString()
    for head, shapes in HEADS.items():
        outputs = ", ".join(f"float[{shape}] y{i}" for i, shape in enumerate(shapes.split()))
        nodes = " ".join(
            f"s{i} = Constant<value_ints=[{shape}]>() y{i} = Expand(m, s{i})" for i, shape in enumerate(shapes.split())
        )
        text = f"(float[1,3,32,64] x) => ({outputs}) {{ m = ReduceMax<keepdims=0>(x) {nodes} }}"
        yield parsed(text, head=head, names="{0: 'a', 1: \"b\\xe9\"}", imgsz="[32, 64]", args="{'nms': False}")
    yield parsed("""(float[1,6,4] b, float[1,6,2] s) => (int32[1,1] n, float[1,3,4] y) {
        n, y, p, c = TRT.EfficientNMS_TRT<max_output_boxes=3, score_threshold=0.2, iou_threshold=0.5, box_coding=1,
                                          background_class=-1, score_activation=0>(b, s) }""")
    yield parsed("""(float[5] x) => (float[N] y) <int64[1] a = {0}, int64[1] k = {2}, int64[2] p = {1, 1}> {
        i = NonZero(x) j = Squeeze(i, a) g = Gather(x, j) c = Concat<axis=0>(g, x) n = Shape(g) s = Slice(c, a, n)
        e = Pad(s, p) y, at = TopK(e, k) }""")


def http_requests() -> Iterator[bytes]:
    def infer(body: dict[str, Any], tail: bytes = b"") -> bytes:
        text = json.dumps(body).encode()
        return b"infer\ninference-header-content-length: %d\n\n" % len(text) + text + tail

    for name, code in TYPES.items():
        tensor = {"name": "x", "datatype": name, "shape": [1, 2, 2]}
        best = {"name": "y", "parameters": {"classification": 2, "binary_data": True}}
        yield b"infer\n\n" + json.dumps({"id": "a", "inputs": [tensor | {"data": [[0, 1], [1.0, True]]}]}).encode()
        binary = tensor | {"parameters": {"binary_data_size": 4 * struct.calcsize(code)}}
        yield infer({"inputs": [binary], "outputs": [best]}, struct.pack("4" + code, 0, 1, 1, 0))
    pictures = {"inputs": [{"name": "image", "datatype": "BYTES", "shape": [2], "data": ["a", "\u00e9"]}]}
    yield infer(pictures | {"parameters": {"conf": 0.5, "timeout": 1}})
    yield b"infer\ncontent-encoding: gzip\naccept-encoding: deflate;q=0.5, gzip\n\n" + gzip.compress(
        json.dumps(pictures).encode()
    )
    yield b"infer?token=a%2Bb\ntoken: a+b\ninference-header-content-length: 0\n\n" + bytes(16)
    yield b"predict?conf=0.5&name=a%20b+c&tile\ntoken: t\nauthorization: Bearer t\n\npicture"
    yield (
        b'predict\ncontent-type: multipart/form-data; boundary="B"\n\n--B\r\nContent-Disposition: form-data; '
        b'name="iou"\r\n\r\n0.5\r\n--B\r\nContent-Disposition: form-data; name=a; filename="b"\r\n\r\npicture\r\n--B--'
    )


def grpc_requests() -> Iterator[bytes]:
    for name, code in TYPES.items():
        request = service_pb2.ModelInferRequest(model_name="echo", id="a")
        request.parameters["timeout"].uint64_param = 5
        tensor = request.inputs.add(name="x", datatype=name, shape=[1, 2, 2])
        request.raw_input_contents.append(struct.pack("4" + code, 0, 1, 1, 0))
        yield request.SerializeToString()
        request.ClearField("raw_input_contents")
        request.outputs.add(name="y").parameters["classification"].int64_param = 2
        field = {"INT32": "int", "INT8": "int", "UINT8": "uint", "FP16": "fp32"}.get(name, name.lower())
        getattr(tensor.contents, f"{field}_contents").extend([0, 1, 1, 0])
        yield request.SerializeToString()
    request = service_pb2.ModelInferRequest()
    request.inputs.add(name="image", datatype="BYTES", shape=[1]).contents.bytes_contents.append(b"picture")
    yield request.SerializeToString()


def darknet_models() -> Iterator[bytes]:
    yield from files(SEEDS / "darknet")
    cfg = b"[net]\nwidth=2\nheight=2\nchannels=1\n[conv]\nbatch_normalize=1\n"
    yield cfg + struct.pack("<x3iq5f", 0, 2, 0, 0, 1, 1, 1, 1, 1)


def caffe_models() -> Iterator[bytes]:
    def field(tag: bytes, content: bytes) -> bytes:
        return tag + bytes([len(content)]) + content

    yield from files(SEEDS / "caffe")
    yield from files(ROOT / "tests/peers", "*.prototxt")
    prototxt = b'input: "x" input_shape { dim: 1 dim: 2 } layer { name: "a" type: "PReLU" bottom: "x" top: "y" }'
    blob = field(b"\x3a", field(b"\x0a", b"\x02")) + field(b"\x2a", struct.pack("2f", 0.5, 2))
    yield prototxt + b"\0" + field(b"\xa2\x06", field(b"\x0a", b"a") + field(b"\x3a", blob))


def pipeline_configs() -> Iterator[bytes]:
    folder = SEEDS / "pipeline_config"
    yield from files(folder)
    yield from (text + b" " for text in files(folder))
    yield (folder / "nvinfer.txt").read_bytes() + b"\0a;b\nc\n"
    yield (folder / "app.txt").read_bytes() + b"\0" + (folder / "regions.txt").read_bytes()
    yield b"source: {csv-file-path: other}\nsink0: {enable: 1, type: 4}\n\0enable,type,uri\n1,4,rtsp://camera/1\n "
    yield b"[osd]\n[source-list]\nlist=a.mp4;b.mp4\n[source-attr-all]\nlatency=50\n[tiled-display]\n "
    yield b"\xff\xfe\x3d\xd8\x01\xde\x61\x01"


# Each target's first inputs, and the sources in src/ whose words make its dictionary.
TARGETS: dict[str, tuple[Callable[[], Iterator[bytes]], list[str]]] = {
    "onnx": (onnx_models, ["import/operators", "vision/description", "vision/heads"]),
    "darknet": (darknet_models, ["import/darknet"]),
    "caffe": (caffe_models, ["import/caffe"]),
    "engine_file": (lambda: files(ENGINES, "**/*.lobula"), ["import/engine_file", "import/operators", "vision"]),
    "description": (lambda: files(SEEDS / "description"), ["vision/description", "vision/heads"]),
    "pipeline_config": (pipeline_configs, ["stream/config"]),
    "server_config": (lambda: files(SEEDS / "server_config"), ["serve/models"]),
    "http": (http_requests, ["serve", "service/http"]),
    "grpc": (grpc_requests, ["serve/grpc", "serve/models"]),
}


def dictionary(folders: list[str]) -> str:
    words = {"2147483647", "2147483648", "4294967295", "9223372036854775807", "1048576", "16384", "1e38", "nan", "-1"}
    for folder in folders:
        for source in files(ROOT / "src" / folder, "**/*.cpp"):
            words.update(re.findall(r'"([\w.=-]{2,32})"', source.decode(), re.ASCII))
        for schema in files(ROOT / "src" / folder, "*.proto"):
            words.update(re.findall(r"(\w+) = \d", schema.decode()))
    return "".join(f'"{word}"\n' for word in sorted(words))


def main(target: str, folder: Path) -> None:
    if target not in TARGETS:
        sys.exit(f"There is no target {target}; name some of {', '.join(TARGETS)}.")
    inputs, sources = TARGETS[target]
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(inputs()):
        (folder / f"corpus/seed-{number}").write_bytes(content)
    (folder / "dictionary").write_text(dictionary(sources))
    shutil.copy(ENGINES / "format1.lobula", folder / "colours.lobula")
    shutil.copy(SEEDS / "darknet/detector.cfg", folder)
    shutil.copy(SEEDS / "pipeline_config/nvinfer.txt", folder)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
