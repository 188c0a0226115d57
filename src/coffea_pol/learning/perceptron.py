"""The multilayer perceptron inside every shipped model."""

import itertools

import torch
from torch import Tensor, nn

from coffea_pol.learning.recipes import Network


class Perceptron(nn.Module):
    """Works on (features, events): onnxruntime then vectorises every step along the events."""

    def __init__(self, inputs: int, shape: Network, outputs: int) -> None:
        super().__init__()
        widths = [inputs, *[shape.width] * shape.depth, outputs]
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in itertools.pairwise(widths))
        self.register_buffer("mean", torch.zeros(inputs, 1))
        self.register_buffer("inverse_spread", torch.ones(inputs, 1))

    def standardise(self, sample: Tensor) -> None:
        spread = sample.std(1, keepdim=True)
        self.mean.copy_(sample.mean(1, keepdim=True))
        self.inverse_spread.copy_(torch.where(spread > 1e-4, 1 / spread, 0))

    def forward(self, values: Tensor) -> Tensor:
        values = (values - self.mean) * self.inverse_spread
        for depth, layer in enumerate(self.layers):
            values = nn.functional.silu(values) if depth else values
            values = torch.addmm(layer.bias[:, None], layer.weight, values)
        return values

    def start_at_zero(self) -> None:
        nn.init.zeros_(self.layers[-1].weight)
        nn.init.zeros_(self.layers[-1].bias)
