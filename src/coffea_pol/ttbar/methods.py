"""The classical pairing methods. `docs/ttbar_methods.md` defines them."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pydantic

from coffea_pol.core.arrays import Array
from coffea_pol.core.config import Config, NotNegative
from coffea_pol.core.settings import DEFAULT_SQRT_S, SqrtS
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar import constants as sm
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.kinematics import pairing_variables as variables
from coffea_pol.ttbar.kinematics.likelihood_fit import log_likelihood
from coffea_pol.ttbar.kinematics.matrix_element import log_weight_ratio
from coffea_pol.ttbar.kinematics.neutrinos import neutrino_solutions
from coffea_pol.ttbar.masses import checked_masses
from coffea_pol.ttbar.scores import probability

# Minima that differ by less are equal: the rest is the minimiser's rounding.
_TIE = 1e-3
# In GeV: the m(tt̄) of a pairing without solutions, above any real one.
_UNSOLVED = 1e6


class Assumptions(Config):
    """`smeared` says that momenta have the paper's resolutions; cuts are on the true ones."""

    m_top: float = sm.M_TOP
    m_w: float = sm.M_W
    top_width: float = sm.WIDTH_TOP
    w_width: float = sm.WIDTH_W
    sqrt_s: SqrtS = DEFAULT_SQRT_S
    smeared: bool = True
    jet_pt_min: NotNegative = 0.0
    met_min_emu: NotNegative = 0.0
    met_min_same_flavour: NotNegative = 0.0

    @property
    def masses(self) -> sm.Masses:
        return checked_masses(self.m_top, self.m_w, self.top_width, self.w_width)

    @pydantic.model_validator(mode="after")
    def _physical(self) -> Self:
        _ = self.masses
        return self


class Verdict(NamedTuple):
    """`choice` is 1 if the first jet goes with ℓ⁺, −1 if with ℓ⁻, and 0 if unresolved."""

    choice: Array
    confidence: Array

    @classmethod
    def of_lead(cls, lead: Array, confidence: Array | None = None) -> Self:
        confidence = np.abs(lead) if confidence is None else confidence
        return cls(np.sign(lead).astype(np.int8), np.where(lead == 0, 0.0, confidence))

    @classmethod
    def of_logit(cls, logit: Array) -> Self:
        return cls.of_lead(logit, probability(np.abs(logit)))


Variable = Callable[[Candidates], Array]


def _lead(variable: Variable, seen: Candidates) -> Array:
    """By how much the pairing as given has the smaller value. Two infinities are a tie."""
    given, other = variable(seen), variable(seen.swapped())
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(other - given) > _TIE, other - given, 0)


def _largest_m_bl(seen: Candidates) -> Array:
    return variables.m_bl(seen).max(axis=1)


def _min_m_bl(seen: Candidates, *_: object) -> Verdict:
    return Verdict.of_lead(_lead(lambda c: variables.m_bl(c).sum(axis=1), seen))


def _hemisphere(seen: Candidates, *_: object) -> Verdict:
    return Verdict.of_lead(_lead(lambda c: np.square(variables.m_bl(c)).sum(axis=1), seen))


def _endpoint_1(seen: Candidates, *_: object) -> Verdict:
    voters = _largest_m_bl, variables.m2cc_bl, variables.m2cc_l
    votes = np.sum([np.sign(_lead(voter, seen)) for voter in voters], axis=0)
    return Verdict.of_lead(votes, variables.sqrt_s_min(seen))


def _endpoint_2(seen: Candidates, assumed: Assumptions, *_: object) -> Verdict:
    masses = assumed.masses
    ends = np.array([[math.sqrt(masses.top**2 - masses.w**2)], [masses.top], [masses.w]])

    def broken(c: Candidates) -> Array:
        values = _largest_m_bl(c), variables.m2cw(c, masses), variables.m2ct(c, masses)
        return (np.array(values) > ends + _TIE).sum(axis=0)

    return Verdict.of_lead(_lead(broken, seen))


def _topness(seen: Candidates, assumed: Assumptions, *_: object) -> Verdict:
    return Verdict.of_lead(_lead(lambda c: np.log1p(variables.topness(c, assumed.masses)), seen))


def _likelihood(seen: Candidates, assumed: Assumptions, *_: object) -> Verdict:
    fit = functools.partial(log_likelihood, masses=assumed.masses, smeared=assumed.smeared)
    return Verdict.of_lead(-_lead(fit, seen))


def _analytic(seen: Candidates, assumed: Assumptions, *_: object) -> Verdict:
    def lightest(c: Candidates) -> Array:
        neutrinos = neutrino_solutions(c, assumed.masses)[1].sum(axis=2)
        m_tt = kin.masses(neutrinos + (c.jets + c.leptons).sum(axis=1)[:, None])
        return np.nan_to_num(m_tt, nan=_UNSOLVED).min(axis=1)

    # Of events with one solved pairing, none is surer than another.
    return Verdict.of_lead(_lead(lightest, seen).clip(-_UNSOLVED / 2, _UNSOLVED / 2))


def _matrix_element(seen: Candidates, assumed: Assumptions, lepton_ids: Array | None) -> Verdict:
    known = assumed.model_dump(include={"sqrt_s", "smeared", "jet_pt_min"})
    same_flavour = lepton_ids is not None and lepton_ids.sum(axis=1) == 0
    known["met_min"] = np.where(same_flavour, assumed.met_min_same_flavour, assumed.met_min_emu)
    return Verdict.of_logit(log_weight_ratio(seen, assumed.masses, lepton_ids=lepton_ids, **known))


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
}
# The confidence of this one is a probability.
CEILING = "matrix_element"
