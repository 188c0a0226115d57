"""The ratios of ZZ as they would be under the method's own uncertainties."""

from collections.abc import Mapping

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.one_loop import apply_factors
from coffea_pol.diboson.scoring import Scored
from coffea_pol.diboson.settings import Labels
from coffea_pol.diboson.shares import WEIGHT_FACTOR, MethodVariations, Ratios
from coffea_pol.diboson.truth import has_one_loop
from coffea_pol.inference.model import Model
from coffea_pol.zz import gluon_recoil
from coffea_pol.zz.higher_orders import CORRECTIONS, weight_factor
from coffea_pol.zz.one_loop import one_loop_factors
from coffea_pol.zz.share_factors import share_factors
from coffea_pol.zz.truth import uses_gluon_amplitudes

# The first two divide the sample's weight in another way. CORRECTIONS change the process itself,
# so they go with `higher_orders.weight_factor`.
OF_QUARKS = ("one_loop", "nonclosure", *CORRECTIONS)
_GLUON_RECOIL = "gluon_recoil"
METHOD_VARIATIONS = (*OF_QUARKS, _GLUON_RECOIL)


def varied(
    ratios: Array, features: Mapping[str, Array], rows: Array, *, has_higher_orders: bool
) -> dict[str, Array]:
    """Return (4, events) ratios at +1σ of each variation of q q̄ → ZZ.

    `ratios` have the one-loop factor, and `rows` picks their events from `features`.

    `one_loop` takes that factor out. `nonclosure` moves each share to that of fixed-order NLO at
    the event's pT(4ℓ). Each of CORRECTIONS is applied in full, or taken out again if the ratios
    have the higher orders.
    """
    one_loop = one_loop_factors(features["m4l"][rows], features["cos_theta"][rows])
    variations = {
        "one_loop": apply_factors(ratios, 1 / one_loop),
        "nonclosure": ratios * share_factors("nonclosure", features, rows),
    }
    for name in CORRECTIONS:
        factors = share_factors(name, features, rows)
        variations[name] = ratios / factors if has_higher_orders else ratios * factors
    return variations


def variations_of(process: str | None, origin: Labels, model: Model) -> MethodVariations | None:
    """Choose the variations of these labels. They are known for gg → ZZ, and with one loop."""
    if uses_gluon_amplitudes(process, origin):
        return _of_gluon_fusion
    return _of_quark_pairs if has_one_loop(origin, model) else None


def _of_gluon_fusion(scored: Scored, nominal: Ratios) -> dict[str, Ratios]:
    pt4l = scored.features["pt4l"][scored.rows]
    states = gluon_recoil.as_in_hard_process(nominal.states, pt4l)
    return {_GLUON_RECOIL: Ratios(states, nominal.total)}


def _of_quark_pairs(scored: Scored, nominal: Ratios) -> dict[str, Ratios]:
    """A higher order leaves the interference as it is, and any other variation the total."""
    has_higher_orders = WEIGHT_FACTOR in scored.columns.values
    by_name = varied(
        nominal.states, scored.features, scored.rows, has_higher_orders=has_higher_orders
    )
    variations = {}
    for name, states in by_name.items():
        total = nominal.total
        if name in CORRECTIONS:
            total = total + weight_factor(nominal.states, states) - 1
        variations[name] = Ratios(states, total)
    return variations
