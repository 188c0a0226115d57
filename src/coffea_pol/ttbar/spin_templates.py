"""What `templates` measures in tt̄: the spin coefficient D, or C_kk, C_rr and C_nn."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from coffea_pol.core.components import Coefficient, Coefficients, Components, Templating
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.source import Source
from coffea_pol.ttbar.generator_cuts import depleted_class
from coffea_pol.ttbar.generator_tops import TrueTops, true_tops
from coffea_pol.ttbar.spin import DENSITY_NAMES, SPIN_NAMES

GENERATOR_NAMES = (
    "m_tt",
    *(f"{top}_{part}" for top in ("top", "antitop") for part in ("pt", "eta", "phi", "mass")),
    *SPIN_NAMES,
    *DENSITY_NAMES,
)
# D = −3⟨cos φ⟩ and C = −9⟨cos θ⁺ cos θ⁻⟩ (arXiv:1508.05271).
_D = Coefficient(
    variable="cos_phi",
    scale=-3,
    unit=-0.2,
    bound=-1 / 3,
    bound_text="entanglement, D < −1/3",
)
_DIAGONAL = {
    f"C_{axis}{axis}": Coefficient(variable=f"cos_{axis}{axis}", scale=-9) for axis in "krn"
}
# C_rk = C_kr is the only other term that the strong interaction gives at leading order.
_DENSITY = (*_DIAGONAL.values(), Coefficient(variable="cos_rk", scale=-4.5))
# The coefficients change fastest just above the threshold. The rapidity tells q q̄ from gg.
_CELLS = {
    "m_tt": (360.0, 380.0, 400.0, 430.0, 470.0, 530.0, 620.0, 800.0),
    "abs_cos_theta": (0.4, 0.75),
    "abs_y_tt": (0.6, 1.2),
}
# In GeV. Finer regions than bins of the true m(tt̄) tell the threshold better from its neighbour.
_FINER_REGIONS = {"m_tt": (420, 450)}
_GENERATOR_BINS = {"feature": "m_tt", "boundaries": (400, 500, 700)}
_DISTRIBUTIONS = {
    "m_tt": (*range(340, 500, 20), 500, 550, 600, 700, 800, 1000),
    "cos_phi": tuple(step / 10 for step in range(-10, 11)),
}
# The fit has each bin's MC error, so joining bins for a smaller one would only lose precision.
_MAX_MC_ERROR = 0.1


def _measuring(
    name: str, floating: Mapping[str, Coefficient], observable: Mapping[str, Any]
) -> Templating:
    """Describe the measurement of some coefficients, and of D, which follows from any of them."""
    return Templating(
        measurement=name,
        title="tt̄ spin correlation",
        components=Components(
            floating=(*floating, "pattern", "ttbar"),
            fixed={"other": 0.2},
            signed=(*floating, "pattern", "other"),
            shared=("pattern",),
        ),
        coefficients=Coefficients(
            measured={**floating, "D": _D},
            density=_DENSITY,
            cells=_CELLS,
            pattern="pattern",
            rest="ttbar",
        ),
        axes=observable["axes"],
        defaults={
            "generator_bins": _GENERATOR_BINS,
            "observable": {**observable, "max_mc_error": _MAX_MC_ERROR},
        },
        distributions=_DISTRIBUTIONS,
        region="2l",
        note=(
            "The coefficients and the cross section are those of the dilepton events at parton "
            "level, without any cut."
        ),
    )


# The second axis measures the pattern, which cos φ alone can hardly tell from D.
_OF_D = _measuring(
    "D", {"D": _D}, {"axes": ("cos_phi", "cos_nn"), "bins": (8, 3), "divide": _FINER_REGIONS}
)
_OF_C = _measuring(
    "C",
    _DIAGONAL,
    {
        "axes": ("cos_kk", "cos_rr"),
        "bins": (4, 4),
        "divide": {**_FINER_REGIONS, "cos_nn": (-0.1, 0.1)},
    },
)
TEMPLATING = dataclasses.replace(_OF_D, variants=(_OF_C,))


def tops_of_signal(source: Source) -> TrueTops:
    """Find the generator's tops, without which a sample cannot be the signal."""
    tops = true_tops(source)
    if tops is None:
        raise InputError(
            f"{source.origin}: is the signal, but has no generator particles. For a flat table, "
            "name its truth columns in the column map."
        )
    return tops


def require_uncut(source: Source) -> None:
    """Refuse events whose leptons were cut, which bends the densities that define D and C."""
    tops = tops_of_signal(source)
    weights = source.generator_weights
    good = tops.good & np.isfinite(weights)
    if lacking := depleted_class(tops.tops[good], tops.leptons[good], weights[good]):
        raise InputError(
            f"{source.origin}: its generator's leptons are cut, since it lacks events with "
            f"{lacking}. The spin coefficients are defined without cuts. Name files from before "
            "any filter or skim in fiducial_files."
        )
