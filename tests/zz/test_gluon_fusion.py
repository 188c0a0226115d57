"""gg → ZZ against MadLoop, published cross sections, the Higgs diagram, and symmetries."""

import json

import awkward as ak
import numpy as np
import pytest
from helpers import M_Z, branches, four_leptons, vectors
from hypothesis import given
from hypothesis import strategies as st

from coffea_pol import zz
from coffea_pol.core.columns import Status
from coffea_pol.core.errors import ConfigError
from coffea_pol.diboson import spin_density
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.features import stack_features
from coffea_pol.diboson.ratios import ratio_columns
from coffea_pol.diboson.simulation.generator import Generator
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.moments import Measured, Moments
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.zz import gluon_fusion
from coffea_pol.zz.gluon_fusion import GluonFusion
from coffea_pol.zz.gluon_recoil import as_in_hard_process
from coffea_pol.zz.observables import ZZFeatures
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.simulation.initial_states import initial_state

PROCESSES = ("ggZZ", "ggZZ_continuum")
processes = st.sampled_from(PROCESSES)
seeds = st.integers(0, 2**31)
events = st.builds(
    four_leptons, seeds, st.just(8), st.floats(183, 1500), st.floats(0, 600), st.floats(-1, 1)
)


def label(p, process="ggZZ"):
    """The four ratios, as (events, 4)."""
    features = ZZFeatures(np.ascontiguousarray(p), 13e3)
    ratios = GluonFusion(process)(features, np.ones(len(p), bool))
    return np.column_stack([ratios[state] for state in STATES])


def unpolarised(grid, p):
    features = ZZFeatures(p, 13e3)
    decays = [
        stack_features(features, names, slice(None))
        for names in (ZZ.names.decay_1, ZZ.names.decay_2)
    ]
    coefficients = grid.at(features["m4l"], features["cos_theta"])
    return spin_density.squared_amplitudes(coefficients, *decays, ZZ.asymmetries())[1]


def test_single_events_agree_with_madloop_and_the_conjugate_does_not(data):
    rows = np.loadtxt(data / "reference/zz_gluon_fusion_points.csv", delimiter=",", skiprows=1)
    p = np.roll(rows[:, :16].reshape(-1, 4, 4), -1, axis=-1)
    table = gluon_fusion.read_table("ggZZ")

    def spread(table):
        ratio = unpolarised(gluon_fusion.refined(table), p) / rows[:, 16]
        return ratio.std() / ratio.mean()

    # It is 1e-4. Linear interpolation of the table gives 2e-3, and the conjugate 0.07.
    assert spread(table) < 1e-3
    assert spread(table._replace(amplitudes=table.amplitudes.conj())) > 0.05


def test_the_two_tables_differ_by_the_higgs_diagram():
    """The top quark's triangle is known in closed form, with its size and its imaginary part."""
    full, continuum = map(gluon_fusion.read_table, PROCESSES)
    s = full.m4l**2
    tau = s / (4 * 172.69**2)
    triangle = np.arcsin(np.sqrt(tau + 1e-30j)) ** 2  # s + iε
    form_factor = 1.5 * (tau + (tau - 1) * triangle) / tau**2
    vev_squared = 1 / (np.sqrt(2) * 1.16638e-5)
    # The tables hold twice the coefficient of δ_ab, since the colour factor is δ_ab / 2.
    higgs = 0.118 * form_factor * s * 2 * M_Z**2 / (3 * np.pi * vev_squared * (s - 125.25**2))
    # ε₁·ε₂, for equal helicities of the gluons alone.
    expected = np.zeros_like(full.amplitudes)
    expected[:, :, 0, 0, 0] = higgs[:, None]
    expected[:, :, 0, 1, 1] = -higgs[:, None]
    expected[:, :, 0, 2, 2] = (higgs * (1 - s / (2 * M_Z**2)))[:, None]
    # The tables have five digits.
    rounding = 2e-4 * np.abs(continuum.amplitudes).max(axis=(2, 3, 4), keepdims=True)
    residual = np.abs(full.amplitudes - continuum.amplitudes - expected)
    assert (residual < rounding + 1e-3 * np.abs(expected)).all()


@pytest.mark.parametrize("process", PROCESSES)
def test_half_of_the_table_predicts_the_other_half(process):
    table = gluon_fusion.read_table(process)
    coarse = gluon_fusion.AmplitudeTable(
        table.m4l[1::2], table.cos_theta[::2], table.amplitudes[1::2, ::2]
    )
    left_out = np.meshgrid(table.m4l[2::2], table.cos_theta[1::2], indexing="ij")
    m4l, cos_theta = (values.ravel() for values in left_out)
    exact = GluonFusion(process).coefficients(m4l, cos_theta)
    predicted = gluon_fusion.refined(coarse).at(m4l, cos_theta)
    error = np.abs(predicted - exact).max(axis=(1, 2)) / spin_density.trace(exact)
    # Within the 0.4% that is asked of single events, at twice the step.
    assert np.sqrt(np.mean(error**2)) < 0.004


@given(events, processes)
def test_exchanging_the_bosons_swaps_lt_and_tl(p, process):
    swapped = label(p[:, [2, 3, 0, 1]], process)[:, [0, 2, 1, 3]]
    np.testing.assert_allclose(swapped, label(p, process), atol=1e-6)


@given(events, processes)
def test_exchanging_the_beams(p, process):
    """The code makes no use of this symmetry, so it holds to the tables' five digits."""
    turned = p * [1, -1, -1, 1]
    np.testing.assert_allclose(label(turned, process), label(p, process), atol=5e-4)


@given(events, processes)
def test_the_mirror_image_with_exchanged_charges(p, process):
    """The decays break parity, but not CP."""
    conjugated = (p * [1, -1, 1, 1])[:, [1, 0, 3, 2]]
    np.testing.assert_allclose(label(conjugated, process), label(p, process), atol=1e-6)


def test_the_loop_has_a_phase_that_a_mirror_alone_shows():
    p = four_leptons(1, 200)
    assert np.abs(label(p * [1, -1, 1, 1]) - label(p)).max() > 0.01


@given(seeds, st.floats(0, 600), st.floats(-2, 2), st.floats(-np.pi, np.pi))
def test_recoil_rapidity_azimuth_and_pair_masses_play_no_part(seed, pt, rapidity, angle):
    moved = vectors(four_leptons(seed, pt=pt, rapidity=rapidity, masses=(70, 105))).rotateZ(angle)
    p = np.stack([getattr(moved, c).to_numpy() for c in ("px", "py", "pz", "E")], axis=-1)
    np.testing.assert_allclose(label(p), label(four_leptons(seed, pt=0, rapidity=0)), atol=1e-6)


def test_beyond_the_table_the_density_is_that_of_its_edge():
    source = GluonFusion("ggZZ")
    beyond = [[150, 2 * M_Z, 182.4, 300, 300, 9000], [0.3, 0.3, -0.3, 1, -1, 0.5]]
    edge = [[182.532, 182.532, 182.532, 300, 300, 5000], [0.3, 0.3, -0.3, 0.999329, -0.999329, 0.5]]
    np.testing.assert_allclose(
        source.coefficients(*np.array(beyond)), source.coefficients(*np.array(edge)), atol=1e-12
    )


def test_statuses():
    cases = [
        four_leptons(1, 1),
        four_leptons(1, 1, m4l=175, masses=(80, 85)),
        four_leptons(1, 1, masses=(91, 30)),
        four_leptons(1, 1, m4l=5100, rapidity=0),
        np.full((1, 4, 4), np.nan),
    ]
    features = ZZFeatures(np.concatenate(cases), 13e3)
    others = [Status.OUT_OF_RANGE, Status.OUT_OF_RANGE, Status.BAD_INPUT]
    for at_threshold, light in ((False, Status.BELOW_THRESHOLD), (True, Status.OK)):
        columns = ratio_columns(GluonFusion("ggZZ"), features, at_threshold=at_threshold)
        assert columns.status.tolist() == [Status.OK, light, *others]
    assert GluonFusion("ggZZ")(features, np.zeros(5, bool))["LL"].shape == (0,)
    with pytest.raises(ConfigError, match="ggZZ or ggZZ_continuum, not 'qqZZ'"):
        GluonFusion("qqZZ")


@pytest.fixture(scope="module")
def sample():
    """Unpolarised events: their leptons, and each one's weight in fb, for UU and each state."""
    generator = Generator(initial_state("ggZZ"), 13e3, np.random.default_rng(1))
    hard = generator.generate(400_000)
    weight = 1e3 * generator.cross_section * hard.weight / hard.weight.sum()
    weights = dict(zip(STATES, weight * label(hard.leptons).T, strict=True))
    return hard.leptons, {"UU": weight, **weights}


@pytest.mark.parametrize("state", ["LL", "TL"])
def test_polarised_simulation_agrees_with_the_weighted_one(sample, state):
    leptons, weights = sample
    generator = Generator(initial_state("ggZZ"), 13e3, np.random.default_rng(2), state)
    hard = generator.generate(20_000)
    weight = 1e3 * generator.cross_section * hard.weight / hard.weight.sum()
    angles = np.linspace(-1, 1, 6)
    binnings = {"m4l": [180, 200, 240, 350, 500, 5000], "cos_theta": angles}
    binnings |= {"cos_theta_star_1": angles, "decay_x_1": angles, "decay_y_2": angles}
    ours, direct = ZZFeatures(leptons, 13e3), ZZFeatures(hard.leptons, 13e3)
    for name, edges in binnings.items():
        weighted = Moments.of(weights, ours[name], edges)[state]
        ratio = weighted.divided_by(Moments.of({state: weight}, direct[name], edges)[state])
        # Four errors, since there are 50 bins in all.
        assert (np.abs(ratio.value - 1) < 4 * ratio.error).all(), name


def test_cross_sections_and_the_ll_share_are_the_published_ones(sample, data):
    """Against MoCaNLO in arXiv:2505.09686, inside the default cuts."""
    text = (data / "reference/zz_higher_orders.json").read_text()
    published = json.loads(text)["predictions"]["gg"]
    leptons, weights = sample
    records = vectors(leptons, pdgId=np.tile([-11, 11, -13, 13], (len(leptons), 1)))
    selected = zz.select(ak.zip(weights), electrons=records[:, :2], muons=records[:, 2:])
    passes = ~ak.to_numpy(ak.is_none(selected))
    weights = {state: weight[passes] for state, weight in weights.items()}
    for state, weight in weights.items():
        # The error is 0.35% for LL, and less for the others.
        assert weight.sum() == pytest.approx(published["sigma_fb"][state][0], rel=0.01)

    features = ZZFeatures(leptons[passes], 13e3)
    for ours, theirs, cuts in (
        ("m4l", "m4l", np.array([9, 10, 11, 12, 15, 20, 30, 100])),
        ("cos_theta_star_1", "cthep", np.arange(0, 41, 5)),
    ):
        histogram = published["histograms"][theirs]
        edges = np.array(histogram["edges"])
        longitudinal, total = (
            Measured(*np.array([histogram[state]["value"], histogram[state]["error"]])).merged(cuts)
            for state in ("LL", "UU")
        )
        share = Moments.of(weights, features[ours], edges[cuts]).ratio("LL", "UU")
        ratio = share.divided_by(longitudinal.divided_by(total))
        assert (np.abs(ratio.value - 1) < np.maximum(0.03, 3 * ratio.error)).all(), ours


def record(columns, name):
    """A generator record's momenta, as (events, 8, 4)."""
    pt, eta, phi, mass = (
        ak.to_numpy(columns[f"{name}_{field}"]).astype(float)
        for field in ("pt", "eta", "phi", "mass")
    )
    momenta = np.stack([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)], axis=-1)
    return kin.on_shell(momenta, mass)


@pytest.mark.parametrize(
    ("process", "state", "marks"),
    [
        ("ggZZ", [], ["CoffeaPol_ggZZ"]),
        ("ggZZ_continuum", [], ["CoffeaPol_ggZZ_continuum"]),
        ("ggZZ_continuum", ["--state", "LL"], []),
    ],
)
def test_the_command_writes_gluons_and_states_its_process(command, process, state, marks):
    options = ("--process", process, "--channel", "all", *state)
    assert not command("simulate", "zz", "-n", 300, "-o", "gg.root", *options)
    columns = branches("gg.root")
    assert [name for name in columns if name.startswith("CoffeaPol_") and "ZZ" in name] == marks
    for name in ("LHEPart", "GenPart"):
        assert ak.all(columns[f"{name}_pdgId"][:, :2] == 21)
    stored = np.column_stack([columns[f"BornPol_{name}"] for name in STATES])
    # The record has single precision.
    np.testing.assert_allclose(stored, label(record(columns, "LHEPart")[:, 4:], process), atol=2e-3)


def test_an_unknown_process_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="ggZZ_continuum"):
        simulate_zz(tmp_path / "gg.root", 10, process="gg")


def test_the_recoil_variation_leads_back_to_the_hard_process(tmp_path):
    """On other events than those from which its table comes."""
    pytest.importorskip("pythia8mc", reason="needs the sim extra")
    simulate_zz(tmp_path / "gg.root", 10_000, seed=50, process="ggZZ", shower=True)
    columns = branches(tmp_path / "gg.root")
    leptons = record(columns, "GenPart")[:, 4:]
    ratios = label(leptons).T
    varied = as_in_hard_process(ratios, kin.transverse_momenta(leptons.sum(axis=1)))
    for row, state in enumerate(STATES):
        hard = ak.to_numpy(columns[f"BornPol_{state}"])
        sums = Moments.total({"nominal": ratios[row], "varied": varied[row], "hard": hard})
        nominal, moved = sums.ratio("nominal", "hard"), sums.ratio("varied", "hard")
        assert abs(moved.value - 1) < 3 * moved.error < abs(nominal.value - 1), state


def test_gluons_shower_harder_than_quarks(tmp_path):
    pytest.importorskip("pythia8mc", reason="needs the sim extra")
    recoil = {}
    for process in ("qqZZ", "ggZZ"):
        simulate_zz(tmp_path / f"{process}.root", 400, process=process, shower=True)
        columns = branches(tmp_path / f"{process}.root")
        hard, showered = (record(columns, name)[:, 4:].sum(1) for name in ("LHEPart", "GenPart"))
        np.testing.assert_allclose(kin.masses(showered), kin.masses(hard), rtol=1e-4)
        recoil[process] = np.median(kin.transverse_momenta(showered))
    # A gluon's colour charge is 9/4 of a quark's.
    assert recoil["ggZZ"] > 1.5 * recoil["qqZZ"]
