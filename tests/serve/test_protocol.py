"""KServe v2 and Triton's extensions, through Triton's unchanged clients and by hand."""

import gzip
import json
import queue
import runpy
from typing import Any

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

from . import models
from .harness import BUILD, PATIENCE, Array, Client, Server, Start, json_tensor, rows

SAMPLES: dict[str, Array] = {
    "float": np.array([0.1, -3e38, 1e-30], np.float32),
    "float16": np.array([0.1, -65504, 3], np.float16),
    "double": np.array([0.5, -2.25, 3], np.float64),
    "int64": np.array([2**31 - 1, -5, 0], np.int64),
    "int32": np.array([2**31 - 1, -(2**31), 0], np.int32),
    "int8": np.array([-128, 127, 0], np.int8),
    "uint8": np.array([0, 255, 7], np.uint8),
    "bool": np.array([True, False, True]),
}


def test_health_and_metadata_need_no_configuration(client: Client) -> None:
    assert client.triton.is_server_live() and client.triton.is_server_ready()
    assert client.triton.is_model_ready("scale") and client.triton.is_model_ready("scale", "1")
    assert not client.triton.is_model_ready("scale", "2") and not client.triton.is_model_ready("absent")
    assert "binary_tensor_data" in client.ask("get_server_metadata")["extensions"]
    metadata = client.ask("get_model_metadata", "pair")
    assert metadata["versions"] == ["1"]
    tensors = [(t["name"], t["datatype"], list(map(int, t["shape"]))) for t in metadata["inputs"] + metadata["outputs"]]
    assert tensors == [(name, "FP32", [-1, 3]) for name in "absd"]
    config = client.ask("get_model_config", "tao")
    config = config.get("config", config)
    assert (config["max_batch_size"], config["input"][0]["format"]) == (8, "FORMAT_NCHW")
    assert list(map(int, config["input"][0]["dims"])) == [3, 32, 64]


def test_scalars_and_sizes_that_vary_come_from_the_model(client: Client) -> None:
    assert_array_equal(client.infer("row_sums", {"x": rows(1, 2)}).as_numpy("y"), [[6], [9]])
    assert_array_equal(client.infer("total", {"x": rows(1, 2)}).as_numpy("y"), [15])
    assert_array_equal(client.infer("places", {"x": rows(-1)}).as_numpy("y"), [[0, 0], [0, 2]])
    assert client.infer("places", {"x": 0 * rows(1)}).as_numpy("y").shape == (0, 2)


def test_an_export_for_one_item_takes_a_batch(client: Client) -> None:
    assert_array_equal(client.infer("fixed", {"x": rows(1, 2, 3)}).as_numpy("y"), 2 * rows(1, 2, 3))


@pytest.mark.parametrize("model", SAMPLES)
def test_each_type_travels_as_bytes(client: Client, model: str) -> None:
    y = client.infer(model, {"x": SAMPLES[model][None]}).as_numpy("y")
    assert_array_equal(y, SAMPLES[model][None], strict=True)


@pytest.mark.parametrize("model", SAMPLES)
def test_each_type_travels_as_json(server: Server, model: str) -> None:
    (y,) = server.post(model, SAMPLES[model][None]).json["outputs"]
    assert_array_equal(np.array(y["data"], SAMPLES[model].dtype), SAMPLES[model])


def test_json_has_what_is_not_finite_and_any_order_of_keys(server: Server) -> None:
    body = b'\xef\xbb\xbf{"inputs":[{"data":[NaN,-Infinity,1],"shape":[1,3],"datatype":"FP32","name":"x"}]}\r\n'
    assert_array_equal(server.call("/v2/models/scale/infer", body).json["outputs"][0]["data"], [np.nan, -np.inf, 2])


def test_outputs_are_chosen_and_the_id_comes_back(client: Client) -> None:
    wanted = [client.module.InferRequestedOutput("d")]
    result = client.infer("pair", {"b": rows(1), "a": rows(5)}, outputs=wanted, request_id='"é\n')
    assert_array_equal(result.as_numpy("d"), [[4, 4, 4]])
    assert result.as_numpy("s") is None
    assert (result.get_response().id if client.is_grpc else result.get_response()["id"]) == '"é\n'


def test_classification_gives_the_best_with_their_labels(client: Client) -> None:
    wanted = [client.module.InferRequestedOutput("y", class_count=2)]
    y = client.infer("labelled", {"x": np.array([[1, 3, 2], [4, 0, 0]], np.float32)}, outputs=wanted).as_numpy("y")
    assert y.tolist() == [[b"6.000000:1:bee", b"4.000000:2:cat"], [b"8.000000:0:ant", b"0.000000:1:bee"]]


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compression(client: Client, algorithm: str) -> None:
    keys = ["request_compression_algorithm", "response_compression_algorithm"]
    options = dict.fromkeys(["compression_algorithm"] if client.is_grpc else keys, algorithm)
    x = np.random.default_rng(0).random((2, 50_000), np.float32)
    assert_array_equal(client.infer("any_width", {"x": x}, **options).as_numpy("y"), 2 * x)


def test_a_response_is_compressed_only_if_that_is_accepted(server: Server) -> None:
    body = {"inputs": [json_tensor("x", rows(1))]}
    packed = server.call("/v2/models/scale/infer", body, {"Accept-Encoding": "br, gzip;q=0.5"})
    plain = server.call("/v2/models/scale/infer", body, {"Accept-Encoding": "gzip;q=0"})
    assert gzip.decompress(packed.body) == plain.body


def test_a_body_with_no_json_is_the_input(server: Server) -> None:
    reply = server.call("/v2/models/any_width/infer", rows(1).tobytes(), {"Inference-Header-Content-Length": "0"})
    assert reply.body[int(reply.headers["Inference-Header-Content-Length"]) :] == (2 * rows(1)).tobytes()


@pytest.mark.parametrize(
    ("model", "inputs", "statuses", "words"),
    [
        ("absent", {"x": rows(1)}, "404 NOT_FOUND", "Request for unknown model: 'absent'"),
        ("scale", {"z": rows(1)}, "400 INVALID_ARGUMENT", "no input 'z'; the model takes 'x'"),
        ("scale", {"x": np.array([[1, 2, 3]], np.int32)}, "400 INVALID_ARGUMENT", "takes FP32, not INT32"),
        ("scale", {"x": np.array([[1, 2]], np.float32)}, "400 INVALID_ARGUMENT", "takes the shape [-1,3], not [1,2]"),
        ("scale", {"x": np.zeros((0, 3), np.float32)}, "400 INVALID_ARGUMENT", "a batch of 0"),
        ("pair", {"a": rows(1)}, "400 INVALID_ARGUMENT", "'b' is missing"),
        ("pair", {"a": rows(1), "b": rows(1, 2)}, "400 INVALID_ARGUMENT", "a batch of 2, but another has 1"),
    ],
)
def test_a_wrong_request_is_told_why(client: Client, model: str, inputs: Any, statuses: str, words: str) -> None:
    with pytest.raises(InferenceServerException) as raised:
        client.infer(model, inputs)
    assert raised.value.status().removeprefix("StatusCode.") in statuses.split()
    assert words in raised.value.message()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"data": [1, 2]}, "needs 3 elements, not 2"),
        ({"data": ["a", "b", "c"]}, "its data has text"),
        ({"data": [1, None, 3]}, "not null"),
        ({"data": [{}]}, "not an object"),
        ({"data": None}, "needs just one of data"),
        ({"shape": [1, -3]}, "a whole number from 0 up, not -3"),
        ({"shape": [2**40, 2**40]}, "over the limit"),
        ({"shape": "1,3"}, "'shape' must be an array"),
        ({"datatype": "UINT16"}, "no model takes the type 'UINT16'"),
        ({"datatype": "UINT8", "data": [1, 2, 256]}, "cannot hold 256"),
        ({"datatype": "INT32", "data": [1, 2, 0.5]}, "cannot hold 0.5"),
        ({"data": None, "parameters": {"binary_data_size": 12}}, "0 bytes are left"),
    ],
)
def test_malformed_tensors_are_refused(server: Server, change: dict[str, object], words: str) -> None:
    server.call("/v2/models/scale/infer", {"inputs": [json_tensor("x", rows(1)) | change]}).expect_error(400, words)


def test_malformed_bodies_and_routes_are_refused(server: Server) -> None:
    path = "/v2/models/scale/infer"
    for body in [b"", b"{", b"[]", b"\xff\x00", b'{"inputs": 1}', b'{"inputs": [1]}', b'{"inputs": []}\x00x']:
        server.call(path, body).expect_error(400)
    server.call(path, b"{}", {"Inference-Header-Content-Length": "3"}).expect_error(400, "the body's 2 bytes")
    server.call(path, gzip.compress(b"{}")[:-9], {"Content-Encoding": "gzip"}).expect_error(400, "cut off")
    server.call(path).expect_error(405, "POST")
    server.call("/v2/models/%ff%00").expect_error(404, "unknown model")
    server.call("/v3").expect_error(404, "/openapi.json")
    server.post("scale", rows(1), sequence_id=7).expect_error(501, "sequences")


def test_grpc_takes_typed_contents_and_answers_its_own_health_check(server: Server) -> None:
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        for model, datatype, field in [("float", "FP32", "fp32_contents"), ("int8", "INT8", "int_contents")]:
            request = service_pb2.ModelInferRequest(model_name=model)
            request.inputs.add(name="x", datatype=datatype, shape=[1, 3], contents={field: SAMPLES[model].tolist()})
            assert stub.ModelInfer(request).raw_output_contents == [SAMPLES[model].tobytes()]
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
        for method, code in [("ModelInfer", "INVALID_ARGUMENT"), ("TraceSetting", "UNIMPLEMENTED")]:
            with pytest.raises(grpc.RpcError) as raised:
                channel.unary_unary(f"/inference.GRPCInferenceService/{method}")(b"\xff\xff")
            assert raised.value.code().name == code


def test_a_stream_answers_in_order_and_outlasts_errors(server: Server) -> None:
    client = Client(server, "grpc")
    answers: queue.Queue[tuple[Any, Any]] = queue.Queue()
    client.triton.start_stream(lambda result, error: answers.put((result, error)))
    for i in range(300):
        model = "absent" if i == 5 else ["scale", "fixed"][i % 2]
        client.triton.async_stream_infer(model, [client.tensor("x", rows(i))], request_id=str(i))
    client.triton.stop_stream()
    for i in range(300):
        result, error = answers.get(timeout=PATIENCE)
        if i == 5:
            assert "unknown model" in error.message()
        else:
            assert result.get_response().id == str(i)
            assert_array_equal(result.as_numpy("y"), 2 * rows(i))


def test_statistics_and_metrics_count_requests(start: Start, protocol: str) -> None:
    server = start({"scale.onnx": models.scale(), 'a"b\\.onnx': models.scale()})
    client = Client(server, protocol)
    client.infer("scale", {"x": rows(1, 2, 3)})
    client.infer("scale", {"x": rows(1)})
    server.post("scale", rows(1)[:, :2]).expect_error(400)

    (statistics,) = client.ask("get_inference_statistics", "scale")["model_stats"]
    assert (int(statistics["inference_count"]), int(statistics["execution_count"])) == (4, 2)
    times = statistics["inference_stats"]
    assert [int(times[key]["count"]) for key in ("success", "fail", "queue", "compute_infer")] == [2, 1, 2, 2]
    assert int(times["success"]["ns"]) > int(times["compute_infer"]["ns"]) > 0
    assert "cache_hit" in times
    assert [int(batch["batch_size"]) for batch in statistics["batch_stats"]] == [1, 3]
    assert len(client.ask("get_inference_statistics")["model_stats"]) == 2

    metrics = server.metrics()
    counts = [metrics[f'nv_inference_{key}{{model="scale",version="1"}}'] for key in ("request_success", "count")]
    assert counts == [2, 4]
    assert metrics['nv_inference_request_failure{model="scale",reason="OTHER",version="1"}'] == 1
    assert metrics['nv_inference_count{model="a\\"b\\\\",version="1"}'] == 0
    assert 0 < metrics["nv_cpu_memory_used_bytes"] < metrics["nv_cpu_memory_total_bytes"]


def test_the_client_of_ultralytics(start: Start, protocol: str) -> None:
    names = "{0: 'it\\'s', 1: \"é\\n\", 2: 'c'}"
    text = "(float[1,3] images) => (float[1,3] output0) { output0 = Neg(images) }"
    server = start({"yolo.onnx": models.network(text, names=names, stride="32", task="classify", other="x")})
    # The package itself imports PyTorch, which this one file does not need.
    file = BUILD / "ultralytics/ultralytics/utils/triton.py"
    port = server.grpc_port if protocol == "grpc" else server.port
    model = runpy.run_path(str(file))["TritonRemoteModel"](f"{protocol}://127.0.0.1:{port}/yolo")
    assert model.metadata == {"names": names, "stride": "32", "task": "classify"}
    assert_array_equal(model(rows(1))[0], -rows(1))


def test_openapi_describes_routes_that_exist(server: Server) -> None:
    document = server.call("/openapi.json").json
    assert "/v1/models/{model}/predict" in document["paths"]
    for path, methods in document["paths"].items():
        reply = server.call(path.format(model="scale", version=1, region="r"), b"" if "post" in methods else None)
        assert reply.status != 405 and b"no route" not in reply.body, path
    for part in json.dumps(document).split('"$ref": "#/components/')[1:]:
        kind, name = part.split('"')[0].split("/")
        assert name in document["components"][kind]
