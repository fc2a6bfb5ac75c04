#!/usr/bin/env python3
"""Times `lobula serve` over HTTP, with the load generator on the same machine. Prints one line of JSON for each figure.

Build the generator first: cmake --build build --target lobula_load. Further flags go to the server.
"""

import argparse
import base64
import ctypes
import json
import math
import re
import resource
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import PIL.Image

INFER = "/v2/models/m/infer"
TINY = '<ir_version: 8, opset_import: ["": 17]> g (int32[N,2] x) => (int32[N,2] y) { y = Add(x, x) }'


@dataclass
class Server:
    programs: Path
    folder: Path
    pid: int
    port: int

    def call(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return json.load(direct.open(f"http://127.0.0.1:{self.port}{path}", data))

    def start_load(self, path: str, clients: int, each: int, bodies: Sequence[Path] = ()) -> subprocess.Popen[bytes]:
        command = [self.programs / "lobula-load", self.port, path, clients, each, *bodies]
        return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE)

    def load(self, path: str, clients: int, each: int, bodies: Sequence[Path] = ()) -> Any:
        """After a tenth as much, to warm up."""
        figures(self.start_load(path, clients, each // 10, bodies))
        return figures(self.start_load(path, clients, each, bodies))

    def resident_mib(self) -> float:
        return round(int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * resource.getpagesize() / 2**20, 1)


def figures(load: subprocess.Popen[bytes]) -> Any:
    printed = load.communicate()[0]
    if load.returncode != 0:
        raise SystemExit("the load failed")
    return json.loads(printed)


def report(what: str, values: dict[str, object]) -> None:
    print(json.dumps({"what": what, **values}), flush=True)


@contextmanager
def serving(programs: Path, model: Path | None, config: str, flags: list[str]) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        version = folder / "models/m/1"
        version.mkdir(parents=True)
        (version.parent / "config.pbtxt").write_text(config)
        if model is None:
            onnx.save(onnx.parser.parse_model(TINY), version / "model.onnx")
        else:
            (version / f"model{model.suffix}").symlink_to(model.resolve())
        log = folder / "log"
        log.touch()
        ports = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]
        command = [f"{programs}/lobula", "serve", f"--model-repository={folder}/models", f"--log-file={log}", *ports]
        process = subprocess.Popen([*command, "--exit-on-error", "--allow-client-shm", *flags])
        try:
            while "Started" not in log.read_text():
                if process.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.1)
            yield Server(programs, folder, process.pid, int(re.findall(r"HTTP is at \S+:(\d+)", log.read_text())[0]))
        finally:
            process.terminate()
            process.wait()


def tiny(server: Server) -> None:
    report("round trip", server.load(INFER, 1, 20_000))
    report("throughput", server.load(INFER, 64, 3000))


def soak(server: Server) -> None:
    load = server.start_load(INFER, 64, 100_000)
    samples = []
    while load.poll() is None:
        time.sleep(1)
        samples.append(server.resident_mib())
    report("soak", figures(load) | {"resident_mib": samples[:: max(len(samples) // 10, 1)], "most_mib": max(samples)})


def jpeg(server: Server, picture: Path, clients: list[int], requests: int) -> None:
    file = server.folder / "picture.jpg"
    PIL.Image.open(picture).convert("RGB").resize((640, 480)).save(file, quality=85)
    for count in clients:
        report("640x480 JPEGs", server.load("/v1/models/m/predict", count, requests // count, [file]))


def cuda_region(cuda: Any, server: Server, name: str, tensor: Any, batch: int) -> Any:
    """Registers noise for one of the model's tensors, and gives the tensor as a request names it."""
    shape = [batch, *tensor["shape"][1:]]
    noise = np.random.default_rng(0).random(math.prod(shape)).astype({"FP32": "f4", "FP16": "f2"}[tensor["datatype"]])
    address, handle, size = ctypes.c_uint64(), ctypes.create_string_buffer(64), ctypes.c_size_t(noise.nbytes)
    if cuda.cuMemAlloc_v2(ctypes.byref(address), size) or cuda.cuMemcpyHtoD_v2(address, noise.tobytes(), size):
        raise SystemExit("the GPU has no room for the tensors")
    if cuda.cuCtxSynchronize() or cuda.cuIpcGetMemHandle(handle, address):
        raise SystemExit("the GPU's memory cannot be shared")
    region = {"raw_handle": {"b64": base64.b64encode(handle.raw).decode()}, "device_id": 0, "byte_size": noise.nbytes}
    server.call(f"/v2/cudasharedmemory/region/{name}/register", region)
    place = {"shared_memory_region": name, "shared_memory_byte_size": noise.nbytes}
    return tensor | {"shape": shape, "parameters": place}


def cuda_memory(server: Server, model: Path, batch: int, clients: list[int], requests: int) -> None:
    command = [f"{server.programs}/lobula", "bench", str(model), "--device=cuda", f"--batch={batch}", "--json"]
    alone = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["images_per_s"]
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    if cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or cuda.cuCtxSetCurrent(context):
        raise SystemExit("the GPU cannot be opened")
    metadata = server.call("/v2/models/m")
    bodies = [server.folder / f"body{client}.json" for client in range(max(clients))]
    for body in bodies:
        request = {
            kind: [cuda_region(cuda, server, f"{body.stem}{kind}{i}", t, batch) for i, t in enumerate(metadata[kind])]
            for kind in ("inputs", "outputs")
        }
        body.write_text(json.dumps(request))
    for count in clients:
        found = server.load(INFER, count, requests // count, bodies)
        served = found["per_s"] * batch
        report("CUDA shared memory", found | {"images_per_s": served, "share_of_bench": round(served / alone, 3)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("what", choices=["tiny", "soak", "jpeg", "cuda-memory"])
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--model", type=Path, help="for jpeg and cuda-memory, such as yolo11n.onnx")
    parser.add_argument("--picture", type=Path, help="for jpeg")
    parser.add_argument("--batch", type=int, default=8, help="the model's max_batch_size, and cuda-memory's requests'")
    parser.add_argument("--clients", type=int, nargs="+", help="for jpeg and cuda-memory")
    parser.add_argument("--requests", type=int, default=10_000, help="likewise, for each number of clients")
    given, flags = parser.parse_known_args()
    if (given.model is None) != (given.what in ("tiny", "soak")) or (given.picture is None) == (given.what == "jpeg"):
        parser.error("jpeg takes --model and --picture, cuda-memory takes --model, and the others take neither")

    signature = "pictures" if given.what == "jpeg" else "tensors"
    config = f'max_batch_size: {given.batch} parameters {{ key: "signature" value {{ string_value: "{signature}" }} }}'
    with serving(given.build / "bin", given.model, config, flags) as server:
        if given.what == "jpeg":
            jpeg(server, given.picture, given.clients or [16, 32, 64], given.requests)
        elif given.what == "cuda-memory":
            cuda_memory(server, given.model, given.batch, given.clients or [2, 4, 8], given.requests)
        else:
            {"tiny": tiny, "soak": soak}[given.what](server)


if __name__ == "__main__":
    main()
