from pathlib import Path

import pytest

from .harness import save_photo


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Each test runs in a folder of its own, which holds photo.png."""
    monkeypatch.chdir(tmp_path)
    save_photo(tmp_path / "photo.png")
