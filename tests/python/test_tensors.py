"""Tensors of other libraries: in host memory, and PyTorch's on a real GPU where there is one."""

import gc
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray

import lobula

Array = NDArray[Any]


class Foreign:
    """Speaks only DLPack."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __dlpack__(self, **options: Any) -> object:
        return self.array.__dlpack__(**options)


class Unversioned(Foreign):
    def __dlpack__(self, stream: None = None) -> object:  # type: ignore[override]
        return self.array.__dlpack__()


@pytest.fixture(scope="module")
def model(detector: Path) -> lobula.Model:
    return lobula.load(detector, device="cpu")


@pytest.fixture
def pixels(photo: Path) -> Array:
    return np.array(PIL.Image.open(photo))


@pytest.fixture
def torch() -> Any:
    return pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda"])
def placed(request: pytest.FixtureRequest, torch: Any, detector: Path) -> lobula.Model:
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return lobula.load(detector, device=request.param, precision="fp32")


@pytest.mark.parametrize("kind", [Foreign, Unversioned])
def test_a_dlpack_picture_is_borrowed_until_its_result_goes(model: lobula.Model, photo: Path, kind: Any) -> None:
    pixels = np.array(PIL.Image.open(photo))
    results = model([kind(pixels), kind(pixels[:, 64:]), kind(pixels.transpose(2, 0, 1))])
    assert [result.names for result in results] == [["red", "blue"], ["blue"], ["red", "blue"]]
    pixels[63, 0] = 7
    alive = weakref.ref(pixels)
    del pixels
    assert results[0].plot()[63, 0].tolist() == [7, 7, 7]
    del results
    gc.collect()
    assert alive() is None


def test_nv12(model: lobula.Model) -> None:
    frame = np.full((96, 128), 128, np.uint8)
    frame[:64] = 16
    for color, (y, u, v) in (("nv12", (145, 54, 34)), ("nv12-bt709", (173, 42, 26))):
        frame[16:32, 32:48] = y
        frame[72:80, 32:48] = [u, v] * 8
        call: Any = model
        result = call(frame, color=color)
        assert (result.names, result.boxes.tolist(), result.height) == (["green"], [[28, 12, 52, 36]], 64)
        assert_allclose(result.plot()[28, 40], [0, 255, 0], atol=1)
    for wrong in frame[:95], frame[:, :127], np.zeros((96, 128, 3), np.uint8):
        with pytest.raises(lobula.InputError, match=r"height \* 3 / 2"):
            model(wrong, color="nv12")


def test_outputs_go_to_the_callers_tensors(model: lobula.Model) -> None:
    images = np.random.default_rng(1).random((5, 3, 32, 64), np.float32)
    expected = model.run({"images": images})["output0"]
    assert_array_equal(expected[4:], model.run({"images": images[4:]})["output0"])
    target = Foreign(np.zeros((5, 7, 32)))
    assert model.run({"images": Foreign(images)}, out={"output0": target}) == {"output0": target}
    assert_array_equal(target.array, expected)

    locked = np.zeros((5, 7, 32))
    locked.flags.writeable = False
    for wrong, message in (
        (locked, "read-only"),
        (Foreign(locked), "read-only"),
        (np.zeros((5, 7, 64))[..., ::2], "contiguous"),
        (np.zeros((5, 7, 32), ">f4"), "order"),
        (np.zeros((5, 7, 32), np.int32), "float32, not int32"),
        (np.zeros((5, 32, 7)), "5x7x32, not 5x32x7"),
        (np.zeros((1, 7, 32)), "room for only 224"),
    ):
        with pytest.raises(lobula.InputError, match=message):
            model.run({"images": images}, out={"output0": wrong})


def test_a_wrong_tensor_is_told_what_is_accepted(model: lobula.Model) -> None:
    for array, message in (
        (np.zeros((8, 8, 3), np.float32), "is uint8.*not float32"),
        (np.zeros((8, 8), np.int16), "int16; a tensor is one of"),
        (np.zeros((8, 8), "S2"), "cannot be shared"),
    ):
        with pytest.raises(lobula.InputError, match=message):
            model(Foreign(array))


def test_prepare(model: lobula.Model, pixels: Array) -> None:
    model.prepare(5)
    assert [len(result) for result in model([pixels] * 3)] == [2] * 3
    with pytest.raises(lobula.InputError, match="max_batch"):
        model.prepare(33)


def test_pytorch_pictures(torch: Any, placed: lobula.Model, pixels: Array) -> None:
    frame = torch.from_numpy(pixels).to(placed.device)
    planes = frame.permute(2, 0, 1)
    padded = torch.nn.functional.pad(frame, (0, 1, 3, 3, 2, 2), value=255)[2:-2, 3:-3]
    expected = placed(pixels)
    for result in placed([frame, planes, planes.contiguous(), padded]):
        assert result.to_json() == expected.to_json()
        assert_array_equal(result.plot(), expected.plot())
    assert placed(frame.flip(2), color="bgr").names == ["red", "blue"]
    with pytest.raises(lobula.InputError, match="bfloat16"):
        placed(frame.bfloat16())


def test_pytorch_tensors(torch: Any, placed: lobula.Model) -> None:
    images = torch.rand(3, 3, 32, 64).half().to(placed.device)
    expected = placed.run({"images": images.cpu().numpy()})["output0"]
    for dtype in torch.float16, torch.float32, torch.float64:
        scores = torch.zeros(3, 7, 32, dtype=dtype, device=placed.device)
        placed.run({"images": images.to(dtype)}, out={"output0": scores})
        assert torch.equal(scores.cpu(), torch.from_numpy(expected).to(dtype))


def test_a_frame_is_read_after_the_stream_that_fills_it(torch: Any, detector: Path, pixels: Array) -> None:
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    model = lobula.load(detector, device="cuda")
    source = torch.from_numpy(pixels).cuda()
    model(source)

    class Methods:
        def __init__(self, tensor: Any) -> None:
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    class Interface:
        def __init__(self, tensor: Any) -> None:
            stream = torch.cuda.current_stream().cuda_stream
            self.__cuda_array_interface__ = {**tensor.__cuda_array_interface__, "version": 3, "stream": stream}

    ways: list[Any] = [lambda tensor: tensor, Methods, Interface]
    for offer in ways:
        frame = torch.zeros_like(source)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            frame.copy_(source)
            assert model(offer(frame)).names == ["red", "blue"]


def test_the_example(torch: Any, detector: Path, photo: Path) -> None:
    example = Path(__file__).parents[2] / "examples/torch_tensor.py"
    printed = subprocess.run([sys.executable, example, detector, photo], check=True, stdout=subprocess.PIPE).stdout
    assert printed == b"red 12 blue 76\nred 92 blue 28\n"
