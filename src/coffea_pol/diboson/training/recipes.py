"""The recipe of a spin-density network that learns from the amplitudes."""

from typing import ClassVar

from coffea_pol.diboson.pair import BosonPair
from coffea_pol.diboson.ratios import Order
from coffea_pol.learning.recipe_parts import EventCount, NetworkShape, Recipe, StepsWithValidation


class AmplitudeRecipe(Recipe):
    """The spin-density network, fitted to the amplitudes of one `order` at random `points`.

    A process subclasses it with its `pair` and its `task`.
    """

    trainer = "coffea_pol.diboson.training.on_amplitudes:train"
    pair: ClassVar[BosonPair]

    network: NetworkShape
    training: StepsWithValidation
    order: Order
    points: EventCount
