"""Reading a configuration's samples: a pilot for the cells, then every event into them."""

import dataclasses
import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.running.datasets import Dataset
from coffea_pol.running.executors import Workers
from coffea_pol.running.filesets import first_files
from coffea_pol.running.hooks import NamedHook
from coffea_pol.running.loop import run_files
from coffea_pol.running.plan import SampleToRun, require_present, samples_of
from coffea_pol.running.scaling import Scaling
from coffea_pol.running.tally import Tally
from coffea_pol.storage.addresses import refuse_repeats
from coffea_pol.templates.bins import choose_grid
from coffea_pol.templates.checks import (
    require_distinct_signals,
    require_each_process_once,
    require_luminosity,
    require_placed,
    require_same_collisions,
)
from coffea_pol.templates.config import SimulatedConfig
from coffea_pol.templates.filling import template_processor
from coffea_pol.templates.grid import Grid
from coffea_pol.templates.names import DATA, SIGNAL
from coffea_pol.templates.ready import shared_cuts
from coffea_pol.templates.sources import SampleFinder
from coffea_pol.templates.spec import Filling
from coffea_pol.templates.sums import SampleSums

_PILOT_EVENTS = 200_000
_PILOT_MARGIN = 10
# Runs.genEventSumw is summed from doubles, and genWeight is their rounding to single precision.
_SAME_SUM = 1e-4
_DETECTOR_SETTINGS = ("hook", "mask_branches", "weight_branches")
WHY_NO_CUT_DATA = "a part of the data has less than their luminosity, and nothing shows how much."


class SampleReader:
    """Reads the samples of a measurement. Making it checks every setting and name first."""

    def __init__(self, finder: SampleFinder) -> None:
        config = finder.config
        self._config = config
        from_files = [name for name, sample in config.samples.items() if sample.files]
        hook = NamedHook(config.hook) if config.hook else None
        self._settings = {name: {**config.settings_of(name), "hook": hook} for name in from_files}
        for name, settings in self._settings.items():
            try:
                template_processor(config.analysis_type, config.filling(name), **settings)
            except ConfigError as error:
                raise ConfigError(f"{finder.origin or 'configuration'}: {name}: {error}") from None

        self._datasets = {}
        for name in from_files:
            self._datasets[name] = first_files(finder.datasets(name), config.limit_files)
            require_luminosity(name, self._datasets[name], self._luminosity)
        if len(config.samples) > 1 or len(self._datasets[SIGNAL]) > 1:
            for name, settings in self._settings.items():
                self._settings[name] = dict(config.analysis_type.for_several_samples(settings))
        self._unskimmed = {name: self._find_unskimmed(finder, name) for name in config.all_signals}

        datasets = [dataset for each in self._datasets.values() for dataset in each]
        unskimmed = [dataset for each in self._unskimmed.values() for dataset in each]
        refuse_repeats([file.address for dataset in datasets for file in dataset.files])
        require_present([*datasets, *unskimmed], config)
        self._ready = {
            name: finder.histograms(name) for name in config.samples if name not in from_files
        }

    @property
    def _luminosity(self) -> float:
        assert self._config.luminosity is not None
        return self._config.luminosity

    def _find_unskimmed(self, finder: SampleFinder, signal: str) -> list[Dataset]:
        """Find a signal's `fiducial_files`, if it names any."""
        files = self._config.all_signals[signal].fiducial_files
        if not files:
            return []
        datasets = first_files(finder.datasets(signal, files), self._config.limit_files)
        if _paths(datasets) == _paths(self._datasets[signal]):
            return self._datasets[signal]  # with the sums that were given for them
        return datasets

    def _samples(
        self, datasets: Sequence[Dataset], filling: Filling, settings: Mapping[str, Any]
    ) -> list[SampleToRun]:
        # The datasets already have the configuration's luminosity, or their era's.
        options = self._config.model_copy(update={"luminosity": None})
        make = functools.partial(template_processor, self._config.analysis_type, filling)
        return samples_of(datasets, options, settings, make)

    def grids(self, workers: Workers) -> tuple[Grid, ...]:
        """Choose each region's cells: from the user's edges, or else from a pilot of the signal."""
        config = self._config
        if config.observable.edges:
            return (Grid.of_edges(config.observable.edges),) * len(config.regions)
        pilot = self._pilot(workers)
        grids = []
        for number in range(len(config.regions)):
            allowed = shared_cuts([by_region[number] for by_region in self._ready.values()])
            grids.append(choose_grid(pilot[pilot[:, 0] == number], config.observable, allowed))
        return tuple(grids)

    def _pilot(self, workers: Workers) -> np.ndarray:
        """Tabulate the first events of each of the signal's datasets, which all count alike."""
        config = self._config
        filling = config.filling(SIGNAL)
        samples = self._samples(self._datasets[SIGNAL], filling, self._settings[SIGNAL])
        limit = min(config.limit_events or _PILOT_EVENTS, _PILOT_EVENTS)
        options = config.model_copy(update={"limit_events": limit})
        tables = []
        for tally in run_files(samples, options, workers):
            tally.require_files()
            if not tally.totals.events_read:
                continue
            # A few of the pilot's events may be lost by chance. Many need not wait for the rest.
            require_placed(tally, config.max_unscored, margin=_PILOT_MARGIN)
            table = np.concatenate(tally.totals.collected["templates"]["pilot"])
            table[:, 1] /= np.abs(table[:, 1]).sum() or 1
            tables.append(table)
        if not tables:
            raise InputError(f"{SIGNAL}: its files hold no events")
        return np.concatenate(tables)

    def samples(self, grids: tuple[Grid, ...]) -> dict[str, list[SampleToRun]]:
        """Give each sample's datasets the processor that sums them in these cells."""
        by_name = {}
        for name, datasets in self._datasets.items():
            filling = self._config.filling(name).model_copy(update={"grids": grids})
            samples = self._samples(datasets, filling, self._settings[name])
            # No simulated event may count in two samples. Pseudo-data may be drawn from them.
            group = DATA if name == DATA else SIGNAL
            by_name[name] = [dataclasses.replace(sample, group=group) for sample in samples]
        return by_name

    def ready_sums(self, grids: Sequence[Grid]) -> dict[str, SampleSums]:
        """Sum the samples that are given as histograms in these cells."""
        sums = {}
        for name, histograms in self._ready.items():
            cells = [each.in_cells(grid) for each, grid in zip(histograms, grids, strict=True)]
            sums[name] = SampleSums.of_histogram(*np.concatenate(cells, axis=1))
            if name == DATA and (sums[name].total < 0).any():
                raise InputError(f"{histograms[0].origin}: data cannot have a negative bin")
        return sums

    def sums(
        self, tallies: Mapping[str, Sequence[Tally]], workers: Workers
    ) -> dict[str, SampleSums]:
        """Check what was read of the samples, and add each one's datasets up.

        Data of which a trial has read only a part are left out.
        """
        config = self._config
        data = tallies.get(DATA, ())
        if lost := [entry["error"] for tally in data for entry in tally.skipped]:
            raise InputError(f"data cannot be skipped, as the luminosity would be wrong. {lost[0]}")
        for of_sample in tallies.values():
            for tally in of_sample:
                require_placed(tally, config.max_unscored)
        sums = {name: _added(name, of_sample) for name, of_sample in tallies.items()}
        require_same_collisions(tallies)
        for name, of_sample in tallies.items():
            sample = config.samples[name]
            if isinstance(sample, SimulatedConfig) and not sample.separate_processes:
                require_each_process_once(name, self._datasets[name], of_sample, self._luminosity)
        require_distinct_signals(
            {
                n: tallies[n]
                for n, signal in config.all_signals.items()
                if not signal.separate_processes
            }
        )
        if any(tally.is_cut_short for tally in data):
            if config.unblind:
                raise ConfigError(f"data cannot be unblinded in a trial: {WHY_NO_CUT_DATA}")
            del sums[DATA]
        for name in config.all_signals:
            if self._unskimmed[name]:
                whole = self._unskimmed_sums(name, workers)
                sums[name] = dataclasses.replace(
                    sums[name], fiducial=whole.fiducial, fiducial_products=whole.fiducial_products
                )
            else:
                _require_unskimmed(name, tallies[name])
        return sums

    def _unskimmed_sums(self, signal: str, workers: Workers) -> SampleSums:
        """Read a signal's `fiducial_files`, at generator level and for the fiducial sums alone."""
        filling = self._config.filling(signal)
        theory = {name: each for name, each in filling.weights.items() if each.theory}
        filling = filling.model_copy(update={"grids": (), "weights": theory, "momenta": {}})
        settings = self._settings[signal]
        settings = {key: settings[key] for key in settings if key not in _DETECTOR_SETTINGS}
        if settings.get("level") in (None, "reco") and not settings.get("column_map"):
            settings["level"] = "gen"
        samples = self._samples(self._unskimmed[signal], filling, settings)
        unscaled = [
            SampleToRun(dataclasses.replace(sample.dataset, scaling=Scaling()), sample.processor)
            for sample in samples
        ]
        tallies = run_files(unscaled, self._config, workers)
        for sample, tally in zip(samples, tallies, strict=True):
            # Naming a file without `Runs` here says that it is no skim.
            stored_sums = filter(None, (entry["generator"] for entry in tally.inputs))
            has_runs = any(each["source"] == "Runs" for each in stored_sums)
            is_skim = None if has_runs else False
            tally.scaling = sample.dataset.scaling.model_copy(update={"is_skim": is_skim})
        return _added(signal, tallies)


def _require_unskimmed(signal: str, tallies: Sequence[Tally]) -> None:
    """Refuse a skim, which has lost fiducial events, and more of one state than of another."""
    for tally in tallies:
        normalisation = tally.scale.normalisation
        # Empty files show nothing of what they lost, and .ml files hold just the fiducial events.
        if normalisation is None or tally.scaling.generated_events:
            continue
        kept = tally.totals.generator_sumw / normalisation.sumw
        if not math.isclose(kept, 1, rel_tol=_SAME_SUM):
            table = signal if signal == SIGNAL else f"signals.{signal}"
            raise ConfigError(
                f"{tally.name}: is a skim, with {kept:.1%} of the generated weight, so it does not "
                f"show the fiducial cross sections. Name unskimmed files in {table}.fiducial_files;"
                " or these, if the skim kept every fiducial event."
            )


def _paths(datasets: Sequence[Dataset]) -> set[str]:
    return {file.address.public for dataset in datasets for file in dataset.files}


def _added(name: str, tallies: Sequence[Tally]) -> SampleSums:
    """Add a sample's datasets up, in expected events or, for data, in events."""
    parts = []
    for tally in tallies:
        tally.require_files()
        if not tally.totals.events_read:
            continue
        if name != DATA and tally.scale.factor is None:
            raise ConfigError(f"{tally.name}: cannot be normalised. {' '.join(tally.scale.notes)}")
        parts.append(
            SampleSums.of_totals(tally.totals.collected["templates"], tally.scale.factor or 1)
        )
    if not parts:
        raise InputError(f"{name}: its files hold no events. Leave it out.")
    try:
        return functools.reduce(operator.add, parts)
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None
