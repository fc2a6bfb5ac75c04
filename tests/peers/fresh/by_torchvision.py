"""Classifiers and segmenters, through both of PyTorch's exporters."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torchvision import models

from .seeded import Export, feeds, seed_weights


def export(build: Callable[[], Any], path: Path, side: int = 96, dynamo: bool = False) -> Export:
    model = build()
    seed_weights(model, side, side)
    inputs = feeds("input", side, side)
    example = (torch.from_numpy(inputs[0]["input"]),)
    opset = None if dynamo else 17
    torch.onnx.export(
        model, example, path, input_names=["input"], opset_version=opset, dynamo=dynamo, external_data=False
    )
    return Export(inputs)


def vit() -> Any:
    return models.VisionTransformer(96, patch_size=16, num_layers=4, num_heads=3, hidden_dim=192, mlp_dim=768)


def swin() -> Any:
    return models.SwinTransformer([4, 4], embed_dim=48, depths=[2, 2, 2], num_heads=[3, 6, 12], window_size=[7, 7])


def convnext() -> Any:
    stage = models.convnext.CNBlockConfig
    return models.ConvNeXt([stage(48, 96, 2), stage(96, 192, 2), stage(192, 384, 3), stage(384, None, 2)])


BUILDERS: dict[str, Callable[[], Any]] = {
    "resnet18": models.resnet18,
    "regnet": models.regnet_y_400mf,
    "mobilenet-v2": models.mobilenet_v2,
    "mobilenet-v3": models.mobilenet_v3_small,
    "efficientnet": models.efficientnet_b0,
    "shufflenet": models.shufflenet_v2_x0_5,
    "densenet": partial(models.DenseNet, growth_rate=20, block_config=(3, 6, 8, 4)),
    "squeezenet": models.squeezenet1_1,
    "googlenet": partial(models.googlenet, aux_logits=False, init_weights=False, transform_input=True),
    "convnext": convnext,
    "vit": vit,
    "swin": swin,
    "deeplab": partial(models.segmentation.deeplabv3_mobilenet_v3_large, weights_backbone=None),
    "lraspp": partial(models.segmentation.lraspp_mobilenet_v3_large, weights_backbone=None),
}

CASES: dict[str, Callable[[Path], Export]] = {name: partial(export, build) for name, build in BUILDERS.items()} | {
    f"{name}-dynamo": partial(export, BUILDERS[name], dynamo=True)
    for name in ("shufflenet", "convnext", "vit", "swin", "lraspp")
}
