"""The histograms of a tt̄ run."""

from coffea_pol.core.histograms import Binning

# A value of exactly 1 must fall inside the last bin.
_ABOVE_ONE = 1 + 1e-9


def _of_product(axis: str) -> Binning:
    """Bin the expected product of the two leptons' cosines to one helicity axis."""
    return Binning(20, -1, _ABOVE_ONE, rf"Expected $\cos\theta^+_{axis} \cos\theta^-_{axis}$")


BINNINGS = {
    "score": Binning(25, 0, _ABOVE_ONE, "TTPair score", log_scale=True),
    "order_score": Binning(25, 0.5, _ABOVE_ONE, "TTPair order score", log_scale=True),
    "m_bl_plus": Binning(30, 0, 300, r"$m(b\ell^+)$, chosen pairing [GeV]"),
    "m_bl_minus": Binning(30, 0, 300, r"$m(b\ell^-)$, chosen pairing [GeV]"),
    "met": Binning(30, 0, 300, r"$p_\mathrm{T}^\mathrm{miss}$ [GeV]"),
    "m_tt": Binning(36, 300, 1200, r"$m(t\bar{t})$ [GeV]"),
    "m_tt_error": Binning(30, 0, 150, r"Error of $m(t\bar{t})$ [GeV]"),
    "top_pt": Binning(25, 0, 500, r"$p_\mathrm{T}(t)$ [GeV]"),
    "antitop_pt": Binning(25, 0, 500, r"$p_\mathrm{T}(\bar{t})$ [GeV]"),
    "top_eta": Binning(25, -5, 5, r"$\eta(t)$"),
    "antitop_eta": Binning(25, -5, 5, r"$\eta(\bar{t})$"),
    "cos_phi": Binning(20, -1, _ABOVE_ONE, r"Expected $\cos\varphi$"),
    "cos_kk": _of_product("k"),
    "cos_rr": _of_product("r"),
    "cos_nn": _of_product("n"),
}
