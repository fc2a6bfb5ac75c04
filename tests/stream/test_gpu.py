"""The tests of sources once more, with NVDEC's frames going to a model on the GPU."""

import functools
import subprocess
from pathlib import Path

import pytest

from . import test_cameras, test_files
from .harness import BUILD, RED, Film, Start, Stream, make_video, moving
from .test_outputs import is_near

test_every_frame = test_files.test_every_frame_has_its_time_box_and_track
test_a_batch = test_files.test_a_batch_gives_each_source_its_own_frames
test_colours = test_files.test_colours_follow_the_streams_matrix_and_range
test_a_loop = test_files.test_a_loop_keeps_time_rising
test_a_change_of_size = test_cameras.test_boxes_follow_a_change_of_size
test_damage = test_cameras.test_damage_ends_at_the_next_keyframe
test_reconnection = test_cameras.test_a_camera_that_is_absent_drops_or_falls_silent_returns_alone


@functools.cache
def has_gpu(model: Path) -> bool:
    command = [str(BUILD / "bin/lobula"), "bench", str(model), "--device=cuda", "--seconds=0.01"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.fixture
def start(start: Start, model: Path) -> Start:
    if not has_gpu(model):
        pytest.skip("there is no GPU")

    def on_gpu(*arguments: object) -> Stream:
        return start(*arguments, "--device", "cuda", "--precision", "fp32")

    return on_gpu


def test_nvdec_takes_h264_and_h265(start: Start, model: Path, video: Path, tmp_path: Path) -> None:
    h265 = make_video(tmp_path / "h265.mp4", moving(30), 10, "-c:v", "libx265")
    stream = start(model, video, h265, "--json", "--decoder", "hardware").wait()
    assert stream.log.count("decoded by NVDEC") == 2 and len(stream.frames) == 60
    for frame in stream.frames:
        left = 2 * frame["frame"]
        assert frame["results"][0]["box"] == pytest.approx([left, 80, left + 64, 144], abs=2.1)


def test_a_frame_on_the_gpu_is_drawn(start: Start, model: Path, camera: Film) -> None:
    stream = start(model, camera().url, "--http", 0)
    stream.wait_for("decoded by NVDEC")
    picture = stream.first_picture("/mjpeg")
    assert is_near(picture[112, 132], RED) and is_near(picture[200, 280], (32, 32, 32))
    stream.stop()
