"""The multilayer perceptron inside every shipped model."""

import itertools

import onnx
import torch
from torch import Tensor, nn

from coffea_pol.learning.recipe_parts import Network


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

    def hidden(self, values: Tensor) -> Tensor:
        """The last hidden layer."""
        values = (values - self.mean) * self.inverse_spread
        for layer in self.layers[:-1]:
            values = nn.functional.silu(torch.addmm(layer.bias[:, None], layer.weight, values))
        return values

    def output(self, hidden: Tensor) -> Tensor:
        return torch.addmm(self.layers[-1].bias[:, None], self.layers[-1].weight, hidden)

    def forward(self, values: Tensor) -> Tensor:
        return self.output(self.hidden(values))

    def start_at_zero(self) -> None:
        nn.init.zeros_(self.layers[-1].weight)
        nn.init.zeros_(self.layers[-1].bias)


def stored_perceptron(content: bytes, name: str) -> Perceptron:
    """A model file holds no torch state, but its Gemm nodes hold the layers of each perceptron."""
    graph = onnx.load_from_string(content).graph
    stored = {t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in graph.initializer}
    state = {key: stored[f"{name}.{key}"] for key in ("mean", "inverse_spread")}
    biases = {
        node.input[0]: node.input[2]
        for node in graph.node
        if node.op_type == "Gemm" and node.input[0].startswith(f"{name}.")
    }
    for depth, (weight, bias) in enumerate(biases.items()):
        state[f"layers.{depth}.weight"] = stored[weight]
        state[f"layers.{depth}.bias"] = stored[bias][:, 0]
    (width, inputs), outputs = state["layers.0.weight"].shape, len(stored[weight])
    perceptron = Perceptron(inputs, Network(width=width, depth=depth), outputs)
    perceptron.load_state_dict(state)
    return perceptron
