"""The engine files that each release wrote still give that release's results. make_engines.py writes them."""

import json
from pathlib import Path

import pytest

from .harness import RELEASES, lobula


@pytest.mark.parametrize("engine", sorted(RELEASES.glob("*/*.lobula")), ids=lambda path: "/".join(path.parts[-2:]))
def test_it_gives_the_same_results(engine: Path) -> None:
    outcome = lobula("run", engine, engine.with_name("photo.png"), "--json", "--device=cpu")
    assert outcome.returncode == 0, outcome.stderr
    assert ("in int8" in outcome.stderr) == engine.stem.startswith("int8")
    found = json.loads(outcome.stdout)["results"]
    expected = json.loads(engine.with_suffix(".json").read_text())
    assert len(found) == len(expected) > 0
    for result in expected:  # In any order, since some scores are nearly equal.
        margins = {"score": 0.001, "box": 0.1}
        assert result | {key: pytest.approx(result[key], abs=margins[key]) for key in margins if key in result} in found
