"""CMS's outreach files of 2012: NanoAOD's names, but no weights, flags or identification."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.settings import BTag, Identification
from coffea_pol.inputs.branches import Branches
from coffea_pol.inputs.nanoaod import NanoAOD
from coffea_pol.inputs.record import GeneratorRecord

_SQRT_S = 8000.0
# Any one of these shows real NanoAOD, however much a skim has dropped.
_SIGNS_OF_NANOAOD = (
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
# Without any of those, one of these shows an outreach file.
_SIGNS_OF_OUTREACH = ("GenPart_status", "Muon_dxyErr", "Electron_dxyErr")
# The dimuon files hold these and nothing else.
_DIMUON_BRANCHES = ("Muon_pt", "Muon_eta", "Muon_phi", "Muon_mass", "Muon_charge")


def is_outreach(branches: Branches) -> bool:
    """Recognise the format by its branches."""
    if branches.first_of(_SIGNS_OF_NANOAOD):
        return False
    if branches.first_of(_SIGNS_OF_OUTREACH):
        return True
    if not all(name in branches for name in _DIMUON_BRANCHES):
        return False
    # A TTree also has the muons' counter, and an RNTuple has their collection.
    allowed_endings = (*_DIMUON_BRANCHES, "nMuon", "_collection0")
    return all(name.endswith(allowed_endings) for name in branches.names())


class Outreach(NanoAOD):
    """A chunk of one of CMS's outreach files."""

    # The medium working point of the combined secondary vertex tagger.
    default_btag = BTag(name="btag", threshold=0.679)
    weight_branch = None
    unskimmed = True

    def _read_weights(self) -> Array | None:
        if self.has_record("gen") or self.settings.is_data is False:
            self.choose("weight", 1, "CMS's outreach simulation is unweighted")
            return np.ones(self.count)
        return None

    def _read_sqrt_s(self) -> tuple[Array | float | None, str]:
        by_run, reason = super()._read_sqrt_s()
        if by_run is None or np.isnan(by_run).all():
            return _SQRT_S, "that of CMS's outreach files"
        return by_run, reason

    def _identification(self, setting: str) -> Identification:
        """Return the user's requirements, or else the default's on the fields that are there."""
        requirements = super()._identification(setting)
        if setting in self.settings.model_fields_set:
            return requirements
        # An isolation of −999 marks a lepton for which there is none.
        return {
            field: requirement.model_copy(update={"optional": True, "min": max(requirement.min, 0)})
            for field, requirement in requirements.items()
        }

    def has_partons(self, level: str) -> bool:
        return False

    def _read_record(self, level: str) -> GeneratorRecord:
        """Take every final particle as prompt, since nothing says where it came from."""
        if level != "gen":
            return super()._read_record(level)
        collection = self._collection("GenPart")
        is_final = collection["status"] == 1
        return GeneratorRecord(
            particles=collection.particles(collection["pdgId"]),
            prompt=is_final,
            from_tau=np.zeros_like(is_final),
            mothers=None,
        )
