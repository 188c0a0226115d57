"""What the pieces of one measurement must have in common, and what none of them may lose."""

import itertools
import math
from collections.abc import Mapping, Sequence

from coffea_pol.core.cutflow import describe_unscored, unscored_share
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.running.datasets import Dataset
from coffea_pol.running.filesets import matches
from coffea_pol.running.generated import GeneratorSums
from coffea_pol.running.tally import Tally
from coffea_pol.storage.addresses import Address, refuse_repeats
from coffea_pol.templates.config import LUMINOSITY_ROUNDING, TemplateConfig
from coffea_pol.templates.names import DATA, SIGNAL
from coffea_pol.templates.pieces import Piece, Role
from coffea_pol.templates.ready import ReadyHistogram
from coffea_pol.templates.samples import SimulatedConfig
from coffea_pol.templates.sources import own_name
from coffea_pol.templates.spec import NOMINAL

WHY_NO_CUT_DATA = "a part of the data has less than their luminosity, and nothing shows how much."
# Two runs of a generator give one process the same cross section within this.
_SAME_CROSS_SECTION = 0.02
# Runs.genEventSumw is summed from doubles, and genWeight is their rounding to single precision.
_SAME_SUM = 1e-4


def require_each_file_once(datasets: Mapping[Piece, Sequence[Dataset]]) -> None:
    """Refuse a file that is read twice under one selection."""
    first_pieces: dict[str, Piece] = {}
    by_purpose: dict[str, list[Address]] = {}
    for piece, of_piece in datasets.items():
        for file in itertools.chain(*(dataset.files for dataset in of_piece)):
            by_purpose.setdefault(file.purpose, []).append(file.address)
            first = first_pieces.setdefault(file.key, piece)
            if first.era != piece.era:
                raise ConfigError(
                    f"{file.address.name}: is in both {first.title} and {piece.title}. Each era "
                    "needs its own files: put {era} in their names, list them under the sample's "
                    "`eras`, or give each dataset its `era`."
                )
            if first is not piece and DATA in (first.sample, piece.sample):
                raise ConfigError(
                    f"{file.address.name}: is listed twice, in {first.title} and {piece.title}. A "
                    "background from data needs its transfer_factor."
                )
    for addresses in by_purpose.values():
        refuse_repeats(addresses)


def require_each_histogram_once(ready: Mapping[Piece, Sequence[ReadyHistogram]]) -> None:
    """Refuse a histogram that a sample has in two eras or regions."""
    seen = set()
    for piece, histograms in ready.items():
        for histogram in histograms:
            if (piece.identity, histogram.origin) in seen:
                raise ConfigError(
                    f"{piece.title}: {histogram.origin} would count twice. Each era and region "
                    "needs its own histogram; {era} in its name stands for the era's."
                )
            seen.add((piece.identity, histogram.origin))


def require_known_datasets(
    config: TemplateConfig, datasets: Mapping[Piece, Sequence[Dataset]]
) -> None:
    """Refuse a variation that is limited to a dataset which none of its samples has."""
    for _, name, variation in config.variations.named():
        names = [
            own_name(piece, dataset.name)
            for piece, of_piece in datasets.items()
            for dataset in of_piece
            if variation.applies_to(piece.place())
        ]
        for pattern in variation.datasets:
            if not any(matches(each, (pattern,)) for each in names):
                raise ConfigError(f"{name}: none of its samples has a dataset {pattern}")


def check_tallies(
    config: TemplateConfig,
    datasets: Mapping[Piece, Sequence[Dataset]],
    tallies: Mapping[Piece, Sequence[Tally]],
) -> None:
    """Refuse pieces that have lost events, count some twice, or are of other collisions."""
    for piece, of_piece in tallies.items():
        _require_whole(config, piece, of_piece)
    for era in config.era_names:
        of_era = {piece: each for piece, each in tallies.items() if piece.era == era}
        _require_same_collisions(of_era)
        if era is not None:
            _require_energy_of_era(of_era, config.eras[era].sqrt_s)
        signals = {
            piece.sample: of_piece
            for piece, of_piece in of_era.items()
            if piece.role is Role.MAIN
            and piece.sample in config.all_signals
            and not config.all_signals[piece.sample].separate_processes
        }
        require_distinct_signals(signals, config)
        if not config.allow_copies:
            _require_other_events_in_control_samples(config, of_era)
    for piece, of_piece in tallies.items():
        entry = piece.entry
        if isinstance(entry, SimulatedConfig) and not (piece.is_data or entry.separate_processes):
            luminosity = config.luminosity_of(piece.era)
            require_each_process_once(piece.title, datasets[piece], of_piece, luminosity)
    _require_cross_sections_by_energy(config, tallies)
    _require_control_data(config, tallies)


def _require_energy_of_era(tallies: Mapping[Piece, Sequence[Tally]], sqrt_s: float) -> None:
    for tally in itertools.chain(*tallies.values()):
        if others := tally.totals.sqrt_s - {sqrt_s}:
            raise ConfigError(
                f"{tally.name}: is given √s = {min(others):g} GeV, and its era {sqrt_s:g} GeV"
            )


def _require_whole(config: TemplateConfig, piece: Piece, tallies: Sequence[Tally]) -> None:
    """Refuse a piece that lacks events which its normalisation cannot make up for."""
    if piece.is_data and (lost := [entry["error"] for each in tallies for entry in each.skipped]):
        raise InputError(f"data cannot be skipped, as the luminosity would be wrong. {lost[0]}")
    for tally in tallies:
        tally.require_files()
        require_placed(tally, config.max_unscored)
        _require_variations_throughout(tally)
        _require_picobarns(tally)
        if piece.is_data and tally.is_cut_short and config.unblind:
            raise ConfigError(f"data cannot be unblinded in a trial: {WHY_NO_CUT_DATA}")
    if not any(tally.totals.events_read for tally in tallies):
        raise InputError(f"{piece.title}: its files hold no events. Leave it out.")


def _require_variations_throughout(tally: Tally) -> None:
    events = tally.totals.collected.get("templates", {}).get("events", {})
    for name, count in events.items():
        if count != events[NOMINAL]:
            raise ConfigError(f"{tally.name}: only some of its chunks have the variation {name}")


def _require_picobarns(tally: Tally) -> None:
    """Refuse a cross section that is a thousand times the one which its files state."""
    stated = tally.scaling.cross_section
    stored = [
        GeneratorSums.parse(entry["generator"]) for entry in tally.inputs if entry["generator"]
    ]
    in_files = next((row[0] for sums in stored for row in sums.cross_sections), None)
    if stated and in_files and 500 < stated / in_files < 2000:
        raise ConfigError(
            f"{tally.name}: its cross section is {stated:g} pb, and its files state {in_files:g} "
            "pb. Is yours in fb?"
        )


def _require_control_data(config: TemplateConfig, tallies: Mapping[Piece, Sequence[Tally]]) -> None:
    """Refuse a background from data whose selection keeps no event in any era."""
    for name, background in config.backgrounds.items():
        pieces = [piece for piece in tallies if piece.sample == name and piece.is_data]
        data = [tally for piece in pieces for tally in tallies[piece]]
        is_empty = not any(tally.totals.events_selected or tally.is_cut_short for tally in data)
        if background.is_from_data and is_empty:
            raise ConfigError(
                f"{name}: its control sample has no events. Leptons that fail the identification "
                "are dropped before the hook's mask, so loosen it in this background's `settings`, "
                "or return the leptons from its hook."
            )


def _marks(tallies: Sequence[Tally]) -> set[int]:
    return {mark for tally in tallies for mark in tally.totals.marks}


def _require_other_events_in_control_samples(
    config: TemplateConfig, tallies: Mapping[Piece, Sequence[Tally]]
) -> None:
    """Refuse a background from data whose selection is the measurement's own."""
    from_data = {name for name, each in config.backgrounds.items() if each.is_from_data}
    measured = {
        piece: _marks(each) for piece, each in tallies.items() if piece.sample not in from_data
    }
    for control, of_control in tallies.items():
        if control.sample not in from_data:
            continue
        marks = _marks(of_control)
        for piece, of_piece in measured.items():
            if piece.is_data == control.is_data and marks & of_piece:
                raise ConfigError(
                    f"{control.title}: selects some of the same events as {piece.title}. Give "
                    f"{control.sample} the selection of its control sample, in its own `hook` or "
                    "`settings`. If the overlap is meant, as in the matrix method, pass "
                    "--allow-copies."
                )


def _require_cross_sections_by_energy(
    config: TemplateConfig, tallies: Mapping[Piece, Sequence[Tally]]
) -> None:
    """Refuse a sample that has the very same cross section in eras of different energies."""
    first_pieces: dict[tuple[object, ...], Piece] = {}
    for piece, of_piece in tallies.items():
        # Only the shapes of a signal's alternative count.
        is_shape = piece.role is Role.ALTERNATIVE and piece.sample in config.all_signals
        if piece.era is None or is_shape:
            continue
        for normalisation in filter(None, (tally.scale.normalisation for tally in of_piece)):
            first = first_pieces.setdefault((piece.identity, normalisation.cross_section), piece)
            if config.eras[str(first.era)].sqrt_s != config.eras[piece.era].sqrt_s:
                raise ConfigError(
                    f"{piece.title}: has the cross section of {first.title}, which is at another "
                    f"energy. Give it its own, as in eras.{piece.era}.cross_section."
                )


def require_unskimmed(tallies: Sequence[Tally]) -> None:
    """Refuse a skim, which has lost fiducial events, and more of one state than of another."""
    for tally in tallies:
        normalisation = tally.scale.normalisation
        # Empty files show nothing of what they lost, and .ml files hold just the fiducial events.
        if normalisation is None or tally.scaling.generated_events:
            continue
        kept = tally.totals.generator_sumw / normalisation.sumw
        if not math.isclose(kept, 1, rel_tol=_SAME_SUM):
            raise ConfigError(
                f"{tally.name}: is a skim, with {kept:.1%} of the generated weight, so it does not "
                "show the fiducial cross sections. Name unskimmed files in its fiducial_files; or "
                "these, if the skim kept every fiducial event."
            )


def require_luminosity(name: str, datasets: Sequence[Dataset], luminosity: float) -> None:
    """Refuse a sample whose datasets do not cover the measurement's luminosity.

    A dataset with less is one era of a process or of a trigger's data. All of those together must
    cover the luminosity once for each process or trigger.
    """
    stated = [dataset.scaling.luminosity or luminosity for dataset in datasets]
    eras = [
        each for each in stated if not math.isclose(each, luminosity, rel_tol=LUMINOSITY_ROUNDING)
    ]
    if not eras:
        return
    times = max(round(sum(eras) / luminosity), 1)
    if max(eras) < luminosity and math.isclose(
        sum(eras), times * luminosity, rel_tol=LUMINOSITY_ROUNDING
    ):
        return
    raise ConfigError(
        f"{name}: its datasets have the luminosities {', '.join(f'{each:g}' for each in stated)} "
        f"fb⁻¹, which do not make up the measurement's {luminosity:g} fb⁻¹. Give every sample the "
        "same eras, and their sum as the luminosity. For a projection, scale all of them alike."
    )


def require_each_process_once(
    name: str, datasets: Sequence[Dataset], tallies: Sequence[Tally], luminosity: float
) -> None:
    """Refuse simulated datasets that look like one process, and together exceed the luminosity.

    Years without luminosities of their own do that, and so does a sample beside its extension.
    """
    covered = [tally.scaling.luminosity or luminosity for tally in tallies]
    for tally, dataset in zip(tallies, datasets, strict=True):
        alike = [
            n
            for n, (other_tally, other) in enumerate(zip(tallies, datasets, strict=True))
            if other is dataset
            or _same_cross_section(tally, other_tally)
            or _whole_in_other_eras(dataset, other, tally, other_tally, luminosity)
        ]
        if sum(covered[n] for n in alike) > luminosity * (1 + LUMINOSITY_ROUNDING):
            names = " and ".join(datasets[n].name.removeprefix(f"{name}: ") for n in alike[:4])
            raise ConfigError(
                f"{name}: its datasets {names} look like one process, by their cross section, year "
                f"or energy, and would each be scaled to their luminosity. If they are eras, give "
                "each its `lumi`. If one extends another, make them one dataset. If they are "
                "different processes, set separate_processes = true for this sample."
            )


def require_distinct_signals(
    tallies: Mapping[str, Sequence[Tally]], config: TemplateConfig
) -> None:
    """Refuse two signals that look like one process, since each covers the whole luminosity."""
    for first, second in itertools.combinations(tallies, 2):
        pairs = itertools.product(tallies[first], tallies[second])
        is_one_kind = config.process_of(first) == config.process_of(second)
        if is_one_kind and any(itertools.starmap(_same_cross_section, pairs)):
            raise ConfigError(
                f"the signals {first} and {second} look like one process, by their cross section, "
                "which would then count twice. Give more files of one process to one signal. If "
                "they are different processes, set separate_processes = true for either."
            )


def _same_cross_section(first: Tally, second: Tally) -> bool:
    one, other = first.scale.normalisation, second.scale.normalisation
    if one is None or other is None:
        return False
    return math.isclose(one.cross_section, other.cross_section, rel_tol=_SAME_CROSS_SECTION)


def _whole_in_other_eras(
    first: Dataset, second: Dataset, first_tally: Tally, second_tally: Tally, luminosity: float
) -> bool:
    """Tell whether two datasets of different years or energies each claim the whole luminosity."""
    for tally in (first_tally, second_tally):
        is_whole = (tally.scaling.luminosity or luminosity) > luminosity * (1 - LUMINOSITY_ROUNDING)
        if not (is_whole and tally.totals.events_read):
            return False
    years = {dataset.metadata.get("year") for dataset in (first, second)} - {None}
    return len(years) > 1 or first_tally.totals.sqrt_s != second_tally.totals.sqrt_s


def require_placed(tally: Tally, most: float, margin: float = 1) -> None:
    """Refuse a dataset that loses more than `margin` times this share of its selected events."""
    unplaced = tally.totals.collected.get("templates", {}).get("unplaced", {})
    for variation, counts in unplaced.items():
        if unscored_share(counts) > margin * most:
            under = "" if variation == NOMINAL else f" under {variation}"
            raise InputError(
                f"{tally.name}{under}: {describe_unscored(counts)} They would be in no bin. Use a "
                "model that covers them, or cuts or a mask that leave them out. max_unscored is "
                f"the share that may be lost, and is now {most:g}."
            )


def _require_same_collisions(tallies: Mapping[Piece, Sequence[Tally]]) -> None:
    """Refuse pieces of other energies than the signal, and data that lack a lepton flavour."""
    signal = next(piece for piece in tallies if piece.sample == SIGNAL)

    def union(piece: Piece, key: str) -> set[float | str]:
        return {value for tally in tallies[piece] for value in getattr(tally.totals, key)}

    def energies(piece: Piece) -> str:
        return " and ".join(f"{energy:g}" for energy in sorted(union(piece, "sqrt_s")))

    for piece in tallies:
        if union(piece, "sqrt_s") != union(signal, "sqrt_s"):
            raise ConfigError(
                f"{piece.title}: is at √s = {energies(piece)} GeV, and the signal at "
                f"{energies(signal)} GeV. Give every sample the same eras. If a file does not show "
                "its energy, or is to stand for another, set sqrt_s for it."
            )
        if piece.sample == DATA and (odd := union(piece, "leptons") ^ union(signal, "leptons")):
            setting = f"{str(min(odd)).removesuffix('s')}_collection"
            raise ConfigError(
                f"only one of the signal and the data has {min(odd)}, so they would not match. To "
                f"measure without them, set {setting} = false in [settings]."
            )
