"""The network that gives the tops under one hypothesis about the b jets, and its loss."""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ModelError
from coffea_pol.inference.card import Card
from coffea_pol.inference.model import Model
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel, in_blocks, network_graph
from coffea_pol.learning.perceptron import Perceptron, stored_perceptron
from coffea_pol.learning.recipe_parts import NetworkShape, TrainingSteps
from coffea_pol.learning.schedules import FallingSoap
from coffea_pol.learning.trainer import (
    History,
    TrainingProblem,
    device,
    fit_network,
    parameter_count,
)
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.expected_tops import MOMENTUM_OUTPUTS, PRODUCTS, TOP_OUTPUTS, TOPS_TASK
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.model_inputs.top_features import TOP_FEATURES, Hypotheses, top_features
from coffea_pol.ttbar.spin import spin_observables

# Features, targets and weights, each with a row for every hypothesis.
Examples = Sequence[Tensor]
# One standard deviation of a normal distribution.
COVERAGE = 0.6827
# Typical errors, which weigh the terms of the loss: of a transverse momentum in GeV, of pz over the
# top's energy, of ln m(tt̄), and of a cosine.
_PT_ERROR = 40.0
_PZ_ERROR = 0.3
_MASS_ERROR = 0.1
_COSINE_ERROR = 0.25
# Without the right jets the errors are far larger, and would drown the other events' gradients.
_LOST_WEIGHT = 0.25
# An event of negative weight gains from a wrong answer. The gain stops at this loss.
_LOSS_CAP = 50.0
# A b and a lepton that are nearly parallel have a vast ellipse. This keeps exponentials finite.
_LARGEST_LOG = 4.0
_CHECKED_ROWS = 2048
_BLOCK_ROWS = 4096
_ROWS_TO_CENTRE = 20_000


def _feature(features: Tensor, name: str) -> Tensor:
    """Pick one row of (TOP_FEATURES, hypotheses)."""
    return features[TOP_FEATURES.index(name)]


class TopNetwork(nn.Module):
    """Corrects the rough means over the neutrinos' ellipses to the expectations."""

    error_factor: Tensor

    def __init__(self, perceptron: Perceptron) -> None:
        super().__init__()
        self.perceptron = perceptron
        self.register_buffer("error_factor", torch.ones(()))

    @classmethod
    def untrained(cls, shape: NetworkShape, sample: Tensor) -> Self:
        """Make a network that corrects nothing yet, standardised on these features."""
        perceptron = Perceptron(len(TOP_FEATURES), shape, len(TOP_OUTPUTS) - 1)
        perceptron.standardise(sample.T)
        perceptron.start_at_zero()
        return cls(perceptron)

    @classmethod
    def stored(cls, part: Model) -> Self:
        """Rebuild the network of a model's file. Its `error_factor` is 1 until it is calibrated."""
        if part.card.inputs != TOP_FEATURES:
            raise ModelError(f"{part.card.name}: its tops come from other features than default's")
        return cls(stored_perceptron(part.content, "perceptron"))

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (hypotheses, TOP_FEATURES) to (hypotheses, TOP_OUTPUTS)."""
        features = inputs.T
        changes = iter(self.perceptron(features).unbind())
        scale = _feature(features, "log_scale").exp()
        outputs = []
        for side in "12":
            px, py, pz = (
                _feature(features, f"top_p{axis}_{side}") + 0.3 * next(changes) for axis in "xyz"
            )
            # The expectation of pT exceeds the pT of the expected momentum.
            pt = (px * px + py * py + 1e-4).sqrt() + (next(changes) - 2).sigmoid()
            energy = _feature(features, f"log_energy_{side}").exp()
            outputs += [px * scale, py * scale, pz * energy, pt * scale]
        log_change = (_MASS_ERROR * next(changes)).clamp(-_LARGEST_LOG, _LARGEST_LOG)
        m_tt = (_feature(features, "log_m_tt") + log_change).exp()
        phi, kk, nn_ = (_feature(features, name) for name in ("cos_phi", "cos_kk", "cos_nn"))
        products = [rough + 0.2 * next(changes) for rough in (kk, -phi - kk - nn_, nn_)]
        deviation = (
            _MASS_ERROR * m_tt * (0.5 * next(changes)).clamp(-_LARGEST_LOG, _LARGEST_LOG).exp()
        )
        error_factor = self.error_factor.expand_as(m_tt)
        return torch.stack([*outputs, m_tt, *products, deviation, error_factor]).T

    def regress(self, features: Array) -> Array:
        """Run on the CPU, as a `Regression`."""
        return in_blocks(self, torch.from_numpy(features)).numpy().T

    def losses(self, inputs: Tensor, targets: Tensor, weight: Tensor) -> Tensor:
        """Compute each hypothesis's loss.

        The errors are squared, and their units depend on the features alone, so the minimum is the
        expectation. The term of the deviation is least at the standard deviation.
        """
        features = inputs.T
        *_, deviation, _ = outputs = self(inputs).T
        errors = outputs[: targets.shape[1]] - targets.T
        # Harder events have larger errors, but a spectrum's tail matters more than its few events.
        pt_error2 = _PT_ERROR**2 * _feature(features, "log_scale").exp() / 100
        loss = torch.zeros_like(weight)
        for side, (px, py, pz, pt) in zip("12", errors[:MOMENTUM_OUTPUTS].split(4), strict=True):
            pz_error = _PZ_ERROR * _feature(features, f"log_energy_{side}").exp()
            loss = loss + (0.3 * (px**2 + py**2) + pt**2) / pt_error2 + 0.3 * (pz / pz_error) ** 2
        mass, products = errors[MOMENTUM_OUTPUTS], errors[MOMENTUM_OUTPUTS + 1 :]
        mass_error = _MASS_ERROR * _feature(features, "log_m_tt").exp()
        loss = loss + (mass / mass_error) ** 2
        loss = (
            loss + (1.5 * products.sum(0) ** 2 + 0.5 * products.square().sum(0)) / _COSINE_ERROR**2
        )
        # Gauss's likelihood, with the mass held fixed.
        deviation = deviation * (outputs[MOMENTUM_OUTPUTS].detach() / outputs[MOMENTUM_OUTPUTS])
        loss = loss + 0.1 * ((mass.detach() / deviation) ** 2 + 2 * (deviation / mass_error).log())
        loss = loss * torch.where(_feature(features, "lost") > 0, _LOST_WEIGHT, 1)
        return weight * torch.where(weight < 0, loss.clamp(max=_LOSS_CAP), loss)

    @torch.no_grad()
    def mean_loss(self, *examples: Tensor) -> Tensor:
        """Compute the mean loss of the examples, a block at a time."""
        blocks = zip(*(column.split(_BLOCK_ROWS) for column in examples), strict=True)
        return torch.cat([self.losses(*block) for block in blocks]).mean()

    def centred(self, examples: Examples) -> Self:
        """Return a copy in which a constant is added to each correction, to suit the examples.

        That removes most of the bias from another jet scale, even with a few hundred events.
        """
        network = copy.deepcopy(self)
        sample = [column[:: len(column) // _ROWS_TO_CENTRE + 1] for column in examples]
        constants = network.perceptron.layers[-1].get_parameter("bias")
        optimiser = torch.optim.LBFGS([constants], line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            mean = network.losses(*sample).mean()
            mean.backward(inputs=[constants])
            return mean

        optimiser.step(loss)
        return network

    def calibrate(self, system: dict[str, Array], true_m_tt: Array, weight: Array) -> None:
        """Set the factor with which `m_tt_error` covers these events, which this network gave."""
        pulls = np.abs(system["m_tt"] - true_m_tt) / system["m_tt_error"]
        known = np.isfinite(pulls)
        order = np.argsort(pulls[known])
        covered = weight[known][order].cumsum()
        self.error_factor *= float(
            pulls[known][order][np.argmax(covered >= COVERAGE * covered[-1])]
        )

    def file(self, name: str, sample: Tensor, history: History) -> bytes:
        """Export the network, and check the file on a sample of features."""
        card = Card(
            task=TOPS_TASK.name,
            name=name,
            inputs=TOP_FEATURES,
            outputs=TOP_OUTPUTS,
            frame=TOPS_TASK.frame,
            valid_range={},
            parameters=parameter_count(self),
            history=history,
        )
        inputs = sample[:_CHECKED_ROWS].numpy()
        trained = TrainedModel(
            card=card,
            loss=0.0,
            graph=lambda: network_graph(self, card),
            inputs=inputs,
            outputs=self.regress(inputs).T,
        )
        return trained.to_onnx()[1]


def top_examples(
    pairs: JetPairs, hypotheses: Hypotheses, tops: Array, leptons: Array, weight: Array
) -> Examples:
    """Make what the network learns from: true hypotheses, with the generator's tops and leptons.

    `tops` and `leptons` are (hypotheses, 2, 4). Rows in which they are NaN are left out.
    """
    features, frames = top_features(pairs, hypotheses)
    momenta = np.dstack([tops[..., :3], kin.transverse_momenta(tops)]).transpose(1, 2, 0)
    spin = spin_observables(tops, leptons)
    targets = np.column_stack(
        [
            *frames.from_laboratory(momenta).reshape(MOMENTUM_OUTPUTS, -1),
            kin.masses(tops.sum(axis=1)),
            *(spin[name] for name in PRODUCTS),
        ]
    )
    known = np.isfinite(targets.sum(axis=1) + features.sum(axis=1))
    columns = features, targets, weight / np.abs(weight).mean()
    return [torch.from_numpy(column[known].astype(np.float32, copy=False)) for column in columns]


def fit_tops(
    network: TopNetwork,
    draw_epoch: Callable[[], Examples],
    validation: Examples,
    training: TrainingSteps,
    checkpoints: Checkpoints,
    rng: np.random.Generator | None = None,
) -> History:
    """Train the network, and leave it with its best weights. `rng` is what the epochs draw from."""
    problem = TrainingProblem(
        network=network.to(device()),
        loss=lambda *batch: network.losses(*batch).mean(),
        epoch_data=draw_epoch,
        validation_loss=network.mean_loss,
        validation=validation,
        rng=rng,
    )
    return fit_network(problem, FallingSoap(network, training), training, checkpoints)[1]
