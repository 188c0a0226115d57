"""The worked measurement runs as it is written."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from coffea_pol.workflows.fit import load
from coffea_pol.workflows.templates import templates

EXAMPLE = Path(__file__).parents[2] / "processors/zz_measurement"


@pytest.mark.usefixtures("quick", "command")
def test_three_eras_with_gg_and_a_background_from_data():
    runpy.run_path(str(EXAMPLE / "samples.py"))["main"](size=3)
    configuration = EXAMPLE / "measurement.toml"
    assert len(configuration.read_text().splitlines()) < 80
    # These samples are smaller than the example's.
    observable = {"bins": [4, 2], "max_mc_error": 0.1}
    summary = templates(configuration, "out", observable=observable, unblind=True)
    assert len(summary["sources"]) == 31

    measurement, _ = load("out")
    likelihood = measurement.likelihood
    observed = json.loads(Path("out/observed.json").read_text())["regions"]
    counts = np.concatenate([observed[name] for name in likelihood.model.config.channels])
    result = measurement.result(likelihood.with_auxiliary(counts))
    # The pseudo-data are drawn independently from the same processes, so within three errors.
    for strength in result.strengths.values():
        assert abs(strength.value - 1) < 3 * strength.error
    assert result.goodness_of_fit.p_value > 0.003
    low, high = (each.fitted["total"].value for each in result.cross_sections)
    # Leading-order ZZ grows about as √s does, which is by 4.6%. The MC error is 2.5%.
    assert high / low == pytest.approx(1.046, abs=0.075)
