from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from .harness import Camera, Film, Start, Stream, as_camera_sends, make_video, moving, square, write_detector


@pytest.fixture(scope="session")
def model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_detector(tmp_path_factory.mktemp("model") / "squares.onnx")


@pytest.fixture(scope="session")
def video(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """30 frames of a moving red square, at 10 a second."""
    return make_video(tmp_path_factory.mktemp("video") / "moving.mp4", moving(30))


@pytest.fixture(scope="session")
def still(tmp_path_factory: pytest.TempPathFactory) -> bytes:
    """What a camera sends of a red square at (100, 80)."""
    return as_camera_sends(make_video(tmp_path_factory.mktemp("still") / "still.mp4", [square(100)] * 10))


@pytest.fixture
def start(tmp_path: Path) -> Iterator[Start]:
    streams: list[Stream] = []

    def run(*arguments: object, env: Mapping[str, str] = {}) -> Stream:
        streams.append(Stream(tmp_path, *arguments, env=env))
        return streams[-1]

    yield run
    for stream in streams:
        stream.kill()


@pytest.fixture
def camera(tmp_path: Path, still: bytes) -> Iterator[Film]:
    cameras: list[Camera] = []

    def film(video: bytes = still, fps: int = 20, **options: Any) -> Camera:
        cameras.append(Camera(tmp_path, video, fps, **options))
        return cameras[-1]

    yield film
    for running in cameras:
        running.close()
