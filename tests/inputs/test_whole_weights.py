"""A coffea `Weights` is the whole event weight, with nothing in it twice."""

from pathlib import Path

import numpy as np
import pytest
from helpers import summary_of, write_events

HOOK = """
import numpy as np
from coffea.analysis_tools import Weights

def objects(events):
    weights = Weights(len(events))
    for name, values in {parts}.items():
        weights.add(name, values * np.ones(len(events)))
    return {{"weights": weights}}
"""
pytestmark = pytest.mark.usefixtures("quick")


@pytest.mark.parametrize(
    ("parts", "setting", "refusal"),
    [
        ('{"g": events.genWeight, "k": 1.7}', "weight_branches=[]", None),
        ('{"g": events.genWeight, "pu": events.pu}', "weight_branches=['pu']", "could count twice"),
        ('{"g": events.genWeight, "n": 0.09}', "weight_branches=[]", "scaled twice"),
        ('{"g": 0.09 * events.genWeight}', "weight_branches=[]", "scaled twice"),
        ('{"g": np.sign(events.genWeight)}', "weight_branches=[]", "only the sign"),
        ('{"g": events.genWeight, "h": events.genWeight}', "weight_branches=[]", "more than once"),
    ],
)
def test_what_a_weights_object_holds(command, zz_columns, parts, setting, refusal):
    more = {"genWeight": np.full(4000, 2.5), "pu": np.full(4000, 0.9)}
    write_events("a.root", zz_columns | more)
    Path("own.py").write_text(HOOK.format(parts=parts))
    scaled = "--cross-section", 1, "--luminosity", 1, "--unskimmed"
    outcome = command(
        "zz", "a.root", *scaled, "--hook", "own.py:objects", "--set", setting, "-o", "o"
    )
    assert refusal in outcome if refusal else outcome == 0


@pytest.mark.parametrize("kind", ["table", "nanoaod"])
def test_what_is_stated_to_be_data_needs_no_weight(command, zz_columns, kind):
    """One column map serves data and simulation, and pseudo-data may keep their GenPart."""
    write_events("a.root", {k: v for k, v in zz_columns.items() if k != "genWeight"})
    options = []
    if kind == "table":
        fields = "".join(f"{name} = 'Muon_{name}'\n" for name in ("pt", "eta", "phi", "charge"))
        identity = "".join(f"{name} = '{name}'\n" for name in ("run", "luminosityBlock", "event"))
        Path("map.toml").write_text(f"weight = 'genWeight'\n{identity}[muons]\n{fields}")
        options = ["--column-map", "map.toml"]
    assert command("zz", "a.root", *options, "--set", "is_data=true", "-o", "out") == 0
    summary = summary_of(Path("out"))
    assert summary["sums_of_weights"]["selected"]["all"]["sumw"] == summary["events_selected"] > 0
