"""The base class of recipes, and the tables that many of them have. Imports no torch."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Protocol, Self

import pydantic
from pydantic import PositiveFloat, PositiveInt

from coffea_pol.core.config import Config, NotNegative, setting
from coffea_pol.core.errors import ConfigError, missing_extra
from coffea_pol.inference.card import Card
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.splits import FEWEST_EVENTS

if TYPE_CHECKING:
    from coffea_pol.learning.export import TrainedModel

Size = Literal["paper", "small"]
ModelName = Annotated[str, pydantic.Field(pattern=r"^\w[\w.+-]*$")]
EventCount = Annotated[int, pydantic.Field(ge=FEWEST_EVENTS)]


class NetworkShape(Config):
    """The hidden layers of a network."""

    width: PositiveInt = setting(..., "The size of each hidden layer.")
    depth: PositiveInt = setting(
        ..., "The number of hidden layers. An autoencoder's is counted down to its narrowest."
    )

    def hidden_widths(self) -> list[int]:
        """Return the width of each hidden layer."""
        return [self.width] * self.depth


class TrainingSteps(Config):
    """The steps of gradient descent. Our networks use SOAP, with a rate that rises and falls."""

    epochs: PositiveInt = setting(
        ..., "The passes over the events. The one with the best validation loss is kept."
    )
    batch_size: PositiveInt = setting(..., "The events in a step.")
    learning_rate: PositiveFloat = setting(..., "The largest rate.")
    weight_decay: NotNegative = setting(0.0, "The decay of the weights.")


class StepsWithValidation(TrainingSteps):
    """The steps of a recipe that holds back validation events of its own."""

    validation_share: Annotated[float, pydantic.Field(gt=0, lt=1)] = setting(
        0.1, "The share that is held back."
    )


class SearchRanges(Config):
    """The ranges `[lowest, highest]` that `--search` covers, each on a logarithmic scale."""

    learning_rate: tuple[PositiveFloat, PositiveFloat] | None = setting(
        None, "The range of the learning rate."
    )
    batch_size: tuple[PositiveInt, PositiveInt] | None = setting(
        None, "The range of the batch size."
    )
    width: tuple[PositiveInt, PositiveInt] | None = setting(None, "The range of the layers' size.")
    depth: tuple[PositiveInt, PositiveInt] | None = setting(
        None, "The range of the number of layers."
    )

    @pydantic.model_validator(mode="after")
    def _rising(self) -> Self:
        for name, limits in self:
            if limits and limits[0] > limits[1]:
                raise ValueError(f"{name} must be [lowest, highest]")
        return self


class TrainingData(Protocol):
    """What a trainer learns from."""

    def digest(self) -> str:
        """Hash the events, so that a training on others is never resumed."""


class Recipe(Config):
    """How to make one model. A subclass's fields are the keys of its TOML file.

    The defaults suit a recipe whose trainer makes its own events, and so reads no files.

    Attributes:
        trainer: The import path, `module:name`, of a function of the recipe, its data and its
            checkpoints that returns a `TrainedModel`. Only that module imports torch.
        recipe_for_files: The recipe to suggest when this one is given files that it cannot use.
    """

    trainer: ClassVar[str]
    recipe_for_files: ClassVar[str | None] = None

    task: str = setting(..., "The name of the process.")
    name: ModelName = setting(..., "The model's name.")
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**31)] = setting(
        ..., "The seed of every random choice in the training."
    )

    def check_inputs(self, origin: str, files: Sequence[Path], options: Mapping[str, Any]) -> None:
        """Refuse the files and options that this recipe cannot use, before any work is done.

        Args:
            origin: The recipe as the user named it, with which an error starts.
            files: The files that the user named.
            options: How to read and label them, as for a run.
        """
        refuse_options(origin, options)
        if files:
            message = f"{origin}: this recipe makes its own points, so it cannot use {files[0]}."
            if self.recipe_for_files:
                message += f" The recipe {self.recipe_for_files} fits a network to your files."
            raise ConfigError(message)

    def load_data(self, files: Sequence[Path], options: Mapping[str, Any]) -> TrainingData | None:
        """Read what the model learns from.

        Args:
            files: The files that `check_inputs` accepted.
            options: The options that it accepted.

        Returns:
            The data for `train`, or None if the trainer makes its own.
        """
        return None

    def train(self, data: TrainingData | None, checkpoints: Checkpoints) -> "TrainedModel":
        """Fit the model.

        Args:
            data: What `load_data` returned.
            checkpoints: Where to keep unfinished work, and to find that of a killed call.

        Returns:
            The model, ready for export.
        """
        return self.import_trainer()(self, data, checkpoints)

    def import_trainer(self) -> Callable[..., "TrainedModel"]:
        """Import the trainer, or raise a ConfigError that names the missing extra."""
        with missing_extra("train", "training"):
            return pkgutil.resolve_name(self.trainer)

    def search_ranges(self) -> SearchRanges | None:
        """Return what a search may vary in `network` and `training`, or None if it cannot."""
        return None

    def card(self, **fields: Any) -> Card:
        """Make the card of a model from this recipe and the card's other fields."""
        recipe = self.model_dump(mode="json")
        return Card(task=self.task, name=self.name, recipe=recipe, seed=self.seed, **fields)


class EventFileRecipe(Recipe):
    """A recipe that learns from event files, which are read with the options of a run."""

    def check_inputs(self, origin: str, files: Sequence[Path], options: Mapping[str, Any]) -> None:
        """Require files. The options are checked when the files are read."""
        if not files:
            raise ConfigError(f"{origin}: this recipe learns from events. Name their files.")


def refuse_options(origin: str, options: Mapping[str, Any]) -> None:
    """Refuse the options of a run, for a recipe that reads no event files."""
    if options:
        raise ConfigError(
            f"{origin}: this recipe reads no event files, so {min(options)} has no use"
        )
