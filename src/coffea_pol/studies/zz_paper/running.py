"""`coffea-pol compare zz`: simulate, train, and set the models against labels and references."""

import functools
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.diboson.training import reading
from coffea_pol.inference.model import load_model
from coffea_pol.learning.checkpoints import digest
from coffea_pol.learning.model_files import kept_model
from coffea_pol.learning.recipe_parts import Size
from coffea_pol.learning.recipes import recipe_for_task
from coffea_pol.report.figures import file_stem
from coffea_pol.running import samples
from coffea_pol.storage.addresses import stamps
from coffea_pol.studies.folder import StudyFolder, read_study
from coffea_pol.studies.samples import named_models
from coffea_pol.studies.zz_paper.comparison import UNPOLARISED, ComparisonCollector
from coffea_pol.studies.zz_paper.recipes import ARCHITECTURES as PAPER_ARCHITECTURES
from coffea_pol.studies.zz_paper.reference import read_reference
from coffea_pol.studies.zz_paper.report import render_study
from coffea_pol.studies.zz_paper.results import ComparedModel, ZZSampleResult
from coffea_pol.studies.zz_paper.study import ZZStudy
from coffea_pol.zz.analysis import ZZAnalysis
from coffea_pol.zz.observables import TASK
from coffea_pol.zz.simulation.sample import simulate_zz
from coffea_pol.zz.training.data import LabelledSplits
from coffea_pol.zz.training.labelled import read_labelled
from coffea_pol.zz.training.recipes import (
    ARCHITECTURES,
    CorrectedNetworkRecipe,
    LabelledEventsRecipe,
)

logger = logging.getLogger(__name__)


class _ZZSampleRunner:
    """Does the work on one sample. Making it checks what can be checked before the long work."""

    def __init__(
        self, name: str, study: ZZStudy, data: Path, output: Path, running: Mapping[str, Any]
    ) -> None:
        sample = study.samples[name]
        self.name = name
        self._sample = sample
        self._output = output
        self._options = {**sample.settings, **running}
        self._run_options, self._settings = reading.labelled_options(ZZAnalysis, self._options)
        self._analysis = AnalysisProcessor(ZZAnalysis, **self._settings).analysis
        reference = sample.reference_in(data)
        self._reference = read_reference(reference, sample.order or name) if reference else None
        self._recipes = [self._read_recipe(recipe, study.size) for recipe in sample.recipes]
        if len({recipe.name for recipe in self._recipes}) < len(self._recipes):
            raise ConfigError(f"{name}: two of its recipes have one name")
        self._paths = sample.paths(name, data, output)

    def _read_recipe(self, name: str, size: Size) -> LabelledEventsRecipe:
        """Read a recipe, and refuse one that cannot be trained on this sample."""
        recipe = recipe_for_task(name, TASK.name, {**ARCHITECTURES, **PAPER_ARCHITECTURES}, size)
        if not isinstance(recipe, LabelledEventsRecipe):
            raise ConfigError(f"{self.name}: the recipe {name} does not learn from ZZ events")
        return recipe

    def simulate(self) -> None:
        """Simulate the sample, if it is to be simulated and an earlier call has not done so."""
        if self._sample.simulate and not self._paths[0].exists():
            logger.info("%s: simulating", self.name)
            simulate_zz(self._paths[0], **self._sample.simulate.model_dump())

    def _events_identity(self) -> str:
        """Describe whatever decides the labelled events."""
        analysis = self._analysis
        identity = [
            stamps(self._paths),
            getattr(self._settings["hook"], "sha256", None),
            self._run_options.tree,
            analysis.settings.model_dump_json(),
            analysis.reader.provenance(),
            analysis.model.card.valid_range,
        ]
        return json.dumps(identity)

    def _model_path(self, recipe: LabelledEventsRecipe, events_identity: str) -> Path:
        """Name a model's file after its events, its recipe and the model that it starts from."""
        start_sha256 = ""
        if isinstance(recipe, CorrectedNetworkRecipe) and recipe.start:
            start_sha256 = load_model(recipe.start, TASK).sha256
        key = digest(events_identity, recipe.model_dump_json(), start_sha256)[:8]
        return self._output / "models" / f"{file_stem(self.name)}-{recipe.name}-{key}.onnx"

    def train(self) -> list[ComparedModel]:
        """Train each recipe, unless an earlier call left a model of it and of the same events."""
        read_once = functools.cache(lambda: read_labelled(self._paths, self._options))

        def splits(most_events: int | None) -> LabelledSplits:
            return LabelledSplits.of(read_once(), most_events)

        events_identity = self._events_identity()
        trained = []
        for recipe in self._recipes:
            path = self._model_path(recipe, events_identity)
            load_data = functools.partial(splits, recipe.events)
            model = kept_model(recipe, path, load_data, TASK, self.name)
            trained.append(ComparedModel(name=recipe.name, model=model, trained_on=self.name))
        return trained

    def compare(self, compared: Mapping[str, ComparedModel]) -> ZZSampleResult:
        """Run every model of the study on this sample."""
        logger.info("%s: comparing", self.name)
        collector = ComparisonCollector(
            models={key: entry.model for key, entry in compared.items()},
            edges=self._reference[UNPOLARISED].edges if self._reference else {},
            match=self._sample.match,
        )
        processor = AnalysisProcessor(ZZAnalysis, collector=collector, **self._settings)
        totals = reading.process_labelled(processor, self._paths, self._run_options)
        if not totals["labelled"]["test_events"]:
            raise InputError(
                f"{samples.listing(self._paths)}: no test event is selected and labelled"
            )
        return ZZSampleResult(
            name=self.name,
            totals=totals,
            model=min(totals["scored_by"]),
            match=self._sample.match,
            reference=self._reference,
            models=compared,
        )


def compare_zz(
    study: str | Path | Mapping[str, Any],
    output: str | Path,
    *,
    data: str | Path = ".",
    overwrite: bool = False,
    **running: Any,
) -> dict[str, Any]:
    """Make the ZZ paper's tables and figures: labels, models and direct simulations side by side.

    Repeating the call uses the samples and models that are already in `output`.

    Args:
        study: A TOML study file, or its content.
        output: The folder for the summary, the report, its figures and the trained models.
        data: The folder in which the study's files and references are looked for.
        overwrite: Whether to replace the results of another study.
        **running: How the work is done: `executor`, `workers` and `chunk_size`.

    Returns:
        The content of `summary.json`.

    Example:
        >>> from coffea_pol.workflows.compare import compare_zz
        >>> sample = {"simulate": {"events": 1000, "seed": 1}}
        >>> summary = compare_zz({"samples": {"LO": sample}, "models": ["lo"]}, "study")
        >>> [model["name"] for model in summary["samples"]["LO"]["models"]]
        ['lo']
    """
    plan = read_study(ZZStudy, study)
    folder = StudyFolder(Path(output), plan, Path(data), overwrite=overwrite)
    runners = [
        _ZZSampleRunner(name, plan, Path(data), folder.path, running) for name in plan.samples
    ]
    ready = [ComparedModel(name, model) for name, model in named_models(plan.models, TASK).items()]
    for runner in runners:
        runner.simulate()
    trained = [model for runner in runners for model in runner.train()]
    compared = {str(number): model for number, model in enumerate([*trained, *ready])}
    results = [runner.compare(compared) for runner in runners]
    summaries = {result.name: result.summary() for result in results}
    return folder.publish(summaries, functools.partial(render_study, results))
