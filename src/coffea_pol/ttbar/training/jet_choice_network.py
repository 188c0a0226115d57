"""The network that also chooses the two b jets, and its loss."""

from coffea_pol.core.errors import ModelError
from coffea_pol.inference.model import Model
from coffea_pol.learning.perceptron import Perceptron, stored_perceptron
from coffea_pol.ttbar.jet_pairs import CONTEXT
from coffea_pol.ttbar.model_inputs.features import of_both
from coffea_pol.ttbar.model_inputs.observables import PAIRING_FEATURES

_PAIRINGS = of_both(PAIRING_FEATURES)
INPUTS = (*_PAIRINGS, *CONTEXT)


def order_perceptron(start: Model) -> Perceptron:
    """Rebuild the perceptron that scores a pairing, from the model that a training starts with."""
    if start.card.inputs not in (_PAIRINGS, INPUTS):
        raise ModelError(
            f"{start.card.name}: start must be default, smeared, or a model made from them"
        )
    return stored_perceptron(start.content, "perceptron")
