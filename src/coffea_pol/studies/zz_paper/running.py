"""`coffea-pol compare zz`: simulate, train, and set the models against labels and references."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.progress import say
from coffea_pol.inference.model import load_model
from coffea_pol.learning.checkpoints import digest
from coffea_pol.learning.recipe_parts import Recipe
from coffea_pol.learning.recipes import read_recipe
from coffea_pol.report.figures import file_stem
from coffea_pol.running import samples
from coffea_pol.storage.addresses import stamps
from coffea_pol.studies.folder import StudyFolder, read_study
from coffea_pol.studies.samples import named_models
from coffea_pol.studies.zz_paper.comparison import ComparisonCollector
from coffea_pol.studies.zz_paper.reference import read_reference
from coffea_pol.studies.zz_paper.report import render_study
from coffea_pol.studies.zz_paper.results import Entry, SampleResult
from coffea_pol.studies.zz_paper.study import Sample, Study
from coffea_pol.workflows.train import kept_model
from coffea_pol.zz.analysis import ZZAnalysis
from coffea_pol.zz.ratios import TASK
from coffea_pol.zz.simulation.sample import simulate_zz
from coffea_pol.zz.training import reading
from coffea_pol.zz.training.data import TrainingData
from coffea_pol.zz.training.recipes import EventRecipe


class _Part:
    """One sample of a study. Making it checks what can be checked before the long work."""

    def __init__(
        self, name: str, study: Study, data: Path, output: Path, running: Mapping[str, Any]
    ) -> None:
        self.name, self._output = name, output
        self._sample: Sample = study.samples[name]
        sample = self._sample
        self._options = {**sample.settings, **running}
        self._how, self._settings = reading.labelled_options(self._options)
        analysis = AnalysisProcessor(ZZAnalysis, **self._settings).analysis
        assert isinstance(analysis, ZZAnalysis)
        self._analysis = analysis
        source = sample.reference_in(data)
        self._reference = read_reference(source, sample.order or name) if source else None
        self._recipes = [read_recipe(recipe, study.size) for recipe in sample.recipes]
        for recipe in self._recipes:
            if not isinstance(recipe, EventRecipe):
                raise ConfigError(f"{name}: the recipe {recipe.name} does not learn from ZZ events")
        if len({recipe.name for recipe in self._recipes}) < len(self._recipes):
            raise ConfigError(f"{name}: two of its recipes have one name")
        self._paths = sample.paths(name, data, output)

    def simulate(self) -> None:
        if self._sample.simulate and not self._paths[0].exists():
            say(f"{self.name}: simulating")
            simulate_zz(self._paths[0], **self._sample.simulate.model_dump())

    def _identity(self) -> str:
        """Whatever decides the labelled events."""
        analysis, hook = self._analysis, getattr(self._settings["hook"], "sha256", None)
        layout, selectable = analysis.reader.provenance(), analysis.model.card.valid_range
        known = analysis.settings.model_dump_json(), layout, selectable
        return json.dumps([stamps(self._paths), hook, self._how.tree, *known])

    def trained(self) -> list[Entry]:
        """A model that an earlier call made from the same recipe and events is used again."""
        read = functools.cache(lambda: reading.read_labelled(self._paths, self._options))

        def split(recipe: Recipe) -> TrainingData:
            assert isinstance(recipe, EventRecipe)
            return TrainingData.of(read(), recipe.events)

        identity, found = self._identity(), []
        for recipe in self._recipes:
            start = getattr(recipe, "start", None)
            base = load_model(start, TASK).sha256 if start else ""
            key = digest(identity, recipe.model_dump_json(), base)[:8]
            path = self._output / "models" / f"{file_stem(self.name)}-{recipe.name}-{key}.onnx"
            model = kept_model(recipe, path, functools.partial(split, recipe), TASK, self.name)
            found.append(Entry(recipe.name, model, self.name))
        return found

    def result(self, entries: Mapping[str, Entry]) -> SampleResult:
        say(f"{self.name}: comparing")
        edges = self._reference["UU"].edges if self._reference else {}
        models = {key: entry.model for key, entry in entries.items()}
        collector = ComparisonCollector(models, edges, self._sample.match)
        processor = AnalysisProcessor(ZZAnalysis, collector=collector, **self._settings)
        totals = reading.process_labelled(processor, self._paths, self._how)
        if not totals["labelled"]["test_events"]:
            raise InputError(
                f"{samples.listing(self._paths)}: no test event is selected and labelled"
            )
        model = min(totals["scored_by"])
        return SampleResult(self.name, totals, model, self._sample.match, self._reference, entries)


def compare_zz(
    study: str | Path | Mapping[str, Any],
    output: str | Path,
    *,
    data: str | Path = ".",
    overwrite: bool = False,
    **running: Any,
) -> dict[str, Any]:
    """Run a study, given as a TOML file or as its content, and return the summary.

    Its files and references are looked for in `data`. `running` is the executor and its options.
    """
    plan = read_study(Study, study)
    folder = StudyFolder(Path(output), plan, Path(data), overwrite=overwrite)
    parts = [_Part(name, plan, Path(data), folder.path, running) for name in plan.samples]
    given = [Entry(*named) for named in named_models(plan.models, TASK).items()]
    for part in parts:
        part.simulate()
    trained = [model for part in parts for model in part.trained()]
    compared = {str(number): model for number, model in enumerate([*trained, *given])}
    found = [part.result(compared) for part in parts]
    summaries = {sample.name: sample.summary() for sample in found}
    return folder.publish(summaries, functools.partial(render_study, found))
