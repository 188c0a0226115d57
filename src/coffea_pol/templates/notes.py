"""What a reader of the templates and of their fit should know."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence

from coffea_pol.core.cutflow import describe_unscored
from coffea_pol.running.results import notes_on_files
from coffea_pol.running.tally import Tally
from coffea_pol.templates.assembling import Assembler
from coffea_pol.templates.building import BinnedEra
from coffea_pol.templates.checks import WHY_NO_CUT_DATA
from coffea_pol.templates.comparisons import alternatives_against_nominal, cross_checks
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.differences import differences
from coffea_pol.templates.filling_spec import Cells
from coffea_pol.templates.model import StatisticalModel
from coffea_pol.templates.names import DATA, SIGNAL, qualified
from coffea_pol.templates.pieces import Piece, Role
from coffea_pol.templates.spec import NOMINAL

# Above this p-value, two samples' shapes differ no more than their MC errors explain.
_LIKE_NOISE = 0.01
# No higher order makes two predictions of a state differ by this share.
_GROSS = 0.3
# With a smaller share of its bins, a region has mostly lost its second axis.
_FEW_BINS = 0.25


def notes_on_samples(config: TemplateConfig, tallies: Mapping[Piece, Sequence[Tally]]) -> list[str]:
    """Say what the results cover, and then what was noticed in reading the samples."""
    templating = config.templating
    scope = templating.note
    if not config.backgrounds:
        scope = templating.note_without_backgrounds or scope
    notes = [f"{config.remark} {scope}".strip()]
    for name, signal in config.all_signals.items():
        if signal.uses_direct:
            notes.append(
                f"The states of {name} are those of its direct samples, so the method's own "
                "corrections and nuisances do not apply to them."
            )
            continue
        split = [each for each in tallies if each.sample == name and each.role is Role.MAIN]
        remarks = {note for piece in split for t in tallies[piece] for note in t.totals.notes}
        prefix = f"{name}: " if config.signals else ""
        notes += [prefix + remark for remark in sorted(remarks)]
    for piece, of_piece in tallies.items():
        for tally in of_piece:
            notes += _notes_on_dataset(piece, tally, blind=not config.unblind)
    return list(dict.fromkeys(filter(None, notes)))


def _notes_on_dataset(piece: Piece, tally: Tally, *, blind: bool) -> Iterator[str]:
    for note in notes_on_files(tally):
        yield f"{tally.name}: {note}"
    if piece.is_data and tally.is_cut_short:
        subject = "The data are" if piece.sample == DATA else f"The background {piece.sample} is"
        yield f"{subject} left out of this trial, since {WHY_NO_CUT_DATA}"
    collected = tally.totals.collected.get("templates")
    if not collected:
        return
    counts = collected["unplaced"][NOMINAL]
    if piece.sample == DATA and blind:  # their number is not to be shown
        if lost := counts["events"] + counts["undecided"]:
            yield f"{tally.name}: {lost} events have no score, and are in no bin."
    elif described := describe_unscored(counts):
        yield f"{tally.name}: {described} These events are in no bin."
    if count := collected["unusable"]:
        yield f"{tally.name}: {count} varied weights are not finite, and were taken as nominal."


def notes_on_model(
    config: TemplateConfig,
    model: StatisticalModel,
    cells: Cells,
    eras: Sequence[BinnedEra],
    assembler: Assembler,
) -> list[str]:
    """Say what the model lacks, and what became of the variations and the bins."""
    notes = [
        *_on_control_samples(eras, assembler.left_out),
        *_on_cross_checks(config, eras),
        *_on_joined_bins(config, model),
        *_on_empty_backgrounds(config, model),
        *_on_large_variations(model),
        *_on_absent_variations(config, eras),
        *_on_users_variations(config, model, eras, assembler),
        *differences(model),
    ]
    if {*config.templating.distributions, *config.distributions} - set(cells.distributions):
        notes.append("A sample is a histogram, so the prediction is drawn only along its axes.")
    joined_cells = sum(cells.in_regions - era.bins.fitted for era in eras)
    if config.observable.edges and joined_cells:
        notes.append(
            "Bins with no prediction, or a negative one, were joined to a neighbour: "
            f"{joined_cells}."
        )
    return notes


def _on_cross_checks(config: TemplateConfig, eras: Sequence[BinnedEra]) -> Iterator[str]:
    for signal, by_state in cross_checks(config, eras).items():
        for state, check in by_state.items():
            ratio = check["fiducial_ratio"]
            if ratio and abs(ratio["value"] - 1) > _GROSS + 3 * ratio["error"]:
                yield (
                    f"The reweighted {state} of {signal} has {ratio['value']:.2f} times the cross "
                    "section of its direct sample. Check that sample's state and normalisation."
                )


def _on_joined_bins(config: TemplateConfig, model: StatisticalModel) -> Iterator[str]:
    """Point to the signal's regions of which so many bins were joined that they measure little."""
    wanted = math.prod(config.observable.shape)
    if config.observable.edges or wanted == 1:
        return
    controls = {
        qualified(name, era) for name in config.control_regions for era in config.eras or [None]
    }
    counts = {
        region: bins.stop - bins.start
        for region, bins in model.regions.items()
        if region not in controls
    }
    cure = "Simulate more events, or loosen observable.max_mc_error or observable.min_events."
    if single := [region for region, count in counts.items() if count == 1]:
        listed = "; ".join(single)
        yield f"These regions have a single bin, and so measure only a rate: {listed}. {cure}"
    if few := [region for region, count in counts.items() if 1 < count < _FEW_BINS * wanted]:
        listed = "; ".join(f"{counts[region]} in {region}" for region in few)
        yield f"Few of the {wanted} bins are left, which makes the errors larger: {listed}. {cure}"


def _on_empty_backgrounds(config: TemplateConfig, model: StatisticalModel) -> Iterator[str]:
    filled = {template.sample for template in model.templates if template.nominal.any()}
    for name in config.backgrounds:
        if name not in filled:
            yield f"The background {name} has no event in any region."


def _on_large_variations(model: StatisticalModel) -> Iterator[str]:
    """Point to a shape nuisance that changes a whole sample by more than half."""
    nominal: dict[str, float] = collections.defaultdict(float)
    changes: dict[tuple[str, str], float] = collections.defaultdict(float)
    for template in model.templates:
        nominal[template.sample] += template.nominal.sum()
        for nuisance, (up, _) in template.shapes.items():
            changes[nuisance, template.sample] += (up - template.nominal).sum()
    for (nuisance, sample), change in changes.items():
        if abs(change) > nominal[sample] / 2 > 0:
            yield (
                f"The variation {nuisance} changes {sample} by {change / nominal[sample]:+.0%}. If "
                "its column is to take the place of another factor, say so with `replaces`."
            )


def _on_control_samples(eras: Sequence[BinnedEra], left_out: set[str]) -> Iterator[str]:
    """Say how much of each background from data the simulation takes away."""
    weighted: dict[str, float] = {}
    subtracted: dict[str, float] = {}
    for era in eras:
        for piece, sums in era.sums.pieces.items():
            events = float(sums.total[: era.bins.fitted].sum())
            if piece.role is Role.SUBTRACTED:
                subtracted[piece.sample] = subtracted.get(piece.sample, 0) - events
            elif piece.is_data and piece.sample not in (DATA, *left_out):
                weighted[piece.sample] = weighted.get(piece.sample, 0) + events
    for name, events in weighted.items():
        less = f"less {subtracted[name]:.4g} of" if name in subtracted else "and subtracts no"
        yield f"The background {name} has {events:.4g} events of weighted data, {less} simulation."


def _on_absent_variations(config: TemplateConfig, eras: Sequence[BinnedEra]) -> Iterator[str]:
    variations = config.variations
    if variations.scale is None:
        without = [
            qualified(name, era.sums.name)
            for era in eras
            for name, signal in era.sums.signals.items()
            if "scale/0" not in signal.sums
        ]
        if len(without) == len(eras) * len(config.all_signals):
            yield f"There is no scale variation: the {SIGNAL} has no LHEScaleWeight."
        elif without:
            yield f"These have no LHEScaleWeight, and so no scale variation: {', '.join(without)}."
    if variations.pdf is None:
        yield "There is no PDF variation: variations.pdf does not say which kind the set is."
    of_method = {f"{name}/up" for name in config.templating.method_variations}
    signals = [signal for era in eras for signal in era.sums.signals.values()]
    if variations.method and of_method and not any(of_method & set(each.sums) for each in signals):
        yield config.templating.no_method_note


def _on_users_variations(
    config: TemplateConfig, model: StatisticalModel, eras: Sequence[BinnedEra], assembler: Assembler
) -> Iterator[str]:
    nuisances = {name for template in model.templates for name in template.shapes}
    for table, name, _ in config.variations.named():
        if table != "luminosity" and not assembler.nuisances_of.get(name, set()) & nuisances:
            yield f"The variation {name} changes no bin, so it has no nuisance."
    for name, other in sorted(assembler.repeated.items()):
        yield f"The variation {name} of your Weights is the same as {other}, and counts once."
    for name, test in alternatives_against_nominal(eras).items():
        if test.p_value is not None and test.p_value > _LIKE_NOISE:
            yield (
                f"The shape of {name} differs from the nominal no more than MC errors explain "
                f"(χ² = {test.chi2:.1f} for {test.degrees_of_freedom} degrees of freedom). If its "
                "impact is large, check with more events that this is not noise."
            )
