"""A detector whose right answers can be worked out by hand, and a picture for it."""

from pathlib import Path

import numpy as np
import PIL.Image
import pytest


@pytest.fixture(scope="session")
def detector() -> Path:
    """colour_detector() of tests/support/detectors.h, as an engine file."""
    return Path(__file__).parents[1] / "engine/format1.lobula"


@pytest.fixture
def photo(tmp_path: Path) -> Path:
    """128x64, twice the network's size. It fills one cell with red, and another with a weaker blue."""
    pixels = np.zeros((64, 128, 3), np.uint8)
    pixels[16:32, 16:32, 0] = 255
    pixels[32:48, 80:96, 2] = 204
    path = tmp_path / "photo.png"
    PIL.Image.fromarray(pixels).save(path)
    return path
