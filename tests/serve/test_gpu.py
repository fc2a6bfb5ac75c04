"""The server's side of GPUs, on the mock driver, which runs no kernel. The last tests need a real one."""

import base64
import ctypes
import io
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pytest
from numpy.testing import assert_array_equal
from tritonclient.utils import InferenceServerException

from . import models
from .harness import BUILD, PATIENCE, Client, Server, Start, rows, wait_until

T4, GTX = 1, 4  # Of tests/mock_driver/driver.h.
SMALL = "--backend-config=default-max-batch-size=1"  # Each batch size is compiled.


@pytest.fixture
def mock(tmp_path: Path) -> dict[str, str]:
    """The environment. Files in tmp_path steer the driver."""
    return {"LD_LIBRARY_PATH": str(BUILD / "tests/mock_driver"), "LOBULA_MOCK_SIGNALS": str(tmp_path)}


def require_nvrtc(server: Server) -> Server:
    if "NVRTC" in server.log and "did not load" in server.log:
        pytest.skip("NVRTC is absent")
    return server


def register(client: Client, name: str, gpu: int, size: int, handle: bytes | None = None) -> None:
    handle = handle or struct.pack("8Q", 0, 64, *[0] * 6)
    client.triton.register_cuda_shared_memory(name, base64.b64encode(handle), gpu, size)


def placed(client: Client, offset: int, size: int = 12, batch: int = 1) -> tuple[Any, Any]:
    """An input and an output at the same place in the region g."""
    x, y = client.module.InferInput("x", [batch, 3], "FP32"), client.module.InferRequestedOutput("y")
    for tensor in (x, y):
        tensor.set_shared_memory("g", size, offset)
    return x, y


def test_metrics_come_from_nvml(start: Start, mock: dict[str, str]) -> None:
    metrics = start({}, env=mock).metrics()
    found = {name.split("{")[0]: value for name, value in metrics.items() if 'gpu_uuid="GPU-mock"' in name}
    assert found == {
        "nv_gpu_utilization": 0.25,
        "nv_gpu_memory_total_bytes": 8,
        "nv_gpu_memory_used_bytes": 3,
        "nv_gpu_power_usage": 70.5,
        "nv_gpu_power_limit": 300,
    }


def test_a_model_on_the_cpu_reads_and_writes_a_region_on_a_gpu(start: Start, mock: Any, protocol: str) -> None:
    client = Client(start({"m.onnx": models.scale()}, "--allow-client-shm", env=mock), protocol)
    for gpu, size, handle in [(T4, 65, None), (99, 64, None), (T4, 64, b"short"), (T4, 64, bytes(64))]:
        with pytest.raises(InferenceServerException, match="400|INVALID_ARGUMENT"):
            register(client, "g", gpu, size, handle)
    register(client, "g", T4, 64)
    status = client.ask("get_cuda_shared_memory_status")
    assert int((status["regions"]["g"] if client.is_grpc else status[0])["device_id"]) == T4
    x, y = placed(client, 8)
    client.infer("m", {"x": rows(1)}, outputs=[y])
    assert_array_equal(client.triton.infer("m", [x]).as_numpy("y"), 4 * rows(1))
    client.triton.unregister_cuda_shared_memory()
    assert not client.ask("get_cuda_shared_memory_status")


def test_instances_spread_over_gpus_and_use_their_regions(start: Start, mock: dict[str, str]) -> None:
    files = models.configured("m", f"instance_group {{ count: 1 gpus: [{T4}, {GTX}] }}")
    server = require_nvrtc(start(files, "--device=auto", "--allow-client-shm", SMALL, env=mock))
    assert [group["gpus"] for group in server.call("/v2/models/m/config").json["instance_group"]] == [[T4], [GTX]]
    client = Client(server, "http")
    register(client, "g", GTX, 64)
    for offset in (0, 16, 1):
        x, y = placed(client, offset)
        (output,) = client.triton.infer("m", [x], outputs=[y]).get_response()["outputs"]
        assert output == {"name": "y", "datatype": "FP32", "shape": [1, 3]}
    with pytest.raises(InferenceServerException, match="400"):
        client.infer("m", {"x": rows(1)}, outputs=[placed(client, 0, 8)[1]])


def test_a_new_shape_compiles_while_others_run(
    start: Start, mock: dict[str, str], tmp_path: Path, pool: ThreadPoolExecutor
) -> None:
    config = 'instance_group { count: 1 } model_warmup { inputs { key: "x" value { dims: 3 zero_data: true } } }'
    files = models.configured("m", config, models.scale(shape="N,W"))
    server = require_nvrtc(start(files, f"--device=cuda:{T4}", SMALL, env=mock))
    (tmp_path / "hold-modules").touch()
    new = pool.submit(server.post, "m", np.ones((1, 5), np.float32))
    for _ in range(50):
        assert server.post("m", rows(1)).status == 200
    assert not new.done()
    (tmp_path / "hold-modules").unlink()
    assert new.result(PATIENCE).status == 200


def test_requests_that_wait_for_the_compiler_keep_their_gpus(
    start: Start, mock: dict[str, str], tmp_path: Path, pool: ThreadPoolExecutor
) -> None:
    network = models.network("(float16[N,W] x) => (float16[N,W] y) { y = Neg(x) }")
    files = models.configured("m", f"max_batch_size: 2 instance_group {{ count: 1 gpus: [{T4}, {GTX}] }}", network)
    server = require_nvrtc(start(files, "--device=auto", "--allow-client-shm", env=mock))
    for name, gpu in [("t4", T4), ("gtx", GTX)]:
        register(Client(server, "grpc"), name, gpu, 64)

    def ask(region: str, width: int) -> Any:
        client = Client(server, "grpc")
        x = client.module.InferInput("x", [1, width], "FP16").set_shared_memory(region, 2 * width)
        return client.triton.infer("m", [x]).as_numpy("y").shape

    (tmp_path / "hold-modules").touch()
    first = pool.submit(ask, "t4", 5)
    wait_until((tmp_path / "modules-held").exists)
    others = [pool.submit(ask, region, 7) for region in ("t4", "gtx")]
    server.wait_for_queue("m", 2)
    (tmp_path / "hold-modules").unlink()
    assert [request.result(PATIENCE) for request in (first, *others)] == [(1, 5), (1, 7), (1, 7)]


def test_a_request_that_overwrites_its_input_waits_for_no_batch(start: Start, mock: dict[str, str]) -> None:
    files = models.configured("m", "max_batch_size: 2 dynamic_batching { max_queue_delay_microseconds: 1000000000 }")
    client = Client(require_nvrtc(start(files, f"--device=cuda:{T4}", "--allow-client-shm", env=mock)), "grpc")
    register(client, "g", T4, 64)
    x, y = placed(client, 0)
    assert client.triton.infer("m", [x], outputs=[y], client_timeout=PATIENCE).get_output("y").shape == [1, 3]


def test_jpegs_decode_on_the_gpu_where_nvjpeg_is_present(start: Start, mock: dict[str, str], tmp_path: Path) -> None:
    def serve(library: Path, *flags: str) -> Server:
        files = {"m.lobula": models.DETECTOR}
        return require_nvrtc(
            start(files, f"--device=cuda:{T4}", SMALL, *flags, env=mock | {"LOBULA_NVJPEG": str(library)})
        )

    # The mock takes any JPEG of this size, so a damaged one tells which decoder read it.
    file = io.BytesIO()
    PIL.Image.effect_noise((16, 8), 100).save(file, "JPEG")
    damaged = file.getvalue()[:-30] + file.getvalue()[-2:]
    library = BUILD / "tests/mock_driver/libcuda.so.1"
    present, absent, off = serve(library), serve(tmp_path / "absent"), serve(library, "--gpu-decode=false")
    assert [server.call("/v1/models/m/predict", damaged).status for server in (present, absent, off)] == [200, 400, 400]
    assert present.call("/v1/models/m/predict", models.photo()).json["width"] == 128
    assert "with nvJPEG" in present.log and "decodes JPEGs on the CPU" in absent.log


def test_a_fatal_error_fails_readiness_and_requests(start: Start, mock: dict[str, str], tmp_path: Path) -> None:
    server = require_nvrtc(start({"m.onnx": models.scale()}, f"--device=cuda:{T4}", SMALL, env=mock))
    assert [server.call("/v2/health/ready").status, server.post("m", rows(1)).status] == [200, 200]
    (tmp_path / "fault").touch()
    server.post("m", rows(1)).expect_error(500)
    server.post("m", rows(1)).expect_error(503, "has failed; restart")
    assert [server.call(f"/v2/{path}").status for path in ("health/ready", "health/live", "models/m/ready")] == [
        400
    ] * 3


def test_a_gpu_that_is_asked_for_is_not_replaced_by_the_cpu(start: Start) -> None:
    files = models.configured("m", "instance_group { kind: KIND_GPU }")
    server = start(files, "--device=auto", env={"CUDA_VISIBLE_DEVICES": ""})
    server.post("m", rows(1)).expect_error(503, "KIND_GPU", "--device cpu")


@pytest.fixture
def cuda() -> Any:
    """The real driver, with a current context on the first GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        pytest.skip("there is no GPU")
    context = ctypes.c_void_p()
    if driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or driver.cuCtxSetCurrent(context):
        pytest.skip("there is no GPU")
    return driver


def test_cuda_shared_memory_on_a_real_gpu(cuda: Any, start: Start, protocol: str) -> None:
    server = start({"m.onnx": models.scale()}, "--device=cuda", "--allow-client-shm")
    address, handle, size = ctypes.c_uint64(), ctypes.create_string_buffer(64), ctypes.c_size_t(36)
    assert cuda.cuMemAlloc_v2(ctypes.byref(address), size) == 0
    assert cuda.cuMemcpyHtoD_v2(address, rows(1, 2, 3).tobytes(), size) == 0
    assert cuda.cuIpcGetMemHandle(handle, address) == 0 and cuda.cuCtxSynchronize() == 0
    client = Client(server, protocol)
    register(client, "g", 0, size.value, handle.raw)
    x, y = placed(client, 0, size.value, batch=3)
    client.triton.infer("m", [x], outputs=[y])
    result = np.zeros((3, 3), np.float32)
    assert cuda.cuMemcpyDtoH_v2(ctypes.c_void_p(result.ctypes.data), address, size) == 0
    assert_array_equal(result, 2 * rows(1, 2, 3))


def test_pictures_and_metrics_on_a_real_gpu(cuda: Any, start: Start, pool: ThreadPoolExecutor) -> None:
    server = start({"m.lobula": models.DETECTOR}, "--device=cuda")

    def ask(i: int) -> None:
        (found,) = server.call("/v1/models/m/predict", models.photo(1 + i % 6, "JPEG")).json["results"]
        assert (found["box"][0] + found["box"][2]) / 2 == pytest.approx(16 * (1 + i % 6) + 8, abs=0.1)

    list(pool.map(ask, range(500)))
    assert any(name.startswith("nv_gpu_memory_used_bytes") and used > 0 for name, used in server.metrics().items())
