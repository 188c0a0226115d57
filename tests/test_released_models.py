"""The models that users fine-tuned with 0.3.0 give their old scores, and can be tuned further."""

import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from helpers import nanoevents, needs_torch

from coffea_pol import ttbar, zz
from coffea_pol.workflows.train import train

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(autouse=True)
def _stored(command):
    for name in ("outputs_0.3.0.zip", "models_0.3.0.zip"):
        shutil.unpack_archive(RELEASED / name)


def test_they_give_their_scores():
    scores = {
        "zz": zz.attach(nanoevents("zz1.root"), model="zz_tuned.onnx").ZZPol.LL,
        "ttbar": ttbar.attach(nanoevents("ttbar.root"), model="ttbar_tuned.onnx").TTPair.score,
    }
    for name, today in scores.items():
        stored = np.loadtxt(f"{name}_tuned.csv")
        assert np.isfinite(stored).sum() > 10
        # Single precision, in which another processor may round differently.
        np.testing.assert_allclose(ak.fill_none(today, np.nan), stored, atol=1e-4)


@needs_torch
def test_one_can_be_tuned_further(ttbar_file):
    changes = {"start": "ttbar_tuned.onnx", "training": {"epochs": 1}}
    _, card = train("ttbar_finetune", "again.onnx", data=ttbar_file, changes=changes)
    assert card.inputs == ttbar.card("ttbar_tuned.onnx").inputs
