"""Fitting the ZZ network to the amplitudes, on points that cover its whole range."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from coffea_pol.core.arrays import Array
from coffea_pol.core.progress import tracked
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel, in_blocks, network_graph
from coffea_pol.learning.schedules import FallingSoap
from coffea_pol.learning.trainer import (
    TrainingProblem,
    device,
    fit_network,
    on_device,
    parameter_count,
    repeatable,
)
from coffea_pol.physics.kinematics import directions, isotropic
from coffea_pol.zz.constants import MIN_RECOIL, PAIR_MASS_WINDOW, STATES, THRESHOLD
from coffea_pol.zz.observables import FRAME, largest_momentum_fraction
from coffea_pol.zz.ratios import Amplitudes, decayed
from coffea_pol.zz.spin_density import BLOCKS, decay_terms, squared_amplitudes
from coffea_pol.zz.training.network import INPUTS, SpinDensityNetwork, fold
from coffea_pol.zz.training.recipes import AmplitudeRecipe

VALID_RANGE = {
    "sqrt_s": (7000.0, 14000.0),
    "m_z1": PAIR_MASS_WINDOW,
    "m_z2": PAIR_MASS_WINDOW,
    "m4l_on_shell": (THRESHOLD, 4800.0),
    "x_max": (0.0, 0.99),
}
_BATCH = 20_000


def sample_points(count: int, rng: np.random.Generator) -> Array:
    """Draw rows of PRODUCTION: dense where events are, with a thinner cover of all the rest."""
    trials = 3 * count

    def mixture(*parts: tuple[float, Array | float]) -> Array:
        """Take each trial from one of the parts, which are (share, values)."""
        shares, choices = zip(*parts, strict=True)
        return np.choose(rng.choice(len(parts), trials, p=shares), choices)

    def log_uniform(low: float, high: float) -> Array:
        return np.exp(rng.uniform(np.log(low), np.log(high), trials))

    sqrt_s = rng.uniform(6800, 14200, trials)
    beta = rng.uniform(0, 0.95, trials)
    m4l = mixture(
        (0.02, THRESHOLD),
        (0.58, THRESHOLD / np.sqrt(1 - beta**2)),
        (0.22, log_uniform(250, 1500)),
        (0.18, log_uniform(THRESHOLD, 4870)),
    )
    pt = mixture(
        (0.08, 0.0),
        (0.14, log_uniform(MIN_RECOIL, 10)),
        (0.58, rng.lognormal(np.log(40), 1.1, trials)),
        (0.20, log_uniform(50, 6500)),
    )
    reach = np.log(sqrt_s / np.hypot(m4l, pt))
    rapidity = reach * mixture((0.6, rng.normal(0, 0.35, trials)), (0.4, rng.random(trials)))
    forward = np.tanh(rng.random(trials) * (2 + 2 * np.log(m4l / THRESHOLD)))
    cos = mixture((0.6, rng.random(trials)), (0.4, forward))
    x, y, z = directions(cos, rng.uniform(-np.pi, np.pi, trials)).T
    # The forward peak lies along a beam, which recoil tilts away from the z axis.
    tilt = np.arctan(pt / m4l) * rng.choice([-1, 1], trials)
    x, z = x * np.cos(tilt) + z * np.sin(tilt), z * np.cos(tilt) - x * np.sin(tilt)
    sin = np.hypot(x, y)
    points = np.column_stack([m4l, pt, rapidity, sqrt_s, z, sin, x / sin, y / sin])
    # Beyond x = 0.7 the PDFs are mostly noise, and nearly no events are left: thin the points.
    x_max = largest_momentum_fraction(m4l, pt, rapidity, sqrt_s)
    allowed = (x_max < 0.995) & ((x_max < 0.7) | (rng.random(trials) < 0.4))
    folded, _, _ = fold(torch.from_numpy(points[allowed][:count].T))
    return folded.numpy().T


class _SpinDensities(NamedTuple):
    """The exact `coefficients` (points, 9, 9) and one-loop `factors` (states, points)."""

    coefficients: Array
    factors: Array


def _exact_densities(points: Array, amplitudes: Amplitudes) -> _SpinDensities:
    """Label the points with the amplitudes."""
    coefficients = np.empty((len(points), 9, 9), np.float32)
    factors = np.empty((len(STATES), len(points)))
    for start in tracked(range(0, len(points), _BATCH), "Labelling"):
        batch = slice(start, start + _BATCH)
        coefficients[batch], factors[:, batch] = amplitudes.production(points[batch])
    return _SpinDensities(coefficients, factors)


class _CoefficientLoss:
    """Squared error of each coefficient, as large as its effect on the ratios.

    For LL, LT and TL the error is relative, down to a floor well under their typical size,
    because r_LL is 1e-4 in the tails.
    """

    def __init__(self, network: SpinDensityNetwork, rng: np.random.Generator) -> None:
        self.network = network
        terms = np.array(decay_terms(*isotropic(rng, 100_000).T))
        size = np.sqrt(np.mean(terms**2, axis=1)) * 3 / 2
        self.term_sizes = torch.tensor(np.outer(size, size).reshape(-1, 1)).float().to(device())
        # Which coefficients belong to LL, LT and TL.
        blocks = np.zeros((3, 9, 9), np.float32)
        for state in range(3):
            blocks[state][BLOCKS[state]] = 1
        self.members = torch.from_numpy(blocks.reshape(3, -1).T.copy()).to(device())
        # Those of them that add up to the state's share of the cross section.
        blocks[:, 3:] = 0
        blocks[:, :, 3:] = 0
        self.traces = torch.from_numpy(blocks.reshape(3, -1)).to(device())

    def __call__(self, points: Tensor, coefficients: Tensor, log_factors: Tensor) -> Tensor:
        """Compute the mean loss of a batch, from the points and their exact values."""
        folded = points.T.contiguous()
        truth = coefficients.T.contiguous()
        raw, scales, fitted_factors = self.network.production(folded)
        floor = 0.03 * (THRESHOLD / folded[:1]) ** 4
        # A third of the relative error, so that a state of typical size weighs like the rest.
        relative = 1 / (3 * (self.traces @ truth + floor))
        weight = self.term_sizes * (1 + self.members @ relative)
        errors = (raw * (self.network.members.T @ scales) - truth) * weight
        squared = errors.square().sum(0) + (fitted_factors - log_factors.T).square().sum(0)
        # Quadratic for the errors of a good fit, linear for the few hard points.
        return (squared + 3e-3).sqrt().mean() - 3e-3**0.5


def _accuracy(
    fitted: Array, exact: _SpinDensities, decay_1: Array, decay_2: Array
) -> dict[str, float]:
    """Compute each ratio's RMS error, for a card."""
    ratios = decayed(exact.coefficients, exact.factors, decay_1.T, decay_2.T)
    # Events decay as the unpolarised amplitude says. Where it vanishes the ratios are unbounded.
    _, density = squared_amplitudes(exact.coefficients, decay_1.T, decay_2.T)
    errors = np.sqrt(np.average((fitted - ratios) ** 2, axis=1, weights=density))
    return {
        f"validation_rms_{state}": float(error) for state, error in zip(STATES, errors, strict=True)
    }


def _tensors(points: Array, exact: _SpinDensities) -> list[Tensor]:
    """Return the loss's arguments. The one-loop factors are LL's and LT's, relative to TT's."""
    log_factors = np.log(exact.factors[:2] / exact.factors[3]).T
    columns = points, exact.coefficients.reshape(len(points), -1), log_factors
    return [torch.as_tensor(column, dtype=torch.float32).contiguous() for column in columns]


def train(recipe: AmplitudeRecipe, data: None, checkpoints: Checkpoints) -> TrainedModel:
    """Draw points, label them with the amplitudes, and fit the network to them."""
    rng = np.random.default_rng(recipe.seed)
    points = sample_points(recipe.points, rng)
    exact = _exact_densities(points, Amplitudes(recipe.order))
    tensors = _tensors(points, exact)
    held = max(int(len(points) * recipe.training.validation_share), 1)
    validation = [tensor[:held] for tensor in tensors]
    training = [tensor[held:] for tensor in tensors]

    with repeatable(recipe.seed, one_thread=True):
        network = SpinDensityNetwork(recipe.network, recipe.order)
        network.perceptron.standardise(network.perceptron_inputs(training[0].T)[0])
        network.to(device())
        training = on_device(training)
        loss = _CoefficientLoss(network, rng)
        problem = TrainingProblem(
            network=network,
            loss=loss,
            epoch_data=lambda: training,
            validation_loss=loss,
            validation=validation,
        )
        schedule = FallingSoap(network, recipe.training)
        best_loss, history = fit_network(problem, schedule, recipe.training, checkpoints)
        decay_1 = isotropic(rng, held)
        decay_2 = isotropic(rng, held)
        inputs = torch.tensor(np.hstack([points[:held], decay_1, decay_2])).float()
        fitted = in_blocks(network, inputs).numpy()
    exact_of_held = _SpinDensities(exact.coefficients[:held], exact.factors[:, :held])
    card = recipe.card(
        inputs=INPUTS,
        outputs=STATES,
        frame=FRAME,
        valid_range=VALID_RANGE,
        data=f"{len(points)} points across the valid range, labelled by the amplitudes "
        f"(order {recipe.order})",
        parameters=parameter_count(network),
        history=history,
        accuracy=_accuracy(fitted.T, exact_of_held, decay_1, decay_2),
    )
    return TrainedModel(
        card=card,
        loss=best_loss,
        graph=lambda: network_graph(network, card),
        inputs=inputs.numpy(),
        outputs=fitted,
    )
