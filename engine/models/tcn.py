"""A multi-stage temporal convolutional network, after Abu Farha and Gall's MS-TCN (CVPR 2019)."""

import torch
from torch import Tensor, nn


class DilatedLayer(nn.Module):
    """A residual layer that reads frames t - d, t and t + d, or if causal t - 2d, t - d and t."""

    def __init__(self, width: int, dilation: int, dropout: float, causal: bool) -> None:
        super().__init__()
        padding = dilation * (2 if causal else 1)
        self.dilated = nn.Conv1d(width, width, 3, padding=padding, dilation=dilation)
        self.act: nn.Module = nn.ReLU()
        self.pointwise = nn.Conv1d(width, width, 1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, features: Tensor) -> Tensor:
        mixed = self.dilated(features)[..., : features.shape[-1]]
        return features + self.dropout(self.pointwise(self.act(mixed)))


class Stage(nn.Module):
    def __init__(
        self, inputs: int, classes: int, layers: int, width: int, dropout: float, causal: bool
    ) -> None:
        super().__init__()
        self.entry = nn.Conv1d(inputs, width, 1)
        self.layers = nn.Sequential(
            *(DilatedLayer(width, 2**depth, dropout, causal) for depth in range(layers))
        )
        self.classifier = nn.Conv1d(width, classes, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.classifier(self.layers(self.entry(inputs)))


class TemporalNetwork(nn.Module):
    """Takes (N, features, T). Each stage after the first refines the probabilities before it.

    It returns logits (N, classes, T), and in training every stage's, (stages, N, classes, T).
    """

    def __init__(
        self,
        features: int,
        classes: int,
        *,
        stages: int,
        layers: int,
        width: int,
        dropout: float,
        causal: bool = False,
    ) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            Stage(classes if number else features, classes, layers, width, dropout, causal)
            for number in range(stages)
        )

    def forward(self, features: Tensor) -> Tensor:
        logits: list[Tensor] = []
        for stage in self.stages:
            logits.append(stage(logits[-1].softmax(dim=1) if logits else features))
        return torch.stack(logits) if self.training else logits[-1]
