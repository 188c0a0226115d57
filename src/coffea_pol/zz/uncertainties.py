"""The ratios of q q̄ → ZZ as they would be under the method's own uncertainties."""

from collections.abc import Mapping

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.one_loop import apply_factors
from coffea_pol.zz.higher_orders import CORRECTIONS
from coffea_pol.zz.one_loop import one_loop_factors
from coffea_pol.zz.share_factors import share_factors

# The first two divide the sample's weight in another way. CORRECTIONS change the process itself,
# so they go with `higher_orders.weight_factor`.
METHOD_VARIATIONS = ("one_loop", "nonclosure", *CORRECTIONS)


def varied(
    ratios: Array, features: Mapping[str, Array], rows: Array, *, has_higher_orders: bool
) -> dict[str, Array]:
    """Return (4, events) ratios at +1σ of each of METHOD_VARIATIONS.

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
