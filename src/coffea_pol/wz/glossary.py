"""The meanings of WZ's columns and features. A key lists the names that share a meaning."""

from coffea_pol.diboson import glossary

_OF_BOTH = {
    **glossary.RATIOS,
    "m_z m_wz": "The masses of the Z and of both bosons. Boson 1 is the W.",
    "cos_theta_star_w cos_theta_star_z": "The polar decay angles of the W's lepton and the Z's ℓ⁺.",
    "charge": "The W's charge.",
    "channel": "The number of muons: 0 for eee, 1 for eeμ, 2 for eμμ, and 3 for μμμ.",
    "lw lplus lminus": "The indices of the W's lepton and the Z's, among the electrons or muons.",
}
COLUMNS = {
    "WZPol": {
        **_OF_BOTH,
        "nu_pz nu_pz_error": (
            "The neutrino's expected pz, and its RMS error. The other columns take a neutrino with "
            "this pz, and with MET as its pT."
        ),
        "mt_w": "The W's transverse mass.",
    },
    "GenWZPol": {**_OF_BOTH, "nu_pz m_w": "The true neutrino's pz, and the W's mass."},
}
FEATURES = {
    **glossary.FEATURES,
    "m_wz pt_wz y_wz": "The mass, pT and rapidity of both bosons together.",
    "m_wz_on_shell": "That mass, raised to M_W + M_Z if it is below.",
    "m_w pt_w y_w m_z pt_z y_z": "The mass, pT and rapidity of each boson.",
    "cos_theta_star_w phi_star_w": "The decay angles of the W's charged lepton.",
    "cos_theta_star_z phi_star_z": "The decay angles of the Z's ℓ⁺.",
    "decay_x_w decay_y_w decay_x_z decay_y_z": "sin θ* cos φ* and sin θ* sin φ* of those leptons.",
    "charge pt_lw y_lw": "The charge, pT and rapidity of the W's lepton.",
    "dy_lw_z": "That lepton's distance in rapidity from the Z.",
    "met nu_pz": "The neutrino's pT and pz: for a selected event, MET and the expected pz.",
    "mt_w mt_wz": "The transverse masses of the W and of both bosons.",
    "m3l": "The mass of the three charged leptons.",
}
