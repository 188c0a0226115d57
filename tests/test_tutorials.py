"""Each tutorial runs as written, prints what it shows, and finds the simulation's own value."""

import pytest
from helpers import summary_of
from manual import DOCS, run_page


def observed(name, command, capsys, folder):
    assert run_page(DOCS / f"tutorials/{name}.md", command, capsys) >= 4
    return summary_of(folder / "templates/fit")["observed"]


def assert_agrees(interval, expected, largest_error):
    """Three errors leave 0.3% for a draw. The largest error is about what the page says."""
    assert interval["value"] == pytest.approx(expected, abs=3 * interval["error"])
    assert interval["error"] < largest_error


def test_zz(command, capsys, tmp_path):
    fractions = observed("zz", command, capsys, tmp_path)["fractions"]
    # POWHEG's direct simulation, at leading order.
    assert_agrees(fractions["LL"], 0.65751 / 11.2442, 0.008)


def test_wz(command, capsys, tmp_path):
    fractions = observed("wz", command, capsys, tmp_path)["fractions"]
    # Fixed-order NLO, as arXiv:2211.09435 quotes it.
    for state, fraction in {"LL": 0.058, "LT": 0.159, "TL": 0.149, "TT": 0.628}.items():
        assert_agrees(fractions[state], fraction, 0.025)


def test_ttbar(command, capsys, tmp_path):
    threshold = observed("ttbar", command, capsys, tmp_path)["bins"]["m_tt < 400"]
    assert_agrees(threshold["coefficients"]["D"], threshold["predicted_coefficients"]["D"], 0.08)
    assert summary_of(tmp_path / "templates/fit")["bounds"] == {"D": pytest.approx(-1 / 3)}
