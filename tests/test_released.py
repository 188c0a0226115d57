"""What users stored with an earlier release still gives the same results."""

from pathlib import Path

import numpy as np
from helpers import nanoevents, vectors

from coffea_pol import ttbar
from coffea_pol.core import kinematics as kin

MODEL = Path(__file__).parent / "released/ttbar_default_0.1.0.onnx"


def test_a_released_ttbar_model_gives_its_scores(ttbar_file):
    table = np.loadtxt(MODEL.with_suffix(".csv"), delimiter=",")
    p = kin.on_shell(table[:, :-1].reshape(-1, 5, 3), 0.0)
    found = ttbar.predict(vectors(p[:, :2]), vectors(p[:, 2:4]), vectors(p[:, 4]), MODEL)
    np.testing.assert_allclose(found.score, table[:, -1], atol=1e-4)
    pair = ttbar.attach(nanoevents(ttbar_file), model=MODEL).TTPair
    assert pair.score.tolist() == pair.order_score.tolist()
