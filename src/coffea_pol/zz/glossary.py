"""The meanings of ZZ's columns and features. A key lists the names that share a meaning."""

from coffea_pol.diboson import glossary
from coffea_pol.diboson.features import COMPONENTS
from coffea_pol.zz.observables import LEPTONS

_OF_BOTH = {
    **glossary.RATIOS,
    "m_z1 m_z2 m4l": (
        "The masses of the two pairs and of the four leptons. Boson 1 is e⁺e⁻ in 2e2μ, and "
        "otherwise the pair nearer M_Z; in your own `candidate` it is your first pair."
    ),
    "cos_theta_star_1 cos_theta_star_2": "The polar decay angle of each boson's ℓ⁺.",
    "channel": "0 for 2e2μ, 1 for 4e, and 2 for 4μ.",
    "l1plus l1minus l2plus l2minus": "The leptons' indices, among the electrons or the muons.",
}
COLUMNS = {
    "ZZPol": {
        **_OF_BOTH,
        "flavour_z1": "Only for your own `candidate`: 11 or 13, the flavour of boson 1.",
        "LL_error": "Only from a forest: the scatter of one event's label about `LL`.",
    },
    "GenZZPol": {
        **_OF_BOTH,
        "weight_factor": "Only with `higher_orders`: the ratios' sum, which is then not 1.",
        "LU UL LL_12 UU_12": (
            "Only from a file's own weights, as are other such names. `LL_12` is w(LL-12) / "
            "w(UU-12) and `UU_12` is w(UU-12) / w(UU), so the varied weight is their product."
        ),
    },
}
FEATURES = {
    **glossary.FEATURES,
    "m4l pt4l y4l": "The mass, pT and rapidity of the four leptons.",
    "m4l_on_shell": "That mass, raised to 2 M_Z if it is below.",
    "m_z1 pt_z1 y_z1 phi_z1 m_z2 pt_z2 y_z2 phi_z2": "The mass, pT, rapidity and φ of each boson.",
    "cos_theta_star_1 phi_star_1 cos_theta_star_2 phi_star_2": "The decay angles of each ℓ⁺.",
    "decay_x_1 decay_y_1 decay_x_2 decay_y_2": "sin θ* cos φ* and sin θ* sin φ* of each ℓ⁺.",
    "pt_l1plus y_l1plus": "The pT and rapidity of boson 1's ℓ⁺.",
    "dphi_pair_1": "The Δφ between boson 1's leptons, in degrees.",
    "min_pt_lepton max_pt_lepton max_abs_eta": "The extremes among the four leptons.",
    **{
        " ".join(f"{component}_{lepton}" for component in COMPONENTS): f"The momentum of {name}."
        for lepton, name in zip(LEPTONS, ("ℓ₁⁺", "ℓ₁⁻", "ℓ₂⁺", "ℓ₂⁻"), strict=True)
    },
}
