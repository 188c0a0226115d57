"""A whole process that the package knows nothing of: the azimuth of MET in events with a jet."""

from typing import Annotated, ClassVar

import numpy as np

from coffea_pol.core.analysis import Analysis, Reconstruction, Truth
from coffea_pol.core.columns import Columns
from coffea_pol.core.components import Components, Templating
from coffea_pol.core.config import Config, Option, setting
from coffea_pol.core.histograms import Binning
from coffea_pol.core.process import Process
from coffea_pol.core.settings import JetSettings
from coffea_pol.core.sums import fraction


class ToySettings(JetSettings):
    met_min: Annotated[float, Option()] = setting(40.0, "The least MET, in GeV.")


class ToyFiducialCuts(Config):
    met_min: float = 0.0


class ToyAnalysis(Analysis):
    name = "toy"
    title = "The azimuth of MET"
    settings_type = ToySettings
    object_names = ("electrons", "muons", "jets", "met", "mask", "weights")
    observable_names = identifying = ("met", "phi")
    binnings: ClassVar = {"phi": Binning(8, -np.pi, np.pi, "φ")}
    table_titles: ClassVar = {"moments": "Moments of the true azimuth"}
    templating = Templating(
        # The cosine's integral vanishes, as that of a spin correlation does.
        components=Components(floating=("rest", "cosine"), signed=("cosine",)),
        axes=("phi",),
        fiducial_cuts=ToyFiducialCuts,
    )

    def reconstruct(self, source):
        jets = source.jets(self.settings)
        px, py = source.met(self.settings).T
        is_hard = jets.usable & (jets.pt > 60)
        has_jet = np.bincount(jets.event_of_rows(), is_hard, source.count) > 0
        met = np.hypot(px, py)
        cutflow = source.start_cutflow(~np.isfinite(met))
        cutflow.require("a jet", has_jet)
        cutflow.require("MET", met > self.settings.met_min)
        values = {"met": met[cutflow.alive], "phi": np.arctan2(py, px)[cutflow.alive]}
        return Reconstruction(
            cutflow=cutflow, columns={"Toy": Columns(cutflow.status, values)}, observable=values.get
        )

    def truth(self, source, reconstruction):
        if not source.simulated:
            return None
        cosine = 0.4 * np.cos(source.column("GenMET_phi"))
        return Truth(
            categories={"cosine": cosine[reconstruction.cutflow.alive]},
            shares=lambda: {"rest": 1 - cosine, "cosine": cosine},
        )

    def fiducial(self, source, cuts):
        return source.column("GenMET_pt") > cuts.met_min

    @classmethod
    def tables(cls, sums, normalisation):
        if "cosine" not in sums:
            return {}
        return {"moments": {"cosine": fraction(sums["cosine"], sums["all"])}}


PROCESS = Process(
    name="toy",
    description="The azimuth of MET.",
    settings_type=ToySettings,
    analysis="toy_process:ToyAnalysis",
)
