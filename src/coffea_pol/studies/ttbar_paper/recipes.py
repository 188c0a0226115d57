"""The recipes of the tt̄ paper's learned methods."""

from typing import Annotated, Literal, Self

import pydantic
from pydantic import PositiveFloat, PositiveInt

from coffea_pol.core.arrays import Array
from coffea_pol.core.config import Config
from coffea_pol.learning.recipe_parts import EventCount, NetworkShape, Size, TrainingSteps
from coffea_pol.learning.recipes import Architectures
from coffea_pol.ttbar.model_inputs import paper_inputs
from coffea_pol.ttbar.training.data import PartonTable
from coffea_pol.ttbar.training.recipes import PartonTableRecipe

_FEATURES = {
    "momenta": paper_inputs.MOMENTA,
    "visible": paper_inputs.VISIBLE,
    "variables": paper_inputs.VARIABLES,
    "both": paper_inputs.MOMENTA + paper_inputs.VARIABLES,
}
_INPUTS_OF_ARCHITECTURE = {"lstm": "visible", "attention": "visible", "lbn": "momenta"}
_VALIDATION_SHARE = 0.1


class PaperPairingRecipe(PartonTableRecipe):
    """One of the paper's learned methods, on the first `events` of the table."""

    architecture: str
    size: Size | Literal["custom"] | None = None
    events: EventCount | None = None
    inputs: Literal["momenta", "visible", "variables", "both"] = "momenta"

    def features(self) -> tuple[str, ...]:
        """Return the features of one pairing that `inputs` stands for."""
        return _FEATURES[self.inputs]

    def split(self, table: PartonTable) -> tuple[Array, Array]:
        """Return the table's rows for training, and those for validation."""
        return table.split(self.seed, _VALIDATION_SHARE, self.events)


class PairingShape(NetworkShape):
    """The `[network]` table of the paper's networks."""

    dropout: Annotated[float, pydantic.Field(ge=0, lt=1)] = 0.0
    # The Lorentz Boost Network's m.
    combinations: Annotated[int, pydantic.Field(ge=2)] = 8


class PairingSteps(TrainingSteps):
    """The `[training]` table of the paper's networks."""

    optimiser: Literal["adam", "soap"]


class PairingNetworkRecipe(PaperPairingRecipe):
    """One of the paper's networks, which `scores` one pairing of an event or both."""

    trainer = "coffea_pol.studies.ttbar_paper.network_training:train"

    architecture: Literal["dnn", "lstm", "attention", "lbn"]
    scores: Literal[1, 2] = 2
    network: PairingShape
    training: PairingSteps

    @pydantic.model_validator(mode="after")
    def _inputs_fit(self) -> Self:
        needed = _INPUTS_OF_ARCHITECTURE.get(self.architecture)
        if needed and self.inputs != needed:
            raise ValueError(f"{self.architecture} needs inputs = {needed!r}")
        if self.scores == 1 and self.inputs == "variables":
            raise ValueError("one score needs the leptons' momenta among the inputs")
        if self.architecture == "attention" and self.network.width % 4:
            raise ValueError("attention has four heads, so network.width must be a multiple of 4")
        return self


class TreesShape(Config):
    """A `[trees]` table. A leaf has `leaf_share` of the rows or more; a tree, `row_share`."""

    count: PositiveInt
    leaf_share: Annotated[float, pydantic.Field(gt=0, lt=1)] = 1e-4
    row_share: Annotated[float, pydantic.Field(gt=0, le=1)] = 1.0
    depth: PositiveInt | None = None
    learning_rate: PositiveFloat = 0.1


class PairingTreesRecipe(PaperPairingRecipe):
    """The paper's random forest or boosted trees."""

    trainer = "coffea_pol.studies.ttbar_paper.tree_training:train"

    architecture: Literal["forest", "xgboost"]
    trees: TreesShape


ARCHITECTURES: Architectures = {
    **dict.fromkeys(("dnn", "lstm", "attention", "lbn"), PairingNetworkRecipe),
    **dict.fromkeys(("forest", "xgboost"), PairingTreesRecipe),
}
