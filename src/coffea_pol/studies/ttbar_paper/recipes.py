"""The recipes of the tt̄ paper's learned methods."""

from typing import Annotated, Literal, Self

import pydantic
from pydantic import PositiveFloat, PositiveInt

from coffea_pol.core.arrays import Array
from coffea_pol.core.config import Config, setting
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
    """One of the tt̄ paper's learned methods."""

    architecture: str
    size: Size | Literal["custom"] | None = setting(
        None, "The size for which the recipe was read. It is `custom` after a change of its shape."
    )
    events: EventCount | None = setting(None, "Use at most this many events, the first ones.")
    inputs: Literal["momenta", "visible", "variables", "both"] = setting(
        "momenta",
        "`momenta`; the `visible` ones; the `variables` m_bℓ, ΔR, M2Ct, M2CW and topness; or "
        "`both`.",
    )

    def features(self) -> tuple[str, ...]:
        """Return the features of one pairing that `inputs` stands for."""
        return _FEATURES[self.inputs]

    def split(self, table: PartonTable) -> tuple[Array, Array]:
        """Return the table's rows for training, and those for validation."""
        return table.split(self.seed, _VALIDATION_SHARE, self.events)


class PairingShape(NetworkShape):
    """The shape of the tt̄ paper's networks."""

    dropout: Annotated[float, pydantic.Field(ge=0, lt=1)] = setting(0.0, "The dropout rate.")
    combinations: Annotated[int, pydantic.Field(ge=2)] = setting(
        8, "The Lorentz Boost Network's m."
    )


class PairingSteps(TrainingSteps):
    """The steps of the tt̄ paper's networks."""

    optimiser: Literal["adam", "soap"] = setting(..., "`adam`, as in the paper, or `soap`.")


class PairingNetworkRecipe(PaperPairingRecipe):
    """One of the tt̄ paper's networks.

    Each epoch smears the events anew, and turns them about the beam. The paper does not give the
    epochs or the width inside an encoder, so those are ours.
    """

    trainer = "coffea_pol.studies.ttbar_paper.network_training:train"

    architecture: Literal["dnn", "lstm", "attention", "lbn"]
    scores: Literal[1, 2] = setting(
        2, "How many pairings of an event it scores. With 2, P = (f(pairing) + 1 − f(other)) / 2."
    )
    network: PairingShape = setting(..., "The shape of the network.")
    training: PairingSteps = setting(..., "The steps of its training.")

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
    """The trees of a forest, or boosted ones."""

    count: PositiveInt = setting(..., "The number of trees.")
    leaf_share: Annotated[float, pydantic.Field(gt=0, lt=1)] = setting(
        1e-4, "The least share of the rows in a leaf."
    )
    row_share: Annotated[float, pydantic.Field(gt=0, le=1)] = setting(
        1.0, "The share of the rows that each tree sees."
    )
    depth: PositiveInt | None = setting(None, "The largest depth of a tree.")
    learning_rate: PositiveFloat = setting(0.1, "The rate of boosting.")


class PairingTreesRecipe(PaperPairingRecipe):
    """The tt̄ paper's random forest or boosted trees."""

    trainer = "coffea_pol.studies.ttbar_paper.tree_training:train"

    architecture: Literal["forest", "xgboost"]
    trees: TreesShape = setting(..., "The shape of the trees.")


ARCHITECTURES: Architectures = {
    **dict.fromkeys(("dnn", "lstm", "attention", "lbn"), PairingNetworkRecipe),
    **dict.fromkeys(("forest", "xgboost"), PairingTreesRecipe),
}
