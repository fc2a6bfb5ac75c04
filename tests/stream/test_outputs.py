"""The drawn video in each of its forms, and the metrics."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from .harness import (
    BLUE,
    GREEN,
    RED,
    Colour,
    Film,
    Pixels,
    Start,
    make_video,
    moving,
    probe,
    read_video,
    square,
    wait_until,
)

YELLOW = (255, 255, 0)
DRAWING = "video: {colours: {0: [255, 255, 0]}, border: 6, captions: false%s}\n"
NOISE = "videotestsrc is-live=true pattern=snow ! video/x-raw,width=320,height=240,framerate=60/1"


def is_near(pixel: Pixels, colour: Colour) -> bool:
    return bool(np.abs(pixel.astype(int) - colour).max() < 48)


def configure(folder: Path, model: Path, text: str) -> str:
    (folder / "site.yaml").write_text(f"model: {model}\n{text}")
    return "site.yaml"


@pytest.mark.parametrize(
    ("file", "codec", "name"), [("a/b.mp4", "h264", "h264"), ("c.MKV", "h265", "hevc"), ("d.mp4", "mpeg4", "mpeg4")]
)
def test_a_recording_has_every_frame_with_its_box(
    start: Start, model: Path, video: Path, tmp_path: Path, file: str, codec: str, name: str
) -> None:
    stream = start(configure(tmp_path, model, DRAWING % ""), video, "--record", file, "--codec", codec).wait()
    assert f"Saved {file}" in stream.log and "is encoded by" in stream.log
    found = probe(tmp_path / file)
    assert found["codec_name"] == name and found["times"] == pytest.approx(np.arange(30) / 10, abs=0.002)
    for number, picture in enumerate(read_video(tmp_path / file)):
        assert is_near(picture[112, 2 * number + 3], YELLOW) and is_near(picture[112, 2 * number + 32], RED)


def test_a_stream_of_no_declared_rate_plays_as_long_as_it_ran(start: Start, model: Path, tmp_path: Path) -> None:
    source = "videotestsrc num-buffers=121 ! video/x-raw,framerate=2/1 ! capssetter caps=video/x-raw,framerate=0/1"
    assert "the rate of its timestamps" in start(model, source, "--record", "out.mp4").wait().log
    assert probe(tmp_path / "out.mp4")["times"] == pytest.approx(np.arange(121) / 2, abs=0.002)


def test_each_source_is_recorded_scaled_and_padded(start: Start, model: Path, video: Path, tmp_path: Path) -> None:
    start(model, video, video, "--record", "out.mp4", "--video-size", "320x120").wait()
    for name in "01":
        picture = read_video(tmp_path / f"out_{name}.mp4", (320, 120))[20]
        assert is_near(picture[56, 80 + 36], RED) and picture[:, :76].max() < 8 and picture[100, 84:236].min() > 24


def test_tiles_show_all_sources(start: Start, model: Path, video: Path, tmp_path: Path) -> None:
    others = [make_video(tmp_path / f"{colour[1]}.mp4", moving(30, colour)) for colour in (GREEN, BLUE)]
    start(model, video, *others, "--tiled", "--video-size", "640x480", "--record", "out.mp4").wait()
    last = read_video(tmp_path / "out.mp4", (640, 480))[-1]
    assert is_near(last[112, 90], RED) and is_near(last[112, 410], GREEN) and is_near(last[352, 90], BLUE)
    assert probe(tmp_path / "out.mp4")["times"] == pytest.approx(np.arange(30) / 10, abs=0.002)


@pytest.mark.parametrize("setting", ["", "filter: {min_size: 200}"])
def test_blurring_hides_only_the_chosen_classes(start: Start, model: Path, tmp_path: Path, setting: str) -> None:
    picture = square(20, side=96)
    picture[80:176, 200:296] = GREEN
    picture[80:176:4] = picture[81:176:4] = 0
    make_video(tmp_path / "striped.mp4", [picture] * 3)
    start(configure(tmp_path, model, setting), "striped.mp4", "--blur-classes", "red", "--record", "out.mp4").wait()
    for shown in read_video(tmp_path / "out.mp4").astype(int):
        red, green = (np.abs(np.diff(shown[100:160, x].sum(axis=1))).mean() for x in (68, 248))
        assert red < 10 and green > 60


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_recording_plays_however_it_ends(
    start: Start, model: Path, camera: Film, tmp_path: Path, how: signal.Signals
) -> None:
    (tmp_path / "out.mp4").write_text("an earlier recording")
    stream = start(model, camera().url, "--record", "out.mp4", "--json")
    stream.wait_until(lambda: stream.frames and stream.frames[-1]["time"] > (3 if how == signal.SIGKILL else 0.5))
    stream.process.send_signal(how)  # Twice, as `timeout` does.
    time.sleep(0.002)
    frames = stream.stop(how, -how if how == signal.SIGKILL else 0).frames
    lost = frames[-1]["time"] - frames[0]["time"] - probe(tmp_path / "out-2.mp4")["times"][-1]
    assert abs(lost) < (2 if how == signal.SIGKILL else 0.002)
    assert (tmp_path / "out.mp4").read_text() == "an earlier recording"


def test_a_recording_that_cannot_be_made_is_not_claimed(start: Start, model: Path, video: Path, tmp_path: Path) -> None:
    shutil.copy(video, tmp_path / "own.mp4")
    (tmp_path / "full.mp4").symlink_to("/dev/full")
    assert "would destroy it" in start(configure(tmp_path, model, "json: own.mp4"), "own.mp4").wait(2).log
    for file, status, words in [
        ("./own.mp4", 2, "would destroy it"),
        ("a.avi", 2, ".mp4 or .mkv"),
        ("full.mp4", 1, "No space left"),
    ]:
        log = start(model, "own.mp4", "--record", file).wait(status).log
        assert words in log and "Saved" not in log
    assert (tmp_path / "own.mp4").read_bytes() == video.read_bytes()


def test_a_files_recording_is_whole_while_cameras_go_on(
    start: Start, model: Path, video: Path, camera: Film, tmp_path: Path
) -> None:
    stream = start(model, video, camera().url, "--record", "out.mp4", "--http", 0)
    stream.wait_for("Saved out_0.mp4")
    assert len(probe(tmp_path / "out_0.mp4")["times"]) == 30
    stream.call("/sources/1", "DELETE")
    stream.call(f"/sources?name=later&address={video}", "POST", 201)
    stream.wait_for("Saved out_later.mp4")
    assert stream.source("later")["state"] == "ended"
    assert stream.stop().log.count("Saved out_0.mp4") == 1


def test_a_camera_outlasts_a_full_disk(start: Start, model: Path, camera: Film, tmp_path: Path) -> None:
    for name in ["out.mp4", "lines"]:
        (tmp_path / name).symlink_to("/dev/full")
    stream = start(configure(tmp_path, model, "json: lines"), camera().url, "--record", "out.mp4")
    stream.wait_for("lines of JSON are lost")
    stream.wait_for("out.mp4 cannot be written")
    (tmp_path / "out.mp4").unlink()
    stream.wait_until(lambda: (tmp_path / "out.mp4").exists() and (tmp_path / "out.mp4").stat().st_size > 0)
    assert "Saved out.mp4" in stream.stop(status=1).log
    assert is_near(read_video(tmp_path / "out.mp4")[0, 112, 132], RED)


def test_a_chunk_that_the_disk_refuses_is_saved_later(start: Start, model: Path, camera: Film, tmp_path: Path) -> None:
    chunks = "chunks: {folder: saved, open_folder: ram, period: 1, duration: 1, keep_all: true}"
    stream = start(configure(tmp_path, model, chunks), camera().url)
    stream.wait_for("is up")
    (tmp_path / "saved").rename(tmp_path / "early")
    (tmp_path / "saved").touch()
    stream.wait_for("waits for the next try")
    (tmp_path / "saved").unlink()
    refused = re.findall(r"(\S+) cannot be saved", stream.log)[0]
    stream.wait_for(f"Saved {refused}")
    assert is_near(read_video(tmp_path / "saved" / refused)[0, 112, 132], RED)
    stream.stop()


def test_a_clip_does_not_reach_back_over_an_outage(start: Start, model: Path, camera: Film, tmp_path: Path) -> None:
    source = camera()
    config = configure(tmp_path, model, "clips: {folder: clips, before: 2, after: 0.2}")
    stream = start(config, source.url, "--http", 0, "--json", "--retry-interval", 3)
    stream.wait_for_frames(5)
    source.stop()
    stream.wait_for("is down")
    source.start()
    stream.wait_for("is up", 2)
    stream.wait_for_frames(3)
    stream.call("/clips", "POST", 202)
    stream.wait_for("Saved 0_")
    assert np.diff(probe(next((tmp_path / "clips").iterdir()))["times"]).max() < 2
    stream.stop()


def test_an_alert_saves_the_seconds_around_it(start: Start, model: Path, tmp_path: Path) -> None:
    make_video(tmp_path / "walk.mp4", moving(120))
    lines = "".join(f"    - {{ends: [[{x}, 0], [{x}, 240]], alert: true}}\n" for x in (100, 230))
    source = f"sources:\n- name: door\n  address: walk.mp4\n  lines:\n{lines}"
    config = configure(tmp_path, model, source + "clips: {folder: clips, before: 2, after: 1}")
    alerts = [frame["frame"] for frame in start(config, "--json").wait().frames if frame["events"]]
    clips = sorted((tmp_path / "clips").glob("door_*.mp4"))
    assert len(alerts) == len(clips) == 2
    for alert, clip in zip(alerts, clips, strict=True):
        pictures = read_video(clip)
        first, last = (int(np.argmax(picture[130, :, 0] > 160) - 2) // 2 for picture in pictures[[0, -1]])
        assert alert - 41 <= first <= alert - 19 and abs(last - alert - 10) <= 2, (alert, first, last)

    (tmp_path / "clips/holiday.mp4").write_bytes(bytes(100_000))
    os.utime(tmp_path / "clips/holiday.mp4", (0, 0))
    quota = sum(clip.stat().st_size for clip in clips) + 2000
    start(configure(tmp_path, model, source + f"clips: {{folder: clips, before: 2, after: 1, quota: {quota}B}}")).wait()
    assert not any(clip.exists() for clip in clips)
    assert sorted(file.name[:4] for file in (tmp_path / "clips").iterdir()) == ["door", "door", "holi"]


def test_chunks_overlap_and_miss_no_frame(start: Start, model: Path, tmp_path: Path) -> None:
    make_video(tmp_path / "walk.mp4", moving(60))
    chunks = "chunks: {folder: saved, open_folder: ram, period: 2, duration: 3, keep_all: %s}"
    start(configure(tmp_path, model, chunks % "false"), "walk.mp4").wait()
    assert not list((tmp_path / "saved").iterdir())
    start(configure(tmp_path, model, chunks % "true"), "walk.mp4").wait()
    assert [len(probe(chunk)["times"]) for chunk in sorted((tmp_path / "saved").iterdir())] == [30, 30, 20]
    assert not list((tmp_path / "ram").iterdir())


def test_a_kept_chunk_outlasts_a_kill_or_the_camera(start: Start, model: Path, camera: Film, tmp_path: Path) -> None:
    source = camera()
    config = configure(tmp_path, model, "chunks: {folder: saved, open_folder: ram}\nclips: {folder: clips, after: 0.5}")
    stream = start(config, source.url, "--http", 0, "--json")
    stream.wait_for_frames(25)
    stream.call("/clips", "POST", 202)
    assert (stream.call("/status")["open_chunks"], stream.call("/status")["kept_chunks"]) == (1, 1)
    source.stop()
    stream.wait_for("Saved 0_")
    stream.kill()
    start(config, source.url).wait_for("which was left open")
    for folder in ["saved", "clips"]:
        (file,) = (tmp_path / folder).iterdir()
        assert is_near(read_video(file)[0, 112, 132], RED)


def test_rtsp_serves_each_source_to_those_with_the_token(
    start: Start, model: Path, camera: Film, tmp_path: Path
) -> None:
    green = make_video(tmp_path / "green.mp4", [square(100, colour=GREEN)] * 10)
    stream = start(model, camera().url, green, "--loop", "--rtsp", 0, env={"LOBULA_TOKEN": "open"})
    url = stream.url("rtsp")
    with pytest.raises(AssertionError, match="401"):
        read_video(url, most=1)
    for path, transport, colour in [("", "tcp", RED), ("/1", "udp", GREEN)]:
        pictures = read_video(url.replace("//", "//lobula:open@") + path, (320, 240), 3, "-rtsp_transport", transport)
        assert len(pictures) == 3 and is_near(pictures[-1, 112, 132], colour)
    assert "choose another port" in start(model, green, "--rtsp", urlsplit(url).port).wait(1).log
    stream.stop()


def test_a_stalled_viewer_holds_up_nothing(start: Start, model: Path) -> None:
    stream = start(model, NOISE, "--rtsp", 0, "--http", 0, "--bitrate", 50_000_000, "--skip", 9)
    url = stream.url("rtsp")

    def memory_after(frames: int) -> int:
        target = stream.source().get("analysed", 0) + frames
        stream.wait_until(lambda: stream.source().get("analysed", 0) >= target)
        return stream.usage()["memory"]

    memory_after(10)
    assert "is encoded by" not in stream.log, "with no viewer, nothing is encoded"
    with socket.socket() as viewer, stream.open("/mjpeg"):
        viewer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        viewer.connect(("127.0.0.1", urlsplit(url).port))
        viewer.sendall(f"SETUP {url}/stream=0 RTSP/1.0\r\nCSeq: 1\r\nTransport: RTP/AVP/TCP;unicast\r\n\r\n".encode())
        (session,) = re.findall(r"Session: ([^;\r]+)", viewer.recv(4096).decode())
        viewer.sendall(f"PLAY {url} RTSP/1.0\r\nCSeq: 2\r\nSession: {session}\r\n\r\n".encode())
        assert b"200 OK" in viewer.recv(4096)
        before = memory_after(200)
        assert memory_after(200) - before < 8000, "200 frames are 20 MB"
        assert len(read_video(url, (320, 240), 3, "-rtsp_transport", "tcp")) == 3
        stream.stop()


def test_http_has_mjpeg_and_metrics_behind_the_token(start: Start, model: Path, camera: Film, tmp_path: Path) -> None:
    zone = "zones: [{name: 'say \"hi\"', polygon: [[0, 0], [319, 0], [319, 239], [0, 239]]}]"
    config = configure(tmp_path, model, f"sources: [{{name: door, address: '{camera().url}', {zone}}}]\ntoken: open\n")
    stream = start(config, "--http", 0, "--json")
    stream.wait_for_frames(5, "door")
    for path in ["/", "/status", "/metrics", "/mjpeg/door"]:
        stream.call(path, status=401)
    stream.call("/mjpeg/yard?token=open", status=404)
    assert is_near(stream.first_picture("/mjpeg/door?token=open")[112, 132], RED)
    text = stream.open("/metrics", headers={"Authorization": "Bearer open"}).read().decode()
    metrics = dict(line.removeprefix("lobula_stream_").rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    assert metrics['source_up{source="door"}'] == metrics['objects{source="door"}'] == "1"
    assert metrics[r'zone_objects{source="door",name="say \"hi\""}'] == "1"
    assert metrics['events_total{source="door",kind="zone_entered"}'] == "1"
    assert int(metrics['frames_inferred_total{source="door"}']) >= 5
    stream.stop()


@pytest.mark.skipif(shutil.which("Xvfb") is None, reason="Xvfb is not installed")
def test_a_window_shows_the_video(start: Start, model: Path, camera: Film, tmp_path: Path) -> None:
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "320x240x24", "-fbdir", str(tmp_path), "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as screen:
        try:
            assert screen.stdout is not None
            stream = start(model, camera().url, "--window", env={"DISPLAY": ":" + screen.stdout.readline().strip()})
            bgrx = np.memmap(tmp_path / "Xvfb_screen0", np.uint8, "r")[-320 * 240 * 4 :].reshape(240, 320, 4)
            wait_until(lambda: is_near(bgrx[112, 132, 2::-1], RED), lambda: stream.log)
            stream.stop()
        finally:
            screen.terminate()
