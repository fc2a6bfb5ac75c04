"""Weights and inputs that make a wrong answer show."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

Feed = dict[str, NDArray[Any]]


@dataclass
class Export:
    """What there is to know about a model.onnx that has been written."""

    feeds: list[Feed]  # The first two have the same shapes.
    ranked: list[str] = field(default_factory=list)  # Outputs whose rows come by score, so that near ties may swap.
    half: bool = False  # ONNX Runtime rounds to FP16 within it.
    answer: Callable[[Feed], list[NDArray[Any]]] | None = None  # For a model that ONNX Runtime cannot run.
    through_trtexec: bool = False  # It is built into an FP16 engine by `lobula trtexec`, and run from that.


def pictures(seed: int, height: int, width: int, batch: int = 1) -> NDArray[np.float32]:
    """Patches of colour at several scales, since a deep network averages plain noise away."""
    random = np.random.default_rng(seed)
    total = np.zeros((batch, 3, height, width))
    for side in (2, 8, 32, 128):
        coarse = random.random((batch, 3, height // side + 1, width // side + 1))
        total += coarse.repeat(side, 2).repeat(side, 3)[..., :height, :width]
    return (np.round(total / 4 * 255) / 255).astype(np.float32)


def feeds(name: str, height: int, width: int, batch: int = 1) -> list[Feed]:
    return [{name: pictures(seed, height, width, batch)} for seed in (1, 2)]


def seed_weights(model: Any, height: int, width: int) -> None:
    """Gives every layer an output of unit variance. With default weights, the output hardly depends on the input."""
    torch.manual_seed(0)
    model.eval()
    filters = (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)
    layers = [layer for name, layer in model.named_modules() if isinstance(layer, filters) and "dfl" not in name]
    scaled: set[Any] = set()

    def rescale(layer: Any, _: Any, output: Any) -> Any:
        factor = 1 if layer in scaled else 1 / output.std()  # A head that levels share is scaled on the finest.
        scaled.add(layer)
        for parameter in layer.parameters():
            parameter *= factor
        return output * factor

    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if "dfl" in name:  # The fixed weights that turn a distribution into a distance.
                continue
            if name.endswith("layer_scale") or (parameter.dim() == 1 and name.endswith("weight")):
                parameter.uniform_(0.8, 1.2)
            elif name.endswith("weight"):  # Two values for each filter, so that the files compress well.
                parameter.copy_(torch.randn_like(parameter).sign() / parameter[0].numel() ** 0.5)
            else:
                parameter.normal_(0, 0.1)
        for name, statistic in model.named_buffers():
            if name.endswith("running_mean"):
                statistic.normal_(0, 0.1)
            elif name.endswith("running_var"):
                statistic.uniform_(0.8, 1.2)
        hooks = [layer.register_forward_hook(rescale) for layer in layers]
        model(torch.from_numpy(np.concatenate([pictures(seed, height, width) for seed in (1, 2)])))
        for hook in hooks:
            hook.remove()
