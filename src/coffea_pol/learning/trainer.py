"""The training loop of every network: progress, checkpoints, and the best epoch."""

import contextlib
import copy
import json
import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pol.core.errors import ModelError
from coffea_pol.core.progress import tracked
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.recipe_parts import TrainingSteps
from coffea_pol.learning.schedules import Schedule

logger = logging.getLogger(__name__)

# The `training` loss, `validation` loss and learning `rate` of each epoch.
History = dict[str, list[float]]
_CHECKPOINT = "network.pt"


def device() -> torch.device:
    """Return where networks are trained: on a GPU if there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextlib.contextmanager
def repeatable(seed: int, *, one_thread: bool) -> Iterator[None]:
    """Seed torch, and make its results repeat.

    Sums depend on the number of threads. Networks too small to gain from them use one.
    """
    if device().type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if one_thread else threads)
    torch.manual_seed(seed)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@dataclass(frozen=True, kw_only=True)
class TrainingProblem:
    """What to minimise, and on which events.

    Attributes:
        network: The network, which is already on `device()`.
        loss: The loss of a batch, from its rows of each tensor of `epoch_data`.
        epoch_data: Gives the tensors of one epoch, each with a row for every event.
        validation_loss: The loss that chooses the epoch, from the tensors of `validation`.
        validation: The validation events.
        rng: What `epoch_data` draws from, if anything, so that checkpoints can hold its state.
    """

    network: nn.Module
    loss: Callable[..., Tensor]
    epoch_data: Callable[[], Sequence[Tensor]]
    validation_loss: Callable[..., Tensor]
    validation: Sequence[Tensor]
    rng: np.random.Generator | None = None


def on_device(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Move tensors to where networks are trained."""
    return [tensor.to(device()) for tensor in tensors]


def _shuffled_batches(events: int, batch_size: int) -> Sequence[Tensor]:
    """Deal the row numbers of an epoch into batches."""
    batches = torch.randperm(events).to(device()).split(batch_size)
    # Batch normalisation cannot take a last batch of one event.
    if len(batches[-1]) == 1 and len(batches[0]) > 1:
        return batches[:-1]
    return batches


class _TrainingRun:
    """A training under way: its history, its best weights, and what a checkpoint holds of it."""

    def __init__(self, problem: TrainingProblem, schedule: Schedule) -> None:
        self.problem = problem
        self.schedule = schedule
        self.network = problem.network
        self.validation = on_device(problem.validation)
        self.history: History = {"training": [], "validation": [], "rate": []}
        self.stopped = False
        # The starting point competes too: fine-tuning must not make a model worse.
        self.best_loss = self.validate()
        self.best_weights = copy.deepcopy(self.network.state_dict())

    @property
    def epochs_done(self) -> int:
        """The number of finished epochs."""
        return len(self.history["rate"])

    @torch.no_grad()
    def validate(self) -> float:
        """Compute the validation loss, with infinity in place of NaN."""
        self.network.eval()
        loss = float(self.problem.validation_loss(*self.validation))
        return loss if math.isfinite(loss) else math.inf

    def epoch(self, training: TrainingSteps) -> None:
        """Train for one epoch, and keep the weights if they are the best so far."""
        training_loss = self._descend(training)
        validation_loss = self.validate()
        self.history["training"].append(training_loss)
        self.history["validation"].append(validation_loss)
        self.history["rate"].append(self.schedule.rate)
        if validation_loss < self.best_loss:
            self.best_loss = validation_loss
            self.best_weights = copy.deepcopy(self.network.state_dict())
        self.stopped = not self.schedule.goes_on(self.history["validation"])

    def _descend(self, training: TrainingSteps) -> float:
        """Take a step for each batch of an epoch, and return the mean loss."""
        self.network.train()
        data = on_device(self.problem.epoch_data())
        events = len(data[0])
        batches = _shuffled_batches(events, training.batch_size)
        summed_loss = torch.zeros((), device=device())
        for step, rows in enumerate(batches, 1):
            self.network.zero_grad()
            loss = self.problem.loss(*(tensor[rows] for tensor in data))
            if not loss.isfinite():
                raise ModelError(
                    f"training diverged in epoch {self.epochs_done + 1}: lower learning_rate"
                )
            loss.backward()
            summed_loss += loss.detach() * len(rows)
            self.schedule.step((self.epochs_done + step / len(batches)) / training.epochs)
        return float(summed_loss) / events

    def state(self) -> dict[str, Any]:
        """Return all that decides the later epochs."""
        rng = self.problem.rng
        return {
            "history": self.history,
            "stopped": self.stopped,
            "best_loss": self.best_loss,
            "best": self.best_weights,
            "network": self.network.state_dict(),
            "schedule": self.schedule.state(),
            "random": [torch.get_rng_state(), *torch.cuda.get_rng_state_all()],
            "numpy": json.dumps(rng.bit_generator.state if rng else None),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` returned."""
        self.history = state["history"]
        self.stopped = state["stopped"]
        self.best_loss = state["best_loss"]
        self.best_weights = state["best"]
        self.network.load_state_dict(state["network"])
        self.schedule.restore(state["schedule"])
        of_cpu, *of_gpus = (tensor.cpu() for tensor in state["random"])
        torch.set_rng_state(of_cpu)
        torch.cuda.set_rng_state_all(of_gpus[: torch.cuda.device_count()])
        if self.problem.rng:
            self.problem.rng.bit_generator.state = json.loads(state["numpy"])


def fit_network(
    problem: TrainingProblem, schedule: Schedule, training: TrainingSteps, checkpoints: Checkpoints
) -> tuple[float, History]:
    """Train a network, from its checkpoint if it has one, and return its best loss and history.

    The network is left on the CPU, with the weights that gave the best validation loss.
    """
    run = _TrainingRun(problem, schedule)
    checkpoint = checkpoints.path(_CHECKPOINT)
    if checkpoint.exists():
        run.restore(torch.load(checkpoint, map_location=device(), weights_only=True))
    if 0 < run.epochs_done < training.epochs and not run.stopped:
        logger.info("Resuming after epoch %d", run.epochs_done)
    for epoch in tracked(range(run.epochs_done, training.epochs), f"Training on {device()}"):
        if run.stopped:
            break
        run.epoch(training)
        with checkpoints.writing(_CHECKPOINT) as path:
            torch.save(run.state(), path)
        logger.info("epoch %d: validation loss %.5g", epoch + 1, run.history["validation"][-1])
    if not math.isfinite(run.best_loss):
        raise ModelError("training diverged: the validation loss was never finite")
    if run.best_loss < min(run.history["validation"], default=math.inf):
        logger.info("No epoch improved on the start, so the network stays as it was.")
    problem.network.load_state_dict(run.best_weights)
    problem.network.cpu().eval()
    return run.best_loss, run.history


def parameter_count(network: nn.Module) -> int:
    """Count a network's trained numbers."""
    return sum(parameter.numel() for parameter in network.parameters())
