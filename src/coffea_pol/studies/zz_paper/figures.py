"""The figures of `coffea-pol compare zz`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from coffea_pol.core.arrays import Array
from coffea_pol.physics.moments import Measured, Moments, even_cuts
from coffea_pol.report.figures import LEGEND, Drawn, grid, literal
from coffea_pol.studies.zz_paper.comparison import ALL, GROUPS, LABELS, OBSERVABLES, SCATTER_EDGES
from coffea_pol.studies.zz_paper.results import COARSE_OBSERVABLES, Entry, SampleResult, roc
from coffea_pol.zz.analysis import ZZAnalysis

_FALLING = ("pt_l1plus", "pt4l", "m4l", "r_LL")
_MODEL_OBSERVABLES = ("cos_theta_star_1", "pt_l1plus", "y_l1plus", "dphi_pair_1", "pt4l", "r_LL")
_R_LL = r"$r_\mathrm{LL}$"


def _axis_label(observable: str) -> str:
    return _R_LL if observable == "r_LL" else ZZAnalysis.binnings[observable].label


def _density_label(sample: SampleResult) -> str:
    return "(1/σ) dσ/dx" if sample.normalised_by == "unity" else "dσ/dx [fb per unit]"


def _steps(
    axes: Axes, edges: Array, curve: Measured, colour: str, band: bool = True, **style: Any
) -> None:
    value, error = (np.where(np.isfinite(column), column, np.nan) for column in curve)
    mplhep.histplot(value, edges, yerr=False, ax=axes, color=colour, edges=False, lw=1.2, **style)
    if band:
        low, high = value - error, value + error
        axes.stairs(high, edges, baseline=low, fill=True, color=colour, alpha=0.2, lw=0)
    axes.set_xlim(edges[0], edges[-1])


def _scale(axes: Axes, observable: str, values: Array) -> None:
    if observable in _FALLING and (positive := values[values > 0]).size:
        axes.set_ylim(positive.min() / 3, positive.max() * 3)
        axes.set_yscale("log")
    elif values.max() > 0:
        axes.set_ylim(0, 1.25 * values.max())


def _around_one(axes: Axes, ratios: Sequence[Measured], share: float = 0.9) -> None:
    """Wide enough for this share of the bins: a few nearly empty ones must not flatten the rest."""
    away = np.concatenate([np.abs(ratio.value - 1) + ratio.error for ratio in ratios])
    away = away[np.isfinite(away)]
    half = np.clip(1.4 * np.quantile(away, share), 0.01, 0.6) if away.size else 0.1
    axes.set_ylim(1 - half, 1 + half)
    axes.axhline(1, color="black", lw=0.7)


def _shared_legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, **LEGEND)


def _closure_label(sample: SampleResult, weighting: str, source: str) -> str:
    name = "labels" if source == LABELS else f"model {sample.model}"
    if sample.match:
        name += f", {'with' if weighting == 'matched' else 'without'} {sample.match}"
    return literal(name)


def _closure_style(source: str) -> dict[str, Any]:
    """The model's errors are nearly those of the labels, whose events it shares."""
    return {} if source == LABELS else {"ls": "dashed", "band": False}


def _has_recoil(sample: SampleResult) -> bool:
    return bool(sample.totals["closure"]["plain"]["pt4l"][ALL].value[1:].any())


def _recoil_by_state(sample: SampleResult) -> Figure:
    figure, ((top,), (bottom,)) = grid(2, 1, 5.5, sharex=True, height_ratios=[2, 1])
    binned = sample.totals["closure"]["plain"]
    moments = binned["pt4l"]
    curves = {
        name.removeprefix(f"{LABELS} "): name for name in moments.names if "model" not in name
    }
    densities = [sample.density(moments, curve, binned["total"]) for curve in curves.values()]
    for number, ((state, curve), density) in enumerate(zip(curves.items(), densities, strict=True)):
        colour = f"C{number - 1}" if number else "black"
        _steps(top, moments.edges, density, colour, label=state)
        if number:
            _steps(bottom, moments.edges, moments.ratio(curve, ALL), colour)
    _scale(top, "pt4l", np.concatenate([density.value for density in densities]))
    top.set_ylabel(_density_label(sample))
    top.legend(ncols=2, **LEGEND)
    bottom.set(xlabel=_axis_label("pt4l"), ylabel="Fraction of UU", ylim=(0, 1))
    return figure


def _closure(sample: SampleResult, observable: str, groups: Sequence[str]) -> Figure:
    assert sample.reference
    figure, axes = grid(3, len(groups), 6.5, sharex=True, height_ratios=[3, 1, 1.3])
    for group, (top, middle, bottom) in zip(groups, axes.T, strict=True):
        edges = sample.reference[group].edges[observable]
        direct = sample.reference[group].histograms[observable].scaled(1 / np.diff(edges))
        _steps(top, edges, direct, "black", label="direct simulation")
        ratios = []
        for number, (weighting, source) in enumerate(sample.closure_curves()):
            binned, curve = sample.totals["closure"][weighting], f"{source} {group}"
            if curve not in binned["total"].names:
                continue
            ours, colour = sample.density(binned[observable], curve, binned["total"]), f"C{number}"
            style = _closure_style(source)
            _steps(
                top, edges, ours, colour, **style, label=_closure_label(sample, weighting, source)
            )
            with np.errstate(all="ignore"):
                pull = (ours.value - direct.value) / np.hypot(ours.error, direct.error)
            pull[ours.error == 0] = np.nan
            _steps(middle, edges, Measured(pull, 0 * pull), colour, **style)
            ratios.append(ours.over(direct))
            _steps(bottom, edges, ratios[-1], colour, **style)
        _scale(top, observable, direct.value)
        middle.axhspan(-3, 3, color="0.92", zorder=0)
        reach = max(4, *np.abs(middle.get_ylim()))
        middle.set_ylim(-reach, reach)
        _around_one(bottom, ratios)
        top.set_title(group)
        bottom.set_xlabel(_axis_label(observable))
    for panel, label in zip(
        axes[:, 0], (_density_label(sample), "Pull", "Ours / direct"), strict=True
    ):
        panel.set_ylabel(label)
    _shared_legend(figure, axes[0, 0])
    return figure


def _binned_fractions(
    sample: SampleResult, observables: Sequence[str], groups: Sequence[str]
) -> Figure:
    figure, axes = grid(len(groups), len(observables), 0.7 + 2 * len(groups), sharex="col")
    for (row, column), panel in np.ndenumerate(axes):
        ratios = []
        for number, (weighting, source) in enumerate(sample.closure_curves()):
            if found := sample.binned_fraction(weighting, source, groups[row], observables[column]):
                label = _closure_label(sample, weighting, source)
                _steps(panel, *found, f"C{number}", label=label, **_closure_style(source))
                ratios.append(found[1])
        if ratios:
            _around_one(panel, ratios)
        axes[row, 0].set_ylabel(f"{groups[row]} fraction / direct")
        axes[-1, column].set_xlabel(_axis_label(observables[column]))
    _shared_legend(figure, axes[0, 0])
    return figure


def _models(
    sample: SampleResult, entries: Mapping[str, Entry], observables: Sequence[str]
) -> Figure:
    test = sample.totals["test"]
    figure, axes = grid(2, len(observables), 5.5, sharex="col", height_ratios=[3, 2])
    for observable, (top, bottom) in zip(observables, axes.T, strict=True):
        moments: Moments = test[observable] if observable == "r_LL" else test["binned"][observable]
        # The test split is a fifth of the events, so it gets wider bins.
        moments = moments.merged(even_cuts(len(moments.edges) - 1, 20))
        true = sample.density(moments, LABELS, test["binned"]["total"])
        _steps(top, moments.edges, true, "black", label="labels", ls="dashed", zorder=5)
        for key, entry in entries.items():
            colour, ours = (
                _colour(sample, key),
                sample.density(moments, key, test["binned"]["total"]),
            )
            _steps(top, moments.edges, ours, colour, band=False, label=literal(entry.title))
            _steps(bottom, moments.edges, moments.ratio(key, LABELS), colour)
        _scale(top, observable, true.value)
        shown = 0.9 if observable in _FALLING else 1
        _around_one(bottom, [moments.ratio(key, LABELS) for key in entries], shown)
        top.set_title("UU" if observable == "r_LL" else "LL")
        bottom.set_xlabel(_axis_label(observable))
    axes[0, 0].set_ylabel(_density_label(sample))
    axes[1, 0].set_ylabel("Model / labels")
    _shared_legend(figure, axes[0, 0])
    return figure


def _colour(sample: SampleResult, key: str) -> str:
    """Ready models come first, and get the strongest colours."""
    entries = sorted(sample.entries.values(), key=lambda entry: entry.trained_on is not None)
    names = list(dict.fromkeys(entry.name for entry in entries))
    return f"C{names.index(sample.entries[key].name)}"


def _scatter(sample: SampleResult, entries: Mapping[str, Entry]) -> Figure:
    columns = min(len(entries), 3)
    rows = -(-len(entries) // columns)
    figure, axes = grid(rows, columns, 3.5 * rows)
    test = sample.totals["test"]
    norm = LogNorm(1e-6, 1e-1, clip=True)
    for panel, (key, entry) in zip(axes.flat, entries.items(), strict=False):
        share = np.ma.masked_less_equal(
            test["scatter"][key] / test["binned"]["total"][ALL].value, 0
        )
        mesh = panel.pcolormesh(SCATTER_EDGES, SCATTER_EDGES, share.T, norm=norm, rasterized=True)
        panel.axline((0, 0), slope=1, color="black", lw=0.5)
        panel.set(title=literal(entry.title), xlabel=f"Label {_R_LL}", ylabel=f"Predicted {_R_LL}")
    for unused in axes.flat[len(entries) :]:
        unused.remove()
    figure.colorbar(mesh, ax=figure.axes, label="Share of the cross section", aspect=15 * rows)
    return figure


def _roc(sample: SampleResult, entries: Mapping[str, Entry]) -> Figure:
    figure, ((axes,),) = grid(1, 1, 5)
    curves = {key: (literal(e.title), _colour(sample, key)) for key, e in entries.items()}
    for key, (name, colour) in {LABELS: ("labels", "black"), **curves}.items():
        kept, passed, area = roc(sample.totals["test"]["tagging"][key])
        label = f"{name}: area {area.value:.4f} ± {area.error:.4f}"
        axes.plot(kept, 1 - passed, color=colour, lw=1, label=label)
    axes.set(xlabel="LL efficiency", ylabel="Rejection of the rest", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(loc="lower left", **LEGEND)
    return figure


def _loss_curves(entries: Sequence[Entry]) -> Figure:
    figure, axes = grid(2, len(entries), 4.5, sharex="col", height_ratios=[3, 1])
    for entry, (top, bottom) in zip(entries, axes.T, strict=True):
        history = entry.card.history
        epochs = np.arange(len(history["rate"])) + 1
        for name in ("training", "validation"):
            top.semilogy(epochs, history[name], label=name, marker=".", ms=3)
        bottom.step(epochs, history["rate"], where="mid", color="black")
        top.set_title(literal(entry.title))
        bottom.set(xlabel="Epoch", ylim=(0, None))
    axes[0, 0].set_ylabel("Loss")
    axes[1, 0].set_ylabel("Rate")
    axes[0, 0].legend(**LEGEND)
    return figure


def _against_direct(sample: SampleResult) -> Iterator[Drawn]:
    reference, curves = sample.reference or {}, sample.totals["closure"]["plain"]["total"].names
    groups = [g for g in GROUPS if g in reference and any(c.endswith(f" {g}") for c in curves)]
    shown = [o for o in OBSERVABLES if groups and all(o in reference[g].histograms for g in groups)]
    for observable in shown:
        caption = (
            "Reweighted events against the direct simulation. The grey band is ±3 in the pull."
        )
        yield Drawn(f"closure-{observable}", caption, _closure(sample, observable, groups))
    if coarse := [observable for observable in COARSE_OBSERVABLES if observable in shown]:
        caption = "σ_state/σ_UU in each bin, which does not depend on the unpolarised spectrum."
        yield Drawn("fractions", caption, _binned_fractions(sample, coarse, groups))


def sample_figures(sample: SampleResult) -> Iterator[Drawn]:
    """Those for which the sample has the means: recoil, a reference, models or forests."""
    if recoil := _has_recoil(sample):
        yield Drawn("pt4l-by-state", "pT(4ℓ) by state, from the labels.", _recoil_by_state(sample))
    yield from _against_direct(sample)
    if not (own := sample.own_models()):
        return
    forests = {key: entry for key, entry in own.items() if entry.is_forest}
    main = {key: entry for key, entry in own.items() if key not in list(forests)[1:]}
    observables = [name for name in _MODEL_OBSERVABLES if recoil or name != "pt4l"]
    caption = "Models against the labels, on the test events."
    for part in (observables[:3], observables[3:]):
        yield Drawn(f"models-{'-'.join(part)}", caption, _models(sample, main, part))
    if len(forests) > 1:
        caption = "The same forest on other features."
        yield Drawn("forests", caption, _models(sample, forests, observables[:2]))
    yield Drawn("predicted-against-true", "Each test event's r_LL.", _scatter(sample, own))
    caption = (
        "r_LL as a tagger. An event counts as LL by its label, and as the rest by 1 minus that."
    )
    yield Drawn("roc", caption, _roc(sample, own))
    if trained := [entry for entry in own.values() if entry.card.history and entry.card.level]:
        caption = "Each model's own loss in training. Dropout and penalties count in training only."
        yield Drawn("loss-curves", caption, _loss_curves(trained))
