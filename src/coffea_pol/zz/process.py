"""The ZZ process, as the registry lists it."""

from coffea_pol.core.process import Process, Simulator
from coffea_pol.zz.settings import ZZSettings
from coffea_pol.zz.simulation.settings import ZZSimulationSettings

PROCESS = Process(
    name="zz",
    description="Polarisation ratios of ZZ -> 4l events. Models: default, lo.",
    settings_type=ZZSettings,
    analysis="coffea_pol.zz.analysis:ZZAnalysis",
    recipes=("coffea_pol.zz.training.recipes:ARCHITECTURES",),
    compiled_by=({}, {"level": "lhe", "labels": "nlo"}, {"level": "gen", "labels": "born"}),
    simulator=Simulator(
        description="Leading-order q qbar or gg -> ZZ -> 4l, with pair masses in 60-120 GeV.",
        settings_type=ZZSimulationSettings,
        function="coffea_pol.zz.simulation.sample:simulate_zz",
    ),
)
