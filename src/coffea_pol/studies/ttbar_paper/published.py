"""The figures in Section III of the tt̄ paper (arXiv:2202.05849), on its own sample."""

_FIGURES = ("purity", "efficiency_at_99", "efficiency_at_95")
# Exact momenta, then smeared. For attention the paper prints 0.0705, which must be 0.705.
_PUBLISHED: dict[str, tuple[tuple[float | None, ...], ...]] = {
    "endpoint_1": ((None, 0.284, 0.560), (None, 0.173, 0.449)),
    "forest": ((0.834,), (0.812,)),
    "forest_variables": ((0.897,), (0.837,)),
    "forest_both": ((0.901,), (0.840,)),
    "xgboost": ((0.861, 0.599, 0.758), (0.824, 0.495, 0.645)),
    "xgboost_variables": ((0.895,), (0.834,)),
    "xgboost_both": ((0.904,), (0.841,)),
    "dnn": ((0.895, 0.721, 0.861), (0.845, 0.548, 0.707)),
    "dnn_one_score": ((0.88,), (0.84,)),
    "dnn_variables": ((0.8975,), (0.8398,)),
    "lstm": ((0.8927,), (0.8395,)),
    "attention": ((0.898, 0.732, 0.873), (0.844, 0.541, 0.705)),
    "lbn": ((0.898, 0.734, 0.867), (0.860, 0.634, 0.779)),
    "lbn_4": ((0.88,), (0.85,)),
}


def published(method: str, *, smeared: bool) -> dict[str, float]:
    """Return the figures that the paper gives for a method, if any."""
    of_exact, of_smeared = _PUBLISHED.get(method, ((), ()))
    values = of_smeared if smeared else of_exact
    return {name: value for name, value in zip(_FIGURES, values, strict=False) if value}
