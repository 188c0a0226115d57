"""CMS's outreach files of 2012: NanoAOD's names, but no weights, flags or identification."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.settings import BTag, Identification
from coffea_pol.inputs.branches import Branches
from coffea_pol.inputs.nanoaod import NanoAOD
from coffea_pol.inputs.record import Record

_SQRT_S = 8000.0
# Any one of these shows real NanoAOD, however much a skim has dropped.
_NEVER_THERE = (
    "genWeight",
    "Generator_x1",
    "LHEPart_pdgId",
    "GenPart_statusFlags",
    "GenPart_genPartIdxMother",
    "Electron_cutBased",
    "Muon_looseId",
    "Muon_mediumId",
    "Muon_isPFcand",
    "Jet_jetId",
    "PuppiMET_pt",
)
_TYPICAL = ("GenPart_status", "Muon_dxyErr", "Electron_dxyErr")
# The dimuon files hold these and nothing else.
_MUONS_ALONE = {f"Muon_{field}" for field in ("pt", "eta", "phi", "mass", "charge")}


def is_outreach(branches: Branches) -> bool:
    """Recognise the format by its branches."""
    if branches.first_of(_NEVER_THERE):
        return False
    if branches.first_of(_TYPICAL):
        return True
    if not all(name in branches for name in _MUONS_ALONE):
        return False
    return all(name.endswith((*_MUONS_ALONE, "nMuon", "_collection0")) for name in branches.names())


class Outreach(NanoAOD):
    # The medium working point of the combined secondary vertex tagger.
    default_btag = BTag(name="btag", threshold=0.679)
    weight_branch = None
    unskimmed = True

    def _own_weights(self) -> Array | None:
        if self.has_record("gen") or self.settings.is_data is False:
            self.choose("weight", 1, "CMS's outreach simulation is unweighted")
            return np.ones(self.count)
        return None

    def _own_sqrt_s(self) -> tuple[Array | float | None, str]:
        by_run, reason = super()._own_sqrt_s()
        if by_run is None or np.isnan(by_run).all():
            return _SQRT_S, "that of CMS's outreach files"
        return by_run, reason

    def _identification(self, setting: str) -> Identification:
        """Keep the default's requirements on the fields that the file has."""
        wanted = super()._identification(setting)
        if setting in self.settings.model_fields_set:
            return wanted
        # An isolation of −999 marks a lepton for which there is none.
        return {
            field: requirement.model_copy(update={"optional": True, "min": max(requirement.min, 0)})
            for field, requirement in wanted.items()
        }

    def has_partons(self, level: str) -> bool:
        return False

    def _read_record(self, level: str) -> Record:
        """Take every final particle as prompt, since nothing says where it came from."""
        if level != "gen":
            return super()._read_record(level)
        table = self._collection("GenPart")
        final = table["status"] == 1
        return Record(table.particles(table["pdgId"]), final, np.zeros_like(final), None)
