"""Fails if a C++ file includes one that its layer may not use. docs/architecture.md says what each layer is for."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
PUBLIC = "include/lobula"
JSON = "src/cli/json.h"  # Every front end gives the command's JSON.
HELPERS = [f"src/base/{name}.h" for name in ("text", "cores", "limits")]  # All in their headers: they need no library.
LIBRARY = [f"src/{layer}" for layer in ("base", "graph", "import", "passes", "backend", "vision", "engine")]
DEVICES = [f"src/backend/{device}" for device in ("reference", "cpu", "cuda")]

# What each folder may include, besides its own files and the public headers.
ALLOWED = {
    PUBLIC: [],
    **{layer: LIBRARY[:rank] for rank, layer in enumerate(LIBRARY)},
    **{device: [*LIBRARY[:4], "src/backend"] for device in DEVICES},
    "src/service": HELPERS,
    "src/cli": [],
    "src/python": [JSON],
    "src/serve": ["src/service", *HELPERS, JSON],
    "src/stream": ["src/service", JSON, "src/cli/flags.h"],
    "src/hub": ["src/service"],
    "examples": [],
}
for upper in ("src/vision", "src/engine"):
    ALLOWED[upper] += DEVICES


def layer_of(path: str) -> str | None:
    return max((layer for layer in ALLOWED if path.startswith(layer + "/")), key=len, default=None)


def included(file: Path, name: str) -> str | None:
    """The path from the root, or nothing for another project's header. A generated one counts as its folder's."""
    if (file.parent / name).is_file():
        return os.path.relpath(file.parent / name, ROOT)
    return next((f"{top}/{name}" for top in ("include", "src") if layer_of(f"{top}/{name}")), None)


def faults(file: Path) -> Iterator[str]:
    path = str(file.relative_to(ROOT))
    layer = layer_of(path)
    if layer is None:
        yield f"{path}: its folder is no layer; add it to {Path(__file__).name} and docs/architecture.md"
        return
    for number, line in enumerate(file.read_text().splitlines(), 1):
        found = re.match(r'\s*#\s*include\s*["<](.+?)[">]', line)
        other = included(file, found[1]) if found else None
        if other and not {other, layer_of(other)} & {layer, PUBLIC, *ALLOWED[layer]}:
            yield f"{path}:{number}: {layer} may not include {other}"


def main() -> None:
    files = [file for top in ("include", "src", "examples") for file in sorted((ROOT / top).rglob("*"))]
    found = [fault for file in files if file.suffix in (".h", ".cpp") for fault in faults(file)]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
