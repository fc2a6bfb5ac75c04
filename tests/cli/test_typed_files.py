"""Each kind of file that people type gives the same results however it was saved, or a message that says why not."""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from .harness import DETECTOR, SEEDS, lobula, output

LABELS = {
    "images": [{"id": 1, "file_name": "café.png", "width": 128, "height": 64}],
    "categories": [{"id": i, "name": name} for i, name in enumerate(["red", "green", "blé"])],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 0, "bbox": [12, 12, 24, 20], "area": 480, "iscrowd": 0}],
}
ON_CPU = ["--device=cpu", "--json"]


@dataclass
class Kind:
    name: str
    text: str
    command: list[object]
    sign: str  # In what the command prints only if it has read the file.


KINDS = {
    "cfg": Kind(
        "modèle.cfg",
        "# Un modèle\n" + (SEEDS / "darknet/detector.cfg").read_text(),
        ["inspect", "modèle.cfg", "--json"],
        '"classes":2',
    ),
    "names": Kind("detector.names", "café\nthé vert\n", ["inspect", "detector.cfg", "--json"], '"thé vert"'),
    "prototxt": Kind(
        "modèle.prototxt",
        "# Un modèle\n" + (SEEDS / "caffe/ssd.prototxt").read_text(),
        ["inspect", "modèle.prototxt", "--json"],
        "out/boxes",
    ),
    "labels": Kind("é.txt", "café\nb\nc\n", ["run", DETECTOR, "photo.png", "--labels=é.txt", *ON_CPU], '"café"'),
    "dataset": Kind(
        "é.yaml",
        "names:\n  0: café\n  1: b\n  2: c\n",
        ["run", DETECTOR, "photo.png", "--labels=é.yaml", *ON_CPU],
        '"café"',
    ),
    "description": Kind(
        "é.yaml",
        f"model: {DETECTOR}\nlabels:\n  - café\n  - b\n  - c\n",
        ["run", "é.yaml", "photo.png", *ON_CPU],
        "café",
    ),
    "description by content": Kind(
        "é.txt", f"Model: {DETECTOR}\nlabels: [café, b, c]\n", ["run", "é.txt", "photo.png", *ON_CPU], "café"
    ),
    "coco": Kind(
        "é.json",
        json.dumps(LABELS, indent=1, ensure_ascii=False) + "\n",
        ["eval", DETECTOR, "--images=pictures", "--coco=é.json", *ON_CPU],
        '"mAP50":1',
    ),
    "yolo labels": Kind(
        "café.txt",
        "0 0.1875 0.375 0.1875 0.375\n2 0.7 0.7 0.1 0.1\n",
        ["eval", DETECTOR, "--images=pictures", "--yolo=.", *ON_CPU],
        '"labels":2',
    ),
    "mot": Kind(
        "é.txt", "".join(f"{frame},-1,10,10,20,20,0.9\n" for frame in range(1, 9)), ["track", "é.txt"], "8,1,10.00"
    ),
}

HABITS: dict[str, Callable[[str], str]] = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "blank lines with a tab": lambda text: "\t\n" + text.replace("\n", "\n\t\n"),
    "trailing space": lambda text: text.replace("\n", " \t\n"),
    "no last newline": lambda text: text.rstrip(),
    "all at once": lambda text: "\ufeff\r\n" + text.replace("\n", "  \r\n \r\n"),
}


@pytest.fixture(params=KINDS)
def kind(request: pytest.FixtureRequest, folder: None) -> Kind:
    shutil.copy(SEEDS / "darknet/detector.cfg", ".")
    Path("pictures").mkdir()
    os.link("photo.png", "pictures/café.png")
    return KINDS[request.param]


def clean_output(kind: Kind) -> str:
    Path(kind.name).write_bytes(kind.text.encode())
    clean = output(*kind.command)
    assert kind.sign in clean
    return clean


def test_habits_make_no_difference(kind: Kind) -> None:
    clean = clean_output(kind)
    for name, habit in HABITS.items():
        Path(kind.name).write_bytes(habit(kind.text).encode())
        assert output(*kind.command) == clean, name


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_read_or_named(kind: Kind, encoding: str) -> None:
    clean = clean_output(kind)
    Path(kind.name).write_bytes(kind.text.encode(encoding))
    outcome = lobula(*kind.command)
    if outcome.stdout != clean:
        assert outcome.returncode == (0 if kind.name.endswith(".names") else 1)  # Nothing asked for a .names file.
        assert kind.name in outcome.stderr and "UTF-8" in outcome.stderr


def test_a_names_file_of_the_cfg_that_does_not_fit_is_pointed_out() -> None:
    shutil.copy(SEEDS / "darknet/detector.cfg", ".")
    Path("detector.names").write_text("cat\n")
    assert (
        "detector.names gives no labels; write one line for each of the 2" in lobula("inspect", "detector.cfg").stderr
    )
