"""A hook that gives templates the cos φ and the m(tt̄) of CMS's solver, on our jets."""

import awkward as ak

from coffea_pol import ttbar
from coffea_pol.ttbar.solvers import solve_tops

# Events without a solution stay in the fit, in a bin of their own beyond cos φ = 1.
UNSOLVED = 2.0


def columns(events):
    events = ttbar.attach(events)
    chosen = ttbar.objects(events)
    jets = ak.concatenate([ak.singletons(chosen.jet_plus), ak.singletons(chosen.jet_minus)], axis=1)
    leptons = [ak.singletons(chosen.lepton_plus), ak.singletons(chosen.lepton_minus)]
    is_selected = events.TTPair.status == 0
    solved = solve_tops(
        ak.mask(jets, is_selected),
        ak.mask(ak.concatenate(leptons, axis=1), is_selected),
        events.MET,
        "smeared_solver",
        m_top=172.5,
    )
    m_tt = ak.where(ak.is_none(solved.m_tt), events.TTSystem.m_tt, solved.m_tt)
    return {
        "columns": {"solver_cos_phi": ak.fill_none(solved.cos_phi, UNSOLVED), "solver_m_tt": m_tt}
    }
