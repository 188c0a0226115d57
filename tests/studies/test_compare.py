"""`coffea-pol compare zz`, its references and its errors."""

import json

import awkward as ak
import numpy as np
import pytest
from helpers import branches, nanoevents, needs_torch, write_events
from scipy.stats import mannwhitneyu

from coffea_pol import zz
from coffea_pol.core.errors import InputError, OutputError
from coffea_pol.physics.moments import Moments
from coffea_pol.studies.zz_paper import running as compare
from coffea_pol.studies.zz_paper.reference import read_reference
from coffea_pol.studies.zz_paper.results import roc
from coffea_pol.workflows.compare import compare_zz

EDGES = np.linspace(-1, 1, 21)
SHARES = {"UU": 1.0, "LL": 0.0585, "LT": 0.1186, "TL": 0.1189, "TT": 0.6927}


@pytest.fixture
def no_figures(monkeypatch):
    def page(samples, summary, folder):
        (folder / "figures").mkdir()
        return ""

    monkeypatch.setattr(compare, "render_study", page)


def top_text(picobarns):
    def row(*numbers):
        return " ".join(f"{x:.8E}".replace("E", "D") for x in numbers)

    rows = (row(low, low + 0.1, picobarns / 2, picobarns / 200) for low in EDGES[:-1])
    blocks = [
        f"# totxsec index   1\n{row(0, 1, picobarns, picobarns / 1000)}",
        f"# ptee index   2\n{row(0, 10, 1, 0)}",
        "# cthep index   4\n" + "\n".join(rows),
    ]
    return "\n\n\n".join(blocks) + "\n\n\n"


def dat_text(femtobarns):
    rows = (
        [number, low, low + 0.1, femtobarns / 2, femtobarns / 200, *[9.0] * 7]
        for number, low in enumerate(EDGES[:-1])
    )
    return "# cthep\n" + "".join("\t".join(map(str, row)) + "\n" for row in rows)


def reference_files(folder, suffix):
    for state, share in SHARES.items():
        text = top_text(0.0225 * share) if suffix == "top" else dat_text(22.5 * share)
        (folder / f"{state}.{suffix}").write_text(text)
    return {state: folder / f"{state}.{suffix}" for state in SHARES}


@pytest.mark.parametrize("suffix", ["top", "dat"])
def test_powheg_histograms_come_in_femtobarns_per_bin(tmp_path, suffix):
    reference = read_reference(reference_files(tmp_path, suffix), "")
    assert reference["LT+TL"].cross_section.value == pytest.approx(22.5 * 0.2375)
    np.testing.assert_allclose(reference["UU"].edges["cos_theta_star_1"], EDGES, atol=1e-9)
    found = reference["UU"].histograms["cos_theta_star_1"]
    np.testing.assert_allclose(found, [[22.5 / 20] * 20, [22.5 / 2000] * 20])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (top_text(1) * 2, "there twice"),
        (top_text(1)[:-25], "cut short"),
        (top_text(1)[:-25] + "\n", "every row needs"),
        (top_text(1).replace("5.00000000D-01 5", "NaN 5"), "finite|follow"),
        ("", "no cross section"),
        (top_text(1).rsplit("\n9.0", 1)[0], "not have the same bins"),
    ],
    ids=range(6),
)
def test_damaged_histograms_are_refused(tmp_path, text, message):
    files = reference_files(tmp_path, "top")
    files["LL"].write_text(text)
    with pytest.raises(InputError, match=f"LL.top.*({message})"):
        read_reference(files, "")


def test_the_published_reference_is_read_whole(data):
    reference = read_reference(data / "reference/zz_direct_simulation.json", "NLO+PS")
    assert reference["LT+TL"].cross_section.value == pytest.approx(3.8660, abs=5e-5)  # Table 1
    total = reference["LL"].histograms["cos_theta_star_1"].value.sum()
    assert total == pytest.approx(0.8918, abs=5e-5)


def test_errors_match_the_spread_of_repeated_experiments():
    rng, found = np.random.default_rng(0), []
    for _ in range(400):
        weight, true = rng.choice([1.0, -1.0, 3.0], 2000, p=[0.8, 0.1, 0.1]), rng.random(2000)
        fitted = true + rng.normal(0, 0.05, 2000)
        shared = Moments.of({"a": weight * fitted, "b": weight * true}, true, [0.3, 0.8])
        own = Moments.of({"a": weight, "b": weight}, np.column_stack([fitted, true]), [0.3, 0.8])
        tagged = {"signal": weight * true, "background": weight * (1 - true)}
        area = roc(Moments.of(tagged, fitted, np.linspace(-1, 2, 300)))[2]
        found.append([np.ravel(m) for m in (shared.ratio("a", "b"), own.ratio("a", "b"), area)])
    values, errors = np.array(found).T
    # The spread of 400 experiments is known to 3.5%, so this is three standard deviations.
    np.testing.assert_allclose(values.std(axis=1), errors.mean(axis=1), rtol=0.1)


def test_the_roc_area_is_the_mann_whitney_statistic():
    rng = np.random.default_rng(1)
    signal = rng.random(3000) < 0.3
    score = np.round(rng.normal(signal, 1), 1)
    edges = np.arange(-6.05, 7, 0.1)
    area = roc(Moments.of({"signal": signal, "background": ~signal}, score, edges))[2]
    pairs = signal.sum() * (~signal).sum()
    assert area.value == pytest.approx(mannwhitneyu(score[signal], score[~signal])[0] / pairs)


def one_sample(path, **more):
    return {"samples": {"LO": {"files": [path], "settings": {"level": "lhe"}, **more}}}


def numbers(tree):
    if isinstance(tree, dict | list):
        return [x for v in (tree.values() if isinstance(tree, dict) else tree) for x in numbers(v)]
    return [tree] if isinstance(tree, int | float) else []


@pytest.mark.usefixtures("no_figures")
def test_the_tables_are_plain_sums_however_the_work_is_shared(tmp_path, zz_file):
    events = branches(zz_file)
    rng = np.random.default_rng(0)
    signs, factor = rng.choice([1, -1], 4000, p=[0.9, 0.1]), rng.uniform(0.5, 2, 4000)
    path = write_events(tmp_path / "a.root", events | {"genWeight": signs * 1.0, "more": factor})
    study = one_sample(path, match="more", reference=reference_files(tmp_path, "top"))
    found = compare_zz(study, tmp_path / "serial")["samples"]["LO"]
    shared = compare_zz(study, tmp_path / "dask", executor="dask", workers=2, chunk_size=701)
    # An error that cancels to zero is the root of a variance's rounding, which is about 1e-16.
    np.testing.assert_allclose(numbers(shared["samples"]["LO"]), numbers(found), atol=1e-8)

    ours = zz.attach(nanoevents(path), level="lhe", model="lo", labels="born")
    good = ak.to_numpy((ours.ZZPol.status == 0) & (ours.GenZZPol.status == 0))
    true, fitted = (ak.to_numpy(ak.fill_none(c.LL, 0)) for c in (ours.GenZZPol, ours.ZZPol))
    rows = {(row["weighting"], row["ratios"]): row["states"]["LL"] for row in found["closure"]}
    for weighting, weight in (("plain", signs * good), ("matched", signs * good * factor)):
        expected = np.average(true, weights=weight) / SHARES["LL"] - 1
        assert rows[weighting, "labels"]["difference"]["value"] == pytest.approx(expected, abs=1e-6)
    test = good & (np.arange(4000) % 5 == 4)
    (model,) = (model for model in found["models"] if model["name"] == "lo")
    expected = (signs * test) @ fitted / ((signs * test) @ true) - 1
    assert model["difference"]["value"] == pytest.approx(expected, abs=1e-6)
    loss = np.mean((np.log1p(fitted) - np.log1p(true))[test] ** 2)
    assert model["loss"]["value"] == pytest.approx(loss, rel=1e-4)


@pytest.mark.usefixtures("no_figures")
def test_other_results_are_not_replaced_unasked(tmp_path, zz_file):
    compare_zz(one_sample(zz_file), tmp_path)
    compare_zz(one_sample(zz_file), tmp_path)
    with pytest.raises(OutputError, match="--overwrite"):
        compare_zz({**one_sample(zz_file), "models": ["lo"]}, tmp_path)


@needs_torch
def test_a_study_simulates_trains_and_draws_and_does_not_train_twice(
    command, tmp_path, monkeypatch
):
    reference_files(tmp_path, "dat")
    (tmp_path / "net.toml").write_text(
        'task = "zz"\nname = "net"\narchitecture = "spin_density"\nseed = 0\n'
        "network = { width = 8, depth = 1 }\n"
        "training = { epochs = 2, batch_size = 256, learning_rate = 0.01 }\n"
    )
    (tmp_path / "study.toml").write_text(
        "[samples.'../<b>$x^']\nsimulate = { events = 3000, seed = 1 }\n"
        'recipes = ["net.toml", "zz_rfr_ct", "zz_rfr_eq24"]\n'
        'reference = { UU = "UU.dat", LL = "LL.dat" }\n'
    )
    assert command("compare", "zz", "study.toml", "-o", "out") == 0
    page = (tmp_path / "out/report.html").read_text()
    assert "<b>$x" not in page
    assert "rfr_ct <small>(small)</small>" in page
    for suffix in ("png", "pdf"):
        names = {p.stem.split("-")[1] for p in (tmp_path / "out/figures").glob(f"*.{suffix}")}
        assert names == {
            "pt4l",
            "closure",
            "fractions",
            "models",
            "forests",
            "predicted",
            "roc",
            "loss",
        }
    first = json.loads((tmp_path / "out/summary.json").read_text())
    monkeypatch.setattr("coffea_pol.learning.model_files.write_model", None)
    monkeypatch.setattr(compare, "render_study", lambda *a: (a[2] / "figures").mkdir() or "")
    assert command("compare", "zz", "study.toml", "-o", "out") == 0
    assert json.loads((tmp_path / "out/summary.json").read_text())["samples"] == first["samples"]


def test_one_sample_needs_no_study_file(command, tmp_path, zz_file, no_figures, capsys):
    states = [f"--reference={k}={v}" for k, v in reference_files(tmp_path, "top").items()]
    assert command("compare", "zz", zz_file, "-o", "out", "--level", "lhe", *states) == 0
    assert "LT+TL" in capsys.readouterr().out
    assert "STATE=FILE" in command("compare", "zz", zz_file, "-o", "b", "--reference", "a.top")
    assert "no branch absent" in command("compare", "zz", zz_file, "-o", "b", "--match", "absent")
    assert "not a setting" in command("compare", "zz", zz_file, "-o", "b", "--set", "output=1")
    assert not (tmp_path / "b/summary.json").exists()
