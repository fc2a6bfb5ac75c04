#!/usr/bin/env python3
"""Times Lobula and its peers on the same networks, by turns, and prints the ratios.

On a CPU the peers are ONNX Runtime and OpenVINO, in FP32. On a GPU they are PyTorch's compile and, if it is
installed, TensorRT, in FP16.
The peers install with: pip install -r bench/requirements.txt
"""

import argparse
import importlib.util
import json
import os
import platform
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
LOBULA = "Lobula"

Command = list[str]


@dataclass(frozen=True)
class Timing:
    median_ms: float
    min_ms: float
    peak_mb: float
    setting: str  # A peer's version, or Lobula's device.


class CommandError(Exception):
    """Its message has what the command wrote to standard error."""


def words(*parts: object) -> Command:
    return [str(part) for part in parts]


def run(command: Command) -> tuple[str, float]:
    """What the command prints, and its peak resident memory in MB.

    Each contestant has a process of its own, so that none meets another's spinning threads. This process must stay
    small, since Linux counts a parent's memory at the fork towards its child's peak.
    """
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process:
            assert process.stdout is not None
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            errors.seek(0)
            raise CommandError(
                f"{errors.read().strip()}\nThis failed with status {process.returncode}: {shlex.join(command)}"
            )
    return output, usage.ru_maxrss * 1024 / 1e6


def time_once(command: Command) -> Timing:
    output, peak_mb = run(command)
    result = json.loads(output.splitlines()[-1])
    return Timing(result["median_ms"], result["min_ms"], peak_mb, result.get("version") or result["device_name"])


def time_by_turns(commands: dict[str, Command], rounds: int) -> dict[str, Timing]:
    """Taking turns lets a change in the machine's speed fall on all contestants alike. A peer that fails is left out."""
    turns: dict[str, list[Timing]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name in list(turns):
            try:
                turns[name].append(time_once(commands[name]))
            except CommandError as error:
                if name == LOBULA:
                    raise
                print(f"{error}\n{name} is left out.", file=sys.stderr)
                del turns[name]
    return {
        name: Timing(
            statistics.median(turn.median_ms for turn in own),
            min(turn.min_ms for turn in own),
            max(turn.peak_mb for turn in own),
            own[0].setting,
        )
        for name, own in turns.items()
    }


def onnx_file(model: str, folder: Path) -> Path:
    if model.endswith(".onnx"):
        return Path(model)
    path = folder / f"{Path(model).name}.onnx"
    run(words(sys.executable, BENCH / "networks.py", model, "--onnx", path))
    return path


def contests(path: Path, arguments: argparse.Namespace) -> Iterator[tuple[str, dict[str, Command]]]:
    """Each setting to compare at, with the contestants' commands."""
    common = words("--seconds", arguments.seconds, *(["--size", arguments.size] if arguments.size else []))
    lobula = words(arguments.lobula, "bench", path, "--json", "--device", arguments.device, *common)
    if arguments.device == "cuda":
        for batch in arguments.batch:
            peer = words(sys.executable, BENCH / "gpu_peer.py", path.stem, "--batch", batch, *common)
            own = words("--batch", batch, "--precision", "fp16", *([] if arguments.no_tune else ["--tune"]))
            commands = {LOBULA: lobula + own, "PyTorch compile": peer}
            if importlib.util.find_spec("tensorrt"):
                commands["TensorRT"] = peer + words("--mode", "tensorrt")
            yield f"batch {batch}", commands
        return
    for threads in arguments.threads:
        commands = {LOBULA: lobula + words("--threads", threads)}
        for name, package in (("ONNX Runtime", "onnxruntime"), ("OpenVINO", "openvino")):
            commands[name] = words(sys.executable, BENCH / "cpu_peer.py", package, path, "--threads", threads, *common)
        yield f"{threads} thread{'s' * (threads != 1)}", commands


def processor() -> str:
    fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    known = {key.strip(): value.strip() for key, _, value in fields}
    name = known.get("model name", platform.machine())
    if "cpu family" in known:  # Virtual machines often leave the model out of the name.
        name += f" (family {known['cpu family']}, model {known['model']})"
    return f"{name}, {len(os.sched_getaffinity(0))} usable cores"


def report(title: str, timings: dict[str, Timing]) -> None:
    own = timings[LOBULA]
    print(f"\n{title}, on {own.setting}")
    print(f"  {'':32}{'median ms':>10}{'least ms':>10}")
    for name, timing in timings.items():
        times = f"{timing.median_ms:10.3f}{timing.min_ms:10.3f}"
        if name == LOBULA:
            print(f"  {name:32}{times}   peak process memory {timing.peak_mb:.0f} MB")
        else:
            print(
                f"  {name + ' ' + timing.setting:32}{times}   Lobula is {timing.median_ms / own.median_ms:.2f}x as fast"
            )
    sys.stdout.flush()


def numbers(text: str) -> list[int]:
    values = [int(part) for part in text.split(",")]
    if min(values) < 1:
        raise ValueError(text)
    return values


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help="an ONNX file, or a network of networks.py, such as resnet50; "
        "on a GPU, a file must be named after such a network, which the peer then runs",
    )
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=numbers, metavar="N,...", help="CPU: the thread counts (default 1,2)")
    parser.add_argument("--size", metavar="WxH", help="CPU: the input's size, where the model leaves it open")
    parser.add_argument("--batch", type=numbers, metavar="N,...", help="GPU: the batch sizes (default 1)")
    parser.add_argument("--no-tune", action="store_true", help="GPU: take the cost model's kernels")
    parser.add_argument("--rounds", type=int, help="turns for each contestant (default 5, and 1 on a GPU)")
    parser.add_argument("--seconds", type=float, default=2, help="of measuring in each turn (default 2)")
    parser.add_argument("--lobula", type=Path, default=BENCH.parent / "build/bin/lobula", help="the program to time")
    arguments = parser.parse_args()

    on_gpu = arguments.device == "cuda"
    for option in ("threads", "size") if on_gpu else ("batch", "no_tune"):
        if getattr(arguments, option):
            parser.error(f"--{option.replace('_', '-')} does not apply to --device {arguments.device}")
    arguments.threads = arguments.threads or [1, 2]
    arguments.batch = arguments.batch or [1]
    if arguments.rounds is None:
        arguments.rounds = 1 if on_gpu else 5  # PyTorch compiles again in each turn.
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not arguments.lobula.is_file():
        parser.error(f"{arguments.lobula} is missing; build it, or give --lobula")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    print(processor())
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            path = onnx_file(model, Path(folder))
            for setting, commands in contests(path, arguments):
                report(f"{path.stem}, {setting}", time_by_turns(commands, arguments.rounds))


if __name__ == "__main__":
    try:
        main()
    except CommandError as failure:
        sys.exit(str(failure))
