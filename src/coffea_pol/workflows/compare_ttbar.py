"""`coffea-pol compare ttbar`: the study of the tt̄ paper."""

from coffea_pol.studies.ttbar_paper.running import compare_ttbar

__all__ = ["compare_ttbar"]
