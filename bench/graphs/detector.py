"""A small anchor-free detector with the structure and the operators of the YOLO family."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

CLASSES = 80
DISTANCE_BINS = 16


def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


class C2f(nn.Module):
    """Splits the channels, runs one half through a chain of blocks, and joins every stage."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        self.width = half = outputs // 2
        self.residual = residual
        self.enter = conv(inputs, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(depth)
        )
        self.leave = conv((2 + depth) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).split([self.width, self.width], 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.residual else block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class PyramidPooling(nn.Module):
    """SPPF: three poolings in a row see as far as windows of 5, 9 and 13."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = conv(channels, channels // 2)
        self.leave = conv(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


def branch(inputs: int, outputs: int) -> nn.Module:
    layers = conv(inputs, outputs, 3), conv(outputs, outputs, 3), nn.Conv2d(outputs, outputs, 1)
    return nn.Sequential(*layers)


class Head(nn.Module):
    """DFL: each edge of a box lies at the mean of a distribution over distances from its cell."""

    def __init__(self, widths: list[int], strides: list[int], side: int) -> None:
        super().__init__()
        self.boxes = nn.ModuleList(branch(width, 4 * DISTANCE_BINS) for width in widths)
        self.classes = nn.ModuleList(branch(width, CLASSES) for width in widths)
        self.mean = nn.Conv2d(DISTANCE_BINS, 1, 1, bias=False)
        self.mean.weight.data = torch.arange(float(DISTANCE_BINS)).view(1, -1, 1, 1)
        cells = [
            (x + 0.5, y + 0.5, stride)
            for stride in strides
            for y in range(side // stride)
            for x in range(side // stride)
        ]
        table = torch.tensor(cells).T[None]
        self.centres = nn.Buffer(table[:, :2].contiguous())
        self.strides = nn.Buffer(table[:, 2:].contiguous())

    def forward(self, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        maps = [
            torch.cat([boxes(x), classes(x)], 1).flatten(2)
            for x, boxes, classes in zip(levels, self.boxes, self.classes, strict=True)
        ]
        bins, scores = torch.split(torch.cat(maps, 2), [4 * DISTANCE_BINS, CLASSES], 1)
        batch = bins.shape[0]
        distribution = bins.view(batch, 4, DISTANCE_BINS, -1).transpose(1, 2).softmax(1)
        before, after = self.mean(distribution).view(batch, 4, -1).chunk(2, 1)
        low, high = self.centres - before, self.centres + after
        return torch.cat([(low + high) / 2, high - low], 1) * self.strides, scores.sigmoid()


class Detector(nn.Module):
    """Boxes and scores are separate outputs, so that each is checked at its own scale."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.stem = conv(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(conv(narrow, wide, 3, 2), C2f(wide, wide, depth, residual=True))
            for (narrow, wide), depth in zip(
                pairwise([16, 32, 64, 128, 256]), [1, 2, 2, 1], strict=True
            )
        )
        self.pooling = PyramidPooling(256)
        self.up16, self.up8 = C2f(384, 128), C2f(192, 64)
        self.shrink8, self.down16 = conv(64, 64, 3, 2), C2f(192, 128)
        self.shrink16, self.down32 = conv(128, 128, 3, 2), C2f(384, 256)
        self.head = Head([64, 128, 256], [8, 16, 32], side)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        levels = [self.stem(image)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        x8, x16, x32 = levels[-3], levels[-2], self.pooling(levels[-1])
        x16 = self.up16(torch.cat([interpolate(x32, scale_factor=2.0), x16], 1))
        x8 = self.up8(torch.cat([interpolate(x16, scale_factor=2.0), x8], 1))
        x16 = self.down16(torch.cat([self.shrink8(x8), x16], 1))
        x32 = self.down32(torch.cat([self.shrink16(x16), x32], 1))
        boxes, scores = self.head([x8, x16, x32])
        return boxes, scores
