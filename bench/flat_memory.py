#!/usr/bin/env python3
"""Prints, as JSON, the process's resident memory over many calls of one model, and then over many loads."""

import argparse
import json
import resource
from collections.abc import Callable
from pathlib import Path

import lobula


def resident_mib() -> float:
    return round(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20, 1)


def follow(work: Callable[[], object], times: int) -> list[float]:
    """The memory after each tenth of the work."""
    samples = []
    for _ in range(10):
        for _ in range(times // 10):
            work()
        samples.append(resident_mib())
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("picture")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--size", help="WxH, for a model that leaves it open")
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--loads", type=int, default=200)
    arguments = parser.parse_args()

    def load() -> lobula.Model:
        return lobula.load(arguments.model, device=arguments.device, threads=arguments.threads, size=arguments.size)

    def use(model: lobula.Model) -> object:
        result = model(arguments.picture)
        return result.boxes, result.names, result.keypoints, result.masks, result.to_json()

    model = load()
    calls = follow(lambda: use(model), arguments.calls)
    loads = follow(lambda: use(load()), arguments.loads)
    print(json.dumps({"device": model.device, "mib_over_calls": calls, "mib_over_loads": loads}))


if __name__ == "__main__":
    main()
