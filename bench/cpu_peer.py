"""Times an ONNX file under ONNX Runtime or OpenVINO on the CPU, and prints a line of JSON.

It runs in FP32, on random pictures that the peer already holds.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Size = tuple[int, int]
Work = Callable[[], object]


def random_pictures(declared: Sequence[object], size: Size | None) -> NDArray[np.float32]:
    """An axis that is declared as anything but a number is open."""
    width, height = size or (0, 0)
    defaults = (1, 3, height, width) + (0,) * len(declared)
    shape = [axis if isinstance(axis, int) else defaults[i] for i, axis in enumerate(declared)]
    if 0 in shape:
        sys.exit("the model leaves its input's size open; give --size WxH")
    return np.random.default_rng(1).random(shape, np.float32)


def open_onnxruntime(model: Path, threads: int, size: Size | None) -> tuple[str, Work]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    for port in session.get_inputs():
        element = np.float16 if port.type == "tensor(float16)" else np.float32
        binding.bind_cpu_input(port.name, random_pictures(port.shape, size).astype(element))
    for port in session.get_outputs():
        binding.bind_output(port.name)
    return onnxruntime.__version__, lambda: session.run_with_iobinding(binding)


def open_openvino(model: Path, threads: int, size: Size | None) -> tuple[str, Work]:
    # Its converter, which is not needed, reports each import to Intel. None makes that optional import fail.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    inputs = []
    for port in network.inputs:
        declared = [axis.get_length() if axis.is_static else None for axis in port.partial_shape]
        inputs.append(random_pictures(declared, size).astype(port.element_type.to_dtype()))
    network.reshape({i: list(pictures.shape) for i, pictures in enumerate(inputs)})
    # Left to itself, OpenVINO takes BF16 where the processor has it.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    for i, pictures in enumerate(inputs):
        request.get_input_tensor(i).data[...] = pictures
    return openvino.__version__.split("-")[0], lambda: request.infer(share_outputs=True)


PEERS = {"onnxruntime": open_onnxruntime, "openvino": open_openvino}


def repeat(work: Work, seconds: float) -> list[float]:
    """The milliseconds of each run."""
    deadline = time.perf_counter() + seconds
    times: list[float] = []
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    return times


def size(text: str) -> Size:
    width, height = text.split("x")
    return int(width), int(height)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--size", type=size, metavar="WxH", help="where the model leaves it open")
    parser.add_argument("--seconds", type=float, default=2, help="how long to measure (default 2)")
    arguments = parser.parse_args()

    version, work = PEERS[arguments.peer](arguments.model, arguments.threads, arguments.size)
    repeat(work, arguments.seconds / 4)
    times = repeat(work, arguments.seconds)
    print(json.dumps({"version": version, "median_ms": statistics.median(times), "min_ms": min(times)}))


if __name__ == "__main__":
    main()
