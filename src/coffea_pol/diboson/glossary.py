"""The meanings of the columns and the features that the processes of two bosons share."""

RATIOS = {
    "LL LT TL TT": (
        "The polarisation ratios. The first letter is boson 1. A source that lacks a state, as the "
        "ZZ paper's models do, has no column for it."
    ),
    "interference": "What the four ratios lack of 1, or of `weight_factor`. It is often negative.",
    "status sqrt_s": "The status, and the collision energy in GeV. Every event has these.",
}
FEATURES = {
    "r_LL r_LT r_TL r_TT r_interference": "The discriminant's ratios.",
    "r_mixed": "r_LT + r_TL.",
    "LL_share": "r_LL over the sum of the four ratios. It depends less on the interference.",
    "mixed_share": "(r_LT + r_TL) / (r_LT + r_TL + r_TT).",
    "LT_of_mixed": "r_LT / (r_LT + r_TL).",
    "channel": "The flavour channel, as in the column of that name.",
    "cos_theta sin_theta cos_phi sin_phi": "Boson 1's direction in the rest frame of both bosons.",
    "sqrt_s": "The collision energy.",
    "x_max": "The least momentum fraction that the harder parton needs to make this event.",
}
