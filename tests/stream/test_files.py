"""Sources that end: every frame, once, with the right time, boxes and colours."""

import functools
import http.server
import os
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

from .harness import BLUE, BUILD, FFMPEG, GREEN, Start, make_video, moving, square


def test_every_frame_has_its_time_box_and_track(start: Start, model: Path, video: Path) -> None:
    stream = start(model, video, "--json").wait()
    frames = stream.frames
    assert [frame["frame"] for frame in frames] == list(range(30))
    assert [frame["time"] for frame in frames] == pytest.approx(np.arange(30) / 10)
    for number, frame in enumerate(frames):
        (found,) = frame["results"]
        assert (frame["source"], frame["width"], frame["height"], found["name"]) == ("0", 320, 240, "red")
        assert found["box"] == pytest.approx([2 * number, 80, 2 * number + 64, 144], abs=2.1)
    assert {frame["results"][0]["track_id"] for frame in frames[1:]} == {1}


def test_it_says_when_software_decodes(start: Start, model: Path, video: Path) -> None:
    assert "in software (the model runs on the CPU)" in start(model, video).wait().log


def test_a_batch_gives_each_source_its_own_frames(start: Start, model: Path, video: Path, tmp_path: Path) -> None:
    green = make_video(tmp_path / "it's a ! name=x.mkv", moving(7, GREEN))
    blue = make_video(tmp_path / "blue.avi", [square(40, 20, BLUE, size=(161, 121))] * 50, 25, "-c:v", "mjpeg")
    frames = start(model, video, green, blue.as_uri(), "--json", "--batch", 4).wait().frames
    for source, name, count in [("0", "red", 30), ("1", "green", 7), ("2", "blue", 50)]:
        own = [frame for frame in frames if frame["source"] == source]
        assert [frame["frame"] for frame in own] == list(range(count))
        assert {found["name"] for frame in own for found in frame["results"]} == {name}


def test_colours_follow_the_streams_matrix_and_range(start: Start, model: Path, tmp_path: Path) -> None:
    videos = []
    for matrix, tag in [("bt601", "smpte170m"), ("bt709", "bt709")]:
        for levels in ["tv", "pc"]:
            flat = [square(0, 0, colour, 160, (160, 160)) for colour in [(200, 40, 30), (30, 200, 40), (40, 30, 200)]]
            options = ["-vf", f"scale=out_color_matrix={matrix}:out_range={levels}", "-color_range", levels]
            options += ["-colorspace", tag, "-color_primaries", tag, "-color_trc", tag]
            videos.append(make_video(tmp_path / f"{matrix}{levels}.mp4", flat, 10, *options))
    frames = start(model, *videos, "--json").wait().frames
    levels_found = {(frame["source"], frame["frame"]): 255 * frame["results"][0]["score"] for frame in frames}
    assert list(levels_found.values()) == pytest.approx([200] * 12, abs=2.5), levels_found


def test_a_phones_video_is_upright_and_its_sound_ignored(
    start: Start, model: Path, video: Path, tmp_path: Path
) -> None:
    sound = ["-f", "lavfi", "-i", "sine=d=3", "-c:v", "copy", "-metadata:s:v", "rotate=90"]
    subprocess.run([*FFMPEG, "-i", video, *sound, tmp_path / "phone.mov"], check=True)
    frames = start(model, "phone.mov", "--json").wait().frames
    assert (len(frames), frames[0]["width"], frames[0]["height"]) == (30, 240, 320)
    assert frames[0]["results"][0]["box"] == pytest.approx([80, 256, 144, 320], abs=2.1)


def test_skipped_frames_are_predicted(start: Start, model: Path, video: Path) -> None:
    frames = start(model, video, "--json", "--skip", 2).wait().frames
    assert [frame["inferred"] for frame in frames] == [True, False, False] * 10
    assert frames[29]["results"][0]["box"] == pytest.approx([58, 80, 122, 144], abs=3)


def test_a_loop_keeps_time_rising(start: Start, model: Path, video: Path) -> None:
    stream = start(model, video, "--json", "--loop")
    stream.wait_until(lambda: len(stream.frames) >= 70)
    assert [frame["time"] for frame in stream.stop().frames[:70]] == pytest.approx(np.arange(70) / 10)


def test_a_loop_goes_on_through_passes_that_give_no_frame(start: Start, model: Path, video: Path) -> None:
    stream = start(model, video, "--json", "--loop", "--fps", 0.1)
    stream.wait_until(lambda: len(stream.frames) >= 3)
    stream.stop()


def test_a_pipe_is_read_as_standard_input(start: Start, model: Path, still: bytes, tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "pipe")
    assert "fdsrc < PIPE" in start(model, "pipe").wait(1).log
    command = [str(BUILD / "bin/lobula"), "stream", str(model), "fdsrc", "--device=cpu", "--json"]
    assert subprocess.run(command, input=still, capture_output=True, check=True).stdout.count(b'"red"') == 10


def test_a_lower_rate_leaves_frames_out_and_says_so(start: Start, model: Path) -> None:
    stream = start(model, "videotestsrc num-buffers=90 ! video/x-raw,framerate=30/1 ! appsink", "--fps", 25, "--json")
    assert len(stream.wait().frames) == 75
    assert "was asked for 25 fps, and offers 30; frames are left out" in stream.log


def test_a_file_over_http(start: Start, model: Path, tmp_path: Path) -> None:
    make_video(tmp_path / "a.mp4", moving(12), 10, "-movflags", "faststart")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stream = start(model, f"http://127.0.0.1:{server.server_port}/a.mp4", "--json", env={"no_proxy": "127.0.0.1"})
        assert len(stream.wait().frames) == 12
        server.shutdown()


def test_a_broken_file_fails_alone(start: Start, model: Path, video: Path, tmp_path: Path) -> None:
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "cut.mp4").write_bytes(video.read_bytes()[:2000])
    subprocess.run([*FFMPEG, "-f", "lavfi", "-i", "sine=d=1", tmp_path / "sound.wav"], check=True)
    (tmp_path / "login").write_text("<!DOCTYPE html><html><head><title>Camera</title></head><body></body></html>")
    stream = start(model, "empty.mp4", "cut.mp4", "sound.wav", video, "login", "--json").wait(1)
    assert "(login) has failed: it is a web page" in stream.log
    assert [frame["source"] for frame in stream.frames] == ["3"] * 30
    for words in ["(empty.mp4) has failed", "(cut.mp4) has failed", "(sound.wav) has failed: it has no video"]:
        assert words in stream.log


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["MODEL", "absent.mp4"], 1, "absent.mp4: the file cannot be read"),
        (["MODEL", "hello!.mp4"], 1, "hello!.mp4: the file cannot be read"),
        (["MODEL", "nosuchsrc ! queue"], 1, "GStreamer has no element 'nosuchsrc'"),
        (["MODEL", "argus://0"], 1, "no element 'nvarguscamerasrc'; it comes with JetPack"),
        (["MODEL", "/dev/video99", "--retries", "0"], 1, "/dev/video99"),
        (["absent.onnx", "VIDEO"], 1, "absent.onnx"),
        (["MODEL", "VIDEO", "--decoder", "hardware"], 1, "no hardware decodes it"),
        (["MODEL", "VIDEO", "--codec", "mpeg4", "--encoder", "hardware"], 1, "no NVENC or Jetson encoder"),
        (["MODEL", "VIDEO", "--blur-classes", "reed"], 2, "'red'"),
        (["MODEL", "VIDEO", "--classes", "blue", "--blur-classes", "red"], 2, "'red' is to be blurred"),
        (["sit.yaml"], 2, "sit.yaml: there is no such model or configuration file"),
        (["MODEL", "ftp://camera/a"], 2, "ftp:// is not a kind of source"),
        (["MODEL", "VIDEO", "--fps", "nan"], 2, "--fps"),
        (["MODEL", "VIDEO", "--conf", "2"], 2, "conf"),
        (["MODEL"], 2, "there is no source"),
    ],
)
def test_a_refusal_names_its_cause_and_saves_nothing(
    start: Start, model: Path, video: Path, tmp_path: Path, arguments: list[str], status: int, words: str
) -> None:
    stream = start(*[{"MODEL": model, "VIDEO": video}.get(word, word) for word in arguments], "--record", "out.mp4")
    assert words in stream.wait(status).log
    assert "Saved" not in stream.log and not (tmp_path / "out.mp4").exists()


def test_flags_override_a_configuration_file(start: Start, model: Path, video: Path, tmp_path: Path) -> None:
    (tmp_path / "site.yaml").write_text(
        f"model: {model}\nskip: 5\njson: lines\nsources: [{{name: door, address: {video}}}]"
    )
    frames = start("site.yaml", "--skip", 1, "--json").wait().frames
    assert [(frame["source"], frame["inferred"]) for frame in frames] == [("door", True), ("door", False)] * 15
