"""Times one of networks.py under PyTorch or TensorRT on a GPU, and prints a line of JSON.

It runs channels-last, as one CUDA graph, on pictures that are already on the device.
"""

import argparse
import io
import json
import statistics
import sys
import time
from collections.abc import Callable
from importlib import metadata

import torch
from torch import Tensor
from torch.nn import functional

from networks import NETWORKS, convolutions, load

MODES = {
    "compile": "Inductor, with frozen weights",
    "autotune": "the same with max-autotune, which takes minutes",
    "graph": "cuDNN, layer by layer",
    "bare": "cuDNN's convolutions alone, with no bias, activation or other layer",
    "tensorrt": "TensorRT, from the network's ONNX export (pip install tensorrt)",
}

PRECISIONS = {"fp16": torch.float16, "fp32": torch.float32}

Work = Callable[[], object]


def on_gpu(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.cuda().to(dtype).contiguous(memory_format=torch.channels_last)


def bare_convolutions(name: str, batch: int, dtype: torch.dtype) -> Work:
    calls = [
        (on_gpu(torch.rand(batch, *shape[1:], device="cuda"), dtype), on_gpu(layer.weight, dtype), layer)
        for layer, shape in convolutions(name)
    ]

    def run() -> None:
        for pictures, weights, layer in calls:
            functional.conv2d(pictures, weights, None, layer.stride, layer.padding, layer.dilation, layer.groups)

    return run


def whole_network(name: str, batch: int, mode: str, dtype: torch.dtype) -> Work:
    model, pictures = load(name, batch)
    model = model.cuda().to(dtype).to(memory_format=torch.channels_last)
    pictures = on_gpu(pictures, dtype)
    if mode != "graph":
        model = torch.compile(model, dynamic=False, options={"freezing": True, "max_autotune": mode == "autotune"})
    return lambda: model(pictures)


def tensorrt_engine(name: str, batch: int, dtype: torch.dtype) -> Work:
    import tensorrt

    model, pictures = load(name, batch)
    exported = io.BytesIO()
    torch.onnx.export(model.cuda().to(dtype), (pictures.cuda().to(dtype),), exported, opset_version=17, dynamo=False)
    logger = tensorrt.Logger(tensorrt.Logger.ERROR)
    builder = tensorrt.Builder(logger)
    network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = tensorrt.OnnxParser(network, logger)
    if not parser.parse(exported.getvalue()):
        sys.exit(f"TensorRT cannot read {name}: {parser.get_error(0)}")
    config = builder.create_builder_config()
    config.clear_flag(tensorrt.BuilderFlag.TF32)
    engine = tensorrt.Runtime(logger).deserialize_cuda_engine(builder.build_serialized_network(network, config))
    context = engine.create_execution_context()
    ports = [engine.get_tensor_name(i) for i in range(engine.num_io_tensors)]
    tensors = {port: torch.rand(*engine.get_tensor_shape(port), dtype=dtype, device="cuda") for port in ports}

    def run() -> None:
        for port, tensor in tensors.items():
            context.set_tensor_address(port, tensor.data_ptr())
        context.execute_async_v3(torch.cuda.current_stream().cuda_stream)

    return run


def capture(work: Work) -> torch.cuda.CUDAGraph:
    # Compiling and tuning cannot be captured, so they happen first, and off the default stream as capture will.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph


def replay(graph: torch.cuda.CUDAGraph, seconds: float) -> list[float]:
    """The device's milliseconds for each replay."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    deadline = time.perf_counter() + seconds
    times: list[float] = []
    while len(times) < 5 or time.perf_counter() < deadline:
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NETWORKS)
    modes = "; ".join(f"{mode}: {meaning}" for mode, meaning in MODES.items())
    parser.add_argument("--mode", choices=MODES, default="compile", help=modes)
    parser.add_argument("--precision", choices=PRECISIONS, default="fp16", help="fp32 is exact: TF32 is off")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=2, help="how long to measure (default 2)")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU; it needs an NVIDIA driver and a build with CUDA")

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    dtype = PRECISIONS[arguments.precision]
    if arguments.mode == "bare":
        work = bare_convolutions(arguments.name, arguments.batch, dtype)
    elif arguments.mode == "tensorrt":
        work = tensorrt_engine(arguments.name, arguments.batch, dtype)
    else:
        work = whole_network(arguments.name, arguments.batch, arguments.mode, dtype)
    graph = capture(work)  # The graph points into tensors that `work` keeps alive.
    replay(graph, arguments.seconds / 4)
    times = replay(graph, arguments.seconds)
    result = {
        "version": metadata.version("tensorrt" if arguments.mode == "tensorrt" else "torch"),
        "device_name": torch.cuda.get_device_name(),
        "median_ms": statistics.median(times),
        "min_ms": min(times),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
