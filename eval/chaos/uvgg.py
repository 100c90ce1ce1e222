"""UVGG11: VGG-11 in one dimension, with a coded bitplane in each input channel."""

import torch
from torch import Tensor, nn

STAGES = ((1,), (2,), (4, 4), (8, 8), (8, 8))
"""The widths of the convolutions before each pooling, in units of the first."""
DENSE = 64
"""The width of the two hidden dense layers, in the same units."""
SHRINKAGE = 1 << len(STAGES)


class UVGG11(nn.Module):
    """Takes [batch, length, planes], where `SHRINKAGE` divides the length, and gives each class's score.

    A sequence is a picture one row high with its channels last, which is the layout that CPUs convolve fastest.
    """

    def __init__(self, planes: int, length: int, classes: int, width: int = 64) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for stage in STAGES:
            for factor in stage:
                convolution = nn.Conv2d(planes, factor * width, (1, 3), padding=(0, 1), bias=False)
                planes = factor * width
                layers += [convolution, nn.BatchNorm2d(planes), nn.ReLU(inplace=True)]
            layers.insert(-1, nn.MaxPool2d((1, 2)))  # it commutes with the ReLU, and halves its work
        hidden = DENSE * width
        self.features = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.classifier = nn.Sequential(
            nn.Linear(planes * length // SHRINKAGE, hidden),
            nn.ReLU(inplace=True),
            nn.Linear(hidden, hidden),
            nn.ReLU(inplace=True),
            nn.Linear(hidden, classes),
        )

    def forward(self, codes: Tensor) -> Tensor:
        features = self.features(codes[:, None].permute(0, 3, 1, 2))
        scores: Tensor = self.classifier(features.permute(0, 2, 3, 1).flatten(1))
        return scores
