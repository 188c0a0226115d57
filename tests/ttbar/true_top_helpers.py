"""What the tests of the generator's tops share: opening events, and a second calculation."""

import numpy as np
import vector

from coffea_pol.inputs.reader import Reader
from coffea_pol.ttbar.generator_tops import true_tops
from coffea_pol.ttbar.settings import TTbarSettings


def source_of(events, **settings):
    return Reader(TTbarSettings.parse(settings)).open(events, {})


def tops_of(events, **settings):
    return true_tops(source_of(events, **settings))


def as_vectors(p):
    return vector.array(dict(zip(("px", "py", "pz", "E"), p.T, strict=True)))


def spin_by_the_book(top, antitop, plus, minus):
    """Follow arXiv:1508.05271 to the letter, with the boosts of the package `vector`."""
    pair = top + antitop
    top, antitop, plus, minus = (v.boostCM_of_p4(pair) for v in (top, antitop, plus, minus))
    plus, minus, k = (
        np.column_stack([v.px, v.py, v.pz]) / v.p[:, None]
        for v in (plus.boostCM_of_p4(top), minus.boostCM_of_p4(antitop), top)
    )
    beam = np.array([0.0, 0.0, 1.0])
    y = k[:, 2:]
    r = np.sign(y) * (beam - y * k) / np.sqrt(1 - y**2)
    n = np.sign(y) * np.cross(beam, k) / np.sqrt(1 - y**2)
    spin = {"cos_phi": np.sum(plus * minus, axis=1)}
    for name, axis in {"cos_kk": k, "cos_rr": r, "cos_nn": n}.items():
        spin[name] = np.sum(plus * axis, axis=1) * np.sum(minus * -axis, axis=1)
    return spin


def system_by_the_book(top, antitop, plus, minus):
    """Give every field of GenTTSystem."""
    values = {"m_tt": (top + antitop).mass}
    for name, quark in {"top": top, "antitop": antitop}.items():
        values |= {f"{name}_{f}": getattr(quark, f) for f in ("pt", "eta", "phi", "mass")}
    return values | spin_by_the_book(top, antitop, plus, minus)


def assert_same_values(found, expected, tolerance, rows=slice(None)):
    assert set(found) == set(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(
            found[name][rows], values, rtol=tolerance, atol=tolerance, err_msg=name
        )
