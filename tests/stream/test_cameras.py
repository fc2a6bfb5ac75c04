"""Live sources, with a real RTSP server as the camera."""

import itertools
import json
import random
import shutil
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import pytest

from .harness import GREEN, Film, Start, as_camera_sends, make_video, square

SQUARE = pytest.approx([100, 80, 164, 144], abs=2.1)


def test_a_camera_may_speak_only_udp_or_only_tcp(start: Start, model: Path, camera: Film) -> None:
    stream = start(model, camera(transport="udp").url, camera(transport="tcp").url, "--json")
    for source in "01":
        assert stream.wait_for_frames(3, source)[-1]["results"][0]["box"] == SQUARE
    stream.stop()


def test_a_camera_that_is_absent_drops_or_falls_silent_returns_alone(start: Start, model: Path, camera: Film) -> None:
    moody, steady = camera(), camera()
    moody.stop()
    stream = start(model, moody.url, steady.url, "--json", "--http", 0, "--timeout", 2, "--retry-interval", 0.1)
    stream.wait_for("source 0 (rtsp://127.0.0.1")
    faults: list[tuple[Callable[[], None], Callable[[], None]]] = [
        (lambda: None, moody.start),
        (moody.stop, moody.start),
        (moody.freeze, lambda: moody.freeze(False)),
    ]
    for fail, mend in faults:
        fail()
        stream.wait_until(lambda: stream.source().get("state") == "down")
        stream.wait_for_frames(3, "1")
        mend()
        stream.wait_until(lambda: stream.source()["state"] == "running")
        assert stream.wait_for_frames(3)[-1]["results"][0]["box"] == SQUARE
    times = [frame["time"] for frame in stream.stop().frames if frame["source"] == "0"]
    assert all(earlier < later for earlier, later in itertools.pairwise(times))
    assert max(later - earlier for earlier, later in itertools.pairwise(times)) > 1.5, "an outage takes time"


def test_500_failed_reconnections_leave_nothing_behind(start: Start, model: Path, camera: Film) -> None:
    absent = camera()
    absent.stop()
    stream = start(model, absent.url, "--http", 0, "--retry-interval", 0.001)

    def usage_after(failures: int) -> dict[str, int]:
        stream.wait_until(lambda: stream.source().get("failures", 0) >= failures)
        samples = [stream.usage() for _ in range(50)]
        return {name: min(sample[name] for sample in samples) for name in samples[0]}

    before = usage_after(50)
    after = usage_after(stream.source()["failures"] + 500)
    # One attempt, which may be under way, has a few threads and files.
    assert after["memory"] - before["memory"] < 1000, (before, after)
    assert after["threads"] - before["threads"] < 5 and after["files"] - before["files"] < 10, (before, after)
    assert stream.stop().log.count("is down") == 1


def test_boxes_follow_a_change_of_size(start: Start, model: Path, camera: Film, tmp_path: Path) -> None:
    parts = [
        [square(200 // part, 160 // part, side=128 // part, size=(704 // part, 576 // part))] * 10 for part in (1, 2)
    ]
    sent = b"".join(as_camera_sends(make_video(tmp_path / "part.mp4", frames)) for frames in parts)
    stream = start(model, camera(sent).url, "--json")
    stream.wait_for("has changed from 704x576 to 352x288")
    stream.wait_for("has changed from 352x288 to 704x576")
    for frame in stream.stop().frames:
        scale = frame["width"] / 352
        assert [side / scale for side in frame["results"][0]["box"]] == pytest.approx([100, 80, 164, 144], abs=2.3)
    assert {frame["results"][0]["track_id"] for frame in stream.frames[1:]} == {1}


def test_damage_ends_at_the_next_keyframe(
    start: Start, model: Path, camera: Film, still: bytes, tmp_path: Path
) -> None:
    delimiter = b"\0\0\0\1\x09"
    green = as_camera_sends(make_video(tmp_path / "green.mp4", [square(20 * x, colour=GREEN) for x in range(10)]))
    noise = random.Random(1)
    whole = green.split(delimiter)[1:]
    damaged = [frame[:-20] + bytes(noise.randrange(4, 256) for _ in range(200)) for frame in whole[:4] + whole[6:]]
    stream = start(model, camera(still + b"".join(delimiter + frame for frame in damaged)).url, "--json", "--http", 0)
    stream.wait_until(lambda: any(found["name"] == "green" for frame in stream.frames for found in frame["results"]))
    stream.wait_until(
        lambda: [[found["box"] for found in frame["results"]] for frame in stream.frames[-3:]] == [[SQUARE]] * 3
    )
    assert stream.source()["failures"] == 0
    stream.stop()


def test_a_password_lets_us_in_and_is_shown_nowhere(start: Start, model: Path, camera: Film) -> None:
    url = camera(login=["admin", "s3@cr/et"]).url
    logins = ["s3%40cr%2Fet", "s3%40cr/et", "s3cwrong"]
    addresses = [url.replace("//", f"//admin:{password}@") for password in logins]
    stream = start(model, *addresses, "--json", "--http", 0)
    stream.wait_for_frames(1, "0")
    stream.wait_for_frames(1, "1")
    stream.wait_for("Unauthorized")
    shown = json.dumps(stream.call("/status")) + stream.open("/metrics").read().decode()
    shown += json.dumps(stream.call(f"/sources?name=0&address={quote(addresses[0])}", "POST", 400))
    unclear = url.replace("//", "//admin:s3@cr/et@")
    shown += json.dumps(stream.call(f"/sources?address={quote(unclear)}", "POST", 400))
    assert "unclear where the password ends" in shown
    shown += stream.stop().log + stream.output.read_text()
    assert "rtsp://admin:***@127.0.0.1" in shown and "s3" not in shown.replace(str(model), "")


def test_a_live_source_drops_old_frames_and_counts_them(start: Start, model: Path) -> None:
    flood = "videotestsrc num-buffers=3000 pattern=black ! video/x-raw,format=BGRx,width=16,height=16"
    stream = start(model, flood, "--live", "--retry-interval", 1000, "--json", "--http", 0)
    stream.wait_until(lambda: stream.frames and stream.frames[-1]["frame"] == 2999)
    status = stream.source()
    assert status["dropped"] > 0 and status["dropped"] + status["analysed"] == 3000
    stream.stop()


def test_sources_come_and_go_while_it_runs(start: Start, model: Path, camera: Film, video: Path) -> None:
    stream = start(model, "--json", "--http", 0)
    add = f"/sources?address={quote(camera().url)}"
    assert stream.call(add + "&name=door", "POST", 201) == {"name": "door"}
    stream.wait_for_frames(2, "door")
    assert stream.call(f"/sources?address={quote(str(video))}", "POST", 201) == {"name": "1"}
    stream.wait_until(lambda: stream.source("1")["state"] == "ended" and stream.source("1")["analysed"] == 30)
    assert "already" in stream.call(add + "&name=door", "POST", 400)["error"]
    assert "letters" in stream.call(add + "&name=../a", "POST", 400)["error"]
    assert "description" in stream.call("/sources?address=videotestsrc", "POST", 403)["error"]
    assert stream.open(add, "POST", {"Sec-Fetch-Site": "cross-site"}).status == 403
    stream.call("/sources/door", "DELETE")
    stream.call("/sources/door", "DELETE", 404)
    assert [source["name"] for source in stream.call("/status")["sources"]] == ["1"]
    stream.call(add + "&name=door", "POST", 201)
    stream.wait_for_frames(2, "door")
    stream.stop()


def test_flags_apply_to_a_source_that_is_added(start: Start, model: Path, video: Path) -> None:
    stream = start(model, "--json", "--http", 0, "--loop")
    stream.call(f"/sources?address={quote(str(video))}", "POST", 201)
    stream.wait_for_frames(40)
    stream.stop()


def test_a_camera_that_has_worked_may_send_rubbish(start: Start, model: Path, video: Path, tmp_path: Path) -> None:
    shutil.copy(video, tmp_path / "feed")
    stream = start(model, "filesrc location=feed", "--live", "--retry-interval", 0.1, "--json")
    stream.wait_for_frames(1)
    (tmp_path / "rubbish").write_bytes(b"gimp xcf" + bytes(1000))  # A known format that nothing reads.
    (tmp_path / "rubbish").replace(tmp_path / "feed")
    stream.wait_for("GStreamer has no")
    shutil.copy(video, tmp_path / "feed")
    stream.wait_for_frames(1)
    stream.stop()
