import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tritonclient.utils import InferenceServerException, shared_memory

from . import models
from .harness import Client, Reply, Server, Start, rows


@pytest.fixture
def memory(server: Server) -> Iterator[Path]:
    """64 bytes, which begin with rows(1). Its key is its name."""
    path = Path("/dev/shm") / f"lobula-test-{uuid.uuid4()}"
    path.write_bytes(rows(1).tobytes().ljust(64, b"\0"))
    yield path
    path.unlink()
    server.call("/v2/systemsharedmemory/unregister", {})


def register(server: Server, key: str, size: int, offset: int = 0) -> Reply:
    return server.call("/v2/systemsharedmemory/region/r/register", {"key": key, "offset": offset, "byte_size": size})


def place(offset: int, size: int = 12, region: str = "r") -> dict[str, Any]:
    return {"shared_memory_region": region, "shared_memory_offset": offset, "shared_memory_byte_size": size}


def infer(server: Server, x: dict[str, Any], y: dict[str, Any], model: str = "scale") -> Reply:
    inputs = [{"name": "x", "datatype": "FP32", "shape": [1, 3], "parameters": x}]
    return server.call(f"/v2/models/{model}/infer", {"inputs": inputs, "outputs": [{"name": "y", "parameters": y}]})


def test_tensors_pass_through_a_region(client: Client) -> None:
    key = f"/lobula-test-{uuid.uuid4()}"
    handle = shared_memory.create_shared_memory_region("r", key, 64)
    try:
        shared_memory.set_shared_memory_region(handle, [rows(5)], offset=4)
        client.triton.register_system_shared_memory("r", key, 60, offset=4)
        status = client.ask("get_system_shared_memory_status")
        assert (status["regions"]["r"] if client.is_grpc else status[0])["key"] == key
        a = client.module.InferInput("a", [1, 3], "FP32").set_shared_memory("r", 12)
        s, d = client.module.InferRequestedOutput("s"), client.module.InferRequestedOutput("d")
        s.set_shared_memory("r", 16, offset=20)
        result = client.triton.infer("pair", [a, client.tensor("b", rows(1))], outputs=[s, d])
        assert_array_equal(shared_memory.get_contents_as_numpy(handle, np.float32, [3], offset=24).copy(), [6, 8, 10])
        assert_array_equal(result.as_numpy("d"), [[4, 4, 4]])
        client.triton.unregister_system_shared_memory("r")
        with pytest.raises(InferenceServerException, match="no region 'r'"):
            client.triton.infer("pair", [a, client.tensor("b", rows(1))])
    finally:
        shared_memory.destroy_shared_memory_region(handle)


def test_wrong_regions_get_400_and_the_server_carries_on(server: Server, memory: Path) -> None:
    register(server, memory.name + "-absent", 64).expect_error(400, "cannot be opened")
    register(server, f"../shm/{memory.name}", 64).expect_error(400, "no other slash")
    register(server, memory.name, 60, offset=5).expect_error(400, "has only 64")
    register(server, memory.name, 2**63 - 1, offset=2**63 - 1).expect_error(400, "has only 64")
    assert register(server, memory.name, 64).status == 200
    register(server, memory.name, 64).expect_error(400, "is registered")

    infer(server, place(0, region="other"), {}).expect_error(400, "no region 'other'")
    infer(server, place(56), {}).expect_error(400, "pass the end")
    infer(server, place(0), place(2**63 - 1)).expect_error(400, "pass the end")
    infer(server, place(0, 8), {}).expect_error(400, "needs 12 bytes, not 8")
    infer(server, place(0), place(16, 8)).expect_error(400, "needs 12 bytes")
    assert infer(server, place(0), place(17)).status == 200
    assert memory.read_bytes()[16:30] == b"\0" + (2 * rows(1)).tobytes() + b"\0"

    os.truncate(memory, 0)
    infer(server, place(0), {}).expect_error(400, "has only 0")
    assert server.post("scale", rows(1)).status == 200


def test_too_little_room_for_an_output_is_refused_before_the_queue(start: Start, memory: Path) -> None:
    config = "dynamic_batching { max_queue_delay_microseconds: 1000000000 }"
    server = start(models.configured("scale", config), "--allow-client-shm")
    assert register(server, memory.name, 64).status == 200
    infer(server, place(0), place(16, 8)).expect_error(400, "needs 12 bytes")


def test_shared_memory_needs_its_flag(start: Start, memory: Path) -> None:
    register(start({"scale.onnx": models.scale()}), memory.name, 64).expect_error(403, "--allow-client-shm")
