"""Detects in a PyTorch tensor, which stays on the GPU if there is one: torch_tensor.py MODEL PICTURE"""

import sys

import numpy as np
import PIL.Image
import torch

import lobula

source, picture = sys.argv[1:]
model = lobula.load(source)
frame = torch.from_numpy(np.array(PIL.Image.open(picture).convert("RGB"))).to(model.device)
mirrored = frame.flip(1)  # Lobula waits for this on PyTorch's current stream.
for result in model([frame, mirrored]):
    print(*(f"{name} {box[0]:.0f}" for name, box in zip(result.names, result.boxes, strict=True)))
