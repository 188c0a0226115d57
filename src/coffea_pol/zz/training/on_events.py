"""Fitting our ZZ network to a user's events, from scratch or from a trained one."""

import torch
from torch import Tensor, nn

from coffea_pol.core.errors import InputError, ModelError
from coffea_pol.inference.model import Model, load_model
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import Trained, in_blocks, network_graph
from coffea_pol.learning.perceptron import Perceptron, stored_perceptron
from coffea_pol.learning.recipe_parts import Network
from coffea_pol.learning.schedules import FallingSoap
from coffea_pol.learning.trainer import Problem, device, fit, parameter_count, repeatable
from coffea_pol.zz.constants import M_Z, STATES, THRESHOLD, WIDTH_Z
from coffea_pol.zz.ratios import PRODUCTION, TASK
from coffea_pol.zz.training.data import TrainingData, training_columns
from coffea_pol.zz.training.network import INPUTS, SpinDensityNetwork, fold
from coffea_pol.zz.training.recipes import OwnRecipe, ZZRecipe

_MEASURED = ("m_z1", "m_z2", "min_pt_lepton", "max_pt_lepton", "max_abs_eta")
# Errors count as relative down to this ratio.
_FLOOR = 0.01


class CorrectedNetwork(nn.Module):
    """The spin-density network, times a correction that starts at 1.

    Resolution blurs the decay angles, and shows in the pair masses. The exact angular form can
    follow neither, so the correction sees both.
    """

    inputs = (*INPUTS, *_MEASURED)

    def __init__(self, base: SpinDensityNetwork, shape: Network) -> None:
        super().__init__()
        self.base = base
        features, _ = self.describe(torch.ones(1, len(self.inputs)))
        self.correction = Perceptron(len(features), shape, 2 * len(STATES))
        self.correction.start_at_zero()

    def describe(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The correction's inputs, and the uncorrected ratios, (4, events)."""
        exact, measured = inputs.split([len(INPUTS), len(_MEASURED)], dim=1)
        ratios = self.base(exact).T
        own = dict(zip(self.inputs, inputs.T.split(1), strict=True))
        masses, momenta, eta = measured.T.split([2, 2, 1])
        off_peak = (masses - M_Z) / WIDTH_Z
        positive = torch.cat(
            [ratios.detach() + 1e-3, own["m4l_on_shell"], 10 + own["pt4l"], momenta]
        )
        angles = [
            own[name] for name in ("cos_theta_star_1", "cos_theta_star_2", "cos_theta", "y4l")
        ]
        return torch.cat([positive.log(), off_peak / (3 + off_peak.abs()), eta, *angles]), ratios

    def forward(self, inputs: Tensor) -> Tensor:
        features, ratios = self.describe(inputs)
        factor, addition = self.correction(features).clamp(-10, 10).exp().split(len(STATES))
        # The addition fills the zeros of the angular form. It starts at 0.05% of a typical r_LL.
        falling = (THRESHOLD / inputs.T[:1]) ** 4
        return (ratios * factor + 5e-5 * falling * addition).T


def _trained_base(model: Model) -> SpinDensityNetwork:
    if "points" not in model.card.recipe:
        raise ModelError(
            f"{model.card.name}: start must be a model of the amplitudes, such as default or lo"
        )
    recipe = ZZRecipe.parse(model.card.recipe)
    base = SpinDensityNetwork(recipe.network, recipe.order)
    base.perceptron = stored_perceptron(model.content, "perceptron")
    return base


def _fresh_base(shape: Network, inputs: Tensor) -> SpinDensityNetwork:
    """Starts from bosons without spin correlations."""
    base = SpinDensityNetwork(shape, "nlo")
    base.perceptron.standardise(base.describe(fold(inputs.T[: len(PRODUCTION)])[0])[0])
    with torch.no_grad():
        base.perceptron.layers[-1].bias[:81].view(9, 9)[:3, :3] = 0.2
    return base


def _deviance(fitted: Tensor, true: Tensor, weight: Tensor) -> Tensor:
    """Least where the fit is the weighted mean of the labels, whatever their sign or the weights'.

    So sums of weights come out unbiased, and small ratios are fitted in proportion.
    """
    fitted, true, nearest = fitted + _FLOOR, true + _FLOOR, true.clamp(min=0) + _FLOOR
    return ((fitted - nearest - true * (fitted / nearest).log()).sum(1) * weight).mean()


def train(recipe: OwnRecipe, data: TrainingData, checkpoints: Checkpoints) -> Trained:
    if missing := [state for state in STATES if state not in data.train.ratios]:
        raise InputError(f"{data.description}: no labels for {', '.join(missing)}")

    training, validation = (
        [
            torch.tensor(column)
            for column in training_columns(events, CorrectedNetwork.inputs, STATES)
        ]
        for events in (data.train, data.validation)
    )
    start = load_model(recipe.start, TASK) if recipe.start else None
    with repeatable(recipe.seed, one_thread=True):
        base = _trained_base(start) if start else _fresh_base(recipe.network, training[0])
        network = CorrectedNetwork(base, recipe.network)
        network.correction.standardise(in_blocks(lambda x: network.describe(x)[0].T, training[0]).T)
        on_device = [tensor.to(device()) for tensor in training]
        problem = Problem(
            network.to(device()),
            lambda inputs, *truth: _deviance(network(inputs), *truth),
            lambda: on_device,
            lambda inputs, *truth: _deviance(in_blocks(network, inputs), *truth),
            validation,
        )
        schedule = FallingSoap(network, recipe.training)
        own = checkpoints.of(start.sha256 if start else "")
        best, history = fit(problem, schedule, recipe.training, own)
        fitted = in_blocks(network, validation[0]).numpy()
    card = data.card(
        recipe, network.inputs, STATES, fitted[:, 0], parameter_count(network), history
    )
    return Trained(card, best, lambda: network_graph(network, card), validation[0].numpy(), fitted)
