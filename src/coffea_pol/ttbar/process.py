"""The dilepton tt̄ process, as the registry lists it."""

from coffea_pol.core.process import Process, Simulator
from coffea_pol.ttbar.settings import TTbarSettings
from coffea_pol.ttbar.simulation.settings import TTbarSimulationSettings

PROCESS = Process(
    name="ttbar",
    description="b-lepton pairing in dilepton ttbar events. Models: default, parton, smeared.",
    settings_type=TTbarSettings,
    analysis="coffea_pol.ttbar.analysis:TTbarAnalysis",
    recipes=("coffea_pol.ttbar.training.recipes:ARCHITECTURES",),
    compiled_by=(
        {},
        {"cuts": False},
        {"level": "lhe"},
        {"level": "lhe", "smear": True},
        {"shifts": {"Up": {"jets": 1.01}}},
    ),
    simulator=Simulator(
        description="Dilepton ttbar, with anti-kT jets, resolutions, b tags and mistags.",
        settings_type=TTbarSimulationSettings,
        function="coffea_pol.ttbar.simulation.sample:simulate_ttbar",
    ),
)
