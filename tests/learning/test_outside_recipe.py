"""A process of another package trains its own model through `train`."""

import dataclasses
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from helpers import needs_torch

from coffea_pol import registry
from coffea_pol.core.errors import ConfigError
from coffea_pol.inference.model import Task, load_model
from coffea_pol.learning.checkpoints import digest
from coffea_pol.learning.recipe_parts import EventFileRecipe, NetworkShape, TrainingSteps
from coffea_pol.workflows.train import train

TASK = Task(name="line", frame="none", features=("x",), outputs=("y",))
RECIPE = """
task = "line"
name = "line"
seed = 0
network = { width = 8, depth = 1 }
training = { epochs = 20, batch_size = 50, learning_rate = 0.02 }
"""


@dataclasses.dataclass
class Points:
    x: np.ndarray

    def digest(self):
        return digest(self.x)


class LineRecipe(EventFileRecipe):
    trainer = f"{__name__}:fit_line"

    task: Literal["line"]
    network: NetworkShape
    training: TrainingSteps

    def load_data(self, files, options):
        return Points(np.load(files[0]))


ARCHITECTURES = {None: LineRecipe}


def fit_line(recipe, data, checkpoints):
    """Learn y = 2x."""
    import torch

    from coffea_pol.learning import export, schedules, trainer

    x = torch.tensor(data.x[:, None], dtype=torch.float32)
    with trainer.repeatable(recipe.seed, one_thread=True):
        width = recipe.network.width
        network = torch.nn.Sequential(torch.nn.Linear(1, width), torch.nn.Linear(width, 1))

        def loss(rows):
            return (network(rows) - 2 * rows).square().mean()

        problem = trainer.TrainingProblem(
            network=network.to(trainer.device()),
            loss=loss,
            epoch_data=lambda: [x],
            validation_loss=loss,
            validation=[x],
        )
        schedule = schedules.FallingSoap(network, recipe.training)
        best_loss, _ = trainer.fit_network(problem, schedule, recipe.training, checkpoints)
    card = recipe.card(inputs=("x",), outputs=("y",), frame=TASK.frame, valid_range={})
    return export.TrainedModel(
        card=card,
        loss=best_loss,
        graph=lambda: export.network_graph(network, card),
        inputs=x.numpy(),
        outputs=export.in_blocks(network, x).numpy(),
    )


@pytest.fixture(autouse=True)
def _registered(command, monkeypatch):
    known = registry.processes()
    line = dataclasses.replace(known["zz"], name="line", recipes=(f"{__name__}:ARCHITECTURES",))
    monkeypatch.setattr(registry, "processes", lambda: {**known, "line": line})
    Path("line.toml").write_text(RECIPE)


@needs_torch
def test_it_is_trained_and_its_file_gives_what_it_learned():
    x = np.linspace(-1, 1, 500)
    np.save("x.npy", x)
    path, _ = train("line.toml", data="x.npy")
    fitted = load_model(path, TASK)({"x": x}, np.ones(len(x), bool))["y"]
    # The network can be exact. This is 1% of the range of y, which an untrained one misses whole.
    np.testing.assert_allclose(fitted, 2 * x, atol=0.04)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "Name their files"),
        ({"task": "curve"}, 'needs task = "zz" or task = "wz" or task = "ttbar" or task = "line"'),
        ({"task": ["line"]}, "needs task"),
        ({"task": "zz", "architecture": ["forest"]}, "one of spin_density, ffnn, .*forest"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(ConfigError, match=message):
        train("line.toml", changes=changes)
