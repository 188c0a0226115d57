"""The recipe of a spin-density network that learns from the amplitudes."""

from typing import ClassVar

from coffea_pol.core.config import setting
from coffea_pol.diboson.pair import BosonPair
from coffea_pol.diboson.ratios import Order
from coffea_pol.learning.recipe_parts import EventCount, NetworkShape, Recipe, StepsWithValidation


class AmplitudeRecipe(Recipe):
    """The spin-density network, fitted to the amplitudes at random points.

    It needs no files. The loss is on the spin density's coefficients, and is relative for LL, LT
    and TL, which are tiny in the tails.
    """

    trainer = "coffea_pol.diboson.training.on_amplitudes:train"
    pair: ClassVar[BosonPair]

    network: NetworkShape = setting(..., "The shape of the network.")
    training: StepsWithValidation = setting(..., "The steps of its training.")
    order: Order = setting(..., "The amplitudes to imitate: `lo` or `nlo`.")
    points: EventCount = setting(..., "How many points to label.")
