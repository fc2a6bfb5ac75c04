"""lobula.Tracker, and `lobula track`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lobula


def track(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "lobula", "track", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_results_keep_their_ids_and_a_reset_needs_no_new_model(detector: Path, photo: Path) -> None:
    model = lobula.load(detector, device="cpu")
    tracker = lobula.Tracker(high_score=0.25)
    for _ in range(5):
        result = model(photo)
        tracks = tracker.update(result)
        assert tracks.ids.tolist() == [1, 2]
        assert_allclose(tracks.boxes, result.boxes[tracks.detections], atol=1e-3)
        assert tracks.class_ids.tolist() == [0, 2]
    assert_allclose(tracks.last_seen, 4 / 30)
    tracker.reset()
    assert tracker.update(result.boxes[1:], time=-7).ids.tolist() == [1]


def test_arrays_prediction_and_endings() -> None:
    tracker = lobula.Tracker(fps=10)
    for frame in range(30):
        tracks = tracker.update([[5 * frame, 0, 5 * frame + 40, 80]], [0.9], [3])
    assert_allclose(tracks.velocities, [[50, 0]], atol=0.5)
    predicted = tracker.predict()
    assert_allclose(predicted.boxes, [[150, 0, 190, 80]], atol=0.5)
    assert (predicted.detections.tolist(), predicted.class_ids.tolist()) == ([-1], [3])
    assert tracker.update([], time=9).boxes.shape == (0, 4)
    assert tracker.ended == [1]


def test_bad_input_is_named() -> None:
    tracker = lobula.Tracker()
    tracker.update([], time=3)
    with pytest.raises(lobula.InputError, match="N x 4"):
        tracker.update(np.ones((2, 6)))
    with pytest.raises(lobula.InputError, match="each of the 2 boxes"):
        tracker.update(np.ones((2, 4)), [0.5])
    with pytest.raises(lobula.InputError, match="before the last"):
        tracker.update([], time=2)
    with pytest.raises(lobula.InputError, match="lost_seconds"):
        lobula.Tracker(lost_seconds=-1)


def test_the_command_and_the_class_have_the_same_defaults(tmp_path: Path) -> None:
    random = np.random.default_rng(1)
    tracker = lobula.Tracker()
    rows, expected = [], []
    for frame in range(1, 200):
        corners = random.normal(60 * np.arange(5)[:, None] + frame, 12, (5, 2)).round()
        scores = random.integers(1, 64, 5) / 64
        rows += [[frame, -1, x, y, 40, 80, score] for (x, y), score in zip(corners, scores, strict=True)]
        tracks = tracker.update(np.hstack([corners, corners + np.array([40, 80])]), scores, time=frame / 30)
        expected += [[frame, number, *box[:2]] for number, box in zip(tracks.ids, tracks.boxes, strict=True)]
    np.savetxt(tmp_path / "det.txt", rows)
    assert track(tmp_path / "det.txt", "-o", tmp_path / "new/tracks.txt").returncode == 0
    assert_allclose(np.loadtxt(tmp_path / "new/tracks.txt", delimiter=",")[:, :4], expected, atol=0.01)
    assert track(tmp_path / "det.txt").stdout == (tmp_path / "new/tracks.txt").read_text()


def test_the_command_says_what_is_wrong(tmp_path: Path) -> None:
    detections = tmp_path / "det.txt"
    detections.write_text("1,-1,0,0,9,9,0.3\n")
    assert "--high-score" in track(detections).stderr
    assert track(detections, "--high-score", "0.2").stdout.startswith("1,1,")
    assert track(detections, "--fps", "0").returncode == 2
    assert track(detections, "-o", detections).returncode == 1
    assert detections.read_text() == "1,-1,0,0,9,9,0.3\n"
