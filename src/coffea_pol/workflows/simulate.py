"""`coffea-pol simulate`: our own leading-order events, as NanoAOD-like files."""

from coffea_pol.ttbar.simulation.sample import simulate_ttbar
from coffea_pol.wz.simulation.sample import simulate_wz
from coffea_pol.zz.simulation.sample import simulate_zz

__all__ = ["simulate_ttbar", "simulate_wz", "simulate_zz"]
