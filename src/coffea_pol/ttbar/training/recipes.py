"""What a tt̄ recipe may say."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import PositiveFloat, PositiveInt

from coffea_pol.core.config import Config, NotNegative
from coffea_pol.learning.recipe_parts import Network, Recipe, Size, Steps, Training

Share = Annotated[float, pydantic.Field(ge=0, le=1)]
Count = Annotated[int, pydantic.Field(ge=100)]


class TableRecipe(Recipe):
    """Learns from a table of parton-level events."""

    task: Literal["ttbar"]
    data: str
    smear: bool


class Recoil(Config):
    """A share of the events gets a recoil of this median pT, and a MET resolution in this range."""

    recoil_share: Share
    recoil: PositiveFloat = 40.0
    met_resolution: tuple[NotNegative, NotNegative] = (0.0, 35.0)


class Generated(Config):
    """Events from our own generator, before the cuts."""

    events: Count
    sqrt_s: Annotated[float, pydantic.Field(ge=1000, le=100_000)]


class TTbarRecipe(Recoil, TableRecipe):
    """`generated` adds new events to each epoch. Without them a long training overfits."""

    network: Network
    training: Training
    generated: Generated | None = None


class CoarseWeightsRecipe(TTbarRecipe):
    """The network also sees a rough matrix element, which takes several times as long."""

    architecture: Literal["coarse_weights"]


class UnknownMassesRecipe(Recoil, Recipe):
    """`events` are drawn anew for each epoch, none with masses near a `held_out` point."""

    task: Literal["ttbar"]
    architecture: Literal["unknown_masses"]
    network: Network
    training: Training
    events: Count
    m_a: tuple[Annotated[float, pydantic.Field(ge=100)], Annotated[float, pydantic.Field(le=3000)]]
    m_b_rates: Annotated[tuple[PositiveFloat, ...], pydantic.Field(min_length=1)] = (1.0,)
    held_out: tuple[tuple[PositiveFloat, PositiveFloat, NotNegative], ...] = ()

    @pydantic.model_validator(mode="after")
    def _rising(self) -> Self:
        if self.m_a[0] > self.m_a[1]:
            raise ValueError("m_a must be [lowest, highest]")
        return self


class JetChoiceRecipe(Recipe):
    """Learns from event files, which are read once with each of the `selections`' settings.

    `network` shapes the part that chooses the jets, unless `start` has one already.
    """

    task: Literal["ttbar"]
    architecture: Literal["jet_choice"]
    start: str
    network: Network = Network(width=64, depth=2)
    training: Steps
    selections: Annotated[tuple[dict[str, Any], ...], pydantic.Field(min_length=1)] = ({},)
    keep_test_split: bool = True


class PaperPairingRecipe(TableRecipe):
    """One of the paper's learned methods, on the first `events` of the table."""

    architecture: str
    size: Size | Literal["custom"] | None = None
    events: Count | None = None
    inputs: Literal["momenta", "visible", "variables", "both"] = "momenta"


class PairingShape(Network):
    dropout: Annotated[float, pydantic.Field(ge=0, lt=1)] = 0.0
    # The Lorentz Boost Network's m.
    combinations: Annotated[int, pydantic.Field(ge=2)] = 8


class PairingSteps(Steps):
    optimiser: Literal["adam", "soap"]


class PairingNetworkRecipe(PaperPairingRecipe):
    architecture: Literal["dnn", "lstm", "attention", "lbn"]
    scores: Literal[1, 2] = 2
    network: PairingShape
    training: PairingSteps

    @pydantic.model_validator(mode="after")
    def _inputs_fit(self) -> Self:
        needed = {"lstm": "visible", "attention": "visible", "lbn": "momenta"}
        if self.inputs != needed.get(self.architecture, self.inputs):
            raise ValueError(f"{self.architecture} needs inputs = {needed[self.architecture]!r}")
        if self.scores == 1 and self.inputs == "variables":
            raise ValueError("one score needs the leptons' momenta among the inputs")
        if self.architecture == "attention" and self.network.width % 4:
            raise ValueError("attention has four heads, so network.width must be a multiple of 4")
        return self


class PairingTrees(Config):
    """`leaf_share` is the least share of the rows in a leaf; `row_share` is what a tree sees."""

    count: PositiveInt
    leaf_share: Annotated[float, pydantic.Field(gt=0, lt=1)] = 1e-4
    row_share: Annotated[float, pydantic.Field(gt=0, le=1)] = 1.0
    depth: PositiveInt | None = None
    learning_rate: PositiveFloat = 0.1


class PairingTreesRecipe(PaperPairingRecipe):
    architecture: Literal["forest", "xgboost"]
    trees: PairingTrees


ARCHITECTURES: dict[str | None, type[Recipe]] = {
    None: TTbarRecipe,
    "coarse_weights": CoarseWeightsRecipe,
    "jet_choice": JetChoiceRecipe,
    "unknown_masses": UnknownMassesRecipe,
    **dict.fromkeys(("dnn", "lstm", "attention", "lbn"), PairingNetworkRecipe),
    **dict.fromkeys(("forest", "xgboost"), PairingTreesRecipe),
}
