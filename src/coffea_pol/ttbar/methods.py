"""The classical pairing methods."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pydantic

from coffea_pol.core.arrays import Array
from coffea_pol.core.config import Config, NotNegative, setting
from coffea_pol.core.settings import DEFAULT_SQRT_S, SqrtS
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar import constants as sm
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.kinematics import pairing_variables as variables
from coffea_pol.ttbar.kinematics.likelihood_fit import log_likelihood
from coffea_pol.ttbar.kinematics.matrix_element import log_weight_ratio
from coffea_pol.ttbar.kinematics.neutrino_weighting import weigh_neutrinos
from coffea_pol.ttbar.kinematics.neutrinos import neutrino_solutions
from coffea_pol.ttbar.kinematics.smeared_solver import solve
from coffea_pol.ttbar.kinematics.solved_tops import SolvedTops
from coffea_pol.ttbar.kinematics.solver_tables import SolverTables, shipped_tables
from coffea_pol.ttbar.masses import checked_masses
from coffea_pol.ttbar.scores import probability

# Minima that differ by less are equal: the rest is the minimiser's rounding.
_TIE = 1e-3
# In GeV: the m(tt̄) of a pairing without solutions, above any real one.
_UNSOLVED = 1e6


class Assumptions(Config):
    """What the classical methods take to be known. Masses, widths and cuts are in GeV."""

    m_top: float = setting(sm.M_TOP, "The top quark's mass.")
    m_w: float = setting(sm.M_W, "The W's mass.")
    top_width: float = setting(sm.WIDTH_TOP, "The top quark's width.")
    w_width: float = setting(sm.WIDTH_W, "The W's width.")
    sqrt_s: SqrtS = setting(DEFAULT_SQRT_S, "The collision energy, for `matrix_element`.")
    smeared: bool = setting(
        True,
        "Whether the momenta have the tt̄ paper's resolutions, or for the solvers those of "
        "`tables`. `false` means exact.",
    )
    jet_pt_min: NotNegative = setting(
        0.0, "For `matrix_element`, a cut that was made before smearing."
    )
    met_min_emu: NotNegative = setting(0.0, "Likewise, on MET in eμ.")
    met_min_same_flavour: NotNegative = setting(0.0, "Likewise, on MET in ee and μμ.")
    tables: SolverTables | None = setting(
        None,
        "The solvers' resolutions and m_bℓ density, or the path of their file. By default those "
        "of our showered simulation.",
    )

    @pydantic.field_validator("tables", mode="before")
    @classmethod
    def _read_tables(cls, tables: Any) -> Any:
        return SolverTables.read(tables) if isinstance(tables, str | Path) else tables

    @property
    def solver_tables(self) -> SolverTables:
        """Return the given tables or the shipped ones, with no errors if the momenta are exact."""
        tables = self.tables or shipped_tables()
        return tables if self.smeared else tables.for_exact_momenta()

    @property
    def masses(self) -> sm.Masses:
        """Return the masses and widths, or raise if they are not physical."""
        return checked_masses(self.m_top, self.m_w, self.top_width, self.w_width)

    @pydantic.model_validator(mode="after")
    def _physical(self) -> Self:
        """Refuse unphysical masses when the assumptions are made, and not at their first use."""
        _ = self.masses
        return self


class Verdict(NamedTuple):
    """A method's decision for each event, and a `confidence` that ranks the events.

    `choice` is 1 if the first jet goes with ℓ⁺, −1 if with ℓ⁻, and 0 if unresolved.
    """

    choice: Array
    confidence: Array

    @classmethod
    def of_lead(cls, lead: Array, confidence: Array | None = None) -> Self:
        """Choose by the sign of the given pairing's lead, whose size is the default confidence."""
        if confidence is None:
            confidence = np.abs(lead)
        choice = np.sign(lead).astype(np.int8)
        return cls(choice=choice, confidence=np.where(lead == 0, 0.0, confidence))

    @classmethod
    def of_logit(cls, logit: Array) -> Self:
        """Choose by the sign of a logit, with the choice's probability as the confidence."""
        return cls.of_lead(logit, probability(np.abs(logit)))

    @classmethod
    def of_tops(cls, answers: SolvedTops) -> Self:
        """Take a solver's choice, with its share of the weights as the confidence."""
        return cls(choice=answers.choice, confidence=answers.share)


Variable = Callable[[Candidates], Array]


def _lead(variable: Variable, candidates: Candidates) -> Array:
    """Compute by how much the pairing as given has the smaller value. Two infinities are a tie."""
    as_given = variable(candidates)
    swapped = variable(candidates.swapped())
    with np.errstate(invalid="ignore"):
        lead = swapped - as_given
        return np.where(np.abs(lead) > _TIE, lead, 0)


def _largest_m_bl(candidates: Candidates) -> Array:
    """Compute the larger of the two jet–lepton masses."""
    return variables.m_bl(candidates).max(axis=1)


def _min_m_bl(candidates: Candidates, *_: object) -> Verdict:
    """Choose the smaller sum of m_bℓ."""

    def summed(pairing: Candidates) -> Array:
        return variables.m_bl(pairing).sum(axis=1)

    return Verdict.of_lead(_lead(summed, candidates))


def _hemisphere(candidates: Candidates, *_: object) -> Verdict:
    """Choose the smaller sum of m²_bℓ, which is also the recursive jigsaw's rule."""

    def summed_squares(pairing: Candidates) -> Array:
        return np.square(variables.m_bl(pairing)).sum(axis=1)

    return Verdict.of_lead(_lead(summed_squares, candidates))


def _endpoint_1(candidates: Candidates, *_: object) -> Verdict:
    """Let the larger m_bℓ and both M2CC vote, each for its smaller value. √ŝ_min ranks events."""
    voters = _largest_m_bl, variables.m2cc_bl, variables.m2cc_l
    votes = np.sum([np.sign(_lead(voter, candidates)) for voter in voters], axis=0)
    return Verdict.of_lead(votes, confidence=variables.sqrt_s_min(candidates))


def _endpoint_2(candidates: Candidates, assumptions: Assumptions, *_: object) -> Verdict:
    """Choose the pairing that breaks fewer of the endpoints of m_bℓ, M2CW and M2Ct."""
    masses = assumptions.masses
    endpoints = np.array([math.sqrt(masses.top**2 - masses.w**2), masses.top, masses.w])

    def broken_endpoints(pairing: Candidates) -> Array:
        values = [
            _largest_m_bl(pairing),
            variables.m2cw(pairing, masses),
            variables.m2ct(pairing, masses),
        ]
        return (np.array(values) > endpoints[:, None] + _TIE).sum(axis=0)

    return Verdict.of_lead(_lead(broken_endpoints, candidates))


def _topness(candidates: Candidates, assumptions: Assumptions, *_: object) -> Verdict:
    """Choose the smaller ln(1 + topness)."""

    def log_topness(pairing: Candidates) -> Array:
        return np.log1p(variables.topness(pairing, assumptions.masses))

    return Verdict.of_lead(_lead(log_topness, candidates))


def _likelihood(candidates: Candidates, assumptions: Assumptions, *_: object) -> Verdict:
    """Choose the larger maximum of a kinematic fit's likelihood, as KLFitter does."""
    fit = functools.partial(log_likelihood, masses=assumptions.masses, smeared=assumptions.smeared)
    return Verdict.of_lead(-_lead(fit, candidates))


def _analytic(candidates: Candidates, assumptions: Assumptions, *_: object) -> Verdict:
    """Choose the pairing that has neutrino solutions or, if both have, the smaller m(tt̄)."""

    def least_m_tt(pairing: Candidates) -> Array:
        _, neutrinos = neutrino_solutions(pairing, assumptions.masses)
        visible = (pairing.jets + pairing.leptons).sum(axis=1)
        m_tt = kin.masses(neutrinos.sum(axis=2) + visible[:, None])
        return np.nan_to_num(m_tt, nan=_UNSOLVED).min(axis=1)

    # Of events with one solved pairing, none is surer than another.
    return Verdict.of_lead(_lead(least_m_tt, candidates).clip(-_UNSOLVED / 2, _UNSOLVED / 2))


def _matrix_element(
    candidates: Candidates, assumptions: Assumptions, lepton_ids: Array | None
) -> Verdict:
    """Choose the larger leading-order cross section. Unknown flavours get the eμ cut on MET."""
    met_min: Array | float = assumptions.met_min_emu
    if lepton_ids is not None:
        same_flavour = lepton_ids.sum(axis=1) == 0
        met_min = np.where(same_flavour, assumptions.met_min_same_flavour, met_min)
    logit = log_weight_ratio(
        candidates,
        assumptions.masses,
        sqrt_s=assumptions.sqrt_s,
        smeared=assumptions.smeared,
        lepton_ids=lepton_ids,
        jet_pt_min=assumptions.jet_pt_min,
        met_min=met_min,
    )
    return Verdict.of_logit(logit)


def _m_bl_likelihood(candidates: Candidates, assumptions: Assumptions, *_: object) -> Verdict:
    """Choose the larger product of the true m_bℓ density at the two masses."""
    tables = assumptions.solver_tables

    def log_product(pairing: Candidates) -> Array:
        return np.log(tables.m_bl_density(variables.m_bl(pairing))).sum(axis=1)

    return Verdict.of_lead(-_lead(log_product, candidates))


# The methods that also find the top quarks.
SOLVERS: dict[str, Callable[[Candidates, SolverTables, sm.Masses], SolvedTops]] = {
    "smeared_solver": solve,
    "neutrino_weighting": weigh_neutrinos,
}


def _by_solver(name: str, candidates: Candidates, assumptions: Assumptions, *_: object) -> Verdict:
    """Choose as one of the SOLVERS does."""
    return Verdict.of_tops(SOLVERS[name](candidates, assumptions.solver_tables, assumptions.masses))


# Each takes finite candidates, and the leptons' PDG codes where they are known.
METHODS: dict[str, Callable[[Candidates, Assumptions, Array | None], Verdict]] = {
    "min_m_bl": _min_m_bl,
    "hemisphere": _hemisphere,
    "endpoint_1": _endpoint_1,
    "endpoint_2": _endpoint_2,
    "topness": _topness,
    "likelihood": _likelihood,
    "analytic": _analytic,
    "matrix_element": _matrix_element,
    "m_bl_likelihood": _m_bl_likelihood,
    **{name: functools.partial(_by_solver, name) for name in SOLVERS},
}
# The method that no other should beat on partons. Its confidence is a probability.
CEILING_METHOD = "matrix_element"
