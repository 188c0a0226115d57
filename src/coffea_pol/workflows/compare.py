"""`coffea-pol compare zz`: the study of the ZZ paper."""

from coffea_pol.studies.zz_paper.running import compare_zz

__all__ = ["compare_zz"]
