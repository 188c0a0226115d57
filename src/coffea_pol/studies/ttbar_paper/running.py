"""`coffea-pol compare ttbar`: simulate, train, and run every pairing method on the same events."""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.progress import say
from coffea_pol.inference.model import Model, load_model
from coffea_pol.learning.checkpoints import Checkpoints, digest
from coffea_pol.learning.recipes import read_recipe
from coffea_pol.learning.splits import in_split
from coffea_pol.running import samples
from coffea_pol.running.options import RunOptions, split_options
from coffea_pol.storage.addresses import checked, stamps
from coffea_pol.studies.folder import StudyFolder, read_study
from coffea_pol.studies.samples import named_models
from coffea_pol.studies.ttbar_paper.comparison import Entry, SampleResult
from coffea_pol.studies.ttbar_paper.report import render_pairing
from coffea_pol.studies.ttbar_paper.study import Study
from coffea_pol.ttbar.analysis import TTbarAnalysis
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.methods import METHODS, Assumptions, Verdict
from coffea_pol.ttbar.model_inputs.features import Features
from coffea_pol.ttbar.scores import TASK
from coffea_pol.ttbar.simulation.sample import simulate_ttbar
from coffea_pol.ttbar.tagger import require_same_tagger
from coffea_pol.ttbar.training import reading
from coffea_pol.ttbar.training.data import PartonEvents
from coffea_pol.ttbar.training.labelled import PairedEvents
from coffea_pol.ttbar.training.parton_table import is_parton_table, read_parton_table
from coffea_pol.ttbar.training.recipes import TableRecipe
from coffea_pol.workflows.train import kept_model


class _Part:
    """One sample of a study. Making it checks what can be checked before the long work."""

    def __init__(
        self, name: str, study: Study, data: Path, output: Path, running: Mapping[str, Any]
    ) -> None:
        self.name, self._output, self._sample = name, output, study.samples[name]
        sample = self._sample
        self._options = {**sample.settings, **running}
        given = split_options(RunOptions, self._options, TTbarAnalysis)[1]
        settings = AnalysisProcessor(TTbarAnalysis, **given).analysis.settings
        self._paths = sample.paths(name, data, output)
        self._table = any(map(is_parton_table, self._paths))
        if self._table and (len(self._paths) > 1 or sample.settings):
            raise ConfigError(f"{name}: a parton table comes alone, and takes no settings")
        if sample.smear and not self._table:
            raise ConfigError(f"{name}: smear is for a parton table. Put it among the settings.")
        exact = settings.level == "lhe" and not sample.settings.get("smear")
        self._smeared = sample.smear if self._table else not exact
        known = {
            "smeared": self._smeared,
            **settings.model_dump(include={"sqrt_s"}, exclude_none=True),
        }
        self._assumed = Assumptions.parse(known | sample.assume, f"{name}: assume")
        self._models = named_models(sample.models, TASK)
        self._recipes = [self._recipe(recipe, study) for recipe in sample.recipe_names()]
        self._train = data / (sample.train or "")
        if sample.train:
            checked([self._train])
            if any(path.exists() and path.samefile(self._train) for path in self._paths):
                raise ConfigError(
                    f"{self._train}: methods cannot be tested on their training events"
                )

    def _recipe(self, name: str, study: Study) -> TableRecipe:
        if not isinstance(recipe := read_recipe(name, study.size), TableRecipe):
            raise ConfigError(f"{self.name}: the recipe {name} does not learn from a parton table")
        return recipe.model_copy(update={"smear": self._smeared})

    def _events(self) -> tuple[PairedEvents, bool]:
        """Also whether they are the test split, as they are if a model may have seen the others."""
        sample = self._sample
        if sample.simulate and not self._paths[0].exists():
            say(f"{self.name}: simulating")
            simulate_ttbar(self._paths[0], **sample.simulate.model_dump())
        if self._table:
            columns = (column[: sample.events] for column in read_parton_table(self._paths[0]))
            return PairedEvents.of_partons(*columns, smear=sample.smear), False
        paired = reading.read_paired(self._paths, self._options)
        for model, tagger in itertools.product(self._models.values(), paired.taggers):
            require_same_tagger(model, tagger, paired.origin)
        events = paired.events
        shipped = load_model("default", TASK).sha256
        split = any(m.card.level and m.sha256 != shipped for m in self._models.values())
        events = events.where(in_split(events.entry, "test")) if split else events
        events = events.where(np.arange(len(events)) < (sample.events or len(events)))
        if not events.weight.sum() > 0:
            raise InputError(f"{samples.listing(self._paths)}: no events are selected for the test")
        return events, split

    def _trained(self) -> list[tuple[str, Model]]:
        """A model that an earlier call made from the same recipe and events is used again."""
        read, found = functools.cache(lambda: PartonEvents(self._train)), []
        for recipe in self._recipes:
            key = digest(json.dumps(stamps([self._train])), recipe.model_dump_json())[:8]
            level = "smeared" if recipe.smear else "parton"
            path = self._output / "models" / f"{level}-{recipe.name}-{key}.onnx"
            found.append((recipe.name, kept_model(recipe, path, read, TASK, self.name)))
        return found

    def _classical(self, seen: Candidates, events: PairedEvents) -> Iterator[Entry]:
        """Verdicts are kept, since the matrix element takes minutes."""
        assumed = self._assumed
        given = seen.jets, seen.leptons, seen.met, events.lepton_ids, assumed.model_dump_json()
        kept = Checkpoints(self._output / "methods").of(*given)
        for method in self._sample.methods:
            name = f"{method}.npy"
            if not kept.path(name).exists():
                say(f"{self.name}: running {method}")
                with kept.writing(name) as path:
                    np.save(path, METHODS[method](seen, assumed, events.lepton_ids))
            yield Entry.of_method(method, Verdict(*np.load(kept.path(name))), events)

    def result(self) -> SampleResult:
        events, split = self._events()
        leading = Features(events.pairs.candidates[events.pairs.first])
        models = [*self._models.items(), *self._trained()]
        entries = [Entry.of_model(name, model, events, leading) for name, model in models]
        entries += self._classical(leading.candidates, events)
        smeared = self._smeared if self._table else None
        return SampleResult(self.name, events, entries, smeared, split)


def compare_ttbar(
    study: str | Path | Mapping[str, Any],
    output: str | Path,
    *,
    data: str | Path = ".",
    overwrite: bool = False,
    **running: Any,
) -> dict[str, Any]:
    """Run a study, given as a TOML file or as its content, and return the summary.

    Its files are looked for in `data`. `running` is the executor and its options.
    """
    plan = read_study(Study, study)
    folder = StudyFolder(Path(output), plan, Path(data), overwrite=overwrite)
    parts = [_Part(name, plan, Path(data), folder.path, running) for name in plan.samples]
    found = [part.result() for part in parts]
    summaries = {sample.name: sample.summary() for sample in found}
    return folder.publish(summaries, functools.partial(render_pairing, found))
