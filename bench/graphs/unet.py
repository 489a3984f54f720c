"""A U-Net: pairs of 3x3 convolutions at five resolutions, joined across the middle."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

WIDTHS = [32, 64, 128, 256, 512]
CLASSES = 2


def double_convolution(inputs: int, outputs: int) -> nn.Module:
    layers = []
    for width in (inputs, outputs):
        convolution = nn.Conv2d(width, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = double_convolution(3, WIDTHS[0])
        self.down = nn.ModuleList(double_convolution(*widths) for widths in pairwise(WIDTHS))
        narrowing = list(pairwise(reversed(WIDTHS)))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*widths, 2, 2) for widths in narrowing)
        self.up = nn.ModuleList(double_convolution(*widths) for widths in narrowing)
        self.classify = nn.Conv2d(WIDTHS[0], CLASSES, 1)

    def forward(self, image: Tensor) -> Tensor:
        x, skips = self.stem(image), []
        for block in self.down:
            skips.append(x)
            x = block(max_pool2d(x, 2))
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([skips.pop(), enlarge(x)], 1))
        return self.classify(x)
