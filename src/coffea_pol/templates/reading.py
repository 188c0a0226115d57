"""Reading a configuration's pieces: a pilot for the cells, then every event into them."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.running.datasets import Dataset
from coffea_pol.running.executors import Workers
from coffea_pol.running.filesets import first_files
from coffea_pol.running.loop import run_files
from coffea_pol.running.plan import SampleToRun, require_present, samples_of
from coffea_pol.running.scaling import Scaling
from coffea_pol.running.tally import Tally
from coffea_pol.templates import checks
from coffea_pol.templates.cells import choose_cells
from coffea_pol.templates.coefficients import OwnValues, own_values
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.filling import template_processor
from coffea_pol.templates.filling_spec import Cells, Filling, filling_of
from coffea_pol.templates.names import DATA, SIGNAL
from coffea_pol.templates.pieces import Piece, Role, pieces_of, settings_of
from coffea_pol.templates.ready import in_all_cells
from coffea_pol.templates.samples import FiducialSampleConfig
from coffea_pol.templates.sources import SampleFinder, own_name
from coffea_pol.templates.sums import SampleSums
from coffea_pol.templates.unskimmed import with_cross_sections

Tallies = Mapping[Piece, Sequence[Tally]]
_PILOT_EVENTS = 200_000
_OWN_VALUES_EVENTS = 500_000
_PILOT_MARGIN = 10
_DETECTOR_SETTINGS = ("hook", "mask_branches", "weight_branches")


class SampleReader:
    """Reads the pieces of a measurement. Making it checks every setting and name first."""

    def __init__(self, finder: SampleFinder) -> None:
        config = finder.config
        self._config = config
        pieces = pieces_of(config)
        from_files = [piece for piece in pieces if piece.entry.files]
        load_hook = functools.cache(finder.hook)
        self._settings: dict[Piece, dict[str, Any]] = {}
        for piece in from_files:
            hook = piece.entry.hook or config.hook
            settings = settings_of(config, piece) | {"hook": load_hook(hook) if hook else None}
            try:
                template_processor(config.analysis_type, filling_of(config, piece), **settings)
            except ConfigError as error:
                origin = finder.origin or "configuration"
                raise ConfigError(f"{origin}: {piece.title}: {error}") from None
            self._settings[piece] = settings

        self._datasets = {}
        for piece in from_files:
            datasets = first_files(finder.datasets(piece), config.limit_files)
            checks.require_luminosity(piece.title, datasets, config.luminosity_of(piece.era))
            self._datasets[piece] = datasets
        if len(pieces) > 1 or len(self._datasets[pieces[0]]) > 1:
            for piece, settings in self._settings.items():
                self._settings[piece] = dict(config.analysis_type.for_several_samples(settings))
        self._own_values: dict[str, OwnValues] = {}
        self._unskimmed = {piece: self._find_unskimmed(finder, piece) for piece in from_files}

        checks.require_each_file_once(self._datasets)
        checks.require_known_datasets(config, self._datasets)
        listed = itertools.chain(*self._datasets.values(), *self._unskimmed.values())
        require_present(list(listed), config)
        self._ready = {piece: finder.histograms(piece) for piece in pieces if piece.entry.histogram}
        checks.require_each_histogram_once(self._ready)

    def _find_unskimmed(self, finder: SampleFinder, piece: Piece) -> list[Dataset]:
        """Find the `fiducial_files` of a signal's piece, if it names any."""
        entry = piece.entry
        is_of_signal = piece.sample in self._config.all_signals
        if not (is_of_signal and isinstance(entry, FiducialSampleConfig) and entry.fiducial_files):
            return []
        datasets = finder.datasets(piece, unskimmed=True)
        datasets = first_files(datasets, self._config.limit_files)
        if _keys(datasets) == _keys(self._datasets[piece]):
            return self._datasets[piece]  # with the sums that were given for them
        return datasets

    def _samples(
        self,
        piece: Piece,
        datasets: Sequence[Dataset],
        settings: Mapping[str, Any],
        cells: Cells | None,
        **changes: Any,
    ) -> list[SampleToRun]:
        """Give each dataset the processor that has the variations which apply to it."""
        # The datasets already have their era's luminosity.
        options = self._config.model_copy(update={"luminosity": None})
        changes["own_values"] = self._own_values.get(piece.sample)

        def filling_for(dataset: Dataset) -> Filling:
            filling = filling_of(self._config, piece, own_name(piece, dataset.name))
            filling = filling.model_copy(update={"cells": cells, **changes})
            return filling if cells is None or cells.grids else _at_generator_level(filling)

        samples = []
        for filling, alike in itertools.groupby(datasets, filling_for):
            make = functools.partial(template_processor, self._config.analysis_type, filling)
            samples += samples_of(list(alike), options, settings, make)
        return samples

    def find_own_coefficients(self, workers: Workers) -> None:
        """Read each signal's first events before any skim, if coefficients are measured."""
        coefficients = self._config.templating.coefficients
        if coefficients is None:
            return
        for signal in self._config.all_signals:
            pieces = [piece for piece in self._datasets if piece.sample == signal]
            # Its alternatives are read too, since that refuses any whose generator has made cuts.
            by_piece = {piece: self._own_sums(piece, workers) for piece in pieces}
            sums = [each for piece in pieces if piece.role is Role.MAIN for each in by_piece[piece]]
            if not sums:
                raise InputError(f"{signal}: its files hold no events")
            self._own_values[signal] = own_values(coefficients, sums, signal)

    def _own_sums(self, piece: Piece, workers: Workers) -> list[Array]:
        """Sum what shows the coefficients in each of a piece's datasets."""
        datasets = self._datasets[piece]
        settings = self._settings[piece]
        if self._unskimmed[piece]:
            datasets = self._unskimmed[piece]
            settings = _for_the_generator(settings)
        samples = self._samples(piece, datasets, settings, None, finds_own_values=True)
        limited = self._limited_to(_OWN_VALUES_EVENTS)
        tallies = run_files(list(map(_unscaled, samples)), limited, workers)
        for tally in tallies:
            tally.require_files()
        return [each.totals.collected["own_sums"] for each in tallies if each.totals.events_read]

    def _limited_to(self, events: int) -> TemplateConfig:
        limit = min(self._config.limit_events or events, events)
        return self._config.model_copy(update={"limit_events": limit})

    def cells(self, workers: Workers) -> Cells:
        """Choose the cells: from the user's edges, or else from a pilot of the signal."""
        read_pilot = functools.partial(self._pilot, workers)
        return choose_cells(self._config, read_pilot, list(self._ready.values()))

    def _pilot(self, workers: Workers) -> Array:
        """Tabulate the first events of each of the signal's datasets, which all count alike."""
        config = self._config
        role = Role.MAIN if config.signal.is_reweighted else Role.DIRECT
        # With coefficients, further signals may be slices that fill regions of their own.
        signals = config.all_signals if config.templating.coefficients else [SIGNAL]
        samples = []
        for piece, datasets in self._datasets.items():
            if piece.sample in signals and piece.role is role:
                samples += self._samples(piece, datasets, self._settings[piece], None)
        tables = []
        for tally in run_files(samples, self._limited_to(_PILOT_EVENTS), workers):
            tally.require_files()
            if not tally.totals.events_read:
                continue
            # A few of the pilot's events may be lost by chance. Many need not wait for the rest.
            checks.require_placed(tally, config.max_unscored, margin=_PILOT_MARGIN)
            table = np.concatenate(tally.totals.collected["templates"]["pilot"])
            table[:, 1] /= np.abs(table[:, 1]).sum() or 1
            tables.append(table)
        if not tables:
            raise InputError(f"{SIGNAL}: its files hold no events")
        return np.concatenate(tables)

    def samples(self, cells: Cells) -> dict[Piece, list[SampleToRun]]:
        """Give each piece's datasets the processor that sums them in these cells."""
        by_piece = {}
        for piece, datasets in self._datasets.items():
            samples = self._samples(piece, datasets, self._settings[piece], cells)
            group = self._group(piece)
            by_piece[piece] = [dataclasses.replace(sample, group=group) for sample in samples]
        return by_piece

    def _group(self, piece: Piece) -> str:
        """Name the pieces among which no event may count twice.

        Pseudo-data may be drawn from the simulation, and another sample may share its hard events.
        """
        if piece.role is Role.ALTERNATIVE:
            return f"{piece.label}/{piece.side}"
        if piece.role is Role.SUBTRACTED:
            return f"{piece.sample}/subtracted"
        return piece.sample if piece.is_data else SIGNAL

    def ready_sums(self, cells: Cells) -> dict[Piece, SampleSums]:
        """Sum the pieces that are given as histograms in these cells."""
        regions = list(self._config.all_regions.values())
        sums = {}
        for piece, histograms in self._ready.items():
            sums[piece] = in_all_cells(histograms, regions, cells)
            if piece.sample == DATA and (sums[piece].total < 0).any():
                raise InputError(f"{histograms[0].origin}: data cannot have a negative bin")
        return sums

    def check(self, tallies: Tallies) -> None:
        """Refuse what was read if events are lost, or if the pieces do not belong together."""
        checks.check_tallies(self._config, self._datasets, tallies)
        for piece, of_piece in tallies.items():
            if piece.sample in self._config.all_signals and not self._unskimmed[piece]:
                checks.require_unskimmed(of_piece)

    def unskimmed_tallies(self, skims: Tallies, workers: Workers) -> dict[Piece, list[Tally]]:
        """Read the `fiducial_files`, at generator level and for the fiducial sums alone."""
        return {
            piece: with_cross_sections(piece, self._read_unskimmed(piece, workers), skims[piece])
            for piece, datasets in self._unskimmed.items()
            if datasets
        }

    def _read_unskimmed(self, piece: Piece, workers: Workers) -> list[Tally]:
        datasets = self._unskimmed[piece]
        settings = _for_the_generator(self._settings[piece])
        samples = self._samples(piece, datasets, settings, Cells(grids=()))
        try:
            tallies = run_files(list(map(_unscaled, samples)), self._config, workers)
        except InputError as error:
            raise InputError(f"{error} These are fiducial_files, which get no hook.") from None
        for dataset, tally in zip(datasets, tallies, strict=True):
            # Naming a file without `Runs` here says that it is no skim.
            stored_sums = filter(None, (entry["generator"] for entry in tally.inputs))
            has_runs = any(each["source"] == "Runs" for each in stored_sums)
            is_skim = None if has_runs else False
            tally.scaling = dataset.scaling.model_copy(update={"is_skim": is_skim})
        return tallies


def _unscaled(sample: SampleToRun) -> SampleToRun:
    return SampleToRun(dataclasses.replace(sample.dataset, scaling=Scaling()), sample.processor)


def _for_the_generator(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out of a sample's settings what needs a detector, which `fiducial_files` may lack."""
    kept = {key: settings[key] for key in settings if key not in _DETECTOR_SETTINGS}
    if kept.get("level") in (None, "reco") and not kept.get("column_map"):
        kept["level"] = "gen"
    return kept


def _at_generator_level(filling: Filling) -> Filling:
    """Keep the variations that change a fiducial cross section."""
    theory = {name: each for name, each in filling.weights.items() if each.theory}
    if of_hook := [name for name, each in theory.items() if each.up is None]:
        raise ConfigError(
            f"{of_hook[0]}: a theory variation of a skim must be a branch, since the hook is not "
            "called on fiducial_files"
        )
    return filling.model_copy(update={"weights": theory, "other_weights": False, "shifts": {}})


def _keys(datasets: Sequence[Dataset]) -> set[str]:
    return {file.key for dataset in datasets for file in dataset.files}
