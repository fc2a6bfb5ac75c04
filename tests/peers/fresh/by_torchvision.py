"""Classifiers, segmenters and detectors, through both of PyTorch's exporters."""

from collections.abc import Callable
from dataclasses import replace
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
        model,
        example,
        path,
        input_names=["input"],
        output_names=["output"],
        opset_version=opset,
        dynamo=dynamo,
        external_data=False,
    )
    return Export(inputs)


def vit() -> Any:
    return models.VisionTransformer(96, patch_size=16, num_layers=4, num_heads=3, hidden_dim=192, mlp_dim=768)


def swin() -> Any:
    return models.SwinTransformer([4, 4], embed_dim=48, depths=[2, 2, 2], num_heads=[3, 6, 12], window_size=[7, 7])


def convnext() -> Any:
    stage = models.convnext.CNBlockConfig
    return models.ConvNeXt([stage(48, 96, 2), stage(96, 192, 2), stage(192, 384, 3), stage(384, None, 2)])


class Detector(torch.nn.Module):  # type: ignore[misc]
    """One picture to rows of box, score and label."""

    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, pictures: Any) -> Any:
        found = self.detector([pictures[0]])[0]
        return torch.cat([found["boxes"], found["scores"][:, None], found["labels"][:, None].float()], 1)[None]


def on_pyramid(kind: Any, **options: Any) -> Any:
    trunk = models.detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    return kind(trunk, num_classes=4, min_size=128, max_size=128, **options)


def export_detector(build: Callable[[], Any], path: Path) -> Export:
    return replace(export(lambda: Detector(build()), path, side=128), ranked=["output"])


DETECTORS: dict[str, Callable[[], Any]] = {
    "ssdlite": partial(models.detection.ssdlite320_mobilenet_v3_large, weights_backbone=None, num_classes=4),
    "retinanet": partial(on_pyramid, models.detection.RetinaNet),
    "fcos": partial(on_pyramid, models.detection.FCOS),
    "faster-rcnn": partial(on_pyramid, models.detection.FasterRCNN, rpn_post_nms_top_n_test=50),
}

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
CASES |= {name: partial(export_detector, build) for name, build in DETECTORS.items()}
