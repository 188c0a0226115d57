"""`coffea-pol compare ttbar`: simulate, train, and run every pairing method on the same events."""

import functools
import itertools
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.inference.model import Model, load_model
from coffea_pol.learning.checkpoints import Checkpoints, digest
from coffea_pol.learning.model_files import kept_model
from coffea_pol.learning.recipe_parts import Size
from coffea_pol.learning.splits import in_split
from coffea_pol.running import samples
from coffea_pol.running.options import RunOptions, split_options
from coffea_pol.storage.addresses import checked, stamps
from coffea_pol.studies.folder import StudyFolder, read_study
from coffea_pol.studies.samples import named_models
from coffea_pol.studies.ttbar_paper.baselines import NEED_TABLES, TablePlan
from coffea_pol.studies.ttbar_paper.comparison import ComparedMethod, TTbarSampleResult
from coffea_pol.studies.ttbar_paper.report import render_pairing, too_small_note
from coffea_pol.studies.ttbar_paper.study import TTbarStudy, table_recipe
from coffea_pol.ttbar.analysis import TTbarAnalysis
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.methods import METHODS, Assumptions, Verdict
from coffea_pol.ttbar.model_inputs.features import PairingFeatures
from coffea_pol.ttbar.scores import TASK
from coffea_pol.ttbar.simulation.sample import simulate_ttbar
from coffea_pol.ttbar.tagger import require_same_tagger
from coffea_pol.ttbar.training.data import PartonTable
from coffea_pol.ttbar.training.labelled import PairedEvents
from coffea_pol.ttbar.training.parton_table import is_parton_table, read_parton_table
from coffea_pol.ttbar.training.recipes import PartonTableRecipe
from coffea_pol.ttbar.training.true_decays import read_with_products

logger = logging.getLogger(__name__)


class _TTbarSampleRunner:
    """Does the work on one sample. Making it checks what can be checked before the long work."""

    def __init__(
        self, name: str, study: TTbarStudy, data: Path, output: Path, running: Mapping[str, Any]
    ) -> None:
        sample = study.samples[name]
        self.name = name
        self._sample = sample
        self._output = output
        self._options = {**sample.settings, **running}
        _, of_processor = split_options(RunOptions, self._options, TTbarAnalysis)
        settings = AnalysisProcessor(TTbarAnalysis, **of_processor).analysis.settings
        self._paths = sample.paths(name, data, output)
        self._is_table = any(map(is_parton_table, self._paths))
        if self._is_table:
            if len(self._paths) > 1 or sample.settings:
                raise ConfigError(f"{name}: a parton table comes alone, and takes no settings")
            self._smeared = sample.smear
        else:
            if sample.smear:
                raise ConfigError(
                    f"{name}: smear is for a parton table. Put it among the settings."
                )
            self._smeared = settings.level != "lhe" or bool(sample.settings.get("smear"))
        known = {
            "smeared": self._smeared,
            **settings.model_dump(include={"sqrt_s"}, exclude_none=True),
        }
        self._assumptions = Assumptions.parse(known | sample.assume, f"{name}: assume")
        self._ready_models = named_models(sample.models, TASK)
        self._recipes = [self._read_recipe(recipe, study.size) for recipe in sample.recipe_names()]
        self._training_table = data / (sample.train or "")
        if sample.train:
            self._check_training_table()

    def _read_recipe(self, name: str, size: Size) -> PartonTableRecipe:
        """Read a recipe, and make it smear its events if this sample's are smeared."""
        recipe = table_recipe(name, size)
        if recipe is None:
            raise ConfigError(f"{self.name}: the recipe {name} does not learn from a parton table")
        return recipe.model_copy(update={"smear": self._smeared})

    def _check_training_table(self) -> None:
        """Refuse a table that is missing, or that is also the sample."""
        table = self._training_table
        checked([table])
        if any(path.exists() and path.samefile(table) for path in self._paths):
            raise ConfigError(f"{table}: methods cannot be tested on their training events")

    def _needs_test_split(self) -> bool:
        """Tell whether a model learned from event files, and so may have seen these."""
        if self._is_table:
            return False
        shipped = load_model("default", TASK).sha256
        return any(
            model.card.level and model.sha256 != shipped for model in self._ready_models.values()
        )

    def _table_events(self) -> tuple[PairedEvents, Array]:
        """Read the sample's parton table: its events, and their true b quarks."""
        momenta, lepton_ids = read_parton_table(self._paths[0])
        events = PairedEvents.of_partons(momenta, lepton_ids, smear=self._sample.smear)
        return events, momenta[:, :2]

    def _file_events(self) -> tuple[PairedEvents, Array]:
        """Select the events of the sample's files, after simulating them if need be."""
        sample = self._sample
        if sample.simulate and not self._paths[0].exists():
            logger.info("%s: simulating", self.name)
            simulate_ttbar(self._paths[0], **sample.simulate.model_dump())
        paired, bottoms = read_with_products(self._paths, self._options)
        for model, tagger in itertools.product(self._ready_models.values(), paired.taggers):
            require_same_tagger(model, tagger, paired.origin)
        return paired.events, bottoms

    def _judged(self, events: PairedEvents, *, test_split: bool) -> Array:
        """Mark the events on which the methods are compared."""
        judged = in_split(events.entry, "test") if test_split else np.ones(len(events), bool)
        if self._sample.events:
            judged &= judged.cumsum() <= self._sample.events
        if not events.weight[judged].sum() > 0:
            raise InputError(f"{samples.listing(self._paths)}: no events are selected for the test")
        return judged

    def _train(self) -> list[tuple[str, Model]]:
        """Train each recipe, unless an earlier call left a model of it and of the same table."""
        read_once = functools.cache(lambda: PartonTable(self._training_table))
        trained = []
        for recipe in self._recipes:
            key = digest(json.dumps(stamps([self._training_table])), recipe.model_dump_json())[:8]
            level = "smeared" if recipe.smear else "parton"
            path = self._output / "models" / f"{level}-{recipe.name}-{key}.onnx"
            trained.append((recipe.name, kept_model(recipe, path, read_once, TASK, self.name)))
        return trained

    def _classical_method(
        self, method: str, candidates: Candidates, events: PairedEvents
    ) -> ComparedMethod:
        """Run a method on the leading jets. Its verdict is kept, since some take minutes."""
        verdicts = Checkpoints(self._output / "methods").keyed_by(
            candidates.jets,
            candidates.leptons,
            candidates.met,
            events.lepton_ids,
            self._assumptions.model_dump_json(),
        )
        name = f"{method}.npy"
        if not verdicts.path(name).exists():
            logger.info("%s: running %s", self.name, method)
            with verdicts.writing(name) as path:
                np.save(path, METHODS[method](candidates, self._assumptions, events.lepton_ids))
        verdict = Verdict(*np.load(verdicts.path(name)))
        return ComparedMethod.of_verdict(method, verdict, events, events.pairs.first)

    def compare(self) -> TTbarSampleResult:
        """Run every model and classical method on the sample's events."""
        test_split = self._needs_test_split()
        all_events, bottoms = self._table_events() if self._is_table else self._file_events()
        judged = self._judged(all_events, test_split=test_split)
        events = all_events.where(judged)
        leading = PairingFeatures(events.pairs.candidates[events.pairs.first])
        models = [*self._ready_models.items(), *self._train()]
        methods = [ComparedMethod.of_model(name, model, events, leading) for name, model in models]
        plan = None
        for name in self._sample.methods:
            if name in NEED_TABLES:
                plan = plan or TablePlan.of(all_events, bottoms, judged, self._assumptions)
                logger.info("%s: running %s", self.name, name)
                methods.append(plan.run(name, events))
            else:
                methods.append(self._classical_method(name, leading.candidates, events))
        return TTbarSampleResult(
            name=self.name,
            events=events,
            methods=methods,
            smeared=self._smeared if self._is_table else None,
            test_split=test_split,
            tables=plan.origin if plan else None,
        )


def compare_ttbar(
    study: str | Path | Mapping[str, Any],
    output: str | Path,
    *,
    data: str | Path = ".",
    overwrite: bool = False,
    **running: Any,
) -> dict[str, Any]:
    """Compare every method's pairing and top quarks on the same events, in tables and figures.

    Repeating the call uses the samples, models and verdicts that are already in `output`.

    Args:
        study: A TOML study file, or its content.
        output: The folder for the summary, the report, its figures and the trained models.
        data: The folder in which the study's files are looked for.
        overwrite: Whether to replace the results of another study.
        **running: How the work is done: `executor`, `workers` and `chunk_size`.

    Returns:
        The content of `summary.json`.

    Example:
        >>> from coffea_pol.workflows.compare_ttbar import compare_ttbar
        >>> from coffea_pol.workflows.simulate import simulate_ttbar
        >>> simulate_ttbar("ttbar.root", 1000, shower=False)
        >>> sample = {"files": ["ttbar.root"], "models": ["smeared"], "methods": []}
        >>> summary = compare_ttbar({"samples": {"LO": sample}}, "study")
        >>> summary["samples"]["LO"]["methods"][0]["purity"]["value"] > 0.5
        True
    """
    plan = read_study(TTbarStudy, study)
    folder = StudyFolder(Path(output), plan, Path(data), overwrite=overwrite)
    runners = [
        _TTbarSampleRunner(name, plan, Path(data), folder.path, running) for name in plan.samples
    ]
    results = [runner.compare() for runner in runners]
    summaries = {result.name: result.summary() for result in results}
    for name, summary in summaries.items():
        if note := too_small_note(summary):
            logger.warning("%s: %s", name, note)
    return folder.publish(summaries, functools.partial(render_pairing, results))
