"""Pictures in, and results out."""

import io
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pytest

from . import models
from .harness import LOBULA, ROOT, Client, Server, Start

PREDICT = "/v1/models/colours/predict"


def columns(answer: Any) -> list[float]:
    """Where models.photo() put its objects."""
    return [((found["box"][0] + found["box"][2]) / 2 - 8) / 16 for found in answer["results"]]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_predict_gives_the_json_of_the_command(server: Server, tmp_path: Path, kind: str) -> None:
    models.write(tmp_path, {"a é.jpg": models.photo(3, kind), "m.lobula": models.DETECTOR})
    command = [str(LOBULA), "run", "m.lobula", "a é.jpg", "--json", "--device=cpu"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    reply = server.call(PREDICT + "?name=a+%C3%A9.jpg", models.photo(3, kind))
    assert reply.body == printed
    assert columns(reply.json) == [3]


def test_a_form_holds_the_picture_and_thresholds(server: Server) -> None:
    def post(conf: bytes, times: int = 1) -> Any:
        field = b'--b\r\nContent-Disposition: form-data; name="conf"\r\n\r\n' + conf + b"\r\n"
        file = b'--b\r\nContent-Disposition: form-data; name="image"; filename="p.png"\r\n\r\n' + models.photo(2)
        return server.call(
            PREDICT, field * times + file + b"\r\n--b--\r\n", {"Content-Type": "multipart/form-data; boundary=b"}
        )

    assert (post(b"0.5").json["image"], columns(post(b"0.5").json)) == ("p.png", [2])
    assert post(b"1", 1023).json["results"] == []
    post(b"1", 1024).expect_error(400, "over 1024 fields")


def test_wrong_pictures_and_parameters_are_told_why(server: Server) -> None:
    server.call(PREDICT, b"").expect_error(400, "--data-binary")
    server.call(PREDICT, b"GIF89a" + bytes(50)).expect_error(400, "JPEG")
    server.call(PREDICT, models.photo(kind="JPEG")[:-100]).expect_error(400)
    server.call(PREDICT + "?conf=2", models.photo()).expect_error(400, "conf")
    server.call(PREDICT + "?conf=nan", models.photo()).expect_error(400, "conf")
    server.call(PREDICT + "?confidence=0.5", models.photo()).expect_error(400, "no parameter 'confidence'")
    server.call("/v1/models/scale/predict", models.photo()).expect_error(400, "cannot run on pictures")
    server.wait_for_queue("colours", 0)


def test_pictures_go_over_v2(client: Client) -> None:
    files = np.array([models.photo(1), models.photo(5, "JPEG")], object)
    for shaped in (files, files[:, None]):
        results = client.infer("colours", {"image": shaped}, parameters={"conf": 0.5}).as_numpy("results")
        assert results.shape == shaped.shape
        assert [columns(json.loads(text)) for text in results.flat] == [[1], [5]]


def test_a_parameter_shows_the_picture_signature(start: Start) -> None:
    config = 'parameters { key: "signature" value { string_value: "pictures" } }'
    server = start({"colours/config.pbtxt": config, "colours/1/model.lobula": models.DETECTOR})
    assert server.call("/v2/models/colours").json["inputs"] == [
        {"name": "image", "datatype": "BYTES", "shape": [-1, 1]}
    ]
    assert columns(server.call(PREDICT, models.photo(4)).json) == [4]


def test_each_client_gets_its_own_picture_and_thresholds(server: Server, pool: ThreadPoolExecutor) -> None:
    def ask(i: int) -> None:
        reply = server.call(f"{PREDICT}?conf={1 if i % 5 == 0 else 0.5}", models.photo(1 + i % 6))
        assert columns(reply.json) == ([] if i % 5 == 0 else [1 + i % 6])

    list(pool.map(ask, range(300)))


def test_a_detector_that_ends_in_batched_nms_needs_no_configuration(server: Server, client: Client) -> None:
    x = np.full((2, 3, 32, 64), -100, np.float32)
    x[0, 1, :, :32] = x[1, 2, :, 32:] = 100
    result = client.infer("tao", {"Input": x})
    assert result.as_numpy("BatchedNMS").tolist() == [[1], [1]]
    assert result.as_numpy("BatchedNMS_1")[:, 0].tolist() == [[0, 0, 0.5, 1], [0.5, 0, 1, 1]]
    assert result.as_numpy("BatchedNMS_3")[:, 0].tolist() == [1, 2]

    pixels = np.zeros((64, 128, 3), np.uint8)
    pixels[:, 64:, 1] = 255
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "PNG")
    (found,) = server.call("/v1/models/tao/predict", file.getvalue()).json["results"]
    assert (found["class_id"], found["box"]) == (1, [64, 0, 128, 64])


@pytest.mark.parametrize("model", ["onnx/yunet_s_dynamic.onnx", "darknet/yolo-fastest-1.1.cfg", "caffe/det1.prototxt"])
def test_real_models_give_what_the_command_does(start: Start, repository: Path, model: str) -> None:
    file = Path(os.environ.get("LOBULA_ZOO", ROOT.parent / "shared/zoo")).absolute() / model
    if not file.exists():
        pytest.skip("the zoo is absent")
    (repository / "m").mkdir()
    (repository / "m/1").symlink_to(file.parent)
    alone = file.stem == "det1"  # MTCNN's three networks are one model.
    server = start({} if alone else {"m/config.pbtxt": f'default_model_filename: "{file.name}"'})
    for name in ("zidane.jpg", "person.jpg"):
        picture = file.parents[1] / "images" / name
        command = [str(LOBULA), "run", str(file), str(picture), "--json", "--device=cpu"]
        expected = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        assert server.call("/v1/models/m/predict", picture.read_bytes()).json["results"] == expected["results"]


def test_engines_with_yolo_layers_prelu_or_nms_need_no_library(start: Start) -> None:
    folder = ROOT / "tests/engine/releases/0.1.0"
    names = ["darknet", "caffe", "plugin"]
    server = start({f"{name}.plan": (folder / f"{name}.lobula").read_bytes() for name in names})
    for name in names:
        expected = json.loads((folder / f"{name}.json").read_text())
        found = server.call(f"/v1/models/{name}/predict", (folder / "photo.png").read_bytes()).json["results"]
        assert [one["score"] for one in found] == pytest.approx([one["score"] for one in expected], abs=0.001)
        assert found[0]["box"] == pytest.approx(expected[0]["box"], abs=0.1)
