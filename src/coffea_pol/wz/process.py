"""The WZ process, as the registry lists it."""

from coffea_pol.core.process import Process, Simulator
from coffea_pol.wz.settings import WZSettings
from coffea_pol.wz.simulation.settings import WZSimulationSettings

PROCESS = Process(
    name="wz",
    description="Polarisation ratios of WZ -> 3l nu events. Model: default.",
    settings_type=WZSettings,
    analysis="coffea_pol.wz.analysis:WZAnalysis",
    recipes=("coffea_pol.wz.training.recipes:ARCHITECTURES",),
    compiled_by=({}, {"level": "lhe", "labels": "nlo"}, {"level": "gen", "labels": "born"}),
    simulator=Simulator(
        description="q qbar -> WZ -> 3l nu of both charges, at leading order or with a recoil.",
        settings_type=WZSimulationSettings,
        function="coffea_pol.wz.simulation.sample:simulate_wz",
    ),
)
