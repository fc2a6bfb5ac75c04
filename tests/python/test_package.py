"""The Python package, as its users call it."""

import gc
import io
import json
import multiprocessing
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.numpy_helper
import onnx.parser
import PIL.Image
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray

import lobula

ROOT = Path(__file__).parents[2]
Array = NDArray[Any]


@pytest.fixture(scope="module")
def model(detector: Path) -> lobula.Model:
    return lobula.load(detector, device="cpu", threads=2)


@pytest.fixture
def pixels(photo: Path) -> Array:
    return np.array(PIL.Image.open(photo))


def python(*arguments: str | Path) -> str:
    return subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def write_model(folder: Path, graph: str, metadata: dict[str, str] | None = None, **weights: Array) -> Path:
    network = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> test {graph}')
    network.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.helper.set_model_props(network, metadata or {})
    onnx.save(network, folder / "model.onnx")
    return folder / "model.onnx"


def write_constant_model(folder: Path, metadata: dict[str, str], *outputs: Any) -> Path:
    """Its input is a 64x32 picture, and it always gives these outputs."""
    weights = {f"w{i}": np.array([output], np.float32) for i, output in enumerate(outputs)}
    declared = ", ".join(f"float{list(array.shape)} y{name}" for name, array in weights.items())
    nodes = " ".join(f"y{name} = Identity({name})" for name in weights)
    return write_model(folder, f"(float[1, 3, 32, 64] images) => ({declared}) {{ {nodes} }}", metadata, **weights)


def write_finder(folder: Path, task: str, rest: list[float], *outputs: Any, **metadata: str) -> Path:
    """Finds one 16x8 thing around (24, 12), at a score of 0.75."""
    candidates = np.zeros((5 + len(rest), 42))
    candidates[:, 0] = [24, 12, 16, 8, 0.75, *rest]
    return write_constant_model(folder, {"task": task, "names": "{0: 'thing'}", **metadata}, candidates, *outputs)


def expect_both_objects(result: lobula.Result) -> None:
    assert (result.width, result.height, len(result), result.truncated) == (128, 64, 2, False)
    assert result.names == ["red", "blue"]
    assert_array_equal(result.class_ids, np.array([0, 2], np.int32), strict=True)
    assert_array_equal(result.boxes, np.array([[12, 12, 36, 36], [76, 28, 100, 52]], np.float32), strict=True)
    assert_allclose(result.scores, [1, 0.6], atol=1e-5)


def test_a_model_describes_itself(model: lobula.Model, detector: Path) -> None:
    assert (model.device, model.precision, model.task) == ("cpu", "fp32", "detect")
    assert model.labels == ["red", "green", "blue"]
    assert model.description["inputs"] == [{"name": "images", "type": "float32", "shape": [1, 3, 32, 64]}]
    assert lobula.inspect(detector) == json.loads(python("-m", "lobula", "inspect", detector, "--json"))


def test_the_wheel_has_the_librarys_version() -> None:
    assert f'\nversion = "{lobula.__version__}"\n' in (ROOT / "pyproject.toml").read_text()


def test_every_kind_of_picture(model: lobula.Model, photo: Path, pixels: Array) -> None:
    image = PIL.Image.open(photo)
    encoded = photo.read_bytes()
    kinds: list[Any] = [photo, str(photo), encoded, bytearray(encoded), memoryview(encoded), pixels]
    kinds += [image, image.convert("RGBA"), image.quantize()]
    for picture in kinds:
        expect_both_objects(model(picture))
    assert [result.path for result in model(kinds)] == [str(photo)] * 2 + [None] * 7


def test_color_is_for_arrays_only(model: lobula.Model, photo: Path, pixels: Array) -> None:
    for result in model((photo, PIL.Image.open(photo), pixels[..., ::-1].copy(), pixels[..., ::-1]), color="bgr"):
        expect_both_objects(result)
    assert model(pixels, color="bgr").names == ["blue", "red"]


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda a: np.pad(a, ((3, 3), (5, 5), (0, 0)), constant_values=255)[3:-3, 5:-5],
        lambda a: a[::-1].copy()[::-1],
        lambda a: a[:, ::-1].copy()[:, ::-1],
        lambda a: a[..., ::-1].copy()[..., ::-1],
        lambda a: a.repeat(2, 0).repeat(2, 1)[::2, ::2],
        lambda a: a.transpose(2, 0, 1).copy().transpose(1, 2, 0),
        lambda a: a.transpose(2, 0, 1).copy(),
        lambda a: np.dstack([a, a[..., 0]]),
        lambda a: np.frombuffer(a.tobytes(), np.uint8).reshape(a.shape),
    ],
)
def test_any_strides(model: lobula.Model, pixels: Array, arrange: Callable[[Array], Array]) -> None:
    expect_both_objects(model(arrange(pixels)))


@pytest.mark.parametrize("shape", [(64, 128), (64, 128, 1), (1, 1), (1, 9, 3), (9, 1, 3), (9, 1, 4)])
def test_grey_and_thin_pictures(model: lobula.Model, shape: tuple[int, ...]) -> None:
    plain = np.full((*shape[:2], 3), 230, np.uint8)
    for array in np.full(shape, 230, np.uint8), np.broadcast_to(np.uint8(230), shape):
        assert model(array).to_json() == model(plain).to_json()
        assert_array_equal(model(array, conf=1).plot(), plain)


def test_a_list_is_a_batch_in_order(model: lobula.Model, pixels: Array) -> None:
    empty, both, red = model([np.zeros((10, 20, 3), np.uint8), pixels, pixels * np.array([1, 0, 0], np.uint8)])
    assert (empty.width, empty.boxes.shape, empty.scores.shape, empty.names) == (20, (0, 4), (0,), [])
    expect_both_objects(both)
    assert red.names == ["red"]
    assert model([]) == []


def test_options_of_a_call(model: lobula.Model, pixels: Array) -> None:
    assert model(pixels, conf=0.7).names == ["red"]
    pixels[16:32, 32:48, 0] = 250  # Its box overlaps its neighbour's by 0.2.
    assert model(pixels, conf=None).names == ["red", "red", "blue"]
    assert model(pixels, iou=0.1).names == ["red", "blue"]
    wide = np.zeros((64, 256, 3), np.uint8)
    wide[16:32, 144:160, 1] = 255
    assert_array_equal(model(wide, tile_size=(128, 64), tile_overlap=0).boxes, [[140, 12, 164, 36]])


def test_options_of_loading(detector: Path, photo: Path, tmp_path: Path) -> None:
    (tmp_path / "labels.txt").write_text("rouge\nvert\nbleu é\n", encoding="utf-8")
    assert lobula.load(detector, labels=tmp_path / "labels.txt", device="reference")(photo).names == ["rouge", "bleu é"]
    source = write_model(tmp_path, "(float[1, 3, H, W] x) => (float[1, 3, H, W] y) { inner = Relu(x) y = Neg(inner) }")
    assert lobula.inspect(source, size=(96, 32))["size"] == {"width": 96, "height": 32}
    assert lobula.inspect(source, size="96x32")["size"] == {"width": 96, "height": 32}
    assert lobula.inspect(source, size=64)["size"] == {"width": 64, "height": 64}
    assert list(lobula.load(source, outputs=["inner"]).run({"x": np.ones((1, 3, 2, 2))})) == ["inner"]


def test_json_and_drawing_are_the_commands(model: lobula.Model, detector: Path, photo: Path, tmp_path: Path) -> None:
    printed = python("-m", "lobula", "run", detector, photo, "--json", "--device", "cpu", "--out", tmp_path / "out")
    result = model(photo)
    assert result.to_json() == printed.strip()
    drawn = np.array(PIL.Image.open(tmp_path / "out/photo.png"))
    assert_array_equal(result.plot(), drawn)
    assert_array_equal(result.plot(color="bgr"), drawn[..., ::-1])
    result.save(tmp_path / "new/saved.png")
    assert_array_equal(np.array(PIL.Image.open(tmp_path / "new/saved.png")), drawn)
    assert PIL.Image.open(io.BytesIO(result._repr_jpeg_()), formats=["JPEG"]).size == (128, 64)
    assert repr(result) == "<lobula.Result 128x64, 1 red, 1 blue>"


def test_a_result_outlives_its_model(detector: Path, photo: Path, pixels: Array) -> None:
    result = lobula.load(detector, device="cpu")(photo)
    gc.collect()
    expect_both_objects(result)
    assert (result.keypoints, result.masks, result.xywhr, result.class_map, result.matte) == (None,) * 5
    assert_array_equal(result.plot()[56:], pixels[56:])


def test_keypoints(tmp_path: Path, photo: Path) -> None:
    source = write_finder(tmp_path, "pose", [20, 10, 0.875, 30, 14, 0.25], kpt_shape="[2, 3]")
    model = lobula.load(source, device="cpu")
    assert_array_equal(model(photo).keypoints, [[[40, 20, 0.875], [60, 28, 0.25]]])
    assert_array_equal(model(photo, conf=0.9).keypoints, np.zeros((0, 2, 3), np.float32), strict=True)
    assert python(ROOT / "examples/pose.py", source, photo) == "person 0, joint 0: 40 20\n"
    unscored = lobula.load(write_finder(tmp_path, "pose", [20, 10, 30, 14], kpt_shape="[2, 2]"), device="cpu")
    assert_array_equal(unscored(photo).keypoints, [[[40, 20, 1], [60, 28, 1]]])


def test_masks(tmp_path: Path, photo: Path) -> None:
    model = lobula.load(write_finder(tmp_path, "segment", [1, 1], np.ones((2, 8, 16))), device="cpu")
    expected = np.zeros((1, 64, 128), bool)
    expected[0, 16:32, 32:64] = True
    assert_array_equal(model(photo).masks, expected, strict=True)
    assert_array_equal(model(photo, conf=0.9).masks, expected[:0], strict=True)


def test_oriented_boxes(tmp_path: Path, photo: Path) -> None:
    result = lobula.load(write_finder(tmp_path, "obb", [0.5]), device="cpu")(photo)
    assert result.xywhr is not None
    assert_allclose(result.xywhr, [[48, 24, 32, 16, 0.5]], atol=1e-4)


def test_classes(tmp_path: Path, photo: Path) -> None:
    source = write_constant_model(tmp_path, {}, [0.125, 0.625, 0.25])
    result = lobula.load(source, head="yolov8-cls", device="cpu")(photo, top=2)
    assert (result.names, result.class_ids.tolist(), result.boxes.shape) == (["1", "2"], [1, 2], (0, 4))
    assert_array_equal(result.scores, [0.625, 0.25])
    with pytest.raises(lobula.ModelError, match="classify"):
        result.to_supervision()


def test_maps(tmp_path: Path, photo: Path) -> None:
    right = np.zeros((32, 64))
    right[:, 48:] = 1
    result = lobula.load(write_constant_model(tmp_path, {}, [1 - right, right]), head="semantic", device="cpu")(photo)
    assert_array_equal(result.class_map, right.repeat(2, 0).repeat(2, 1).astype(np.int32), strict=True)
    assert_array_equal(result.scores, [0.75, 0.25])
    matte = lobula.load(write_constant_model(tmp_path, {}, [right / 2]), head="modnet", device="cpu")(photo).matte
    assert matte is not None
    assert (matte.shape, matte[63, 0], matte[0, 127]) == ((64, 128), 0, 0.5)


def test_supervision(model: lobula.Model, photo: Path, tmp_path: Path) -> None:
    pytest.importorskip("supervision")
    detections = model(photo).to_supervision()
    assert detections.area.tolist() == [576, 576]
    assert detections[detections.class_id == 2]["class_name"].tolist() == ["blue"]
    assert len(model(photo, conf=1).to_supervision()) == 0
    masked = lobula.load(write_finder(tmp_path, "segment", [1, 1], np.ones((2, 8, 16))), device="cpu")
    assert masked(photo).to_supervision().mask.sum() == 32 * 16
    turned = lobula.load(write_finder(tmp_path, "obb", [0]), device="cpu")(photo).to_supervision()
    assert turned["xyxyxyxy"].tolist() == [[[32, 16], [64, 16], [64, 32], [32, 32]]]


def test_the_bare_network(tmp_path: Path) -> None:
    graph = "(float[N, 3] x, int64 k) => (float[N, 3] z, int64 a) { z = Neg(x) a = Add(k, k) }"
    model = lobula.load(write_model(tmp_path, graph), device="cpu")
    values = np.arange(6, dtype=np.float32).reshape(3, 2).T
    for x in values, values.astype(np.float16), values.astype(">f8"):
        outputs = model.run({"x": x, "k": np.array(21)})
        assert list(outputs) == ["z", "a"]
        assert_array_equal(outputs["z"], -values, strict=True)
        assert_array_equal(outputs["a"], np.array(42), strict=True)
    with pytest.raises(lobula.InputError, match="'x' is complex64; a tensor is one of float32, float16"):
        model.run({"x": values.astype(np.complex64), "k": np.array(1)})
    with pytest.raises(lobula.InputError, match="3x2"):
        model.run({"x": values.T, "k": np.array(1)})
    wrong: Any
    for wrong in values, {"x": [1.0]}:
        with pytest.raises(lobula.InputError, match="NumPy array"):
            model.run(wrong)
    with pytest.raises(lobula.ModelError, match="head"):
        model(np.zeros((8, 8), np.uint8))


def test_outputs_are_the_callers_own(tmp_path: Path) -> None:
    model = lobula.load(write_constant_model(tmp_path, {}, [1, 2]), device="cpu")
    inputs = {"images": np.zeros((1, 3, 32, 64), np.float32)}
    model.run(inputs)["yw0"][:] = 0
    assert_array_equal(model.run(inputs)["yw0"], [[1, 2]])


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (np.zeros((8, 8, 3), np.float32), "is uint8.*not float32"),
        (np.zeros((5, 8, 8), np.uint8), r"1, 3 or 4 channels.*\(5, 8, 8\)"),
        (np.zeros((2, 8, 8, 3), np.uint8), "a batch is a list"),
        (np.zeros((0, 8, 3), np.uint8), r"\(0, 8, 3\)"),
        (PIL.Image.new("I;16", (8, 8)), "more than 8 bits"),
        (b"not a picture", "JPEG"),
        (None, "a path.*not NoneType"),
        ([[1, 2]], "not list"),
    ],
)
def test_a_wrong_picture_is_told_what_is_accepted(model: lobula.Model, picture: Any, message: str) -> None:
    with pytest.raises(lobula.InputError, match=message):
        model(picture)


def test_a_load_that_fails_midway_spoils_no_other(model: lobula.Model, detector: Path, photo: Path) -> None:
    with pytest.raises(lobula.Error, match="yolov8-seg") as caught:
        lobula.load(detector, device="cpu", head="yolov8-seg")
    assert caught.value.__context__ is None
    assert lobula.load(detector, device="cpu")(photo).names == model(photo).names != []


def test_errors_have_types(model: lobula.Model, detector: Path, photo: Path, tmp_path: Path) -> None:
    (tmp_path / "bad.onnx").write_text("text")
    load: Any = lobula.load
    call: Any = model
    cases: list[tuple[type[Exception], str, Callable[[], object]]] = [
        (lobula.FileError, "none.onnx", lambda: load(tmp_path / "none.onnx")),
        (OSError, "caf\ufffd.jpg", lambda: model(os.fsdecode(b"caf\xe9.jpg"))),
        (lobula.ModelError, "bad.onnx", lambda: load(tmp_path / "bad.onnx")),
        (lobula.DeviceError, "", lambda: load(detector, device="cuda:63")),
        (lobula.InputError, "auto|fp32|fp16|int8", lambda: load(detector, precision="half")),
        (lobula.InputError, "threads takes a whole number, not 'two'", lambda: load(detector, threads="two")),
        (lobula.InputError, "size takes", lambda: load(detector, size="big")),
        (lobula.InputError, "size takes", lambda: load(detector, size=(1, 2, 3))),
        (ValueError, "conf", lambda: model(photo, conf=25)),
        (lobula.Error, "'rgb' or 'bgr'", lambda: call(photo, color="yuv")),
        (TypeError, "'imgsz'", lambda: load(detector, imgsz=640)),
        (TypeError, "'confidence'", lambda: call(photo, confidence=0.5)),
        (TypeError, "already loaded", lambda: lobula.bench(model, device="cpu")),
        (lobula.InputError, "takes no picture", lambda: lobula.bench(model, photo)),
    ]
    for kind, message, action in cases:
        with pytest.raises(kind, match=re.escape(message) or None):
            action()
    expect_both_objects(model(photo))


def test_many_threads_share_a_model(model: lobula.Model) -> None:
    def left_side(column: int) -> float:
        picture = np.zeros((64, 128, 3), np.uint8)
        picture[16:32, 16 * column : 16 * column + 16, 1] = 255
        return float(model(picture).boxes[0, 0])

    columns = [1, 2, 3, 4, 5, 6] * 30
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(left_side, columns)) == [16 * column - 4 for column in columns]


def test_other_threads_run_during_a_call(model: lobula.Model, pixels: Array) -> None:
    calling = threading.Event()
    seen = threading.Event()

    def watch() -> None:
        calling.wait()
        seen.set()

    watcher = threading.Thread(target=watch)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The watcher now runs only if a call gives up the GIL.
    try:
        watcher.start()
        calling.set()
        deadline = time.monotonic() + 30
        while not seen.is_set() and time.monotonic() < deadline:
            model(pixels)
        assert seen.is_set()
    finally:
        sys.setswitchinterval(interval)
        watcher.join()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_must_load_its_own_model(detector: Path, photo: Path) -> None:
    models = [lobula.load(detector, device="cpu", threads=2)]

    def child() -> None:
        with pytest.raises(lobula.DeviceError, match="forked"):
            models[0](photo)
        models[0] = lobula.load(detector, device="cpu", threads=2)
        gc.collect()
        expect_both_objects(models[0](photo))

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_build(detector: Path, photo: Path, tmp_path: Path) -> None:
    report = lobula.build(detector, tmp_path / "built.lobula", batch=[1, 2], device="cpu")
    assert report["bytes"] == (tmp_path / "built.lobula").stat().st_size
    expect_both_objects(lobula.load(tmp_path / "built.lobula", device="cpu")(photo))


def test_verify(detector: Path, photo: Path, pixels: Array) -> None:
    report = lobula.verify(detector, (photo, pixels), device="cpu", conf=0.7)
    assert report["passed"]
    assert [(one["path"], one["matched"]) for one in report["pictures"]] == [(str(photo), 1), ("", 1)]
    report = lobula.verify(detector, tensors={"images": np.ones((1, 3, 32, 64))}, device="cpu")
    assert [output["name"] for output in report["outputs"]] == ["output0"]


def test_eval(model: lobula.Model, detector: Path, photo: Path, tmp_path: Path) -> None:
    # The red object, and a green one that is not there.
    (tmp_path / "photo.txt").write_text("0 0.1875 0.375 0.1875 0.375\n1 0.5 0.5 0.1 0.1\n")
    report = lobula.eval(model, photo.parent, yolo=tmp_path)
    assert (report["pictures"], report["labels"], report["mAP50"]) == (1, 2, 0.5)
    assert lobula.eval(detector, photo.parent, yolo=tmp_path, device="cpu", save=tmp_path / "found.json") == report
    assert len(json.loads((tmp_path / "found.json").read_text())) == 2


def test_bench(model: lobula.Model, detector: Path, photo: Path) -> None:
    report = lobula.bench(model, photo, scope="host", batch=2, seconds=0.01)
    assert (report["scope"], report["batch"]) == ("host", 2)
    assert 0 < report["min_ms"] <= report["median_ms"]
    assert lobula.bench(detector, device="cpu", seconds=0.01)["scope"] == "network"


def test_the_command_keeps_its_exit_status() -> None:
    assert subprocess.run([sys.executable, "-m", "lobula", "run"], check=False, capture_output=True).returncode == 2


def test_examples(detector: Path, photo: Path, tmp_path: Path) -> None:
    printed = python(ROOT / "examples/detect.py", detector, photo, tmp_path / "drawn.jpg")
    assert printed == "red 1.00 [12.0, 12.0, 36.0, 36.0]\nblue 0.60 [76.0, 28.0, 100.0, 52.0]\n"
    assert PIL.Image.open(tmp_path / "drawn.jpg").size == (128, 64)
    assert python(ROOT / "examples/threads.py", detector, *[photo] * 8) == f"{photo} red blue\n" * 8


@pytest.mark.parametrize("name", ["darknet", "caffe", "plugin"])
def test_engines_with_yolo_layers_prelu_or_nms_need_no_library(name: str) -> None:
    engine = ROOT / f"tests/engine/releases/0.1.0/{name}.lobula"
    expected = json.loads(engine.with_suffix(".json").read_text())
    result = lobula.load(engine, device="cpu")(engine.with_name("photo.png"))
    assert_allclose(result.scores, [found["score"] for found in expected], atol=0.001)
    assert_allclose(result.boxes[0], expected[0]["box"], atol=0.1)
