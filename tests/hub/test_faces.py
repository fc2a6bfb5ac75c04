"""MaskCam's own file, with a real detector on photos of people."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pytest
from serve.browser import errors_of, wait_for_text
from serve.harness import wait_until
from stream.harness import ZOO, Camera, Pixels, as_camera_sends, make_video, probe, read_video

from .device import Device, command, counts
from .harness import Hub, Peer, fetch
from .page import MASKED, UNMASKED, bars, choose, is_painted, press

Start = Callable[..., Device]
CONFIG = str(ZOO / "configs/maskcam_config.txt")
SIZE = (1024, 576)  # That of the file's output.
GREEN, RED, YELLOW = (0, 255, 0), (255, 0, 0), (255, 255, 0)
# Of each face: a point on its box, as ONNX Runtime finds it, and its colour. The detector is less sure of the first
# than the voting threshold demands, and wavers between two boxes that share their lower side.
FACES = {
    "masks1.jpg": [((185, 320), YELLOW), ((361, 161), GREEN), ((705, 285), GREEN), ((461, 409), GREEN)],
    "zidane.jpg": [((730, 148), RED), ((442, 283), RED)],
}

pytestmark = pytest.mark.skipif(not ZOO.exists(), reason=f"{ZOO} is absent")


@pytest.fixture
def model(tmp_path: Path) -> str:
    file = ZOO / "onnx/RFB-640-masked_face-v2.onnx"
    (tmp_path / "masks.yaml").write_text(f"model: {file}\nhead: ssd\nlabels: [background, face, masked_face]\n")
    return "--model=masks.yaml"


def photo(name: str) -> Pixels:
    return np.asarray(PIL.Image.open(ZOO / "images" / name).resize(SIZE, PIL.Image.Resampling.LANCZOS))


def shows_votes(frame: Pixels, name: str) -> bool:
    """A thin line keeps only some of its colour in a video."""
    return all(
        np.abs(frame[y - 4 : y + 4, x - 8 : x + 8].astype(int) - colour).max(axis=2).min() < 110
        for (x, y), colour in FACES[name]
    )


def test_a_video_file_gives_an_annotated_one(model: str, start_device: Start, tmp_path: Path) -> None:
    # The second photo's faces take over two tracks, and must first outvote them.
    video = make_video(tmp_path / "hall.mp4", [photo("masks1.jpg")] * 15 + [photo("zidane.jpg")] * 35, fps=10)
    device = start_device([CONFIG, video.as_uri(), model])
    assert device.wait() == 0
    output = tmp_path / "output_hall.mp4"
    assert probe(output)["times"] == pytest.approx([i / 10 for i in range(50)], abs=0.01)
    frames = read_video(output, SIZE)
    assert [shows_votes(frames[i], "masks1.jpg") for i in (0, 14, 49)] == [False, True, False]
    assert shows_votes(frames[49], "zidane.jpg")
    assert "MQTT" not in device.log


def test_without_a_model_it_asks_for_one(start_device: Start) -> None:
    device = start_device([CONFIG, "hall.mp4"])
    assert device.wait() == 2
    assert "maskcam_y4t_1024_608_fp16.trt; give --model" in device.log


def test_from_a_camera_to_the_dashboard(
    model: str, hub: Hub, peer: Peer, start_device: Start, cleanup: ExitStack, browser: Any, tmp_path: Path
) -> None:
    masked, unmasked = (make_video(tmp_path / f"{name}.mp4", [photo(name)] * 10) for name in FACES)
    camera = Camera(tmp_path, masked, fps=5)
    cleanup.callback(camera.close)
    device = start_device(
        [CONFIG, camera.url, model],
        MASKCAM_CAMERA_FRAMERATE=5,
        MASKCAM_STATISTICS_PERIOD=1,
        MASKCAM_FILESERVER_VIDEO_PERIOD=3,
        MASKCAM_FILESERVER_VIDEO_DURATION=4,
        MASKCAM_DEVICE_ADDRESS="127.0.0.1",
        MASKCAM_HTTP_PORT=0,
    )

    def wait_for_latest(kind: str, people: list[int]) -> None:
        def latest() -> list[Any]:
            return [(row["statistic_type"], counts(row)) for row in hub.get("/statistics")[-2:]]

        wait_until(lambda: latest() == [(kind, people)] * 2)

    wait_for_latest("REPORT", [4, 3, 0])
    assert hub.get("/devices/door/alerts") == hub.get("/files/door") == []
    stream = command(peer, "status_request")["streaming_address"]
    assert shows_votes(read_video(stream, SIZE, 1, "-rtsp_transport", "tcp")[0], "masks1.jpg")

    camera.stop()
    Path(camera.command[1]).write_bytes(as_camera_sends(unmasked))
    camera.start()
    wait_for_latest("ALERT", [2, 0, 2])
    name = hub.wait_for_rows("/files/door")[0]["video_name"]
    (tmp_path / "clip.mp4").write_bytes(fetch(f"{hub.get('/devices')[0]['file_server_address']}/{name}").body)
    assert shows_votes(read_video(tmp_path / "clip.mp4", SIZE)[-1], "zidane.jpg")

    browser.get(hub.url)
    wait_for_text(browser, "facts", "1024×576")
    wait_for_text(browser, "alerts", "2 of 2 without a mask")
    choose(browser, "span", "Last 5 minutes")
    wait_until(lambda: all(bar in [bar[1:] for bar in bars(browser)] for bar in ([75, 3, 0, 1], [0, 0, 2, 0])))
    assert is_painted(browser, MASKED) and is_painted(browser, UNMASKED)
    press(browser, "Watch live")
    wait_until(lambda: browser.find_element("id", "live").get_property("naturalWidth") == SIZE[0])
    wait_for_text(browser, "clips", name)
    press(browser, "Play")
    wait_until(lambda: browser.find_element("id", "player").get_property("currentTime") > 0.5)
    press(browser, "Stop RTSP")
    wait_for_text(browser, "outcome", "Stop RTSP: done")
    assert errors_of(browser) == []
    press(browser, "Close")
    device.stop()
    wait_for_text(browser, "facts", "offline")
