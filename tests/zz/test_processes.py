"""How a sample's process is stated, and which weights follow from it."""

import awkward as ak
import numpy as np
import pytest
from helpers import four_leptons, friend, nanoevents, table, vectors, write_events, write_slices

from coffea_pol import zz
from coffea_pol.core.errors import ConfigError
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.zz.gluon_fusion import GluonFusion
from coffea_pol.zz.observables import ZZFeatures
from coffea_pol.zz.training.labelled import read_labelled

GLUON_PROCESSES = ("ggZZ", "ggZZ_continuum")


@pytest.fixture(scope="module")
def quarks(zz_columns):
    """Events that do not state their process, as another program's do not."""
    return {k: v[:600] for k, v in zz_columns.items() if not k.startswith(("CoffeaPol", "Born"))}


@pytest.fixture(scope="module")
def gluons(quarks):
    """The same events, with gluons as their partons."""
    codes = {name: quarks[name] for name in ("LHEPart_pdgId", "GenPart_pdgId")}
    return quarks | {name: ak.where(abs(pdg) < 6, 21, pdg) for name, pdg in codes.items()}


@pytest.fixture(scope="module")
def gluon_file(gluons, tmp_path_factory):
    return write_events(tmp_path_factory.mktemp("gluons") / "gg.root", gluons)


def weights(path, metadata=None, **settings):
    events = zz.attach(nanoevents(path, metadata=metadata), **settings)
    return events.GenZZPol.LL.tolist() if "GenZZPol" in events.fields else None


@pytest.mark.parametrize("process", GLUON_PROCESSES)
def test_label_and_predict_give_the_loop_amplitudes(process):
    momenta = four_leptons(1)
    direct = GluonFusion(process)(ZZFeatures(momenta, 13000), np.ones(len(momenta), bool))
    leptons = vectors(momenta)
    for found in (zz.label(leptons, "lo", process=process), zz.predict(leptons, process=process)):
        np.testing.assert_allclose(table(found), table(direct), atol=1e-9)
    with pytest.raises(ConfigError, match="ggZZ_continuum; not 'gg'"):
        zz.label(leptons, process="gg")


@pytest.mark.parametrize("process", GLUON_PROCESSES)
def test_only_the_weights_follow_the_process(gluon_file, process):
    events = nanoevents(gluon_file)
    stated = zz.attach(events, process=process)
    assert stated.ZZPol.tolist() == zz.attach(events).ZZPol.tolist()
    exact = zz.label(zz.select(events, level="gen"), process=process)
    chosen = exact.status == 0
    assert ak.sum(chosen) > 200
    for labels in ("model", "nlo", "lo", "born", "truth"):
        found = zz.attach(events, process=process, labels=labels).GenZZPol
        np.testing.assert_allclose(table(found[chosen]), table(exact[chosen]), atol=1e-3)


def test_a_plain_name_gives_no_gluon_weights(gluon_file):
    with_higgs, continuum = (weights(gluon_file, process=process) for process in GLUON_PROCESSES)
    assert with_higgs != continuum
    for name in ("ggZZ", "GluGluToContinToZZTo4e", "ZZTo4L"):
        assert weights(gluon_file, {"process": name}) is None
        assert weights(gluon_file, {"process": name}, process="ggZZ_continuum") == continuum
    assert weights(gluon_file, {"process": "ggZZ_with_higgs"}) == with_higgs
    assert weights(gluon_file, {"process": "ggZZ_continuum"}) == continuum
    for name in ("GluGluToContinToZZTo4e", "ggZZ_continuum", "qqZZ", "GluGluHToZZTo4L"):
        with pytest.raises(ConfigError, match=f"its process is {name}.*ggZZ_with_higgs"):
            weights(gluon_file, {"process": name}, process="ggZZ")


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("for_all", [None, "qqZZ", "ggZZ"])
def test_the_datasets_of_a_fileset(gluons, tmp_path, for_all):
    names = "ggZZ", "ggZZ_with_higgs", "ggZZ_continuum", "GluGluToContinToZZ"
    files = dict(zip(names, write_slices(gluons, tmp_path, [0, 50, 100, 150, 200]), strict=True))
    fileset = {name: {"files": [path], "process": name} for name, path in files.items()}
    summary = run("zz", fileset, tmp_path / "out", process=for_all)
    expected = "ggZZ" if for_all == "ggZZ" else None, "ggZZ", "ggZZ_continuum", None
    for name, process in zip(names, expected, strict=True):
        columns = friend(tmp_path / "out", f"{name}/*")
        if process is None:
            assert "GenZZPol_LL" not in columns
            assert "ggZZ_with_higgs or ggZZ_continuum" in str(summary["datasets"][name]["notes"])
        else:
            ratios = [ratio or 0 for ratio in weights(files[name], process=process)]
            assert columns["GenZZPol_LL"].tolist() == ratios


def test_a_sample_that_contradicts_its_process_is_refused(quarks, gluon_file, zz_file, command):
    write_events("qq.root", quarks)
    outcome = command("zz", "qq.root", "--process", "ggZZ_continuum", "-o", "out")
    assert "come from two quarks. Set its process to qqZZ" in outcome
    with pytest.raises(ConfigError, match=r"two gluons.*ggZZ_continuum"):
        weights(gluon_file, process="qqZZ")
    with pytest.raises(ConfigError, match="simulated as q q̄ → ZZ"):
        weights(zz_file, process="ggZZ")


def test_our_simulation_states_its_process(tmp_path, zz_file):
    simulate_zz(path := tmp_path / "gg.root", 200, process="ggZZ_continuum")
    continuum = weights(path, process="ggZZ_continuum")
    assert weights(path) == weights(path, {"process": "ggZZ"}) == continuum
    with pytest.raises(ConfigError, match="Set its process to ggZZ_continuum"):
        weights(path, process="ggZZ")
    # The model `auto` follows the file, but never its process.
    models = [zz.Processor().evaluate(nanoevents(each)).models for each in (path, zz_file)]
    assert models[0] == models[1]
    simulate_zz(polarised := tmp_path / "ll.root", 50, process="ggZZ", state="LL")
    assert weights(polarised) is None
    with pytest.raises(ConfigError, match="already polarised"):
        weights(polarised, process="ggZZ")


def test_no_model_learns_the_ratios_of_gluons(gluon_file):
    with pytest.raises(ConfigError, match=r"gg\.root: is gg → ZZ"):
        read_labelled([gluon_file], {"process": "ggZZ"})
