"""`zz.predict`, `zz.label` and `zz.features` on arrays of leptons."""

import awkward as ak
import numpy as np
import pytest
import vector
from helpers import M_Z, four_leptons, table, vectors
from hypothesis import given
from hypothesis import strategies as st

from coffea_pol import zz
from coffea_pol.core.errors import ConfigError, InputError

both = pytest.mark.parametrize("ratios", [zz.predict, zz.label])


@pytest.mark.parametrize(("model", "order"), [("default", "nlo"), ("lo", "lo")])
@pytest.mark.parametrize(
    ("sqrt_s", "kinematics"),
    [
        (7000, {"m4l": 200, "pt": 15, "rapidity": -2.8}),
        (8000, {"m4l": 2 * M_Z + 0.01, "pt": 0, "masses": (61, 119)}),
        (13000, {"m4l": 260, "pt": 1200}),
        (13600, {"m4l": 450, "pt": 60, "rapidity": 3}),
        (14000, {"m4l": 1200, "pt": 100}),
    ],
)
def test_models_follow_the_amplitudes_across_their_range(model, order, sqrt_s, kinematics):
    leptons = vectors(four_leptons(1, 3000, **kinematics))
    fast, exact = table(zz.predict(leptons, model, sqrt_s)), table(zz.label(leptons, order, sqrt_s))
    np.testing.assert_allclose(fast.sum(axis=0), exact.sum(axis=0), rtol=0.03)
    assert np.median(np.abs(fast - exact).max(axis=1)) < 0.01


@given(st.integers(0, 2**31), st.floats(183, 1500), st.floats(0, 500), st.floats(0.01, 1))
def test_the_model_has_the_symmetries_built_in(seed, m4l, pt, rapidity):
    p = four_leptons(seed, 5, m4l, pt, rapidity)
    expected = table(zz.predict(vectors(p)))
    images = vectors(p).rotateZ(1.0), vectors(p * [1, -1, -1, 1]), vectors(p * [1, -1, 1, 1])
    for image in images:
        np.testing.assert_allclose(table(zz.predict(image)), expected, atol=1e-4)
    swapped = table(zz.predict(vectors(p[:, [2, 3, 0, 1]])))
    np.testing.assert_allclose(swapped[:, [0, 2, 1, 3]], expected, atol=1e-4)


@both
def test_ratios_are_not_probabilities(ratios):
    found = ratios(vectors(four_leptons(2, 2000, m4l=200, pt=1)))
    np.testing.assert_allclose(table(found).sum(axis=1) + found.interference, 1, atol=1e-5)
    assert ak.max(found.TT) > 1
    assert ak.min(found.interference) < 0


@pytest.mark.parametrize(
    ("kinematics", "sqrt_s", "status"),
    [
        ({"masses": (59, 91)}, 13000, zz.Status.OUT_OF_RANGE),
        ({"masses": (91, 121)}, 13000, zz.Status.OUT_OF_RANGE),
        ({}, 6900, zz.Status.OUT_OF_RANGE),
        ({}, 14100, zz.Status.OUT_OF_RANGE),
        ({"m4l": 5000}, 13000, zz.Status.OUT_OF_RANGE),
        ({"rapidity": 4.5}, 13000, zz.Status.OUT_OF_RANGE),
        ({"m4l": 181, "masses": (88, 88)}, 13000, zz.Status.BELOW_THRESHOLD),
    ],
)
def test_beyond_its_range_the_model_gives_a_status(kinematics, sqrt_s, status):
    found = zz.predict(vectors(four_leptons(3, 2, **kinematics)), sqrt_s=sqrt_s)
    assert found.status.tolist() == [status] * 2
    assert found.LL.tolist() == found.interference.tolist() == [None] * 2


@both
def test_the_threshold_value_serves_just_below_it(ratios):
    below, at = (four_leptons(4, m4l=m, masses=(88, 88)) for m in (181, 2 * M_Z + 1e-9))
    found = ratios(vectors(below), at_threshold=True)
    np.testing.assert_allclose(table(found), table(ratios(vectors(at))), atol=2e-3)


@both
def test_missing_and_bad_events_get_a_status_and_spare_the_rest(ratios):
    p = four_leptons(5, 4)
    expected = ratios(vectors(p)).LL[3]
    p[0, 2, 1], p[1, 0, 3] = np.nan, np.inf
    found = ratios(ak.mask(vectors(p), [True, True, False, True]))
    assert found.status.tolist() == [3, 3, 1, 0]
    assert found.LL.tolist() == [None, None, None, expected]
    assert len(ratios(vectors(p)[:0])) == 0


def test_bosons_at_rest_get_a_value():
    half = M_Z / 2 + 1e-3
    p = np.array([[[1, 0, 0, 1], [-1, 0, 0, 1], [0, 0.6, 0.8, 1], [0, -0.6, -0.8, 1]]]) * half
    # One event, on the edge of the range. The test of the whole range judges the accuracy.
    np.testing.assert_allclose(
        table(zz.predict(vectors(p))), table(zz.label(vectors(p))), atol=0.05
    )


def test_any_coordinates_give_the_same_ratios():
    cartesian = vectors(four_leptons(6))
    polar = {name: getattr(cartesian, name) for name in ("pt", "eta", "phi")}
    forms = [
        vector.zip({**polar, "mass": 0 * polar["pt"]}),
        vector.zip({**polar, "E": cartesian.E}),
        ak.from_regular(ak.values_astype(cartesian, np.float32)),
    ]
    for form in forms:
        np.testing.assert_allclose(table(zz.predict(form)), table(zz.predict(cartesian)), atol=1e-4)


def test_wrong_arguments_are_refused():
    p = four_leptons(7, 2)
    with pytest.raises(InputError, match="each event needs 4, but event 0 has 3"):
        zz.predict(vectors(p[:, :3]))
    with pytest.raises(InputError, match="charges must be in the order"):
        zz.predict(vectors(p, charge=np.tile([-1, 1, 1, -1], (2, 1))))
    with pytest.raises(ConfigError, match="sqrt_s"):
        zz.predict(vectors(p), sqrt_s=13)
    with pytest.raises(ConfigError, match="nnlo"):
        zz.label(vectors(p), order="nnlo")
    with pytest.raises(ConfigError, match="eq25"):
        zz.features(vectors(p), "eq25")


def test_features_agree_with_vectors_own_boosts():
    leptons = vectors(four_leptons(8, masses=(85, 97))).rotateZ(0.7)
    eq23, eq24, eq27 = (zz.features(leptons, name) for name in ("eq23", "eq24", "eq27"))
    assert [len(f.fields) for f in (eq23, eq24, eq27)] == [16, 12, 6]
    np.testing.assert_allclose(eq23.py_l2minus, leptons[:, 3].py)
    bosons = leptons[:, 0] + leptons[:, 1], leptons[:, 2] + leptons[:, 3]
    total = bosons[0] + bosons[1]
    beams = [vector.obj(px=0, py=0, pz=z, E=1) for z in (1, -1)]
    forward, backward = (
        ak.Array((total * 0 + beam).boostCM_of_p4(total)).to_Vector3D().unit() for beam in beams
    )
    for n, boson, plus in zip("12", bosons, (leptons[:, 0], leptons[:, 2]), strict=True):
        moving = boson.boostCM_of_p4(total)
        decay = plus.boostCM_of_p4(total).boostCM_of_p4(moving).to_Vector3D().unit()
        along = moving.to_Vector3D().unit()
        normal = (forward - backward).cross(along).unit()
        expected = {
            f"m_z{n}": boson.mass,
            f"pt_z{n}": boson.pt,
            f"y_z{n}": boson.rapidity,
            f"phi_z{n}": boson.phi,
            f"cos_theta_star_{n}": decay.dot(along),
            f"phi_star_{n}": np.arctan2(decay.dot(normal), decay.dot(normal.cross(along))),
        }
        for name, values in expected.items():
            np.testing.assert_allclose(eq24[name], values, atol=1e-7, err_msg=name)
    assert all(eq27[name].tolist() == eq24[name].tolist() for name in eq27.fields)
