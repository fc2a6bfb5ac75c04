"""Tensors on a GPU, with tests/mock_driver for the driver: what is copied, and in which order. No kernel runs."""

import ctypes
import gc
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pytest
from numpy.testing import assert_array_equal
from numpy.typing import NDArray

import lobula

T4 = 1
DEVICE_TYPE_OFFSET = 40  # In a DLManagedTensorVersioned.

capsule_address = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@pytest.fixture(scope="module")
def driver() -> ctypes.CDLL:
    """Once it is loaded, it is this process's libcuda.so.1."""
    if "libcuda" in Path("/proc/self/maps").read_text():
        pytest.skip("this process has a real driver already; run this file alone")
    library = ctypes.CDLL(f"{os.environ['LOBULA_BUILD']}/tests/mock_driver/libcuda.so.1")
    library.mock_take_log.restype = ctypes.c_char_p
    return library


@pytest.fixture(scope="module")
def model(driver: ctypes.CDLL, detector: Path) -> lobula.Model:
    try:
        loaded = lobula.load(detector, device=f"cuda:{T4}")
    except lobula.DeviceError as error:
        pytest.skip(str(error))
    loaded.prepare()
    return loaded


def on_gpu(driver: ctypes.CDLL, array: NDArray[Any]) -> NDArray[Any]:
    """A copy in the mock's memory, which the host can read too."""
    context, address = ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), T4) == driver.cuCtxPushCurrent_v2(context) == 0
    assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(array.nbytes)) == 0
    assert driver.cuCtxPopCurrent_v2(None) == 0
    memory = (ctypes.c_char * array.nbytes).from_address(address.value or 0)
    copy = np.frombuffer(memoryview(memory), array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class CudaArray:
    def __init__(self, array: NDArray[Any], **changes: Any) -> None:
        self.__cuda_array_interface__ = {**array.__array_interface__, "stream": 7, **changes}


class CudaDLPack:
    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self.streams: list[int] = []

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, T4

    def __dlpack__(self, *, stream: int, max_version: tuple[int, int]) -> object:
        self.streams.append(stream)
        capsule = self.array.__dlpack__(max_version=max_version)
        address = capsule_address(capsule, b"dltensor_versioned")
        (ctypes.c_int32 * 2).from_address(address + DEVICE_TYPE_OFFSET)[:] = list(self.__dlpack_device__())
        return capsule


def calls(driver: ctypes.CDLL) -> list[str]:
    return str(driver.mock_take_log().decode()).split(", ")


def test_the_table_of_c_functions_names_the_stream(driver: ctypes.CDLL, model: lobula.Model) -> None:
    to_pointer = ctypes.POINTER(ctypes.c_void_p)
    used_name, table_name = b"used_dltensor_versioned", b"dlpack_exchange_api"

    def export(tensor: CudaDLPack, exported: Any) -> int:
        capsule = tensor.__dlpack__(stream=-1, max_version=(1, 0))
        exported[0] = capsule_address(capsule, b"dltensor_versioned")
        return int(ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), used_name))

    def current_stream(kind: int, number: int, stream: Any) -> int:
        stream[0] = 10 * kind + number
        return 0

    functions = (
        ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, to_pointer)(export),
        ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, to_pointer)(current_stream),
    )
    table = (ctypes.c_void_p * 7)(1)  # It starts with the version, 1.0.
    table[3], table[6] = (ctypes.cast(function, ctypes.c_void_p) for function in functions)
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
        ("PyCapsule_New", ctypes.pythonapi)
    )

    class Exchanged(CudaDLPack):
        __dlpack_c_exchange_api__ = new_capsule(table, table_name, None)

    tensor = Exchanged(on_gpu(driver, np.zeros((8, 6, 3), np.uint8)))
    references = sys.getrefcount(tensor.array)
    calls(driver)
    assert model(tensor).width == 6
    assert (calls(driver)[:2], tensor.streams) == (["record 21", "wait own"], [-1])
    gc.collect()
    remaining = sys.getrefcount(tensor.array)
    assert remaining == references


def test_a_picture_is_read_in_place_after_its_stream(driver: ctypes.CDLL, model: lobula.Model, photo: Path) -> None:
    frame = on_gpu(driver, np.array(PIL.Image.open(photo)))
    tables_and_run = ["wait own", "upload own", "upload own", "graph own"]
    tensor = CudaDLPack(frame)
    pictures: list[Any] = [CudaArray(frame), CudaArray(frame, stream=None), tensor]
    for picture, stream in zip(pictures, (7, 0, 0), strict=True):
        calls(driver)
        model(picture)
        assert calls(driver)[:5] == [f"record {stream}", *tables_and_run]
    assert tensor.streams == [1]
    model([CudaArray(frame), CudaArray(frame, stream=9), CudaArray(frame)])
    assert [call for call in calls(driver) if call.startswith("record")] == ["record 7", "record 9"]


@pytest.mark.parametrize("kind", [CudaArray, CudaDLPack])
def test_layouts(driver: ctypes.CDLL, model: lobula.Model, kind: Any) -> None:
    """With nothing found, plot() shows the pixels as the library reads them."""
    rgba = on_gpu(driver, np.random.default_rng(1).integers(0, 256, (12, 10, 4), np.uint8))
    expected = rgba[..., :3]
    rgb = on_gpu(driver, expected)
    planes = on_gpu(driver, expected.transpose(2, 0, 1))
    for array in rgb, rgba, rgba[..., :3], planes, planes.transpose(1, 2, 0), rgb.transpose(2, 0, 1):
        assert_array_equal(model(kind(array)).plot(), expected)
    assert_array_equal(model(kind(planes[:, 2:9, 1:7])).plot(), expected[2:9, 1:7])
    assert_array_equal(model(kind(rgb[2:9, 1:2]), color="bgr").plot(), expected[2:9, 1:2, ::-1])
    assert_array_equal(model(kind(planes[1])).plot(), expected[..., [1, 1, 1]])
    assert_array_equal(model(kind(planes[1]), color="nv12").plot(), model(planes[1], color="nv12").plot())
    for array in rgb[:, ::2], rgb[::-1], rgb[..., 0]:
        with pytest.raises(lobula.InputError, match="contiguous"):
            model(kind(array))


def test_tensors_stay_on_the_gpu(driver: ctypes.CDLL, model: lobula.Model) -> None:
    inputs = {"images": CudaArray(on_gpu(driver, np.ones((1, 3, 32, 64), np.float16)))}
    assert model.run(inputs)["output0"].shape == (1, 7, 32)
    calls(driver)
    model.run(inputs, out={"output0": CudaArray(on_gpu(driver, np.ones((1, 7, 32), np.float32)))})
    assert calls(driver) == ["record 7", "wait own", "kernel own", "graph own", "copy own", "sync own"]


def test_what_would_harm_the_gpu_is_refused(driver: ctypes.CDLL, model: lobula.Model, detector: Path) -> None:
    host = np.zeros((8, 8, 3), np.uint8)
    frame = on_gpu(driver, host)
    for picture, message in (
        (CudaArray(host), "said to be on a GPU"),
        (CudaArray(frame, shape=(9, 8, 3)), "pass the end"),
        (CudaArray(frame, strides=(3, 1)), "one stride for each axis"),
        (CudaArray(frame, mask=frame), "no mask"),
        (CudaArray(frame, typestr="<f4"), "is uint8.*not float32"),
    ):
        with pytest.raises(lobula.InputError, match=message):
            model(picture)
    with pytest.raises(lobula.InputError, match="runs on cpu"):
        lobula.load(detector, device="cpu")(CudaArray(frame))
