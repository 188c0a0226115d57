"""What the network of the tops sees of a hypothesis: two jets, in one order, as the b jets.

Side 1 holds the lepton with the larger pT, so no feature knows the charges. The event is turned
until that lepton lies along x, and mirrored until the other has py > 0 and the four objects move
along +z. So the tops follow each of these symmetries exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, as_vector, dot, mass_of, scale, subtract
from coffea_pol.ttbar.constants import M_BOTTOM, M_TOP
from coffea_pol.ttbar.jet_pairs import CONTEXT, JetPairs
from coffea_pol.ttbar.model_inputs.ellipse_means import ellipse_means
from coffea_pol.ttbar.model_inputs.mass_shell import neutrino_ellipse, point_on
from coffea_pol.ttbar.model_inputs.observables import padded_mass, with_mass

TOP_FRAME = "leading lepton"
# Transverse momenta are in units of the event's `scale`, and those along the beam in units of
# their side's `energy`. A `top` is the mean over the ellipses, and `next` is the first other jet.
_SIDE = (
    *("log_energy", "tagged", "m_bl", "nearness_of_next", "mean_cos", "mean_sin"),
    *("log_pt_jet", "jet_px", "jet_py", "jet_velocity"),
    *("log_pt_lepton", "lepton_px", "lepton_py", "lepton_velocity"),
    *("centre_px", "centre_py", "centre_pz"),
    *("first_axis_px", "first_axis_py", "first_axis_pz"),
    *("second_axis_px", "second_axis_py", "second_axis_pz"),
    *("top_px", "top_py", "top_pz", "top_pt"),
)
_SHARED = (
    *("log_scale", "met_px", "met_py", "miss_px", "miss_py", "imbalance_px", "imbalance_py"),
    *("others_px", "others_py", "next_px", "next_py", "next_velocity", "other_log_ht"),
    *("log_m_ll", "log_m_visible", "log_weight", "log_m_tt", "m_tt_spread"),
    *("cos_phi", "cos_kk", "cos_nn", "jet_pt_cut", "all_tagged", "lost"),
)
TOP_FEATURES = (*(f"{name}_{side}" for side in "12" for name in _SIDE), *_SHARED)
_WIDTH = len(TOP_FEATURES)
_SIDE_WIDTH = len(_SIDE)
_TAGGED = CONTEXT.index("tagged_jet_1"), CONTEXT.index("tagged_jet_2")
_LOG_HT = CONTEXT.index("other_log_ht")
_PT_CUT = CONTEXT.index("jet_pt_cut")
_ALL_TAGGED = CONTEXT.index("all_tagged")
# What the leptons and all jets leave unbalanced is partly an error of MET: this share of it, if it
# is small, and less beyond this size in GeV, where a jet outside the acceptance is likelier.
_MET_SHARE = 0.4
_IMBALANCE_SCALE = 80.0

# A map of momenta into a hypothesis's frame: the cosine and sine of the rotation, and the signs of
# py and pz after it.
Turn = tuple[float, float, float, float]


class Hypotheses(NamedTuple):
    """Guesses at which jets are the b jets.

    Attributes:
        row: The row of the `JetPairs`.
        reverse: Whether that row's first jet goes with ℓ⁻.
        lost: Whether the guess is that no pair is right. The row and its order are then the
            event's likeliest.
    """

    row: Array
    reverse: Array
    lost: Array


class Frames(NamedTuple):
    """Each hypothesis's `Turn`, as (rows, 4), and whether its side 1 is that of ℓ⁻."""

    turn: Array
    minus_leads: Array

    def _exchanged(self, tops: Array) -> Array:
        """Change the order (t, t̄) into (side 1, side 2), or back."""
        return np.where(self.minus_leads, tops[::-1], tops)

    def from_laboratory(self, tops: Array) -> Array:
        """Map px, py, pz and pT of t and t̄, as (2, 4, rows), to those of the two sides."""
        cos, sin, y_sign, z_sign = self.turn.T
        px, py, pz, pt = self._exchanged(tops).swapaxes(0, 1)
        return np.stack([cos * px + sin * py, y_sign * (cos * py - sin * px), z_sign * pz, pt], 1)

    def to_laboratory(self, sides: Array) -> Array:
        """Undo `from_laboratory`."""
        cos, sin, y_sign, z_sign = self.turn.T
        px, py, pz, pt = self._exchanged(sides).swapaxes(0, 1)
        py = y_sign * py
        return np.stack([cos * px - sin * py, cos * py + sin * px, z_sign * pz, pt], 1)


@inner_kernel
def _turned(p: Vector, turn: Turn) -> Vector:
    """Map a momentum from the laboratory into a hypothesis's frame."""
    cos, sin, y_sign, z_sign = turn
    return cos * p[0] + sin * p[1], y_sign * (cos * p[1] - sin * p[0]), z_sign * p[2], p[3]


@inner_kernel
def _pt2(p: Vector) -> float:
    """Compute the squared transverse momentum."""
    return p[0] * p[0] + p[1] * p[1]


@kernel
def _describe(
    jets: tuple[Vector, Vector],
    leptons: tuple[Vector, Vector],
    tags: tuple[float, float],
    met: Vector,
    others: Vector,
    next_jet: Vector,
    context: Array,
    lost: bool,
    out: Array,
) -> None:
    """Write TOP_FEATURES into `out`, from momenta that are already in the hypothesis's frame."""
    sides = add(jets[0], leptons[0]), add(jets[1], leptons[1])
    visible = add(sides[0], sides[1])
    imbalance = add(add(visible, met), others)
    share = _MET_SHARE / (1 + _pt2(imbalance) / _IMBALANCE_SCALE**2)
    better_met = subtract(met, scale(imbalance, share))
    ellipses = neutrino_ellipse(jets[0], leptons[0]), neutrino_ellipse(jets[1], leptons[1])
    means = ellipse_means(ellipses, sides, leptons, better_met)

    hardness2 = _pt2(jets[0]) + _pt2(jets[1]) + _pt2(leptons[0]) + _pt2(leptons[1]) + _pt2(met)
    event_scale = math.sqrt(hardness2 + M_TOP**2) / 2
    per_scale = 1 / event_scale
    miss = met
    for side in range(2):
        jet, lepton = jets[side], leptons[side]
        centre, first, second = ellipses[side]
        neutrino = point_on(ellipses[side], means.cos[side], means.sin[side])
        miss = subtract(miss, neutrino)
        top = add(sides[side], neutrino)
        per_energy = 1 / top[3]
        # About ΔR², and infinite if there is no other jet.
        distance2 = (2 * dot(jet, next_jet) + 1e-6) / math.sqrt(_pt2(jet) * _pt2(next_jet))
        values = (
            math.log(top[3]),
            tags[side],
            min(mass_of(sides[side]), 220.0),
            1 / (1 + distance2),
            means.cos[side],
            means.sin[side],
            0.5 * math.log(_pt2(jet)),
            jet[0] * per_scale,
            jet[1] * per_scale,
            jet[2] / jet[3],
            0.5 * math.log(_pt2(lepton)),
            lepton[0] * per_scale,
            lepton[1] * per_scale,
            lepton[2] / lepton[3],
            centre[0] * per_scale,
            centre[1] * per_scale,
            centre[2] * per_energy,
            first[0] * per_scale,
            first[1] * per_scale,
            first[2] * per_energy,
            second[0] * per_scale,
            second[1] * per_scale,
            second[2] * per_energy,
            top[0] * per_scale,
            top[1] * per_scale,
            top[2] * per_energy,
            means.pt[side] * per_scale,
        )
        for column in range(_SIDE_WIDTH):
            out[side * _SIDE_WIDTH + column] = values[column]
    # Other jets can be far harder than the tops' decays, so their own size enters their scale.
    per_others = 1 / math.sqrt(event_scale**2 + _pt2(imbalance) + _pt2(others) + _pt2(next_jet))
    shared = (
        math.log(event_scale),
        met[0] * per_scale,
        met[1] * per_scale,
        miss[0] * per_scale,
        miss[1] * per_scale,
        imbalance[0] * per_others,
        imbalance[1] * per_others,
        others[0] * per_others,
        others[1] * per_others,
        next_jet[0] * per_others,
        next_jet[1] * per_others,
        next_jet[2] / (next_jet[3] + 1),
        np.float64(context[_LOG_HT]),
        math.log(padded_mass(add(leptons[0], leptons[1]))),
        math.log(padded_mass(visible)),
        means.log_weight,
        math.log(means.m_tt),
        means.m_tt_spread,
        means.cos_phi,
        means.cos_kk,
        means.cos_nn,
        np.float64(context[_PT_CUT]),
        np.float64(context[_ALL_TAGGED]),
        np.float64(lost),
    )
    for column in range(len(shared)):
        out[2 * _SIDE_WIDTH + column] = shared[column]


@kernel
def _describe_all(
    jets: Array, leptons: Array, met: Array, context: Array, others: Array, guesses: Hypotheses
) -> tuple[Array, Frames]:
    """Find each hypothesis's frame, and compute its features there."""
    count = len(guesses.row)
    out = np.empty((count, _WIDTH), np.float32)
    frames = Frames(np.empty((count, 4), np.float32), np.empty(count, np.bool_))
    for i, row in enumerate(guesses.row):
        leading = int(_pt2(as_vector(leptons[row, 1])) > _pt2(as_vector(leptons[row, 0])))
        partner = 1 - leading if guesses.reverse[i] else leading
        lepton_1 = with_mass(leptons[row, leading], 0.0)
        lepton_2 = with_mass(leptons[row, 1 - leading], 0.0)
        jet_1 = with_mass(jets[row, partner], M_BOTTOM)
        jet_2 = with_mass(jets[row, 1 - partner], M_BOTTOM)
        pt = math.sqrt(_pt2(lepton_1))
        turn = (
            lepton_1[0] / pt,
            lepton_1[1] / pt,
            math.copysign(1.0, lepton_1[0] * lepton_2[1] - lepton_1[1] * lepton_2[0]),
            math.copysign(1.0, lepton_1[2] + lepton_2[2] + (jet_1[2] + jet_2[2])),
        )
        for column in range(4):
            frames.turn[i, column] = turn[column]
        frames.minus_leads[i] = leading == 1
        sum_px, sum_py = np.float64(others[row, 0]), np.float64(others[row, 1])
        x, y, z = np.float64(others[row, 2]), np.float64(others[row, 3]), np.float64(others[row, 4])
        _describe(
            (_turned(jet_1, turn), _turned(jet_2, turn)),
            (_turned(lepton_1, turn), _turned(lepton_2, turn)),
            (
                np.float64(context[row, _TAGGED[partner]]),
                np.float64(context[row, _TAGGED[1 - partner]]),
            ),
            _turned((met[row, 0], met[row, 1], 0.0, 0.0), turn),
            _turned((sum_px, sum_py, 0.0, 0.0), turn),
            _turned((x, y, z, math.sqrt(x * x + y * y + z * z)), turn),
            context[row],
            guesses.lost[i],
            out[i],
        )
    return out, frames


def top_features(pairs: JetPairs, hypotheses: Hypotheses) -> tuple[Array, Frames]:
    """Compute the hypotheses' features, as (hypotheses, TOP_FEATURES), and their frames."""
    candidates = pairs.candidates
    jets, leptons, met = (
        np.ascontiguousarray(column, np.float64)
        for column in (candidates.jets, candidates.leptons, candidates.met)
    )
    return _describe_all(jets, leptons, met, pairs.context, pairs.others, hypotheses)
