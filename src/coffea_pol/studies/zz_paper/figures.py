"""The figures of `coffea-pol compare zz`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from coffea_pol.core.arrays import Array
from coffea_pol.physics.moments import Measured, Moments, even_cuts
from coffea_pol.report.figures import LEGEND, Drawn, colour_numbers, grid, literal
from coffea_pol.studies.zz_paper.comparison import (
    GROUPS,
    LABELS,
    MODEL,
    OBSERVABLES,
    SCATTER_EDGES,
    UNPOLARISED,
    curve_name,
)
from coffea_pol.studies.zz_paper.results import (
    COARSE_OBSERVABLES,
    ComparedModel,
    ZZSampleResult,
    roc,
)
from coffea_pol.zz.analysis import ZZAnalysis

_FALLING = ("pt_l1plus", "pt4l", "m4l", "r_LL")
_MODEL_OBSERVABLES = ("cos_theta_star_1", "pt_l1plus", "y_l1plus", "dphi_pair_1", "pt4l", "r_LL")
_R_LL = r"$r_\mathrm{LL}$"


def _axis_label(observable: str) -> str:
    return _R_LL if observable == "r_LL" else ZZAnalysis.binnings[observable].label


def _density_label(sample: ZZSampleResult) -> str:
    return "(1/σ) dσ/dx" if sample.normalised_by == "unity" else "dσ/dx [fb per unit]"


def _draw_steps(
    axes: Axes, edges: Array, curve: Measured, colour: str, band: bool = True, **style: Any
) -> None:
    """Draw a histogram's outline, with its errors as a band."""
    value, error = (np.where(np.isfinite(column), column, np.nan) for column in curve)
    mplhep.histplot(value, edges, yerr=False, ax=axes, color=colour, edges=False, lw=1.2, **style)
    if band:
        axes.stairs(
            value + error, edges, baseline=value - error, fill=True, color=colour, alpha=0.2, lw=0
        )
    axes.set_xlim(edges[0], edges[-1])


def _scale_to_spectrum(axes: Axes, observable: str, values: Array) -> None:
    """Fit the vertical axis to the values. A falling spectrum gets a logarithmic one."""
    positive = values[values > 0]
    if observable in _FALLING and positive.size:
        axes.set_ylim(positive.min() / 3, positive.max() * 3)
        axes.set_yscale("log")
    elif values.max() > 0:
        axes.set_ylim(0, 1.25 * values.max())


def _scale_around_one(axes: Axes, ratios: Sequence[Measured], share: float = 0.9) -> None:
    """Fit a ratio's axis to a share of the bins, so that nearly empty ones do not flatten it."""
    distances = np.concatenate([np.abs(ratio.value - 1) + ratio.error for ratio in ratios])
    distances = distances[np.isfinite(distances)]
    reach = np.clip(1.4 * np.quantile(distances, share), 0.01, 0.6) if distances.size else 0.1
    axes.set_ylim(1 - reach, 1 + reach)
    axes.axhline(1, color="black", lw=0.7)


def _shared_legend(figure: Figure, axes: Axes) -> None:
    """Put one panel's legend above the whole figure."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, **LEGEND)


def _closure_label(sample: ZZSampleResult, weighting: str, source: str) -> str:
    """Name a closure curve for the legend."""
    name = "labels" if source == LABELS else f"model {sample.model}"
    if sample.match:
        name += f", {'with' if weighting == 'matched' else 'without'} {sample.match}"
    return literal(name)


def _closure_style(source: str) -> dict[str, Any]:
    """Draw the model without a band: its errors are nearly the labels', whose events it shares."""
    return {} if source == LABELS else {"ls": "dashed", "band": False}


def _has_recoil(sample: ZZSampleResult) -> bool:
    """Tell whether any event lies beyond the first bin of pT(4ℓ)."""
    return bool(sample.totals["closure"]["plain"]["pt4l"][UNPOLARISED].value[1:].any())


def _recoil_by_state(sample: ZZSampleResult) -> Figure:
    """Draw pT(4ℓ) for each state of the labels, and under it their fractions."""
    figure, ((top,), (bottom,)) = grid(2, 1, 5.5, sharex=True, height_ratios=[2, 1])
    binned = sample.totals["closure"]["plain"]
    moments = binned["pt4l"]
    unpolarised = sample.density(moments, UNPOLARISED, binned["total"])
    _draw_steps(top, moments.edges, unpolarised, "black", label=UNPOLARISED)
    drawn_values = [unpolarised.value]
    groups = [group for group in GROUPS if curve_name(LABELS, group) in moments.names]
    for group in groups:
        number = colour_numbers(GROUPS)[group]
        curve = curve_name(LABELS, group)
        density = sample.density(moments, curve, binned["total"])
        _draw_steps(top, moments.edges, density, f"C{number}", label=group)
        _draw_steps(bottom, moments.edges, moments.ratio(curve, UNPOLARISED), f"C{number}")
        drawn_values.append(density.value)
    _scale_to_spectrum(top, "pt4l", np.concatenate(drawn_values))
    top.set_ylabel(_density_label(sample))
    top.legend(ncols=2, **LEGEND)
    bottom.set(xlabel=_axis_label("pt4l"), ylabel="Fraction of UU", ylim=(0, 1))
    return figure


def _pull(ours: Measured, direct: Measured) -> Measured:
    """Compute the pull in each bin in which we have events."""
    with np.errstate(all="ignore"):
        pull = (ours.value - direct.value) / np.hypot(ours.error, direct.error)
    pull[ours.error == 0] = np.nan
    return Measured(pull, 0 * pull)


def _draw_closure_column(
    panels: Sequence[Axes], sample: ZZSampleResult, observable: str, group: str
) -> None:
    """Draw one group's spectrum, pull and ratio against the direct simulation."""
    assert sample.reference
    top, middle, bottom = panels
    edges = sample.reference[group].edges[observable]
    direct = sample.reference[group].histograms[observable].scaled(1 / np.diff(edges))
    _draw_steps(top, edges, direct, "black", label="direct simulation")
    ratios = []
    for number, (weighting, source) in enumerate(sample.closure_curves()):
        binned = sample.totals["closure"][weighting]
        curve = curve_name(source, group)
        if curve not in binned["total"].names:
            continue
        ours = sample.density(binned[observable], curve, binned["total"])
        ratio = ours.divided_by(direct)
        ratios.append(ratio)
        style = {"colour": f"C{number}", **_closure_style(source)}
        _draw_steps(top, edges, ours, **style, label=_closure_label(sample, weighting, source))
        _draw_steps(middle, edges, _pull(ours, direct), **style)
        _draw_steps(bottom, edges, ratio, **style)
    _scale_to_spectrum(top, observable, direct.value)
    middle.axhspan(-3, 3, color="0.92", zorder=0)
    reach = max(4, *np.abs(middle.get_ylim()))
    middle.set_ylim(-reach, reach)
    _scale_around_one(bottom, ratios)
    top.set_title(group)
    bottom.set_xlabel(_axis_label(observable))


def _closure(sample: ZZSampleResult, observable: str, groups: Sequence[str]) -> Figure:
    """Draw reweighted events against the direct simulation, with a column for each group."""
    figure, axes = grid(3, len(groups), 6.5, sharex=True, height_ratios=[3, 1, 1.3])
    for group, panels in zip(groups, axes.T, strict=True):
        _draw_closure_column(panels, sample, observable, group)
    axes[0, 0].set_ylabel(_density_label(sample))
    axes[1, 0].set_ylabel("Pull")
    axes[2, 0].set_ylabel("Ours / direct")
    _shared_legend(figure, axes[0, 0])
    return figure


def _binned_fractions(
    sample: ZZSampleResult, observables: Sequence[str], groups: Sequence[str]
) -> Figure:
    """Draw each group's fraction over the direct simulation's, in bins of each observable."""
    figure, axes = grid(len(groups), len(observables), 0.7 + 2 * len(groups), sharex="col")
    for (row, column), panel in np.ndenumerate(axes):
        ratios = []
        for number, (weighting, source) in enumerate(sample.closure_curves()):
            fraction = sample.binned_fraction(weighting, source, groups[row], observables[column])
            if fraction is None:
                continue
            edges, ratio = fraction
            label = _closure_label(sample, weighting, source)
            _draw_steps(panel, edges, ratio, f"C{number}", label=label, **_closure_style(source))
            ratios.append(ratio)
        if ratios:
            _scale_around_one(panel, ratios)
        axes[row, 0].set_ylabel(f"{groups[row]} fraction / direct")
        axes[-1, column].set_xlabel(_axis_label(observables[column]))
    _shared_legend(figure, axes[0, 0])
    return figure


def _models_against_labels(
    sample: ZZSampleResult, models: Mapping[str, ComparedModel], observables: Sequence[str]
) -> Figure:
    """Draw the LL spectra that the models and the labels give, and their ratios."""
    test = sample.totals["test"]
    total = test["binned"]["total"]
    figure, axes = grid(2, len(observables), 5.5, sharex="col", height_ratios=[3, 2])
    for observable, (top, bottom) in zip(observables, axes.T, strict=True):
        moments: Moments = test[observable] if observable == "r_LL" else test["binned"][observable]
        # The test split is a fifth of the events, so it gets wider bins.
        moments = moments.merged(even_cuts(len(moments.edges) - 1, 20))
        true = sample.density(moments, LABELS, total)
        _draw_steps(top, moments.edges, true, "black", label="labels", ls="dashed", zorder=5)
        ratios = {key: moments.ratio(key, LABELS) for key in models}
        for key, model in models.items():
            colour = _colour(sample, key)
            density = sample.density(moments, key, total)
            _draw_steps(top, moments.edges, density, colour, band=False, label=literal(model.title))
            _draw_steps(bottom, moments.edges, ratios[key], colour)
        _scale_to_spectrum(top, observable, true.value)
        _scale_around_one(bottom, list(ratios.values()), 0.9 if observable in _FALLING else 1)
        top.set_title("UU" if observable == "r_LL" else "LL")
        bottom.set_xlabel(_axis_label(observable))
    axes[0, 0].set_ylabel(_density_label(sample))
    axes[1, 0].set_ylabel("Model / labels")
    _shared_legend(figure, axes[0, 0])
    return figure


def _colour(sample: ZZSampleResult, key: str) -> str:
    """Return a model's colour in every figure. Ready models get the first and strongest."""
    models = sorted(sample.models.values(), key=lambda model: model.trained_on is not None)
    names = list(dict.fromkeys(model.name for model in models))
    return f"C{names.index(sample.models[key].name)}"


def _scatter(sample: ZZSampleResult, models: Mapping[str, ComparedModel]) -> Figure:
    """Draw each model's r_LL against the label."""
    columns = min(len(models), 3)
    rows = math.ceil(len(models) / columns)
    figure, axes = grid(rows, columns, 3.5 * rows)
    test = sample.totals["test"]
    total = test["binned"]["total"][UNPOLARISED].value
    norm = LogNorm(1e-6, 1e-1, clip=True)
    for panel, (key, model) in zip(axes.flat, models.items(), strict=False):
        share = np.ma.masked_less_equal(test["scatter"][key] / total, 0)
        mesh = panel.pcolormesh(SCATTER_EDGES, SCATTER_EDGES, share.T, norm=norm, rasterized=True)
        panel.axline((0, 0), slope=1, color="black", lw=0.5)
        panel.set(title=literal(model.title), xlabel=f"Label {_R_LL}", ylabel=f"Predicted {_R_LL}")
    for unused in axes.flat[len(models) :]:
        unused.remove()
    figure.colorbar(mesh, ax=figure.axes, label="Share of the cross section", aspect=15 * rows)
    return figure


def _roc_curves(sample: ZZSampleResult, models: Mapping[str, ComparedModel]) -> Figure:
    """Draw the ROC curve of the labels and of each model."""
    figure, ((axes,),) = grid(1, 1, 5)
    curves = [(LABELS, "labels", "black")]
    curves += [(key, literal(model.title), _colour(sample, key)) for key, model in models.items()]
    for key, name, colour in curves:
        signal, background, area = roc(sample.totals["test"]["tagging"][key])
        label = f"{name}: area {area.value:.4f} ± {area.error:.4f}"
        axes.plot(signal, 1 - background, color=colour, lw=1, label=label)
    axes.set(xlabel="LL efficiency", ylabel="Rejection of the rest", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(loc="lower left", **LEGEND)
    return figure


def _loss_curves(models: Sequence[ComparedModel]) -> Figure:
    """Draw each model's losses and learning rate by epoch."""
    figure, axes = grid(2, len(models), 4.5, sharex="col", height_ratios=[3, 1])
    for model, (top, bottom) in zip(models, axes.T, strict=True):
        history = model.card.history
        epochs = np.arange(len(history["rate"])) + 1
        for name in ("training", "validation"):
            top.semilogy(epochs, history[name], label=name, marker=".", ms=3)
        bottom.step(epochs, history["rate"], where="mid", color="black")
        top.set_title(literal(model.title))
        bottom.set(xlabel="Epoch", ylim=(0, None))
    axes[0, 0].set_ylabel("Loss")
    axes[1, 0].set_ylabel("Rate")
    axes[0, 0].legend(**LEGEND)
    return figure


def _reference_figures(sample: ZZSampleResult) -> Iterator[Drawn]:
    """Draw the groups and observables that both the sample and its reference have."""
    reference = sample.reference or {}
    curves = sample.totals["closure"]["plain"]["total"].names
    groups = []
    for group in GROUPS:
        has_curve = curve_name(LABELS, group) in curves or curve_name(MODEL, group) in curves
        if has_curve and group in reference:
            groups.append(group)
    if not groups:
        return
    observables = []
    caption = "Reweighted events against the direct simulation. The grey band is ±3 in the pull."
    for observable in OBSERVABLES:
        if all(observable in reference[group].histograms for group in groups):
            observables.append(observable)
            yield Drawn(f"closure-{observable}", caption, _closure(sample, observable, groups))
    if coarse := [observable for observable in COARSE_OBSERVABLES if observable in observables]:
        caption = "σ_state/σ_UU in each bin, which does not depend on the unpolarised spectrum."
        yield Drawn("fractions", caption, _binned_fractions(sample, coarse, groups))


def _model_figures(sample: ZZSampleResult) -> Iterator[Drawn]:
    """Draw the sample's models. Of several forests only the first is in the main figures."""
    models = sample.models_to_draw()
    if not models:
        return
    forests = {key: model for key, model in models.items() if model.is_forest}
    further_forests = list(forests)[1:]
    main = {key: model for key, model in models.items() if key not in further_forests}
    observables = list(_MODEL_OBSERVABLES)
    if not _has_recoil(sample):
        observables.remove("pt4l")
    caption = "Models against the labels, on the test events."
    for row in (observables[:3], observables[3:]):
        yield Drawn(f"models-{'-'.join(row)}", caption, _models_against_labels(sample, main, row))
    if further_forests:
        caption = "The same forest on other features."
        yield Drawn("forests", caption, _models_against_labels(sample, forests, observables[:2]))
    yield Drawn("predicted-against-true", "Each test event's r_LL.", _scatter(sample, models))
    caption = (
        "r_LL as a tagger. An event counts as LL by its label, and as the rest by 1 minus that."
    )
    yield Drawn("roc", caption, _roc_curves(sample, models))
    if trained := [model for model in models.values() if model.card.history and model.card.level]:
        caption = "Each model's own loss in training. Dropout and penalties count in training only."
        yield Drawn("loss-curves", caption, _loss_curves(trained))


def sample_figures(sample: ZZSampleResult) -> Iterator[Drawn]:
    """Draw the figures for which the sample has the means: recoil, a reference or models."""
    if _has_recoil(sample):
        yield Drawn("pt4l-by-state", "pT(4ℓ) by state, from the labels.", _recoil_by_state(sample))
    yield from _reference_figures(sample)
    yield from _model_figures(sample)
