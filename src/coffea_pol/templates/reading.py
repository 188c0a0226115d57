"""Reading a configuration's samples: a pilot for the cells, then every event into them."""

import dataclasses
import functools
import math
import operator
from collections.abc import Mapping, Sequence

import numpy as np

from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.running.campaign import Sample, Store, process_samples, require_present, samples_of
from coffea_pol.running.datasets import Dataset, Scaling
from coffea_pol.running.filesets import first_files
from coffea_pol.running.hooks import NamedHook
from coffea_pol.running.pool import Pool
from coffea_pol.running.tally import Tally
from coffea_pol.storage.addresses import refuse_repeats
from coffea_pol.templates.checks import require_luminosity, require_placed
from coffea_pol.templates.config import DATA, Sources
from coffea_pol.templates.filling import TemplateProcessor
from coffea_pol.templates.grid import Grid
from coffea_pol.templates.model import SIGNAL
from coffea_pol.templates.ready import shared_cuts
from coffea_pol.templates.spec import Filling
from coffea_pol.templates.sums import SampleSums, choose_grid
from coffea_pol.zz.analysis import ZZAnalysis

_PILOT_EVENTS = 200_000
_PILOT_MARGIN = 10
# Runs.genEventSumw is summed from doubles, and genWeight is their rounding to single precision.
_SAME_SUM = 1e-4


class Reading:
    """Making it checks every setting and name, before any event is read."""

    def __init__(self, sources: Sources) -> None:
        self._config = config = sources.config
        hook = NamedHook(config.hook) if config.hook else None
        from_files = [name for name, sample in config.samples.items() if sample.files]
        self._settings = {name: {**config.settings_of(name), "hook": hook} for name in from_files}
        for name, settings in self._settings.items():
            try:
                TemplateProcessor(config.filling(name), **settings)
            except ConfigError as error:
                raise ConfigError(f"{sources.origin or 'configuration'}: {name}: {error}") from None
        self._datasets = {
            n: first_files(sources.datasets(n), config.limit_files) for n in from_files
        }
        assert config.luminosity is not None
        for name, own in self._datasets.items():
            require_luminosity(name, own, config.luminosity)
        if len(config.samples) > 1 or len(self._datasets[SIGNAL]) > 1:
            for name, settings in self._settings.items():
                self._settings[name] = dict(ZZAnalysis.for_several_samples(settings))
        unskimmed = config.signal.fiducial_files
        self._unskimmed = (
            first_files(sources.datasets(SIGNAL, unskimmed), config.limit_files)
            if unskimmed
            else []
        )
        if _paths(self._unskimmed) == _paths(self._datasets[SIGNAL]):
            self._unskimmed = self._datasets[SIGNAL]  # with the sums that were given for them
        datasets = [dataset for own in self._datasets.values() for dataset in own]
        refuse_repeats([file.address for dataset in datasets for file in dataset.files])
        require_present([*datasets, *self._unskimmed], config)
        self._ready = {n: sources.histograms(n) for n in config.samples if n not in from_files}

    def _samples(
        self, datasets: Sequence[Dataset], filling: Filling, settings: Mapping[str, object]
    ) -> list[Sample]:
        # The datasets already have the configuration's luminosity, or their era's.
        how = self._config.model_copy(update={"luminosity": None})
        return samples_of(datasets, how, settings, functools.partial(TemplateProcessor, filling))

    def grids(self, pool: Pool) -> tuple[Grid, ...]:
        config, observable = self._config, self._config.observable
        if observable.edges:
            return (Grid.of_edges(observable.edges),) * len(config.regions)
        samples = self._samples(
            self._datasets[SIGNAL], config.filling(SIGNAL), self._settings[SIGNAL]
        )
        how = config.model_copy(
            update={"limit_events": min(config.limit_events or _PILOT_EVENTS, _PILOT_EVENTS)}
        )
        tables = []
        for tally in process_samples(samples, how, Store(), pool):
            tally.require_files()
            if not tally.totals["events_read"]:
                continue
            # A few of the pilot's events may be lost by chance. Many need not wait for the rest.
            require_placed(tally, config.max_unscored, margin=_PILOT_MARGIN)
            tables.append(table := np.concatenate(tally.totals["templates"]["pilot"]))
            table[:, 1] /= np.abs(table[:, 1]).sum() or 1
        if not tables:
            raise InputError(f"{SIGNAL}: its files hold no events")
        pilot = np.concatenate(tables)
        return tuple(
            choose_grid(
                pilot[pilot[:, 0] == n],
                observable,
                shared_cuts([own[n] for own in self._ready.values()]),
            )
            for n in range(len(config.regions))
        )

    def samples(self, grids: tuple[Grid, ...]) -> dict[str, list[Sample]]:
        found = {}
        for name, datasets in self._datasets.items():
            filling = self._config.filling(name).model_copy(update={"grids": grids})
            own = self._samples(datasets, filling, self._settings[name])
            found[name] = [dataclasses.replace(sample, group=name) for sample in own]
        return found

    def ready_sums(self, grids: Sequence[Grid]) -> dict[str, SampleSums]:
        found = {}
        for name, histograms in self._ready.items():
            cells = [h.in_cells(grid) for h, grid in zip(histograms, grids, strict=True)]
            found[name] = SampleSums.of_histogram(*np.concatenate(cells, axis=1))
            if name == DATA and (found[name].total < 0).any():
                raise InputError(f"{histograms[0].origin}: data cannot have a negative bin")
        return found

    def _parents(self, filling: Filling, settings: Mapping[str, object], pool: Pool) -> list[Tally]:
        """Read `fiducial_files`. Naming them there says what those without `Runs` are."""
        samples = self._samples(self._unskimmed, filling, settings)
        unscaled = [
            Sample(dataclasses.replace(sample.dataset, scaling=Scaling()), sample.processor)
            for sample in samples
        ]
        tallies = process_samples(unscaled, self._config, Store(), pool)
        for sample, tally in zip(samples, tallies, strict=True):
            sums = filter(None, (entry["generator"] for entry in tally.inputs))
            has_runs = any(own["source"] == "Runs" for own in sums)
            is_skim = None if has_runs else False
            tally.scaling = sample.dataset.scaling.model_copy(update={"is_skim": is_skim})
        return tallies

    def with_fiducial(self, signal: SampleSums, tallies: Sequence[Tally], pool: Pool) -> SampleSums:
        """A skim has lost fiducial events, and more of one state than of another."""
        if self._unskimmed:
            filling = self._config.filling(SIGNAL)
            theory = {name: v for name, v in filling.weights.items() if v.theory}
            filling = filling.model_copy(update={"grids": (), "weights": theory, "momenta": {}})
            of_the_detector = ("hook", "mask_branches", "weight_branches")
            settings = {k: v for k, v in self._settings[SIGNAL].items() if k not in of_the_detector}
            if settings.get("level") in (None, "reco") and not settings.get("column_map"):
                settings["level"] = "gen"
            whole = added(SIGNAL, self._parents(filling, settings, pool))
            return dataclasses.replace(
                signal, fiducial=whole.fiducial, fiducial_products=whole.fiducial_products
            )
        for tally in tallies:
            normalisation, totals = tally.scale.normalisation, tally.totals
            if normalisation is None:  # its files are empty, and show nothing of what they lost
                continue
            # .ml files hold just the fiducial events.
            if not tally.scaling.generated_events and not math.isclose(
                totals["generator_sumw"], normalisation.sumw, rel_tol=_SAME_SUM
            ):
                kept = totals["generator_sumw"] / normalisation.sumw
                raise ConfigError(
                    f"{tally.name}: is a skim, with {kept:.1%} of "
                    "the generated weight, so it does not show the fiducial cross sections. Name "
                    "unskimmed files in signal.fiducial_files; or these, if the skim kept every "
                    "fiducial event."
                )
        return signal


def _paths(datasets: Sequence[Dataset]) -> set[str]:
    return {file.address.public for dataset in datasets for file in dataset.files}


def added(name: str, tallies: Sequence[Tally]) -> SampleSums:
    """In expected events; data in events."""
    parts = []
    for tally in tallies:
        tally.require_files()
        if not tally.totals["events_read"]:
            continue
        if name != DATA and tally.scale.factor is None:
            raise ConfigError(f"{tally.name}: cannot be normalised. {' '.join(tally.scale.notes)}")
        parts.append(SampleSums.of_totals(tally.totals["templates"], tally.scale.factor or 1))
    if not parts:
        raise InputError(f"{name}: its files hold no events. Leave it out.")
    try:
        return functools.reduce(operator.add, parts)
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None
