"""The variations of the shares of ZZ events, for each kind of label."""

from coffea_pol.diboson.scoring import Scored
from coffea_pol.diboson.settings import Labels
from coffea_pol.diboson.shares import WEIGHT_FACTOR, MethodVariations, Ratios
from coffea_pol.diboson.truth import has_one_loop
from coffea_pol.inference.model import Model
from coffea_pol.zz import gluon_recoil, higher_orders, uncertainties
from coffea_pol.zz.truth import uses_gluon_amplitudes

_GLUON_RECOIL = "gluon_recoil"
METHOD_VARIATIONS = (*uncertainties.METHOD_VARIATIONS, _GLUON_RECOIL)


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
    by_name = uncertainties.varied(
        nominal.states, scored.features, scored.rows, has_higher_orders=has_higher_orders
    )
    varied = {}
    for name, states in by_name.items():
        total = nominal.total
        if name in higher_orders.CORRECTIONS:
            total = total + higher_orders.weight_factor(nominal.states, states) - 1
        varied[name] = Ratios(states, total)
    return varied
