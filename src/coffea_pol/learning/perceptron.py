"""The multilayer perceptron inside every shipped model."""

import itertools

import onnx
import torch
from torch import Tensor, nn

from coffea_pol.learning.recipe_parts import NetworkShape


class Perceptron(nn.Module):
    """A perceptron with SiLU activations, which standardises its inputs.

    It works on (features, events): onnxruntime then vectorises every step along the events.
    """

    def __init__(self, inputs: int, shape: NetworkShape, outputs: int) -> None:
        super().__init__()
        widths = [inputs, *shape.hidden_widths(), outputs]
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in itertools.pairwise(widths))
        self.register_buffer("mean", torch.zeros(inputs, 1))
        self.register_buffer("inverse_spread", torch.ones(inputs, 1))

    def standardise(self, sample: Tensor) -> None:
        """Take each input's mean and spread from a sample. A constant input is then ignored."""
        spread = sample.std(1, keepdim=True)
        self.mean.copy_(sample.mean(1, keepdim=True))
        self.inverse_spread.copy_(torch.where(spread > 1e-4, 1 / spread, 0))

    def hidden(self, values: Tensor) -> Tensor:
        """Compute the last hidden layer from the inputs."""
        values = (values - self.mean) * self.inverse_spread
        for layer in self.layers[:-1]:
            values = nn.functional.silu(torch.addmm(layer.bias[:, None], layer.weight, values))
        return values

    def output(self, hidden: Tensor) -> Tensor:
        """Compute the outputs from the last hidden layer."""
        return torch.addmm(self.layers[-1].bias[:, None], self.layers[-1].weight, hidden)

    def forward(self, values: Tensor) -> Tensor:
        """Map (inputs, events) to (outputs, events)."""
        return self.output(self.hidden(values))

    def start_at_zero(self) -> None:
        """Make every output zero until training changes it."""
        nn.init.zeros_(self.layers[-1].weight)
        nn.init.zeros_(self.layers[-1].bias)


def stored_perceptron(content: bytes, prefix: str) -> Perceptron:
    """Rebuild the perceptron whose tensors have this prefix in a model file.

    The file holds no torch state, but its Gemm nodes hold the layers in their order.
    """
    graph = onnx.load_from_string(content).graph
    tensors = {
        tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in graph.initializer
    }
    # A perceptron that the graph calls twice has two nodes for each layer.
    bias_of_weight = {
        node.input[0]: node.input[2]
        for node in graph.node
        if node.op_type == "Gemm" and node.input[0].startswith(f"{prefix}.")
    }
    state = {key: tensors[f"{prefix}.{key}"] for key in ("mean", "inverse_spread")}
    for number, (weight, bias) in enumerate(bias_of_weight.items()):
        state[f"layers.{number}.weight"] = tensors[weight]
        state[f"layers.{number}.bias"] = tensors[bias][:, 0]
    depth = len(bias_of_weight) - 1
    width, inputs = state["layers.0.weight"].shape
    outputs = len(state[f"layers.{depth}.weight"])
    perceptron = Perceptron(inputs, NetworkShape(width=width, depth=depth), outputs)
    perceptron.load_state_dict(state)
    return perceptron
