"""The meanings of tt̄'s columns and features. A key lists the names that share a meaning."""

_SPIN = {
    "cos_phi": "The cosine of the angle between the two leptons, each in its top's rest frame.",
    "cos_kk cos_rr cos_nn": "cos θ⁺ cos θ⁻ on each helicity axis. Their sum is minus `cos_phi`.",
}
_TOPS = "top_pt top_eta top_phi antitop_pt antitop_eta antitop_phi"
_SCORES = {
    "score": "The probability that both jets are right, allowing for mistags and lost b jets.",
    "order_score": (
        "The probability that their order is right, given that they are the two b jets. It equals "
        "`score` where the model does not choose the jets."
    ),
    "m_bl_plus m_bl_minus": "The mass of each lepton with its chosen jet.",
}
COLUMNS = {
    "TTPair": {
        "jet_plus jet_minus": "The indices of the jets that were chosen for ℓ⁺ and for ℓ⁻.",
        **_SCORES,
        "delta_r_bl_plus delta_r_bl_minus": "The ΔR between each lepton and its jet.",
        "lepton_plus lepton_minus": "The leptons' indices, among the electrons or the muons.",
        "lepton_plus_pdgId lepton_minus_pdgId": "Their PDG codes, which say among which.",
        "status sqrt_s": "The status, and the collision energy in GeV. Every event has these.",
    },
    "TTSystem": {
        "m_tt": "The expected mass of the pair. It is better than the mass of the two momenta.",
        "m_tt_error": "Its error, which covers 68% of the events. The tails are not Gaussian.",
        _TOPS: (
            "The top, which goes with ℓ⁺, and the antitop. pT is the expected pT, φ is that of the "
            "expected momentum, and sinh η is the expected pz over the expected pT."
        ),
        **_SPIN,
        "status": "That of `TTPair`, unless another model gives the tops and has another range.",
    },
    "GenTTPair": {
        "jet_plus jet_minus": "The indices of the true jets.",
        "status": "It is `NO_CANDIDATE` where a lepton or a b quark has no match.",
    },
    "GenTTSystem": {
        "m_tt": "The true mass of the pair.",
        f"{_TOPS} top_mass antitop_mass": "The generator's tops, as they decay.",
        **_SPIN,
        "status": "It is `NO_CANDIDATE` unless just one top and one antitop decay to a lepton.",
    },
}
FEATURES = {
    f"m_tt {_TOPS}": "As in `TTSystem`, or at generator level as in `GenTTSystem`.",
    **_SPIN,
    **_SCORES,
    "m_tt_error": "The error of `m_tt`.",
    "met": "The missing transverse momentum.",
    "muons": "The number of muons among the two leptons, so 1 in eμ.",
    "top_mass antitop_mass": "The generator's top masses.",
    "cos_rk": "The products of the cosines that measure C_rk + C_kr.",
    "abs_cos_theta abs_y_tt": "The top's |cos θ| in the pair's frame, and the pair's |rapidity|.",
}
