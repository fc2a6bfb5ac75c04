"""Small models whose answers can be worked out by hand."""

import io
from pathlib import Path

import numpy as np
import onnx
import PIL.Image

from .harness import ROOT

# colour_detector() of tests/support/detectors.h, as an engine file.
DETECTOR = (ROOT / "tests/engine/format1.lobula").read_bytes()


def network(text: str, **metadata: str) -> bytes:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "TRT": 1]> graph {text}')
    onnx.helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString())


def scale(factor: float = 2, shape: str = "N,3") -> bytes:
    return network(f"(float[{shape}] x) => (float[{shape}] y) <float k = {{{factor}}}> {{ y = Mul(x, k) }}")


ROW_SUMS = network("(float[N,3] x) => (float[N] y) <int64[1] a = {1}> { y = ReduceSum<keepdims=0>(x, a) }")
TOTAL = network("(float[N,3] x) => (float y) { y = ReduceSum<keepdims=0>(x) }")
COLUMN_SUMS = network("(float[N,3] x) => (float[1,3] y) <int64[1] a = {0}> { y = ReduceSum(x, a) }")
PLACES = network("(float[N,3] x) => (int64[K,2] y) { t = NonZero(x) y = Transpose(t) }")
PAIR = network("(float[N,3] a, float[N,3] b) => (float[N,3] s, float[N,3] d) { s = Add(a, b) d = Sub(a, b) }")

# As TAO exports YOLO: each of two 32x32 cells proposes itself, and its class is its strongest colour.
TAO = network("""
(float[N,3,32,64] Input)
=> (int32[N,1] BatchedNMS, float[N,4,4] BatchedNMS_1, float[N,4] BatchedNMS_2, float[N,4] BatchedNMS_3)
<float[1,2,1,4] cells = {0,0,0.5,1,0.5,0,1,1}, int64[3] flat = {0,3,2}, int64[1] last = {3}, int64[1] axis = {2},
 float zero = {0}, float gain = {0.02}>
{
  means = AveragePool<kernel_shape=[32,32], strides=[32,32]>(Input)
  table = Reshape(means, flat)
  logits = Transpose<perm=[0,2,1]>(table)
  scaled = Mul(logits, gain)
  chances = Sigmoid(scaled)
  scores = Unsqueeze(chances, last)
  each = ReduceSum(scores, axis)
  nothing = Mul(each, zero)
  boxes = Add(nothing, cells)
  BatchedNMS, BatchedNMS_1, BatchedNMS_2, BatchedNMS_3 = TRT.BatchedNMSDynamic_TRT<shareLocation=1,
    backgroundLabelId=-1, numClasses=3, topK=4, keepTopK=4, scoreThreshold=0.5, iouThreshold=0.5>(boxes, scores)
}""")


def write(repository: Path, files: dict[str, bytes | str]) -> Path:
    for name, content in files.items():
        path = repository / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return repository


def configured(name: str, config: str, model: bytes = scale()) -> dict[str, bytes | str]:
    return {f"{name}/config.pbtxt": config, f"{name}/1/model.onnx": model}


def photo(column: int = 1, kind: str = "PNG") -> bytes:
    """128x64, in which DETECTOR finds one red object, with its centre at x = 16 * column + 8."""
    pixels = np.zeros((64, 128, 3), np.uint8)
    pixels[16:32, 16 * column : 16 * column + 16, 0] = 255
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, kind)
    return file.getvalue()
