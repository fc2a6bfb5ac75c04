"""The queue. A long max_queue_delay holds requests in it, so that nothing here depends on speed."""

import http.client
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from . import models
from .harness import PATIENCE, Array, Client, Reply, Server, Start, rows, wait_until


def holding(batch: int, more: str = "", shape: str = "N,3", delay: int = 10**9) -> dict[str, bytes | str]:
    config = f"max_batch_size: {batch} dynamic_batching {{ max_queue_delay_microseconds: {delay} {more} }}"
    return models.configured("m", config, models.scale(shape=shape))


def expect_doubled(reply: Reply, x: Array) -> None:
    (y,) = reply.json["outputs"]
    assert_array_equal(np.reshape(y["data"], y["shape"]), 2 * x)


def batches(server: Server) -> dict[int, int]:
    (statistics,) = server.call("/v2/models/m/stats").json["model_stats"]
    return {entry["batch_size"]: entry["compute_infer"]["count"] for entry in statistics["batch_stats"]}


@pytest.mark.parametrize("shape", ["N,3", "1,3"])
def test_batches_of_4_2_and_4_run_as_one(start: Start, pool: ThreadPoolExecutor, shape: str) -> None:
    server = start(holding(10, shape=shape))
    inputs = [rows(1, 2, 3, 4), rows(10, 20), rows(100, 200, 300, 400)]
    for x, reply in zip(inputs, pool.map(lambda x: server.post("m", x), inputs), strict=True):
        expect_doubled(reply, x)
    assert batches(server) == {10: 1}


def test_only_equal_shapes_share_a_batch(start: Start, pool: ThreadPoolExecutor) -> None:
    server = start(holding(2, shape="N,W"))
    inputs = [np.full((1, 1 + i % 3), i, np.float32) for i in range(6)]
    for x, reply in zip(inputs, pool.map(lambda x: server.post("m", x), inputs), strict=True):
        expect_doubled(reply, x)
    assert batches(server) == {2: 3}


def test_a_preferred_size_does_not_wait(start: Start) -> None:
    expect_doubled(start(holding(8, "preferred_batch_size: [3]")).post("m", rows(1, 2, 3)), rows(1, 2, 3))


def test_a_full_queue_refuses_at_once(start: Start, pool: ThreadPoolExecutor) -> None:
    server = start(holding(8), "--max-queue-size=2")
    waiting = [pool.submit(server.post, "m", rows(i)) for i in range(2)]
    server.wait_for_queue("m", 2)
    server.post("m", rows(1)).expect_error(503, "queue is full", "--max-queue-size")
    assert not any(request.done() for request in waiting)
    assert server.metrics()['nv_inference_request_failure{model="m",reason="REJECTED",version="1"}'] == 1


def test_timeouts(start: Start) -> None:
    start(holding(8)).post("m", rows(1), timeout=1000).expect_error(503, "timeout expired")
    server = start(holding(8, "default_queue_policy { default_timeout_microseconds: 1000 }"))
    server.post("m", rows(1), timeout=10**9).expect_error(503, "timeout expired")
    server.wait_for_queue("m", 0)
    policy = "default_queue_policy { timeout_action: DELAY default_timeout_microseconds: 1000 }"
    expect_doubled(start(holding(8, policy, delay=100_000)).post("m", rows(1)), rows(1))


def test_an_urgent_request_overtakes(start: Start, pool: ThreadPoolExecutor) -> None:
    server = start(holding(2, "priority_levels: 2 default_priority_level: 2"))
    usual = pool.submit(server.post, "m", rows(1))
    server.wait_for_queue("m", 1)
    expect_doubled(server.post("m", rows(2, 3), priority=1), rows(2, 3))
    server.wait_for_queue("m", 1)
    expect_doubled(server.post("m", rows(4)), rows(4))
    expect_doubled(usual.result(), rows(1))


def test_a_cancelled_call_does_not_run(start: Start) -> None:
    server = start(holding(8, delay=2_000_000))
    client = Client(server, "grpc")
    call = client.triton.async_infer("m", [client.tensor("x", rows(1))], lambda result, error: None)
    server.wait_for_queue("m", 1)
    call.cancel()
    wait_until(lambda: server.metrics()['nv_inference_request_failure{model="m",reason="CANCELED",version="1"}'])
    assert batches(server) == {}


def test_64_clients_get_their_own_answers(start: Start, pool: ThreadPoolExecutor) -> None:
    server = start(models.configured("m", "instance_group { count: 3 }"))

    def converse(number: int) -> None:
        client = Client(server, ["http", "grpc"][number % 2])
        for i in range(30):
            x = rows(*[1000 * number + i] * (1 + i % 4))
            assert_array_equal(client.infer("m", {"x": x}).as_numpy("y"), 2 * x)
        client.triton.close()

    list(pool.map(converse, range(64)))


def test_sigterm_drains(start: Start, pool: ThreadPoolExecutor) -> None:
    server = start(holding(8, delay=2_000_000))
    idle = http.client.HTTPConnection("127.0.0.1", server.port)
    idle.connect()
    streaming = Client(server, "grpc")
    streaming.triton.start_stream(lambda result, error: None)
    over_http = pool.submit(server.post, "m", rows(1))
    over_grpc = pool.submit(Client(server, "grpc").infer, "m", {"x": rows(2)})
    server.wait_for_queue("m", 2)
    server.process.send_signal(signal.SIGTERM)
    server.wait_for("Stopping")
    idle.request("GET", "/v2/health/ready")
    assert idle.getresponse().status == 400
    expect_doubled(over_http.result(), rows(1))
    assert_array_equal(over_grpc.result().as_numpy("y"), 2 * rows(2))
    assert server.process.wait(PATIENCE) == 0


def test_draining_has_an_end(start: Start, pool: ThreadPoolExecutor) -> None:
    server = start(holding(8), "--exit-timeout-secs=1")
    pool.submit(server.post, "m", rows(1))
    pool.submit(Client(server, "grpc").infer, "m", {"x": rows(2)})
    server.wait_for_queue("m", 2)
    server.process.terminate()
    assert server.process.wait(PATIENCE) == 1
    assert "no answer within --exit-timeout-secs" in server.log
