"""A program may end wherever in a call its daemon threads are."""

import os
import subprocess
import sys
from pathlib import Path

import onnx
import onnx.parser

# Python aborts at a free without the GIL, and glibc overwrites what is freed.
CHECKED_MEMORY = {"PYTHONMALLOC": "debug", "GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"}

# It lingers twice, so that the threads wake: while Python ends, and after static objects' destructors would have run.
PROGRAM = """
import ctypes, logging, pathlib, sys, threading, time, numpy
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(200_000), None)
import lobula

class Lingerer:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)
sys.modules["lingerer"] = Lingerer()

detector, photo = map(pathlib.Path, sys.argv[1:])
model = lobula.load(detector, device="cpu", threads=1)
inside = threading.Event()

def stay(*_):
    inside.set()
    while True:
        time.sleep(0.001)

class SlowPath:
    __fspath__ = stay

def slow_logger():
    logging.getLogger("lobula").addFilter(stay)

def call():
    {call}

for _ in range(3):
    threading.Thread(target=call, daemon=True).start()
print(inside.wait(60))
"""


def expect_a_clean_end(call: str, detector: Path, photo: Path) -> None:
    command: list[str | Path] = [sys.executable, "-c", PROGRAM.format(call=call), detector, photo]
    ended = subprocess.run(command, check=False, capture_output=True, text=True, env=os.environ | CHECKED_MEMORY)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "True\n", "")


def test_while_running(detector: Path, photo: Path) -> None:
    expect_a_clean_end("while model(photo): inside.set()", detector, photo)


def test_while_the_first_call_looks_up_numpy(detector: Path, photo: Path) -> None:
    expect_a_clean_end("numpy.lib.NumpyVersion = stay; model(photo)", detector, photo)


def test_while_an_option_is_read(detector: Path, photo: Path) -> None:
    expect_a_clean_end("lobula.load(detector, labels=SlowPath())", detector, photo)


def test_while_a_notice_is_logged(detector: Path, photo: Path) -> None:
    photo.with_name("damaged.png").write_text("no picture")
    calibrate = "lobula.load(detector, device='cpu', precision='int8', calibrate=photo.parent)"
    expect_a_clean_end(f"slow_logger(); {calibrate}", detector, photo)


def test_while_an_evaluation_goes_on(detector: Path, photo: Path) -> None:
    for number in range(3000):
        photo.with_stem(str(number)).hardlink_to(photo)
    photo.with_suffix(".txt").write_text("0 0.5 0.5 0.1 0.1\n")
    expect_a_clean_end("inside.set(); lobula.eval(model, photo.parent, yolo=photo.parent)", detector, photo)


def test_while_a_model_is_imported(detector: Path, photo: Path) -> None:
    nodes = " ".join(f"x{i + 1} = Relu(x{i})" for i in range(50_000))
    graph = f'<ir_version: 8, opset_import: ["" : 13]> chain (float[1] x0) => (float[1] x50000) {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(graph), photo.with_name("chain.onnx"))
    expect_a_clean_end("while True: lobula.inspect(photo.with_name('chain.onnx')); inside.set()", detector, photo)
