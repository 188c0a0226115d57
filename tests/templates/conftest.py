import json
from pathlib import Path

import numpy as np
import pytest


class Written:
    """What `templates` left in a folder."""

    def __init__(self, folder):
        self.summary = self._read(folder, "summary")
        self.raw = self._read(folder, "templates")["samples"]
        self.observed = self._read(folder, "observed")
        self.regions = self._samples(self._read(folder, "workspace"))
        self.drawn = self._samples(self._read(folder, "distributions")["workspace"])

    @staticmethod
    def _read(folder, name):
        return json.loads(Path(folder, f"{name}.json").read_text())

    @staticmethod
    def _samples(workspace):
        return {
            channel["name"]: {sample["name"]: sample for sample in channel["samples"]}
            for channel in workspace["channels"]
        }

    def events(self, region, template=None, nuisance=None, side="hi"):
        """Add up a region's templates, or give one, at the nominal or at ±1σ of a nuisance."""
        samples = self.regions[region] if region in self.regions else self.drawn[region]
        total = 0
        for name in [template] if template else samples:
            events = np.array(samples[name]["data"])
            own = {
                m["type"]: m["data"] for m in samples[name]["modifiers"] if m["name"] == nuisance
            }
            if "histosys" in own:
                events = np.array(own["histosys"][f"{side}_data"])
            total += events * own.get("normsys", {side: 1})[side]
        return total

    def parameters(self, region, template):
        return {modifier["name"] for modifier in self.regions[region][template]["modifiers"]}


@pytest.fixture
def made(command):
    """Builds templates in an empty folder, and gives what was written."""
    from coffea_pol.workflows.templates import templates

    def make(configuration, folder="out", **options):
        templates(configuration, folder, overwrite=True, **options)
        return Written(folder)

    return make
