"""The multilayer perceptron and the training loop that every shipped model shares."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence

import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn

from coffea_pol.core.errors import ModelError
from coffea_pol.learning.optimiser import Soap
from coffea_pol.learning.recipes import Network, Training

_WARM_UP = 0.02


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


def make_repeatable(seed: int) -> None:
    """These networks are too small to gain from threads, and one thread repeats from a seed."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)


def fit(
    network: Perceptron,
    loss: Callable[..., Tensor],
    epoch_data: Callable[[int], Sequence[Tensor]],
    validation: Sequence[Tensor],
    training: Training,
) -> float:
    """Minimise `loss(*tensors)`. Keeps the weights with the best validation loss, and gives it."""
    matrices = [Soap(layer.weight, training.weight_decay) for layer in network.layers]
    biases = torch.optim.Adam([layer.bias for layer in network.layers], fused=True)
    console = Console(stderr=True)
    best_loss, best_state = math.inf, None
    for epoch in track(range(training.epochs), "Training", console=console):
        data = epoch_data(epoch)
        batches = torch.randperm(len(data[0])).split(training.batch_size)
        for step, rows in enumerate(batches, 1):
            done = (epoch + step / len(batches)) / training.epochs
            network.zero_grad()
            loss(*(tensor[rows] for tensor in data)).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            rate = training.learning_rate * min(done / _WARM_UP, 1) * (1 - done)
            for matrix in matrices:
                matrix.step(rate)
            biases.param_groups[0]["lr"] = rate
            biases.step()
        with torch.no_grad():
            measured = float(loss(*validation))
        console.print(f"epoch {epoch + 1}: validation loss {measured:.5g}", highlight=False)
        if measured < best_loss:
            best_loss, best_state = measured, copy.deepcopy(network.state_dict())
    if best_state is None:
        raise ModelError("training diverged: the validation loss was never finite")
    network.load_state_dict(best_state)
    return best_loss
