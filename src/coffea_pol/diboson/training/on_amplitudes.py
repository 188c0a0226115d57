"""Fitting the spin-density network to the amplitudes, on points that cover its whole range."""

import numpy as np
import torch
from torch import Tensor

from coffea_pol.core.arrays import Array
from coffea_pol.core.progress import tracked
from coffea_pol.diboson.constants import MIN_RECOIL, STATES
from coffea_pol.diboson.features import largest_momentum_fraction
from coffea_pol.diboson.pair import BosonPair
from coffea_pol.diboson.ratios import Amplitudes, SpinDensities
from coffea_pol.diboson.spin_density import ASYMMETRIC, BLOCKS, decay_terms
from coffea_pol.diboson.training.network import SpinDensityNetwork, fold, inputs_of
from coffea_pol.diboson.training.recipes import AmplitudeRecipe
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel, in_blocks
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

_BATCH = 20_000


def valid_range(pair: BosonPair) -> dict[str, tuple[float, float]]:
    """Give the limits within which `sample_points` covers every event."""
    names = pair.names
    return {
        "sqrt_s": (7000.0, 14000.0),
        names.mass_1: pair.first.window,
        names.mass_2: pair.second.window,
        names.on_shell_mass: (pair.threshold, 4800.0),
        "x_max": (0.0, 0.99),
    }


def sample_points(pair: BosonPair, count: int, rng: np.random.Generator) -> Array:
    """Draw production points: dense where events are, with a thinner cover of all the rest."""
    threshold = pair.threshold
    trials = 3 * count

    def mixture(*parts: tuple[float, Array | float]) -> Array:
        """Take each trial from one of the parts, which are (share, values)."""
        shares, choices = zip(*parts, strict=True)
        return np.choose(rng.choice(len(parts), trials, p=shares), choices)

    def log_uniform(low: float, high: float) -> Array:
        return np.exp(rng.uniform(np.log(low), np.log(high), trials))

    sqrt_s = rng.uniform(6800, 14200, trials)
    beta = rng.uniform(0, 0.95, trials)
    mass = mixture(
        (0.02, threshold),
        (0.58, threshold / np.sqrt(1 - beta**2)),
        (0.22, log_uniform(250, 1500)),
        (0.18, log_uniform(threshold, 4870)),
    )
    pt = mixture(
        (0.08, 0.0),
        (0.14, log_uniform(MIN_RECOIL, 10)),
        (0.58, rng.lognormal(np.log(40), 1.1, trials)),
        (0.20, log_uniform(50, 6500)),
    )
    reach = np.log(sqrt_s / np.hypot(mass, pt))
    rapidity = reach * mixture((0.6, rng.normal(0, 0.35, trials)), (0.4, rng.random(trials)))
    forward = np.tanh(rng.random(trials) * (2 + 2 * np.log(mass / threshold)))
    cos = mixture((0.6, rng.random(trials)), (0.4, forward))
    if not pair.is_identical:
        cos *= rng.choice([-1, 1], trials)
    x, y, z = directions(cos, rng.uniform(-np.pi, np.pi, trials)).T
    # The forward peak lies along a beam, which recoil tilts away from the z axis.
    tilt = np.arctan(pt / mass) * rng.choice([-1, 1], trials)
    x, z = x * np.cos(tilt) + z * np.sin(tilt), z * np.cos(tilt) - x * np.sin(tilt)
    sin = np.hypot(x, y)
    points = np.column_stack([mass, pt, rapidity, sqrt_s, z, sin, x / sin, y / sin])
    if pair.is_charged:
        points = np.column_stack([points, rng.choice(list(pair.lines), trials)])
    # Beyond x = 0.7 the PDFs are mostly noise, and nearly no events are left: thin the points.
    x_max = largest_momentum_fraction(mass, pt, rapidity, sqrt_s)
    allowed = (x_max < 0.995) & ((x_max < 0.7) | (rng.random(trials) < 0.4))
    folded, _, _ = fold(pair, torch.from_numpy(points[allowed][:count].T))
    return folded.numpy().T


def _exact_densities(points: Array, amplitudes: Amplitudes) -> SpinDensities:
    """Label the points with the amplitudes."""
    coefficients = np.empty((len(points), 9, 9), np.float32)
    factors = np.empty((len(STATES), len(points)))
    for start in tracked(range(0, len(points), _BATCH), "Labelling"):
        batch = slice(start, start + _BATCH)
        coefficients[batch], factors[:, batch], _ = amplitudes.production(points[batch])
    pair = amplitudes.pair
    return SpinDensities(coefficients, factors, pair.asymmetries(pair.charges(points)))


class _CoefficientLoss:
    """Squared error of each coefficient, as large as its effect on the ratios.

    For LL, LT and TL the error is relative, down to a floor well under their typical size,
    because r_LL is 1e-4 in the tails.
    """

    def __init__(self, network: SpinDensityNetwork, rng: np.random.Generator) -> None:
        self.network = network
        directions = isotropic(rng, 100_000).T
        sizes = []
        for boson in (network.pair.first, network.pair.second):
            terms = np.array(decay_terms(directions, boson.asymmetry))
            sizes.append(np.sqrt(np.mean(terms**2, axis=1)) * 3 / 2)
        self.term_sizes = torch.tensor(np.outer(*sizes).reshape(-1, 1)).float().to(device())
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
        pair = self.network.pair
        floor = 0.03 * (pair.threshold / folded[:1]) ** (2 * max(pair.falloff))
        # A third of the relative error, so that a state of typical size weighs like the rest.
        relative = 1 / (3 * (self.traces @ truth + floor))
        weight = self.term_sizes * (1 + self.members @ relative)
        errors = (raw * (self.network.members.T @ scales) - truth) * weight
        squared = errors.square().sum(0) + (fitted_factors - log_factors.T).square().sum(0)
        # Quadratic for the errors of a good fit, linear for the few hard points.
        return (squared + 3e-3).sqrt().mean() - 3e-3**0.5


def _accuracy(
    fitted: Array, exact: SpinDensities, decay_1: Array, decay_2: Array
) -> dict[str, float]:
    """Compute each ratio's RMS error, for a card."""
    ratios = exact.ratios(decay_1.T, decay_2.T)
    # Events decay as the unpolarised amplitude says. Where it vanishes the ratios are unbounded.
    _, density = exact.squared_amplitudes(decay_1.T, decay_2.T)
    errors = np.sqrt(np.average((fitted - ratios) ** 2, axis=1, weights=density))
    return {
        f"validation_rms_{state}": float(error) for state, error in zip(STATES, errors, strict=True)
    }


def _tensors(network: SpinDensityNetwork, points: Array, exact: SpinDensities) -> list[Tensor]:
    """Return the loss's arguments, in the network's own conventions."""
    log_factors = np.log(exact.factors[: network.factor_count] / exact.factors[3]).T
    is_negative = network.pair.charges(points) < 0
    is_imaginary = (ASYMMETRIC[:, None] ^ ASYMMETRIC).ravel()
    coefficients = exact.coefficients.reshape(len(points), -1)
    conjugated = np.where(is_negative[:, None] & is_imaginary, -coefficients, coefficients)
    columns = points, conjugated, log_factors
    return [torch.as_tensor(column, dtype=torch.float32).contiguous() for column in columns]


def train(recipe: AmplitudeRecipe, data: None, checkpoints: Checkpoints) -> TrainedModel:
    """Draw points, label them with the amplitudes, and fit the network to them."""
    rng = np.random.default_rng(recipe.seed)
    pair = recipe.pair
    amplitudes = Amplitudes(pair, recipe.order)
    points = sample_points(pair, recipe.points, rng)
    exact = _exact_densities(points, amplitudes)
    held = max(int(len(points) * recipe.training.validation_share), 1)

    with repeatable(recipe.seed, one_thread=True):
        network = SpinDensityNetwork(pair, recipe.network, recipe.order)
        tensors = _tensors(network, points, exact)
        validation = [tensor[:held] for tensor in tensors]
        training = [tensor[held:] for tensor in tensors]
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
    exact_of_held = amplitudes.production(points[:held])
    card = recipe.card(
        inputs=inputs_of(pair),
        outputs=STATES,
        frame=pair.frame,
        valid_range=valid_range(pair),
        data=f"{len(points)} points across the valid range, labelled by the amplitudes "
        f"(order {recipe.order})",
        parameters=parameter_count(network),
        history=history,
        accuracy=_accuracy(fitted.T, exact_of_held, decay_1, decay_2),
    )
    return TrainedModel.of_network(network, card, best_loss, inputs.numpy(), fitted)
