"""`GenTTSystem`: the generator's top quarks and their spin observables, in every dilepton event."""

from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.inputs.source import Source
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import kernel
from coffea_pol.ttbar import truth_checks
from coffea_pol.ttbar.decays import Partons, momentum_of, partons_of, top_momentum, true_decay
from coffea_pol.ttbar.spin import spin_observables


def system_values(tops: Array, leptons: Array) -> dict[str, Array]:
    """Compute the fields of `GenTTSystem` from two tops and their leptons, each (events, 2, 4)."""
    values = {"m_tt": kin.masses(tops[:, 0] + tops[:, 1])}
    for side, name in enumerate(("top", "antitop")):
        top = tops[:, side]
        values[f"{name}_pt"] = kin.transverse_momenta(top)
        values[f"{name}_eta"] = kin.pseudorapidities(top)
        values[f"{name}_phi"] = kin.azimuths(top)
        values[f"{name}_mass"] = kin.masses(top)
    return values | spin_observables(tops, leptons)


@dataclass(frozen=True, kw_only=True)
class TrueTops:
    """The generator's two top quarks in a chunk, and the charged leptons of their decays.

    Attributes:
        status: For each event OK; NO_CANDIDATE unless a top and an antitop both decay to a lepton;
            or BAD_INPUT if their momenta are not usable.
        tops: px, py, pz and E of t and t̄ in GeV, as (events, 2, 4). They are NaN unless OK.
        leptons: The same of ℓ⁺ and ℓ⁻. For W → τν it is the τ.
        has_bottoms: Whether the record has the b quarks of both decays, as (events,).
    """

    status: Array
    tops: Array
    leptons: Array
    has_bottoms: Array

    @property
    def good(self) -> Array:
        """Marks the events that have tops, as (events,)."""
        return self.status == Status.OK.value

    def values(self) -> dict[str, Array]:
        """Compute the fields of `GenTTSystem`, each as (events,) and NaN where not `good`."""
        return system_values(self.tops, self.leptons)

    def columns(self) -> Columns:
        """Make `GenTTSystem`."""
        good = self.good
        values = {name: column[good].astype(np.float32) for name, column in self.values().items()}
        return Columns(self.status, values)


@kernel
def _momenta(partons: Partons) -> tuple[Array, Array, Array, Array]:
    """Mark the dilepton events, and give their tops, leptons and b, each as (events, 2, 4)."""
    record = partons.particles
    events = len(record.offsets) - 1
    is_dilepton = np.zeros(events, np.bool_)
    tops = np.full((events, 2, 4), np.nan)
    leptons = np.full((events, 2, 4), np.nan)
    bottoms = np.full((events, 2, 4), np.nan)
    for event in range(events):
        decays = (true_decay(partons, event, 0), true_decay(partons, event, 1))
        if decays[0].lepton < 0 or decays[1].lepton < 0:
            continue
        is_dilepton[event] = True
        for side in range(2):
            top = top_momentum(record, decays[side])
            lepton = momentum_of(record, decays[side].lepton)
            for component in range(4):
                tops[event, side, component] = top[component]
                leptons[event, side, component] = lepton[component]
            if decays[side].bottom >= 0:
                bottom = momentum_of(record, decays[side].bottom)
                for component in range(4):
                    bottoms[event, side, component] = bottom[component]
    return is_dilepton, tops, leptons, bottoms


def true_tops(source: Source) -> TrueTops | None:
    """Find the generator's tops in every event of a chunk, whether it is selected or not.

    Args:
        source: The chunk. Its showered record is used, or else its hard process, which is also
            taken at the level `lhe`.

    Returns:
        The tops and their leptons, or None if the input has no such record.

    Raises:
        InputError: The particles cannot be decays of tops, as when a column map exchanges them.
    """
    return source.derived(_find_tops)


def _find_tops(source: Source) -> TrueTops | None:
    partons = partons_of(source)
    if partons is None:
        return None
    is_dilepton, tops, leptons, bottoms = _momenta(partons)
    is_usable = np.isfinite(spin_observables(tops, leptons)["cos_phi"])
    tops[~is_usable] = np.nan
    leptons[~is_usable] = np.nan
    truth_checks.require_own_leptons(tops, leptons, source.origin)
    if source.settings.column_map:
        truth_checks.require_own_bottoms(tops, leptons, bottoms, source.origin)
        truth_checks.require_one_mass(tops, source.origin)
    status = statuses(
        source.count, (~is_dilepton, Status.NO_CANDIDATE), (~is_usable, Status.BAD_INPUT)
    )
    has_bottoms = np.isfinite(bottoms[..., 0]).all(axis=1)
    return TrueTops(status=status, tops=tops, leptons=leptons, has_bottoms=has_bottoms)
