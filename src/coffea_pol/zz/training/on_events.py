"""Fitting our ZZ network to a user's events, from scratch or from a trained one."""

import torch
from torch import Tensor, nn

from coffea_pol.core.errors import ModelError
from coffea_pol.diboson.constants import M_Z, STATES, WIDTH_Z
from coffea_pol.diboson.training.network import COEFFICIENTS, SpinDensityNetwork, fold, inputs_of
from coffea_pol.diboson.training.on_events import deviance, fit_to_events
from coffea_pol.inference.model import Model, load_model
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel, in_blocks
from coffea_pol.learning.perceptron import Perceptron, stored_perceptron
from coffea_pol.learning.recipe_parts import NetworkShape
from coffea_pol.learning.trainer import parameter_count, repeatable
from coffea_pol.zz.constants import THRESHOLD
from coffea_pol.zz.observables import TASK
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.training.data import LabelledSplits
from coffea_pol.zz.training.labelled import LabelledEvents
from coffea_pol.zz.training.recipes import CorrectedNetworkRecipe, ZZAmplitudeRecipe

_OF_BASE = inputs_of(ZZ)
_MEASURED = ("m_z1", "m_z2", "min_pt_lepton", "max_pt_lepton", "max_abs_eta")
_ANGLES = ("cos_theta_star_1", "cos_theta_star_2", "cos_theta", "y4l")


class CorrectedNetwork(nn.Module):
    """The spin-density network, times a correction that starts at 1.

    Resolution blurs the decay angles, and shows in the pair masses. The exact angular form can
    follow neither, so the correction sees both.
    """

    inputs = (*_OF_BASE, *_MEASURED)

    def __init__(self, base: SpinDensityNetwork, shape: NetworkShape) -> None:
        super().__init__()
        self.base = base
        features, _ = self.correction_inputs(torch.ones(1, len(self.inputs)))
        self.correction = Perceptron(len(features), shape, 2 * len(STATES))
        self.correction.start_at_zero()

    def correction_inputs(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the correction's inputs, and the uncorrected ratios, (4, events)."""
        of_base, measured = inputs.split([len(_OF_BASE), len(_MEASURED)], dim=1)
        ratios = self.base(of_base).T
        by_name = dict(zip(self.inputs, inputs.T.split(1), strict=True))
        masses, momenta, eta = measured.T.split([2, 2, 1])
        off_peak = (masses - M_Z) / WIDTH_Z
        positive = torch.cat(
            [ratios.detach() + 1e-3, by_name["m4l_on_shell"], 10 + by_name["pt4l"], momenta]
        )
        angles = [by_name[name] for name in _ANGLES]
        return torch.cat([positive.log(), off_peak / (3 + off_peak.abs()), eta, *angles]), ratios

    def standardise(self, inputs: Tensor) -> None:
        """Standardise the correction's inputs on these events."""
        features = in_blocks(lambda block: self.correction_inputs(block)[0].T, inputs)
        self.correction.standardise(features.T)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (events, inputs) to the corrected ratios, (events, 4)."""
        features, ratios = self.correction_inputs(inputs)
        factor, addition = self.correction(features).clamp(-10, 10).exp().split(len(STATES))
        # The addition fills the zeros of the angular form. It starts at 0.05% of a typical r_LL.
        falling = (THRESHOLD / inputs.T[:1]) ** 4
        return (ratios * factor + 5e-5 * falling * addition).T


def _trained_base(model: Model) -> SpinDensityNetwork:
    """Rebuild the spin-density network of a model of the amplitudes."""
    if "points" not in model.card.recipe:
        raise ModelError(
            f"{model.card.name}: start must be a model of the amplitudes, such as default or lo"
        )
    recipe = ZZAmplitudeRecipe.parse(model.card.recipe)
    base = SpinDensityNetwork(ZZ, recipe.network, recipe.order)
    base.perceptron = stored_perceptron(model.content, "perceptron")
    return base


def _fresh_base(shape: NetworkShape, inputs: Tensor) -> SpinDensityNetwork:
    """Make a spin-density network that starts from bosons without spin correlations."""
    base = SpinDensityNetwork(ZZ, shape, "nlo")
    folded, _, _ = fold(ZZ, inputs.T[: len(ZZ.production)])
    features, _ = base.perceptron_inputs(folded)
    base.perceptron.standardise(features)
    with torch.no_grad():
        coefficients = base.perceptron.layers[-1].bias[:COEFFICIENTS].view(9, 9)
        coefficients[:3, :3] = 0.2
    return base


def _tensors(events: LabelledEvents) -> list[Tensor]:
    """Return the inputs, labels and weights."""
    columns = events.training_columns(CorrectedNetwork.inputs, STATES)
    return [torch.tensor(column) for column in columns]


def train(
    recipe: CorrectedNetworkRecipe, data: LabelledSplits, checkpoints: Checkpoints
) -> TrainedModel:
    """Fit the spin-density network and its correction to labelled events."""
    data.require_labels(STATES)
    training = _tensors(data.train)
    validation = _tensors(data.validation)
    start = load_model(recipe.start, TASK) if recipe.start else None
    checkpoints = checkpoints.keyed_by(start.sha256 if start else "")
    with repeatable(recipe.seed, one_thread=True):
        base = _trained_base(start) if start else _fresh_base(recipe.network, training[0])
        network = CorrectedNetwork(base, recipe.network)
        network.standardise(training[0])
        best_loss, history = fit_to_events(
            network, deviance, training, validation, recipe.training, checkpoints
        )
        fitted = in_blocks(network, validation[0]).numpy()
    card = data.card(
        recipe,
        inputs=network.inputs,
        outputs=STATES,
        fitted_ll=fitted[:, 0],
        parameters=parameter_count(network),
        history=history,
    )
    return TrainedModel.of_network(network, card, best_loss, validation[0].numpy(), fitted)
