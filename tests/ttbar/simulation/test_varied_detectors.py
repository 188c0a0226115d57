"""The detectors that are drawn for each event, against closed forms and the LHC's figures."""

import awkward as ak
import numpy as np
import pytest
from helpers import nanoevents
from scipy.stats import norm

from coffea_pol.physics import kinematics as kin
from coffea_pol.simulation import varied_detectors as varied
from coffea_pol.simulation.detector_ranges import Activity, JetResponse, LeptonResponse, TagRates
from coffea_pol.simulation.particle_level import ParticleLevel, _jets
from coffea_pol.simulation.rows import Rows
from coffea_pol.simulation.underlying_event import UnderlyingEvents
from coffea_pol.ttbar.simulation.sample import simulate_ttbar

EVENTS = 100_000


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture(scope="module")
def pool():
    for package in ("pythia8mc", "fastjet"):
        pytest.importorskip(package, reason="needs the sim extra")
    return UnderlyingEvents.generate(13e3, np.random.default_rng(6))


def one_each(pt, eta, code, events=EVENTS, phi=0.0):
    """The same massless object in every event."""
    columns = (np.full(events, value) for value in (float(pt), float(eta), phi, 0.0, code))
    return Rows.of_coordinates(np.arange(events), *columns)


def fixed(kind, **values):
    """The same detector for every event. What is not named is 0."""
    return kind(*(np.full(EVENTS, values.get(name, 0.0)) for name in kind._fields))


def pt_of(objects):
    return kin.transverse_momenta(objects.momenta)


@pytest.mark.parametrize(
    ("pt", "eta", "flavour", "expected"),
    [
        (20, 0, 5, 0.8 * 0.75),
        (200, 1.25, 5, 0.8 * 0.95),
        (200, 0, 4, 0.2),
        (240, 0, 0, 0.02),
        (60, 1.25, 0, 0.0125),
        (200, 2.6, 5, 0),
    ],
)
def test_tags_pass_at_the_rates(rng, pt, eta, flavour, expected):
    rates = fixed(
        TagRates,
        bottom=0.8,
        soft_loss=0.25,
        forward_loss=0.2,
        charm=0.2,
        light=0.01,
        light_power=0.5,
        light_forward=1,
    )
    passed = varied.tag_scores(one_each(pt, eta, flavour), rates, rng) > 0.3
    # Four binomial errors.
    assert passed.mean() == pytest.approx(
        expected, abs=4 * np.sqrt(expected * (1 - expected) / EVENTS)
    )


def test_working_points_run_from_tight_to_loose(rng):
    rates = TagRates.draw(EVENTS, rng)
    # Working points are named for mistag rates of 0.1%, 1% and 10%.
    assert np.quantile(rates.light, 0.01) < 0.001
    assert np.quantile(rates.light, 0.99) > 0.1
    assert ((rates.light < rates.charm) & (rates.charm < rates.bottom) & (rates.bottom < 1)).all()


def test_jets_have_the_resolutions_and_the_scale(rng):
    response = fixed(
        JetResponse,
        noise=3,
        stochastic=0.8,
        constant=0.05,
        angular=0.04,
        scale=0.9,
        soft_shift=0.2,
        bottom_scale=1.1,
    )
    true = one_each(120, 1, 5)
    jets = varied.fluctuated_jets(true, response, rng)
    # A width has a relative error of 0.2%, and this mean one of 0.03%.
    assert np.std(pt_of(jets)) == pytest.approx(np.sqrt(9 + 0.64 * 120 + 36), rel=0.01)
    assert np.mean(pt_of(jets)) == pytest.approx(120, rel=0.0015)
    np.testing.assert_allclose(jets.directions().std(axis=0), 0.02, rtol=0.01)
    np.testing.assert_allclose(varied.jet_scales(true, response), 0.9 * 1.05 * 1.1)
    np.testing.assert_allclose(varied.jet_scales(one_each(120, 1, 0), response), 0.9 * 1.05)


def test_leptons_have_the_resolution_and_the_losses(rng):
    response = fixed(LeptonResponse, resolution=2, soft_loss=0.3)
    leptons, found = varied.measured_leptons(one_each(15, 0, 11), response, rng)
    standard = np.sqrt(0.3**2 + 0.1**2 * 15 + 0.15**2)
    # Four errors each.
    assert np.std(pt_of(leptons)) == pytest.approx(2 * standard, rel=0.01)
    assert found.mean() == pytest.approx(0.7, abs=0.006)


def test_pile_up_jets_come_at_their_rates_above_20_gev(rng):
    jets = varied.pile_up_jets(fixed(Activity, central_jets=0.1, forward_jets=0.5), rng)
    assert (np.diff(jets.event) >= 0).all()
    central = abs(jets.directions()[:, 0]) < 2.5
    hard = pt_of(jets) > 20
    # Four Poisson errors.
    assert np.sum(hard & central) == pytest.approx(0.1 * EVENTS, abs=400)
    assert np.sum(hard & ~central) == pytest.approx(0.5 * EVENTS, abs=900)


def two_objects(events):
    """Events with a b jet along x, a muon along y, and no neutrino."""
    leptons = one_each(20, 0, 13, events, phi=np.pi / 2)
    return ParticleLevel(
        leptons, np.zeros(events), one_each(200, 0, 5, events), np.zeros((events, 2))
    )


def test_cones_take_what_fastjet_would_of_the_underlying_event(pool, rng):
    # FastJet's distances are in rapidity and the cones' in η, which agree without masses.
    massless = kin.on_shell(pool.particles.momenta[:, :3], 0.0)
    pool = pool._replace(particles=pool.particles._replace(momenta=massless))
    events = pool.events
    true = two_objects(events)
    everything = pool.particles.joined(true.jets)
    clustered = _jets(everything, everything.where(slice(0)), events)
    gained = pt_of(clustered)[pt_of(clustered) >= 199.99] - 200
    assert len(gained) == events

    many = 20_000
    added = pool.added_to(two_objects(many), np.full(many, 2.0), rng)
    # Draws from the same cones, whose mean has an error near 1.5%.
    assert np.mean(pt_of(added.jets) - 200) == pytest.approx(2 * gained.mean(), rel=0.06)
    # The underlying event holds 1 to 3 GeV in a unit of η and φ, and a cone has half of one.
    assert 0.5 < np.mean(added.isolation) * 20 / 2 < 1.5


def test_met_follows_the_jets_in_most_events_and_has_tails(pool, rng):
    seen = varied.varied_response(pool, two_objects(EVENTS), rng)
    b_jets = seen.jets.where(seen.jets.pdg_id == 5)
    jet_error = b_jets.momenta[:, 0] - seen.true_jets.momenta[:, 0]
    slope = np.polyfit(jet_error, seen.met[:, 0], 1)[0]
    # MET follows the fluctuation in 80% of events, and the scale in 40%.
    assert -0.8 < slope < -0.4
    # Across the jet there is little but noise: 3–32 GeV wide, or three times that in 2.5%.
    widths = np.linspace(3, 32, 300)
    tail = 2 * np.mean(0.975 * norm.sf(75 / widths) + 0.025 * norm.sf(25 / widths))
    # The error is 4%. Pile-up jets and the jet's angle add a little.
    assert 0.9 * tail < np.mean(abs(seen.met[:, 1]) > 75) < 1.4 * tail


@pytest.mark.usefixtures("pool")
def test_a_varied_sample_has_pile_up_jets_and_is_reproducible(tmp_path):
    paths = tmp_path / "first.root", tmp_path / "second.root"
    for path in paths:
        simulate_ttbar(path, 600, varied_detectors=True)
    events, again = map(nanoevents, paths)
    assert ak.array_equal(events.Jet.pt, again.Jet.pt)
    jets = events.Jet[events.Jet.pt > 20]
    unmatched = ak.all(jets.metric_table(events.GenJet) > 0.4, axis=2)
    # The ranges' means are 0.2 and 0.5 an event, and the error is 0.04. A few fall on true jets.
    assert ak.sum(unmatched) / len(events) == pytest.approx(0.67, abs=0.15)


def test_varied_detectors_without_a_shower_are_refused(command):
    options = ("-o", "f.root", "--varied-detectors", "--no-shower")
    assert "needs the shower" in command("simulate", "ttbar", *options)
