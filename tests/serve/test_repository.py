"""Layout, configuration, control and ensembles."""

import http.server
import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tritonclient.utils import InferenceServerException

from . import models
from .harness import FREE_PORTS, LOBULA, PATIENCE, Client, Server, Start, rows, wait_until
from .models import configured

EXPLICIT = "--model-control-mode=explicit"
PICTURE_NETWORK = models.scale(shape="N,3,640,640")


def factor(server: Server, model: str) -> float:
    return float(server.post(model, rows(1)).json["outputs"][0]["data"][0])


def step(model: str, inputs: dict[str, str], outputs: dict[str, str]) -> str:
    maps = [("input_map", inputs), ("output_map", outputs)]
    text = " ".join(f'{kind} {{ key: "{k}" value: "{v}" }}' for kind, names in maps for k, v in names.items())
    return f'step {{ model_name: "{model}" model_version: -1 {text} }}'


def ensemble(*steps: str) -> str:
    return f'platform: "ensemble" ensemble_scheduling {{ {" ".join(steps)} }}'


def test_version_policies(start: Start) -> None:
    policies = {"usual": "", "all": "all {}", "two": "latest { num_versions: 2 }", "one": "specific { versions: 2 }"}
    files: dict[str, bytes | str] = {}
    for name, policy in policies.items():
        files[f"{name}/config.pbtxt"] = f"version_policy {{ {policy} }}"
        files |= {f"{name}/{version}/model.onnx": models.scale(int(version)) for version in ("1", "2", "10", "011")}
    server = start(files)
    served = {name: server.call(f"/v2/models/{name}").json["versions"] for name in policies}
    assert served == {"usual": ["10"], "all": ["1", "2", "10"], "two": ["2", "10"], "one": ["2"]}
    assert [factor(server, "all"), factor(server, "all/versions/2")] == [10, 2]
    server.post("usual/versions/1", rows(1)).expect_error(404, "no version 1")


def test_files_are_found_where_people_put_them(start: Start) -> None:
    server = start(
        {
            "bare model.ONNX": models.scale(2),
            "flat/any.onnx": models.scale(3),
            "both/1/model.plan": b"ftrt" + bytes(300),
            "both/1/model.onnx": models.scale(4),
            "folder/1/model.onnx/model.onnx": models.scale(5),
            "stats/1/model.onnx": models.scale(6),
            "README.md": "text",
            ".git/config": "text",
        }
    )
    names = ["bare%20model", "flat", "both", "folder", "stats"]
    assert [factor(server, name) for name in names] == [2, 3, 4, 5, 6]
    assert len(server.states()) == 5


def test_a_folder_that_is_a_model_goes_to_the_library_whole(start: Start) -> None:
    config = json.dumps({"model_type": "bert", "architectures": ["BertModel"]})
    server = start({"m/1/config.json": config, "m/1/model.safetensors": ""})
    assert "m/1/config.json" in server.states()["m"]["reason"]


def test_one_models_folder_given_as_the_repository_is_pointed_out(start: Start) -> None:
    assert "give its parent" in start({"config.pbtxt": "", "1/model.onnx": models.scale()}).log


@pytest.mark.parametrize(
    ("text", "labels"),
    [("\ufeff\r\nabeille \r\n\r\nguêpe\t\r\nfrelon\r\n\r\n", "abeille guêpe frelon"), ("a\n\nc\n", "a  c")],
)
def test_blank_lines_among_labels_count_only_if_classes_would_lack_one(start: Start, text: str, labels: str) -> None:
    config = '\ufeff# Écrit à la main. \r\n\r\noutput { name: "y" label_filename: "é.txt" } \r\n'
    client = Client(start(configured("m", config) | {"m/é.txt": text}), "http")
    y = client.infer("m", {"x": -rows(1)}, outputs=[client.module.InferRequestedOutput("y", class_count=3)])
    assert [entry.decode().split(":")[2] for entry in y.as_numpy("y")[0]] == labels.split(" ")


def test_max_batch_size_bounds_a_request(start: Start) -> None:
    config = 'max_batch_size: 8 input { name: "x" data_type: TYPE_FP32 dims: [3, 640, 640] }'
    client = Client(start(configured("m", config, PICTURE_NETWORK)), "http")
    for batch in range(1, 9):
        y = client.infer("m", {"x": np.full((batch, 3, 640, 640), batch, np.float32)}).as_numpy("y")
        assert y.shape == (batch, 3, 640, 640) and (y == 2 * batch).all()
    with pytest.raises(InferenceServerException, match=r"\[400\].*a batch of 9, but the model takes 1 to 8"):
        client.infer("m", {"x": np.zeros((9, 3, 640, 640), np.float32)})


def test_a_configuration_of_triton_loads_and_names_what_is_ignored(start: Start) -> None:
    config = """\ufeff# As people write them.
        name: "m"
        platform: "tensorrt_plan"
        max_batch_size: 4
        input [{ name: "x", data_type: TYPE_FP32, dims: [3, 1], reshape { shape: [3] }, allow_ragged_batch: true }]
        output [{ name: "y", data_type: TYPE_FP32, dims: [1, 3], reshape: { shape: [3] } }]

        instance_group [{ count: 2, kind: KIND_GPU, gpus: [0] }]
        optimization { execution_accelerators { gpu_execution_accelerator: [{ name: "tensorrt" }] } }
        response_cache { enable: true }
        parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
        """.replace("\n", "\r\n")
    whole = 'input { name: "x" dims: [1, 3] }'
    server = start(configured("m", config) | configured("whole", whole, models.scale(shape="1,3")))
    (y,) = server.post("m", rows(1, 2)[..., None]).json["outputs"]
    assert (y["shape"], y["data"]) == ([2, 1, 3], [2, 4, 6, 4, 6, 8])
    for setting in ("optimization", "response_cache", "input.allow_ragged_batch", "parameters.intra_op_thread_count"):
        assert f"'m': the setting {setting} has no effect" in server.log
    assert server.call("/v2/models/m/config").json["instance_group"][0]["count"] == 2
    assert server.call("/v2/models/whole").json["inputs"][0]["shape"] == [1, 3]


def test_each_bad_model_has_its_reason_and_stops_no_other(start: Start) -> None:
    bad: dict[str, tuple[str, bytes, list[str]]] = {
        "repeats": (
            'max_batch_size: 8 input { name: "x" dims: [8, 3, 640, 640] }',
            PICTURE_NETWORK,
            ["[-1,3,640,640] in the model", "[-1,8,3,640,640]", "write dims: [3,640,640]"],
        ),
        "total": ("max_batch_size: 8", models.TOTAL, ["'y' has the shape [], with no batch axis", "max_batch_size: 0"]),
        "columns": ("dynamic_batching {}", models.COLUMN_SUMS, ["[1,3], with no batch axis"]),
        "places": ("max_batch_size: 2", models.PLACES, ["asks for batching"]),
        "typo": ("\nmax_batchsize: 8", models.scale(), ["config.pbtxt", "line 2", "max_batchsize"]),
        "name": ('name: "other"', models.scale(), ["'other'", "folder is 'name'"]),
        "input": ('input { name: "z" }', models.scale(), ["'z'", "inputs are 'x'"]),
        "type": ('input { name: "x" data_type: TYPE_INT8 }', models.scale(), ["FP32 in the model, but INT8"]),
        "reshape": ('input { name: "x" dims: 4 reshape { shape: 3 } }', models.scale(), ["the same elements"]),
        "preferred": ("dynamic_batching { preferred_batch_size: 9 }", models.scale(), ["from 1 to max_batch_size"]),
        "version": ("version_policy { specific { versions: 7 } }", models.scale(), ["no folder"]),
        "python": ('backend: "python"', models.scale(), ["no back end 'python'", "ONNX"]),
        "sequence": ("sequence_batching {}", models.scale(), ["sequence_batching is not supported"]),
        "escape": ('default_model_filename: "../../good.onnx"', models.scale(), ["without a folder"]),
        "labels": ('output { name: "y" label_filename: "no.txt" }', models.scale(), ["no.txt"]),
        "cut": ("", models.TAO[:200], ["model.onnx"]),
    }
    files: dict[str, bytes | str] = {"good.onnx": models.scale(), "empty/1/notes.txt": ""}
    for name, (config, model, _) in bad.items():
        files |= configured(name, config, model)
    server = start(files)
    states = server.states()
    for name, (_, _, words) in bad.items():
        assert states[name]["state"] == "UNAVAILABLE", name
        assert all(word in states[name]["reason"] for word in words), states[name]
        server.post(name, rows(1)).expect_error(503, words[0])
    assert "holds no model" in states["empty"]["reason"]
    assert factor(server, "good") == 2
    assert server.call("/v2/health/ready").status == 200


def test_strictness_is_there_for_the_asking(start: Start, repository: Path) -> None:
    assert start({"bad.onnx": "text"}).call("/v2/health/ready").status == 400
    assert start({"good.onnx": models.scale()}, "--strict-readiness=true").call("/v2/health/ready").status == 400
    command = [str(LOBULA), "serve", f"--model-store={repository}", *FREE_PORTS, "--exit-on-error", "true"]
    assert subprocess.run(command, capture_output=True, timeout=PATIENCE, check=False).returncode == 1


def test_control_needs_its_flag(server: Server) -> None:
    for action in ("load", "unload"):
        server.call(f"/v2/repository/models/scale/{action}", {}).expect_error(503, EXPLICIT)


def test_loading_and_unloading(start: Start, protocol: str) -> None:
    server = start({"a.onnx": models.scale(2), "b.onnx": models.scale(3)}, EXPLICIT, "--load-model=a")
    client = Client(server, protocol)
    assert (server.states()["a"]["state"], server.states()["b"]["reason"]) == ("READY", "unloaded")
    config = server.call("/v2/models/a/config").json | {"name": "b", "max_batch_size": 2}
    client.triton.load_model("b", config=json.dumps(config))
    assert factor(server, "b") == 3
    server.post("b", rows(1, 2, 3)).expect_error(400, "takes 1 to 2")
    client.triton.unload_model("a")
    server.post("a", rows(1)).expect_error(404, "unloaded")
    index = client.ask("get_model_repository_index")
    assert [entry["state"] for entry in (index["models"] if client.is_grpc else index)] == ["UNAVAILABLE", "READY"]
    with pytest.raises(InferenceServerException, match="cannot carry files"):
        client.triton.load_model("b", config="{}", files={"file:1/model.onnx": models.scale()})


def test_a_reload_sees_the_file_that_a_description_names(start: Start, repository: Path) -> None:
    files = {"m.yaml": "model: net.onnx", "net.onnx": models.scale(2)}
    server = start(files, EXPLICIT, "--load-model=m", "--load-model=absent")
    assert "not in the repository" in server.states()["absent"]["reason"]
    models.write(repository, {"net.onnx": models.scale(3)})
    assert server.call("/v2/repository/models/m/load", {}).status == 200
    assert factor(server, "m") == 3


def test_a_name_cannot_leave_the_repository(start: Start, tmp_path: Path) -> None:
    models.write(tmp_path, {"outside/1/model.onnx": models.scale()})
    server = start({"a.onnx": models.scale()}, EXPLICIT)
    for name in ("..%2Foutside", "%2E%2E", ".", str(tmp_path / "outside").replace("/", "%2F")):
        server.call(f"/v2/repository/models/{name}/load", {}).expect_error(404, "not in the repository")
    with pytest.raises(InferenceServerException, match="not in the repository"):
        Client(server, "grpc").triton.load_model("../outside")
    assert list(server.states()) == ["a"]


def test_versions_change_under_traffic(start: Start, repository: Path, pool: ThreadPoolExecutor) -> None:
    server = start({"m/1/model.onnx": models.scale(1)}, EXPLICIT, "--load-model=*")

    def converse(protocol: str) -> None:
        client, version = Client(server, protocol), 1
        while version < 5:
            y = client.infer("m", {"x": rows(1)}).as_numpy("y")
            assert y[0, 0] >= version
            version = y[0, 0]
        client.triton.close()

    clients = [pool.submit(converse, protocol) for protocol in ["http", "grpc"] * 4]
    for version in range(2, 6):
        wait_until(lambda: server.call("/v2/models/m/stats").json["model_stats"][0]["inference_count"] > 50)
        models.write(repository, {f"m/{version}/model.onnx": models.scale(version)})
        assert server.call("/v2/repository/models/m/load", {}).status == 200
        assert factor(server, "m") == version
    for client in clients:
        client.result()

    models.write(repository, {"m/6/model.onnx": "text"})
    server.call("/v2/repository/models/m/load", {}).expect_error(400, "m/6/model.onnx")
    assert factor(server, "m") == 5


def test_unloading_answers_what_was_queued(start: Start, pool: ThreadPoolExecutor) -> None:
    config = "dynamic_batching { max_queue_delay_microseconds: 1000000 }"
    server = start(configured("m", config), EXPLICIT, "--load-model=m")
    queued = pool.submit(factor, server, "m")
    server.wait_for_queue("m", 1)
    assert server.call("/v2/repository/models/m/unload", {}).status == 200
    assert queued.result() == 2


def test_polling_follows_the_folder(start: Start, repository: Path) -> None:
    files = {"a/1/model.onnx": models.scale(2), "gone/1/model.onnx": models.scale(), "late.onnx": "half of it"}
    server = start(files, "--model-control-mode=poll", "--repository-poll-secs=1")
    models.write(repository, {"a/2/model.onnx": models.scale(3), "late.onnx": models.scale(4)})
    shutil.rmtree(repository / "gone")
    wait_until(lambda: factor(server, "a") == 3 and server.states()["late"]["state"] == "READY")
    wait_until(lambda: server.call("/v2/models/gone/ready").status == 400)
    assert factor(server, "late") == 4


def test_a_slow_load_holds_up_nothing(start: Start, tmp_path: Path) -> None:
    asked, released = threading.Event(), threading.Event()

    class SlowHub(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            asked.set()
            released.wait(PATIENCE)
            listing = json.dumps({"siblings": [{"rfilename": "model.onnx"}]}).encode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(listing if self.path.startswith("/api") else models.scale(7))

    with http.server.HTTPServer(("127.0.0.1", 0), SlowHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "no_proxy": "*"}
        server = start({"a.yaml": "model: hf:o/r/model.onnx", "quick.onnx": models.scale()}, env=env, wait=False)
        server.wait_for("'quick' version 1 is ready")
        assert asked.wait(PATIENCE)
        wait_until(lambda: server.call("/v2/models/quick/ready").status == 200)
        assert [server.call(f"/v2/health/{probe}").status for probe in ("live", "ready")] == [200, 400]
        assert factor(server, "quick") == 2
        assert server.states()["a"]["state"] == "LOADING"
        server.post("a", rows(1)).expect_error(503, "still loading")
        released.set()
        server.wait_for("Started")
        assert factor(server, "a") == 7
        hub.shutdown()


def test_an_ensemble_loads_runs_and_unloads_its_steps(start: Start, protocol: str) -> None:
    steps = [step("sums", {"x": "middle"}, {"y": "out"}), step("scale", {"x": "in"}, {"y": "middle"})]
    files = {"scale.onnx": models.scale(), "sums.onnx": models.ROW_SUMS, "e/config.pbtxt": ensemble(*steps)}
    server = start(files, EXPLICIT, "--load-model=e")
    client = Client(server, protocol)
    assert server.call("/v2/models/e").json["outputs"] == [{"name": "out", "datatype": "FP32", "shape": [-1, 1]}]
    assert_array_equal(client.infer("e", {"in": rows(1, 2)}).as_numpy("out"), [[12], [18]])
    client.triton.unload_model("sums")
    assert not client.triton.is_model_ready("e")
    client.triton.load_model("e")
    assert client.triton.is_model_ready("e")
    client.triton.unload_model("e", unload_dependents=True)
    assert not client.triton.is_model_ready("scale")


def test_an_ensemble_that_does_not_fit_is_refused_at_load(start: Start) -> None:
    bad = {
        "but the step 'scale' takes FP32 [-1,3]": [
            step("sums", {"x": "a"}, {"y": "b"}),
            step("scale", {"x": "b"}, {"y": "c"}),
        ],
        "loop": [step("scale", {"x": "a"}, {"y": "a"})],
        "unknown model: 'absent'": [step("absent", {"x": "a"}, {"y": "b"})],
        "maps 'z'": [step("scale", {"z": "a"}, {"y": "b"})],
        "'e4'": [step("e4", {"x": "a"}, {"y": "b"})],
    }
    configs = {f"e{i}/config.pbtxt": ensemble(*steps) for i, steps in enumerate(bad.values())}
    states = start({"scale.onnx": models.scale(), "sums.onnx": models.ROW_SUMS, **configs}).states()
    for i, words in enumerate(bad):
        assert words in states[f"e{i}"]["reason"]
