"""What the smeared solver takes from simulation: the detector's errors, and the m_bℓ density.

The true b quark is its top less the W, and so includes what it radiates. The quark's last copy
would not do: it has lost that energy, and the equations do not hold for it.
"""

import functools
import textwrap
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import pydantic

from coffea_pol.core.arrays import Array
from coffea_pol.core.config import Config, read_toml
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.candidates import Candidates

SHIPPED_TABLES = Path(__file__).with_name("solver_tables.toml")
# In GeV. The density is given at the centres of these bins, and keeps its end values beyond.
M_BL_EDGES = np.linspace(0, 200, 41)
M_BL_CENTRES = (M_BL_EDGES[1:] + M_BL_EDGES[:-1]) / 2
# As a share of the peak. With a density of zero, one bad mass would hide what the other says.
_LEAST_DENSITY = 1e-4
_QUANTILES = 100

_Positive = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]
_Angle = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]


def _rounded(values: Array) -> tuple[float, ...]:
    """Keep four significant digits, which is more than a simulation can tell."""
    return tuple(float(f"{value:.4g}") for value in values.round(9))


def _toml_list(key: str, values: tuple[float, ...]) -> str:
    """Write a key and its numbers as lines of TOML."""
    numbers = textwrap.fill(
        ", ".join(map(repr, values)), 100, initial_indent="    ", subsequent_indent="    "
    )
    return f"{key} = [\n{numbers},\n]\n"


def weighted_quantiles(values: Array, weight: Array, shares: Array) -> Array:
    """Find the least values that have these shares of the total weight at or below them."""
    order = np.argsort(values, kind="stable")
    # Negative weights would let the cumulative sum fall.
    below = np.maximum.accumulate(np.cumsum(weight[order]))
    return values[order][np.searchsorted(below, shares * weight.sum())]


class ErrorTable(Config):
    """The errors on one kind of object, as lists of equally likely values.

    Attributes:
        energy: True over measured energy.
        angle: The angle between the true and the measured direction, in radians.
    """

    energy: Annotated[tuple[_Positive, ...], pydantic.Field(min_length=1)] = (1.0,)
    angle: Annotated[tuple[_Angle, ...], pydantic.Field(min_length=1)] = (0.0,)

    @classmethod
    def measured(cls, seen: Array, true: Array, weight: Array) -> Self:
        """Tabulate the errors of objects, (objects, 4), against their true momenta."""
        shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        across = np.linalg.norm(np.cross(seen[:, :3], true[:, :3]), axis=1)
        along = np.sum(seen[:, :3] * true[:, :3], axis=1)
        return cls(
            energy=_rounded(weighted_quantiles(true[:, 3] / seen[:, 3], weight, shares)),
            angle=_rounded(weighted_quantiles(np.arctan2(across, along), weight, shares)),
        )


class SolverTables(Config):
    """The tables of the smeared solver, which the m_bℓ likelihood and neutrino weighting share.

    Attributes:
        jets: The errors of b jets against their b quarks.
        leptons: The errors of leptons.
        m_bl: The density of the true m_bℓ at M_BL_CENTRES, in any units.
    """

    jets: ErrorTable
    leptons: ErrorTable
    m_bl: Annotated[
        tuple[_Positive, ...],
        pydantic.Field(min_length=len(M_BL_CENTRES), max_length=len(M_BL_CENTRES)),
    ]

    @classmethod
    def measured(
        cls, seen: Candidates, true_bottoms: Array, true_leptons: Array, weight: Array
    ) -> Self:
        """Measure the tables on simulated events whose first jet is that of ℓ⁺.

        Args:
            seen: The measured jets and leptons.
            true_bottoms: The generator's b and b̄ before they radiate, as (events, 2, 4).
            true_leptons: The generator's ℓ⁺ and ℓ⁻, likewise.
            weight: The event weights.

        Returns:
            The tables.
        """
        of_sides = np.repeat(weight, 2)
        bottoms = true_bottoms.reshape(-1, 4)
        leptons = true_leptons.reshape(-1, 4)
        counts, _ = np.histogram(kin.masses(bottoms + leptons), M_BL_EDGES, weights=of_sides)
        return cls(
            jets=ErrorTable.measured(seen.jets.reshape(-1, 4), bottoms, of_sides),
            leptons=ErrorTable.measured(seen.leptons.reshape(-1, 4), leptons, of_sides),
            m_bl=_rounded(np.maximum(counts / counts.max(), _LEAST_DENSITY)),
        )

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read the tables that `write` stored, or raise a ConfigError that names the file."""
        return cls.parse(read_toml(Path(path)), path)

    def write(self, path: str | Path) -> None:
        """Store the tables as TOML."""
        lists = {
            "jets.energy": self.jets.energy,
            "jets.angle": self.jets.angle,
            "leptons.energy": self.leptons.energy,
            "leptons.angle": self.leptons.angle,
            "m_bl": self.m_bl,
        }
        Path(path).write_text("".join(_toml_list(*item) for item in lists.items()))

    def for_exact_momenta(self) -> Self:
        """Return the tables of a detector that makes no errors."""
        return type(self)(jets=ErrorTable(), leptons=ErrorTable(), m_bl=self.m_bl)

    def m_bl_density(self, m_bl: Array) -> Array:
        """Interpolate the density of the true m_bℓ at these masses, in GeV."""
        return np.interp(m_bl, M_BL_CENTRES, self.m_bl)


@functools.cache
def shipped_tables() -> SolverTables:
    """Return the tables that were measured on our own showered simulation."""
    return SolverTables.read(SHIPPED_TABLES)
