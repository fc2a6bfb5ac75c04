#!/usr/bin/env python3
"""The benchmark networks in PyTorch, with batch norm folded and seeded random weights.

As a program, it writes one as ONNX, or lists its dense convolutions.
"""

# mypy: allow-subclassing-any

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Callable[[], nn.Module]


def conv(
    channels: int,
    filters: int,
    size: int = 1,
    stride: int = 1,
    groups: int = 1,
    activation: Activation = nn.SiLU,
) -> nn.Sequential:
    layer = nn.Conv2d(channels, filters, size, stride, size // 2, groups=groups)
    # This keeps the activations of a deep network well within FP16's range.
    nn.init.normal_(layer.weight, std=(1.6 / (size * size * channels / groups)) ** 0.5)
    return nn.Sequential(layer, activation())


linear_conv = partial(conv, activation=nn.Identity)
relu_conv = partial(conv, activation=nn.ReLU)
leaky_conv = partial(conv, activation=lambda: nn.LeakyReLU(0.1))


def prelu_conv(channels: int, filters: int, size: int) -> nn.Sequential:
    return conv(channels, filters, size, activation=lambda: nn.PReLU(filters))


def join(*parts: Tensor) -> Tensor:
    return torch.cat(parts, 1)


def doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class C3k(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.deep = nn.Sequential(
            conv(channels, half),
            *[Residual(conv(half, half, 3), conv(half, half, 3)) for _ in range(2)],
        )
        self.shallow = conv(channels, half)
        self.last = conv(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(join(self.deep(x), self.shallow(x)))


class C3k2(nn.Module):
    def __init__(self, channels: int, filters: int, deep: bool, share: float = 0.5) -> None:
        super().__init__()
        inner = int(filters * share)
        self.first = conv(channels, 2 * inner)
        self.last = conv(3 * inner, filters)
        self.block = C3k(inner) if deep else Residual(conv(inner, inner // 2, 3), conv(inner // 2, inner, 3))

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        return self.last(join(x, self.block(x.chunk(2, 1)[1])))


class Sppf(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = conv(channels, channels // 2)
        self.last = conv(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [self.first(x)]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        return self.last(join(*pooled))


class C2psa(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.first = conv(channels, channels)
        self.last = conv(channels, channels)
        self.qkv = linear_conv(half, 2 * half)
        self.project = linear_conv(half, half)
        self.position = linear_conv(half, half, 3, groups=half)
        self.feed_forward = Residual(conv(half, channels), linear_conv(channels, half))

    def forward(self, x: Tensor) -> Tensor:
        kept, x = self.first(x).chunk(2, 1)
        batch, channels, height, width = x.shape
        heads = self.qkv(x).reshape(batch, channels // 64, 128, height * width)
        queries, keys, values = heads.split([32, 32, 64], 2)
        weights = (queries.transpose(-2, -1) @ keys * 32**-0.5).softmax(-1)
        mixed = (values @ weights.transpose(-2, -1)).reshape(batch, channels, height, width)
        mixed = mixed + self.position(values.reshape(batch, channels, height, width))
        return self.last(join(kept, self.feed_forward(x + self.project(mixed))))


class Yolo11Head(nn.Module):
    """For 80 classes, at 640x640."""

    def __init__(self, levels: tuple[int, int, int]) -> None:
        super().__init__()
        box, score = max(64, levels[0] // 4), max(levels[0], 80)
        self.boxes = nn.ModuleList(
            nn.Sequential(conv(channels, box, 3), conv(box, box, 3), linear_conv(box, 64)) for channels in levels
        )
        self.scores = nn.ModuleList(
            nn.Sequential(
                conv(channels, channels, 3, groups=channels),
                conv(channels, score),
                conv(score, score, 3, groups=score),
                conv(score, score),
                linear_conv(score, 80),
            )
            for channels in levels
        )
        cells = [(x + 0.5, y + 0.5, 640 / side) for side in (80, 40, 20) for y in range(side) for x in range(side)]
        self.register_buffer("cells", torch.tensor(cells).T[None].contiguous())
        self.register_buffer("bins", torch.arange(16.0).view(1, 1, 16, 1))

    def forward(self, *levels: Tensor) -> Tensor:
        boxes = torch.cat([head(levels[i]).flatten(2) for i, head in enumerate(self.boxes)], 2)
        scores = torch.cat([head(levels[i]).flatten(2) for i, head in enumerate(self.scores)], 2)
        near, far = (boxes.unflatten(1, (4, 16)).softmax(2) * self.bins).sum(2).chunk(2, 1)
        centres, strides = self.cells[:, :2], self.cells[:, 2:]
        return join(join(centres + (far - near) / 2, near + far) * strides, scores.sigmoid())


class Yolo11(nn.Module):
    def __init__(self, width: float, most_channels: int, deep: bool) -> None:
        super().__init__()
        c1, c2, c3, c4, c5 = (int(min(channels, most_channels) * width) for channels in (64, 128, 256, 512, 1024))
        self.p3 = nn.Sequential(
            conv(3, c1, 3, 2),
            conv(c1, c2, 3, 2),
            C3k2(c2, c3, deep, 0.25),
            conv(c3, c3, 3, 2),
            C3k2(c3, c4, deep, 0.25),
        )
        self.p4 = nn.Sequential(conv(c4, c4, 3, 2), C3k2(c4, c4, deep=True))
        self.p5 = nn.Sequential(conv(c4, c5, 3, 2), C3k2(c5, c5, deep=True), Sppf(c5), C2psa(c5))
        self.up4, self.up3 = C3k2(c5 + c4, c4, deep), C3k2(2 * c4, c3, deep)
        self.to4, self.down4 = conv(c3, c3, 3, 2), C3k2(c3 + c4, c4, deep)
        self.to5, self.down5 = conv(c4, c4, 3, 2), C3k2(c4 + c5, c5, deep=True)
        self.head = Yolo11Head((c3, c4, c5))

    def forward(self, x: Tensor) -> Tensor:
        p3 = self.p3(x)
        p4 = self.p4(p3)
        p5 = self.p5(p4)
        p4 = self.up4(join(doubled(p5), p4))
        p3 = self.up3(join(doubled(p4), p3))
        p4 = self.down4(join(self.to4(p3), p4))
        p5 = self.down5(join(self.to5(p4), p5))
        return self.head(p3, p4, p5)


class TinyStage(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.whole = leaky_conv(channels, channels, 3)
        self.first = leaky_conv(half, half, 3)
        self.second = leaky_conv(half, half, 3)
        self.merge = leaky_conv(channels, channels)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.whole(x)
        first = self.first(x.chunk(2, 1)[1])
        skip = self.merge(join(self.second(first), first))
        return functional.max_pool2d(join(x, skip), 2), skip


class Yolov4Tiny(nn.Module):
    """For four classes."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(leaky_conv(3, 32, 3, 2), leaky_conv(32, 64, 3, 2))
        self.stages = nn.ModuleList(TinyStage(channels) for channels in (64, 128, 256))
        self.neck = nn.Sequential(leaky_conv(512, 512, 3), leaky_conv(512, 256))
        self.lateral = leaky_conv(256, 128)
        self.coarse = nn.Sequential(leaky_conv(256, 512, 3), linear_conv(512, 27))
        self.fine = nn.Sequential(leaky_conv(384, 256, 3), linear_conv(256, 27))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.stem(x)
        for stage in self.stages:
            x, skip = stage(x)
        x = self.neck(x)
        return self.coarse(x), self.fine(join(doubled(self.lateral(x)), skip))


class DenseThree(nn.Module):
    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        self.first = prelu_conv(channels, filters, 3)
        self.second = prelu_conv(filters, filters, 3)
        self.third = prelu_conv(filters, filters, 3)

    def forward(self, x: Tensor) -> Tensor:
        first = self.first(x)
        second = self.second(first)
        return join(first, second, self.third(second))


def pose_stage(channels: int, inner: int, wide: int, maps: int) -> nn.Module:
    return nn.Sequential(
        DenseThree(channels, inner),
        *[DenseThree(3 * inner, inner) for _ in range(4)],
        prelu_conv(3 * inner, wide, 1),
        linear_conv(wide, maps),
    )


class Body25(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels = 3
        for filters, count in ((64, 2), (128, 2), (256, 4)):
            for _ in range(count):
                layers.append(relu_conv(channels, filters, 3))
                channels = filters
            layers.append(nn.MaxPool2d(2))
        self.trunk = nn.Sequential(
            *layers,
            relu_conv(256, 512, 3),
            prelu_conv(512, 512, 3),
            prelu_conv(512, 256, 3),
            prelu_conv(256, 128, 3),
        )
        self.first_fields = pose_stage(128, 96, 256, 52)
        self.later_fields = nn.ModuleList(pose_stage(180, 128, 512, 52) for _ in range(3))
        self.first_heat = pose_stage(180, 96, 256, 26)
        self.last_heat = pose_stage(206, 128, 512, 26)

    def forward(self, x: Tensor) -> Tensor:
        x = self.trunk(x)
        fields = self.first_fields(x)
        for stage in self.later_fields:
            fields = stage(join(x, fields))
        heat = self.first_heat(join(x, fields))
        return join(self.last_heat(join(x, heat, fields)), fields)


class Bottleneck(nn.Module):
    def __init__(self, channels: int, inner: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            relu_conv(channels, inner),
            relu_conv(inner, inner, 3, stride),
            linear_conv(inner, 4 * inner),
        )
        self.body[2][0].weight.data *= 0.25  # Sixteen sums in a row would otherwise grow.
        self.skip = nn.Identity() if channels == 4 * inner else linear_conv(channels, 4 * inner, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.body(x) + self.skip(x))


def resnet50() -> nn.Module:
    layers: list[nn.Module] = [relu_conv(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for inner, count in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(count):
            layers.append(Bottleneck(channels, inner, 2 if block == 0 and inner > 64 else 1))
            channels = 4 * inner
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, 1000))


@dataclass(frozen=True)
class Network:
    make: Callable[[], nn.Module]
    height: int
    width: int


NETWORKS = {
    "resnet50": Network(resnet50, 224, 224),
    "yolo11n": Network(lambda: Yolo11(0.25, 1024, deep=False), 640, 640),
    "yolo11m": Network(lambda: Yolo11(1.0, 512, deep=True), 640, 640),
    "yolov4-tiny": Network(Yolov4Tiny, 608, 1024),
    "body25": Network(Body25, 480, 640),
}


def load(name: str, batch: int) -> tuple[nn.Module, Tensor]:
    """The network, and random pictures for it."""
    torch.manual_seed(1)
    network = NETWORKS[name]
    return network.make().eval(), torch.rand(batch, 3, network.height, network.width)


def convolutions(name: str) -> list[tuple[nn.Conv2d, torch.Size]]:
    """Each convolution in the order that they run, with the shape of its input for one picture."""
    model, pictures = load(name, 1)
    seen: list[tuple[nn.Conv2d, torch.Size]] = []
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.register_forward_pre_hook(lambda layer, inputs: seen.append((layer, inputs[0].shape)))
    model(pictures)
    return seen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NETWORKS)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--onnx", type=Path, metavar="FILE", help="write the network to this file")
    action.add_argument("--shapes", action="store_true", help="print height, width, channels, filters, size, stride")
    parser.add_argument("--batch", type=int, default=1, help="of the ONNX file (default 1)")
    arguments = parser.parse_args()

    torch.set_grad_enabled(False)
    if arguments.onnx:
        model, pictures = load(arguments.name, arguments.batch)
        torch.onnx.export(model, (pictures,), arguments.onnx, input_names=["images"], opset_version=17, dynamo=False)
        return
    for layer, shape in convolutions(arguments.name):
        if layer.groups == 1:
            print(*shape[2:], layer.in_channels, layer.out_channels, layer.kernel_size[0], layer.stride[0])


if __name__ == "__main__":
    main()
