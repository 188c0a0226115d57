"""`GenTTSystem`: the generator's top quarks and their spin observables, in every dilepton event."""

from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.source import Source
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import kernel
from coffea_pol.ttbar.decays import Partons, find_decay, momentum_of, partons_of, top_momentum
from coffea_pol.ttbar.spin import spin_observables

# A record is refused if at least so many of its events, and this share, have a lepton that is too
# hard for its top. Radiation makes a few so, and exchanged leptons make about half.
_FEWEST_IMPOSSIBLE = 10
_CONVINCING_SHARE = 0.25


@dataclass(frozen=True, kw_only=True)
class TrueTops:
    """The generator's two top quarks in a chunk, and the charged leptons of their decays.

    Attributes:
        status: For each event OK; NO_CANDIDATE unless a top and an antitop both decay to a lepton;
            or BAD_INPUT if their momenta are not usable.
        tops: px, py, pz and E of t and t̄ in GeV, as (events, 2, 4). They are NaN unless OK.
        leptons: The same of ℓ⁺ and ℓ⁻. For W → τν it is the τ.
    """

    status: Array
    tops: Array
    leptons: Array

    @property
    def good(self) -> Array:
        """Marks the events that have tops, as (events,)."""
        return self.status == Status.OK.value

    def values(self) -> dict[str, Array]:
        """Compute the fields of `GenTTSystem`, each as (events,) and NaN where not `good`."""
        values = {"m_tt": kin.masses(self.tops[:, 0] + self.tops[:, 1])}
        for side, name in enumerate(("top", "antitop")):
            top = self.tops[:, side]
            values[f"{name}_pt"] = kin.transverse_momenta(top)
            values[f"{name}_eta"] = kin.pseudorapidities(top)
            values[f"{name}_phi"] = kin.azimuths(top)
            values[f"{name}_mass"] = kin.masses(top)
        return values | spin_observables(self.tops, self.leptons)

    def columns(self) -> Columns:
        """Make `GenTTSystem`."""
        good = self.good
        values = {name: column[good].astype(np.float32) for name, column in self.values().items()}
        return Columns(self.status, values)


@kernel
def _momenta(partons: Partons) -> tuple[Array, Array, Array]:
    """Mark the dilepton events, and give their tops and leptons, each as (events, 2, 4)."""
    record = partons.particles
    events = len(record.offsets) - 1
    is_dilepton = np.zeros(events, np.bool_)
    tops = np.full((events, 2, 4), np.nan)
    leptons = np.full((events, 2, 4), np.nan)
    for event in range(events):
        decays = (find_decay(partons, event, 0), find_decay(partons, event, 1))
        if decays[0].lepton < 0 or decays[1].lepton < 0:
            continue
        is_dilepton[event] = True
        for side in range(2):
            top = top_momentum(record, decays[side])
            lepton = momentum_of(record, decays[side].lepton)
            for component in range(4):
                tops[event, side, component] = top[component]
                leptons[event, side, component] = lepton[component]
    return is_dilepton, tops, leptons


def _require_own_leptons(tops: Array, leptons: Array, origin: str) -> None:
    """Refuse leptons that cannot come from their tops, in whose rest frame E is below m/2."""
    remainder = tops - leptons
    mass2 = remainder[..., 3] ** 2 - np.einsum(
        "esi,esi->es", remainder[..., :3], remainder[..., :3]
    )
    impossible = np.count_nonzero((mass2[:, 0] < 0) | (mass2[:, 1] < 0))
    events = np.count_nonzero(np.isfinite(mass2[:, 0]))
    if impossible >= max(_FEWEST_IMPOSSIBLE, _CONVINCING_SHARE * events):
        raise InputError(
            f"{origin}: in {impossible} of {events} events a true lepton cannot come from its top. "
            "Are the two exchanged? The top (pdgId 6) goes with ℓ⁺, whose pdgId is negative."
        )


def true_tops(source: Source) -> TrueTops | None:
    """Find the generator's tops in every event of a chunk, whether it is selected or not.

    Args:
        source: The chunk. Its showered record is used, or else its hard process, which is also
            taken at the level `lhe`.

    Returns:
        The tops and their leptons, or None if the input has no such record.

    Raises:
        InputError: Many leptons cannot come from their tops, as when a column map exchanges them.
    """
    partons = partons_of(source)
    if partons is None:
        return None
    is_dilepton, tops, leptons = _momenta(partons)
    is_usable = np.isfinite(spin_observables(tops, leptons)["cos_phi"])
    tops[~is_usable] = np.nan
    leptons[~is_usable] = np.nan
    _require_own_leptons(tops, leptons, source.origin)
    status = statuses(
        source.count, (~is_dilepton, Status.NO_CANDIDATE), (~is_usable, Status.BAD_INPUT)
    )
    return TrueTops(status=status, tops=tops, leptons=leptons)
