"""Fitting a network to events whose labels are polarisation ratios."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import in_blocks
from coffea_pol.learning.recipe_parts import TrainingSteps
from coffea_pol.learning.schedules import FallingSoap
from coffea_pol.learning.trainer import History, TrainingProblem, device, fit_network, on_device


def deviance(fitted: Tensor, true: Tensor, weight: Tensor, floor: float = 0.01) -> Tensor:
    """Compute the weighted Poisson deviance of the ratios.

    It is least where the fit is the weighted mean of the labels, whatever their sign or the
    weights'. So sums of weights come out unbiased, and small ratios are fitted in proportion,
    down to the `floor`.
    """
    nearest_possible = true.clamp(min=0) + floor
    fitted = fitted + floor
    true = true + floor
    of_states = fitted - nearest_possible - true * (fitted / nearest_possible).log()
    return (of_states.sum(1) * weight).mean()


def fit_to_events(
    network: nn.Module,
    loss: Callable[..., Tensor],
    training: Sequence[Tensor],
    validation: Sequence[Tensor],
    steps: TrainingSteps,
    checkpoints: Checkpoints,
) -> tuple[float, History]:
    """Train the network, and return its best validation loss and its history.

    The first tensor of each split holds the inputs. `loss` takes the outputs and the other tensors.
    """
    on_training_device = on_device(training)
    problem = TrainingProblem(
        network=network.to(device()),
        loss=lambda inputs, *truth: loss(network(inputs), *truth),
        epoch_data=lambda: on_training_device,
        validation_loss=lambda inputs, *truth: loss(in_blocks(network, inputs), *truth),
        validation=validation,
    )
    return fit_network(problem, FallingSoap(network, steps), steps, checkpoints)
