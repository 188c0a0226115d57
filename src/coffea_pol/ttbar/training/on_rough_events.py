"""Teaching the order and the tops on generated events, before any showered ones are spent."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from coffea_pol.core.arrays import Array
from coffea_pol.inference.model import load_model
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel
from coffea_pol.learning.trainer import repeatable
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.constants import Masses
from coffea_pol.ttbar.expected_tops import OF_JETS, OF_QUARKS, expected_system
from coffea_pol.ttbar.model_inputs.features import PairingFeatures
from coffea_pol.ttbar.model_inputs.observables import PAIRING_FEATURES
from coffea_pol.ttbar.scores import TASK
from coffea_pol.ttbar.simulation.generator import FINAL_STATE, generate
from coffea_pol.ttbar.training import rough_events
from coffea_pol.ttbar.training.jet_choice_network import order_perceptron
from coffea_pol.ttbar.training.on_partons import REUSE, fit_pairing
from coffea_pol.ttbar.training.recipes import RoughRecipe
from coffea_pol.ttbar.training.rough_events import RoughEvents
from coffea_pol.ttbar.training.top_network import Examples, TopNetwork, fit_tops, top_examples

Imitation = Callable[[Array, np.random.Generator], RoughEvents]
# Blocks of this many events stay in the processor's cache.
_BLOCK_EVENTS = 20_000
_VALIDATION_SHARE = 0.05


def _examples(imitate: Imitation, partons: Array, rng: np.random.Generator) -> Examples:
    """Draw new detector effects for the partons, and return what the tops are learned from."""
    blocks = []
    for start in range(0, len(partons), _BLOCK_EVENTS):
        events = imitate(partons[start : start + _BLOCK_EVENTS], rng)
        weight = np.ones(len(events.tops))
        blocks.append(
            top_examples(events.pairs, events.hypotheses, events.tops, events.leptons, weight)
        )
    return [torch.cat(column) for column in zip(*blocks, strict=True)]


def _true_pairings(partons: Array, rng: np.random.Generator) -> PairingFeatures:
    """Draw new detector effects, and return the features of the events that keep both b jets."""
    events = rough_events.as_jets(partons, rng)
    return PairingFeatures(events.pairs.candidates[~events.hypotheses.lost])


def _top_files(
    recipe: RoughRecipe, training: Array, validation: Array, checkpoints: Checkpoints
) -> dict[str, bytes]:
    """Train the network of the tops for jets, and from it that for quarks; return their files."""
    stages = (
        (OF_JETS, rough_events.as_jets, recipe.tops),
        (OF_QUARKS, rough_events.as_quarks, recipe.tops_of_quarks),
    )
    files = {}
    network = None
    for number, (name, imitate, steps) in enumerate(stages):
        rng = np.random.default_rng([recipe.seed, number])
        with repeatable(recipe.seed, one_thread=True):
            held = _examples(imitate, validation, rng)
            calibration = imitate(validation, rng)
            if network is None:
                network = TopNetwork.untrained(recipe.network, held[0])
            draw_epoch = functools.partial(_examples, imitate, training, rng)
            history = fit_tops(network, draw_epoch, held, steps, checkpoints.keyed_by(name), rng)
            certain = np.ones(len(calibration.tops))
            system = expected_system(
                network.regress, calibration.pairs, calibration.hypotheses, certain
            )
            network.calibrate(system, kin.masses(calibration.tops.sum(axis=1)), certain)
            files[name] = network.file(name, held[0], history)
    return files


def train(recipe: RoughRecipe, data: None, checkpoints: Checkpoints) -> TrainedModel:
    """Fit the order and both networks of the tops. Each epoch sees the same partons anew."""
    start = load_model(recipe.start, TASK)
    checkpoints = checkpoints.keyed_by(start.sha256)
    perceptron = order_perceptron(start)
    generated = recipe.generated
    rng = np.random.default_rng(recipe.seed)
    partons = generate(generated.events, generated.sqrt_s, rng, Masses(top=recipe.m_top), REUSE)
    partons = partons[:, FINAL_STATE]
    partons = partons[rough_events.worth_keeping(partons)]
    validation, training = np.split(partons, [int(len(partons) * _VALIDATION_SHARE)])
    files = _top_files(recipe, training, validation, checkpoints)
    order = fit_pairing(
        recipe,
        checkpoints,
        features=PAIRING_FEATURES,
        crossed=False,
        draw_epoch=lambda rng: _true_pairings(training, rng),
        draw_validation=lambda rng: _true_pairings(validation, rng),
        description=f"{len(training)} generated events, with new detector effects in each epoch",
        start=perceptron,
    )
    return replace(order, parts=files)
