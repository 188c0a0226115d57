"""From a WZ sample to its four fractions, and fine-tuning the discriminant."""

import json

import awkward as ak
import numpy as np
import pytest
import wz_fit
from helpers import STATES, as_data, branches, nanoevents, needs_torch, write_events

from coffea_pol import wz
from coffea_pol.workflows.fit import fit
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_wz
from coffea_pol.workflows.templates import templates
from coffea_pol.workflows.train import train

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture(scope="module")
def signal(tmp_path_factory):
    path = tmp_path_factory.mktemp("wz") / "signal.root"
    simulate_wz(path, 50_000, seed=21, recoil=True)
    return path


def fitted(folder, signal, **more):
    configuration = {"analysis": "wz", "luminosity": 139, "signal": {"files": signal}}
    templates(configuration | more, folder)
    return fit(folder)["expected"]


def test_polarised_pseudo_data_give_the_injected_fractions(tmp_path):
    for _, states in wz_fit.injected(tmp_path, 120_000, recoil=False):
        for truth, value, error in states.values():
            # Three errors leave 0.3% for each comparison. The last shows that they are small.
            assert value == pytest.approx(truth, abs=3 * error)
            assert error < 0.15 * truth


def test_four_states_float_and_the_method_has_its_nuisances(signal, tmp_path):
    expected = fitted(tmp_path / "templates", signal)
    truth = run("wz", signal, tmp_path / "gen", level="gen")["results"]["fractions"]
    assert list(expected["fractions"]) == list(STATES)
    for state, fraction in expected["fractions"].items():
        # The selection and the fiducial region differ in the W's lepton of some eee and μμμ.
        assert fraction["value"] == pytest.approx(truth[state]["value"], rel=0.01)
        assert 0 < fraction["error"] < 0.2 * fraction["value"]
    workspace = json.loads((tmp_path / "templates/workspace.json").read_text())
    modifiers = {each["name"] for each in workspace["channels"][0]["samples"][0]["modifiers"]}
    assert {"one_loop", "recoil"} <= modifiers


def test_leading_order_templates_are_said_not_to_describe_events_with_recoil(signal, tmp_path):
    simulate_wz(tmp_path / "born.root", 40_000)
    write_events(tmp_path / "data.root", as_data(branches(signal)))
    configuration = {
        "analysis": "wz",
        "luminosity": 120,
        "signal": {"files": tmp_path / "born.root"},
        "data": {"files": tmp_path / "data.root"},
    }
    summary = templates(configuration, tmp_path / "templates")
    assert any("have no recoil" in note for note in summary["notes"])
    notes = fit(tmp_path / "templates", unblind=True)["observed"]["notes"]
    assert any("does not describe the data" in note for note in notes)


def test_few_bins_an_empty_background_and_a_tight_constraint_get_notes(
    signal, ttbar_file, tmp_path
):
    configuration = {
        "analysis": "wz",
        "luminosity": 139,
        "signal": {"files": signal},
        "backgrounds": {"ttbar": {"files": ttbar_file, "cross_section": 88, "uncertainty": 0.1}},
    }
    notes = " ".join(templates(configuration, tmp_path / "usual")["notes"])
    assert "The background ttbar has no event" in notes
    assert "bins are left" not in notes
    assert "constrains recoil to 0." in " ".join(fit(tmp_path / "usual")["expected"]["notes"])
    few = templates(configuration | {"observable": {"max_mc_error": 0.025}}, tmp_path / "few")
    assert "Few of the 32 bins are left" in " ".join(few["notes"])


def test_each_charge_gets_its_own_fractions(signal, tmp_path):
    by_charge = {"feature": "charge", "boundaries": [0]}
    bins = fitted(tmp_path, signal, generator_bins=by_charge, observable={"bins": [4, 2]})["bins"]
    events = wz.attach(nanoevents(signal), level="gen")
    for name, charge in (("charge < 0", -1), ("charge >= 0", 1)):
        chosen = events[ak.fill_none(events.WZPol.charge == charge, False)]
        for state in STATES:
            share = ak.sum(chosen.genWeight * chosen.GenWZPol[state]) / ak.sum(chosen.genWeight)
            assert bins[name]["fractions"][state]["value"] == pytest.approx(share, rel=0.01)
    totals = [each["cross_sections"][0]["fitted"]["total"]["value"] for each in bins.values()]
    assert 1.3 < totals[1] / totals[0] < 1.6


@needs_torch
def test_fine_tuning_suits_the_discriminant_to_a_worse_detector(tmp_path):
    for seed in (1, 2):
        simulate_wz(tmp_path / f"{seed}.root", 40_000, seed=seed, met_resolution=45)
    path, card = train("wz_finetune", tmp_path / "tuned.onnx", data=tmp_path / "1.root")
    assert card.level == "reco"

    def errors(model):
        events = wz.attach(nanoevents(tmp_path / "2.root"), model=model)
        return [ak.mean((events.WZPol[n] - events.GenWZPol[n]) ** 2) for n in (*STATES, "nu_pz")]

    np.testing.assert_array_less(errors(path), errors("default"))


@needs_torch
@pytest.mark.parametrize(
    ("recipe", "changes"),
    [("wz_nlo", {"points": 2000}), ("wz_default", {"points": 1000, "decays": 3})],
)
def test_the_shipped_recipes_train_and_export(recipe, changes, tmp_path):
    steps = {"training": {"epochs": 4, "batch_size": 256, "learning_rate": 0.003}}
    _, card = train(recipe, tmp_path / "model.onnx", changes=changes | steps)
    assert card.history["validation"][-1] < card.history["validation"][0]
