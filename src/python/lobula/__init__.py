"""Vision models to results, on an NVIDIA GPU or a CPU.

>>> model = lobula.load("yolo11n.onnx")
>>> result = model("bus.jpg", conf=0.25)
"""

from . import _core
from ._commands import bench, build, eval, inspect, verify
from ._errors import DeviceError, Error, FileError, InputError, ModelError
from ._model import Model, load
from ._result import Result
from ._tracker import Tracker, Tracks

__version__ = _core.version()
__all__ = [
    "DeviceError",
    "Error",
    "FileError",
    "InputError",
    "Model",
    "ModelError",
    "Result",
    "Tracker",
    "Tracks",
    "bench",
    "build",
    "eval",
    "inspect",
    "load",
    "verify",
]
