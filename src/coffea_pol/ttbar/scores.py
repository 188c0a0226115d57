"""The probability of a pairing, from a model, and how well such scores do."""

import math

import numpy as np

from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.core.kinematics import Array
from coffea_pol.inference.model import Model, Task
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.observables import FEATURE_NAMES, FRAME, features_of

TASK = Task("ttbar", FRAME, FEATURE_NAMES, ("logit",))


def score_columns(model: Model, candidates: Candidates) -> Columns:
    """`score` is the probability that the first jet goes with ℓ⁺."""
    features = features_of(candidates)
    with np.errstate(invalid="ignore"):
        total = (candidates.jets + candidates.leptons).sum(axis=(1, 2)) + candidates.met.sum(axis=1)
    status = statuses(
        len(total),
        (~np.isfinite(total), Status.BAD_INPUT),
        (~model.covers(features), Status.OUT_OF_RANGE),
    )
    logit = model(features, status == Status.OK.value)["logit"].astype(np.float64)
    return Columns(status, {"score": 0.5 + 0.5 * np.tanh(logit / 2)})


def performance(score_of_truth: Array) -> dict[str, float]:
    """From the probability given to each event's true pairing. Errors are binomial."""
    confidence, right = np.maximum(score_of_truth, 1 - score_of_truth), score_of_truth > 0.5
    count = len(right)
    running_purity = np.cumsum(right[np.argsort(-confidence)]) / np.arange(1, count + 1)
    purity = float(right.mean())
    figures = {
        "purity": purity,
        "purity_error": math.sqrt(purity * (1 - purity) / count),
        "mean_score": float(confidence.mean()),
    }
    for target in (99, 95):
        reached = np.flatnonzero(running_purity >= target / 100)
        figures[f"efficiency_at_{target}"] = float(reached.max(initial=-1) + 1) / count
    return figures
