"""The top quarks of the classical solvers, and the tables that they take from simulation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import awkward as ak

from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.ttbar.kinematics.solver_tables import SolverTables
from coffea_pol.ttbar.methods import SOLVERS, Assumptions
from coffea_pol.ttbar.training.true_decays import FEWEST_FOR_TABLES, read_with_products, tables_of
from coffea_pol.ttbar.user_input import UserCandidates, on_candidates

__all__ = ["measure_tables", "solve_tops"]


def solve_tops(
    jets: Any, leptons: Any, met: Any, method: str = "smeared_solver", **assumptions: Any
) -> Any:
    """Find both top quarks with CMS's smeared solver, or by neutrino weighting.

    Args:
        jets: Two jets for each event, in GeV, or None. Both orders are tried.
        leptons: Each event's ℓ⁺ and ℓ⁻.
        met: Each event's missing transverse momentum.
        method: `smeared_solver` or `neutrino_weighting`.
        **assumptions: As for `ttbar.choose`, such as `m_top` and `tables`.

    Returns:
        Records of `choice`, `confidence` and `status`, as from `ttbar.choose`, and of `m_tt`,
        `top_pt`, `cos_phi` and the other fields of `TTSystem` but `m_tt_error`. An event with no
        solution has None for each value, and the status NO_CANDIDATE.

    Example:
        >>> import awkward as ak
        >>> from coffea_pol.ttbar.solvers import solve_tops
        >>> jets = ak.zip({
        ...     "pt": [[80.0, 60.0]], "eta": [[0.5, -0.8]], "phi": [[0.3, 3.0]], "mass": 5.0,
        ... })
        >>> leptons = ak.zip({
        ...     "pt": [[50.0, 40.0]], "eta": [[0.9, -0.2]], "phi": [[1.5, -1.8]], "mass": 0.0,
        ...     "pdgId": [[-11, 13]],
        ... })
        >>> met = ak.zip({"pt": [45.0], "phi": [-2.0]})
        >>> tops = solve_tops(jets, leptons, met, m_top=172.5)
        >>> bool(tops.m_tt[0] > 2 * 172.5)
        True
    """
    if method not in SOLVERS:
        raise ConfigError(f"no solver {method!r} (known: {', '.join(SOLVERS)})")
    assumed = Assumptions.parse(assumptions, "solve_tops")

    def tops_of(arguments: UserCandidates) -> ak.Array:
        candidates = arguments.candidates
        answers = SOLVERS[method](candidates, assumed.solver_tables, assumed.masses)
        status = statuses(
            len(candidates),
            (~arguments.present, Status.NO_CANDIDATE),
            (~candidates.finite(), Status.BAD_INPUT),
            (~answers.solved, Status.NO_CANDIDATE),
        )
        values = {"choice": answers.choice, "confidence": answers.share}
        values |= answers.system(candidates.leptons)
        good = status == Status.OK.value
        return Columns(status, {name: column[good] for name, column in values.items()}).to_awkward()

    return on_candidates(tops_of, jets, leptons, met)


def measure_tables(files: str | Path | Sequence[str | Path], **options: Any) -> SolverTables:
    """Measure the solvers' tables on your own simulation.

    Args:
        files: Simulated tt̄ files that have the generator's particles.
        **options: The settings and options of a run, such as `btag`, `cuts` and `hook`.

    Returns:
        What the assumption `tables` takes. Its method `write` stores it as a TOML file, whose
        path serves too.

    Example:
        >>> from coffea_pol.ttbar.solvers import measure_tables
        >>> from coffea_pol.workflows.simulate import simulate_ttbar
        >>> simulate_ttbar("sample.root", 4000, shower=False)
        >>> measure_tables("sample.root").write("tables.toml")
    """
    names = [files] if isinstance(files, str | Path) else files
    sample, bottoms = read_with_products([Path(name) for name in names], options)
    tables = tables_of(sample.events, bottoms)
    if tables is None:
        raise InputError(
            f"{sample.origin}: the tables need {FEWEST_FOR_TABLES} selected events, counted by "
            "their weights, with both b jets and with the tops' decays in the generator's record"
        )
    return tables
