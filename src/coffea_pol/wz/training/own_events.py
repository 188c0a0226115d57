"""The events from which the shipped discriminant learns: our own, with recoil and a detector."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.progress import tracked
from coffea_pol.diboson.constants import M_Z
from coffea_pol.diboson.ratios import ratio_columns
from coffea_pol.diboson.simulation.generator import HardEvents
from coffea_pol.diboson.simulation.recoil import RecoilGenerator
from coffea_pol.physics import kinematics as kin
from coffea_pol.simulation.detector import within_cuts
from coffea_pol.wz.model_choice import load_weight_model
from coffea_pol.wz.observables import NEUTRINO, WZFeatures
from coffea_pol.wz.pair import WZ
from coffea_pol.wz.simulation.events import CHARGED, FLAVOURS, measured, pdg_ids
from coffea_pol.wz.training.labelled import SeenEvents

# The LHC's energies in GeV, each with its share of the events.
_ENERGIES = {7000.0: 0.08, 8000.0: 0.08, 13000.0: 0.42, 13600.0: 0.3, 14000.0: 0.12}
# Looser than any selection. A cut on what is seen does not change the expectation inside it.
_PT_MIN = 5.0
_ETA_MAX = 2.8


def _with_nearest_z(leptons: Array, charge: Array, has_one_flavour: Array) -> Array:
    """Exchange the two leptons of equal charge where the selection would, to bring Z nearer M_Z."""
    exchanged = np.where((charge > 0)[:, None, None], leptons[:, [1, 0, 2]], leptons[:, [2, 1, 0]])
    distances = [np.abs(kin.masses(p[:, 1] + p[:, 2]) - M_Z) for p in (leptons, exchanged)]
    is_exchanged = has_one_flavour & (distances[1] < distances[0])
    return np.where(is_exchanged[:, None, None], exchanged, leptons)


def seen(
    hard: HardEvents, sqrt_s: float, met_resolution: Array | float, rng: np.random.Generator
) -> SeenEvents:
    """Give events a channel, measure them, and label those that a detector could select."""
    flavours = rng.choice(list(FLAVOURS.values()), len(hard))
    codes = pdg_ids(hard.charge, flavours)[:, 2:][:, CHARGED]
    leptons, met = measured(hard.leptons, codes, met_resolution, rng)
    kept = np.flatnonzero(within_cuts(leptons, _PT_MIN, _ETA_MAX).all(axis=1))
    features = WZFeatures(hard.leptons[kept], sqrt_s, charge=hard.charge[kept].astype(float))
    labels = ratio_columns(load_weight_model("nlo"), features, at_threshold=False)
    rows = kept[labels.good]
    has_one_flavour = flavours[rows, 0] == flavours[rows, 1]
    return SeenEvents(
        leptons=_with_nearest_z(leptons[rows], hard.charge[rows], has_one_flavour),
        met=met[rows],
        charge=hard.charge[rows],
        has_one_flavour=has_one_flavour,
        sqrt_s=np.full(len(rows), sqrt_s),
        weight=hard.weight[rows],
        entry=rows,
        ratios=labels.values,
        nu_pz=hard.leptons[rows, NEUTRINO, 2],
    )


def own_events(
    points: int, decays: int, met_resolution: tuple[float, float], rng: np.random.Generator
) -> SeenEvents:
    """Simulate events at all energies. Each production point is decayed several times."""
    parts = []
    for sqrt_s, share in tracked(list(_ENERGIES.items()), "Simulating"):
        generator = RecoilGenerator(WZ, sqrt_s, rng)
        wanted = round(share * points)
        while wanted > 0:
            accepted = generator.unweighted_points()[:wanted]
            wanted -= len(accepted)
            repeated = accepted[np.tile(np.arange(len(accepted)), decays)]
            hard = generator.decayed(repeated)
            parts.append(seen(hard, sqrt_s, rng.uniform(*met_resolution, len(hard)), rng))
    return SeenEvents.joined(parts)
