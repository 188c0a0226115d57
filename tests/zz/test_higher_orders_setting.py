"""The setting `higher_orders`, and the variations that go with it."""

from pathlib import Path

import numpy as np
import pytest
from helpers import STATES, friend, nanoevents, table

from coffea_pol import zz
from coffea_pol.core.errors import ConfigError
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.zz.analysis import ZZAnalysis
from coffea_pol.zz.higher_orders import CORRECTIONS, corrected
from coffea_pol.zz.training.labelled import read_labelled


@pytest.mark.usefixtures("quick")
def test_only_the_weights_of_the_states_are_corrected(zz_file, command):
    plain = zz.attach(nanoevents(zz_file), model="default")
    events = zz.attach(plain, model="default", higher_orders=True, name="Best")
    assert events.ZZPol_Best.tolist() == events.ZZPol.tolist()
    labelled = events[events.GenZZPol.status == 0]
    before, after = labelled.GenZZPol, labelled.GenZZPol_Best
    scored = ZZAnalysis({}).evaluate(nanoevents(zz_file), {}).truth.scored
    expected = corrected(table(before).T, scored.features, scored.rows)
    np.testing.assert_allclose(table(after), expected.T, rtol=1e-5)
    assert after.interference.tolist() == before.interference.tolist()
    total = table(after).sum(axis=1) + after.interference
    np.testing.assert_allclose(total, after.weight_factor, atol=1e-5)

    assert command("zz", zz_file, "--model", "default", "--higher-orders", "-o", "out") == 0
    stored = friend(Path("out"))
    assert stored["GenZZPol_LL"][stored["GenZZPol_status"] == 0].tolist() == after.LL.tolist()


def parts(zz_file, **settings):
    """Each component's factor on the sample's weight, for the nominal and each variation."""
    truth = ZZAnalysis({"model": "default", **settings}).evaluate(nanoevents(zz_file), {}).truth
    factors = truth.weight_factors()
    found = {}
    for name, shares in {"nominal": truth.shares(), **truth.variations()}.items():
        np.testing.assert_allclose(sum(shares.values()), 1, atol=1e-9)
        found[name] = {part: share * factors[name] for part, share in shares.items()}
    return found


def test_a_variation_puts_a_correction_in_or_takes_it_out(zz_file):
    plain, best = parts(zz_file), parts(zz_file, higher_orders=True)
    assert set(plain) == set(best) == {"nominal", "one_loop", "nonclosure", *CORRECTIONS}
    for put_in, taken_out in (CORRECTIONS, CORRECTIONS[::-1]):
        for part in (*STATES, "interference", "other"):
            np.testing.assert_allclose(plain[put_in][part], best[taken_out][part], atol=1e-5)
        assert not np.allclose(plain[put_in]["LL"], plain["nominal"]["LL"], rtol=1e-3)
        interference = plain[put_in]["interference"]
        np.testing.assert_allclose(interference, plain["nominal"]["interference"], atol=1e-9)
    for name in ("one_loop", "nonclosure"):
        np.testing.assert_allclose(sum(best[name].values()), sum(best["nominal"].values()))


@pytest.mark.parametrize("settings", [{}, {"model": "lo"}, {"labels": "lo"}, {"labels": "born"}])
def test_leading_order_labels_are_refused(zz_file, settings):
    with pytest.raises(ConfigError, match=r"at leading order\. Use the labels nlo"):
        zz.attach(nanoevents(zz_file), higher_orders=True, **settings)


def test_no_model_learns_the_corrections(zz_file):
    with pytest.raises(ConfigError, match="higher_orders"):
        read_labelled([zz_file], {"labels": "nlo", "higher_orders": True})


def test_gluon_fusion_stays_as_it_is(tmp_path):
    simulate_zz(path := tmp_path / "gg.root", 200, process="ggZZ")
    events = nanoevents(path)
    plain = zz.attach(events).GenZZPol
    assert zz.attach(events, higher_orders=True).GenZZPol.tolist() == plain.tolist()
    found = parts(path, higher_orders=True)
    assert list(found) == ["nominal", "gluon_recoil"]
    assert found["gluon_recoil"]["LL"].sum() < found["nominal"]["LL"].sum()
