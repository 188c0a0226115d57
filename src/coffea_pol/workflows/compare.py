"""`coffea-pol compare zz`: simulate, train, and set the models against labels and references."""

import functools
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from coffea_pol.core.config import read_toml
from coffea_pol.core.errors import ConfigError, InputError, OutputError
from coffea_pol.inference.model import load_model
from coffea_pol.learning.checkpoints import digest
from coffea_pol.learning.recipes import EventRecipe, read_recipe
from coffea_pol.plotting.study_report import FIGURES, file_stem, render_study
from coffea_pol.running import results
from coffea_pol.running.files import check_paths, stamps
from coffea_pol.running.staging import scratch_folder
from coffea_pol.workflows import samples
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.workflows.study import Sample, Study
from coffea_pol.workflows.train import write_model
from coffea_pol.zz.analysis import ZZAnalysis
from coffea_pol.zz.comparison import ComparisonProcessor
from coffea_pol.zz.ratios import TASK
from coffea_pol.zz.reference import read_reference
from coffea_pol.zz.study_results import Entry, SampleResult

FORMAT_VERSION = 1
_PRODUCTS = (FIGURES, results.REPORT, results.SUMMARY)


def _say(text: str) -> None:
    Console(stderr=True, highlight=False).print(text, markup=False)


class _Part:
    """One sample of a study. Making it checks what can be checked before the long work."""

    def __init__(
        self, name: str, study: Study, data: Path, output: Path, running: Mapping[str, Any]
    ) -> None:
        self.name, self._output = name, output
        self._sample: Sample = study.samples[name]
        sample = self._sample
        self._options = {**sample.settings, **running}
        self._how, self._settings = samples.labelled_options(self._options)
        analysis = ComparisonProcessor({}, {}, sample.match, **self._settings).analysis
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
        if sample.simulate:
            stem = f"{file_stem(name)}-{digest(sample.simulate.model_dump_json())[:8]}"
            self._paths = [output / "samples" / f"{stem}.root"]
        else:
            self._paths = [data / file for file in sample.files]
            check_paths(self._paths)

    def simulate(self) -> None:
        if self._sample.simulate and not self._paths[0].exists():
            _say(f"{self.name}: simulating")
            simulate_zz(self._paths[0], **self._sample.simulate.model_dump())

    def _identity(self) -> str:
        """Whatever decides the labelled events."""
        analysis, hook = self._analysis, getattr(self._settings["hook"], "sha256", None)
        layout, selectable = analysis.reader.provenance(), analysis.model.card.valid_range
        known = analysis.settings.model_dump_json(), layout, selectable
        return json.dumps([stamps(self._paths), hook, self._how.tree, *known])

    def trained(self) -> list[Entry]:
        """A model that an earlier call made from the same recipe and events is used again."""
        read = functools.cache(
            lambda: samples.read_labelled(self._paths, self._options, self._output)
        )
        identity, found = self._identity(), []
        for recipe in self._recipes:
            start = getattr(recipe, "start", None)
            base = load_model(start, TASK).sha256 if start else ""
            key = digest(identity, recipe.model_dump_json(), base)[:8]
            path = self._output / "models" / f"{file_stem(self.name)}-{recipe.name}-{key}.onnx"
            if not path.exists():
                _say(f"{self.name}: training {recipe.name}")
                write_model(recipe, path, read)
            found.append(Entry(recipe.name, load_model(path, TASK), self.name))
        return found

    def result(self, entries: Mapping[str, Entry]) -> SampleResult:
        _say(f"{self.name}: comparing")
        edges = self._reference["UU"].edges if self._reference else {}
        models = {key: entry.model for key, entry in entries.items()}
        processor = ComparisonProcessor(models, edges, self._sample.match, **self._settings)
        totals = samples.process(processor, self._paths, self._how, self._output)
        if not totals["labelled"]["test_events"]:
            raise InputError(
                f"{samples.listing(self._paths)}: no test event is selected and labelled"
            )
        model = self._analysis.model.card.name
        return SampleResult(self.name, totals, model, self._sample.match, self._reference, entries)


def _given(names: tuple[str, ...]) -> list[Entry]:
    """Named as on their cards, or as the user named them where two cards agree."""
    models = {name: load_model(name, TASK) for name in names}
    on_cards = [model.card.name for model in models.values()]
    return [
        Entry(m.card.name if on_cards.count(m.card.name) == 1 else name, m)
        for name, m in models.items()
    ]


def _claim(output: Path, study: Mapping[str, Any], overwrite: bool) -> None:
    """Only a repeat of the same study replaces results unasked."""
    repeated = results.earlier_summary(output).get("study") == study
    taken = [name for name in _PRODUCTS if (output / name).exists()]
    if taken and not (repeated or overwrite):
        raise OutputError(
            f"{output}: already holds other results ({taken[0]}). "
            "Choose another folder, or pass --overwrite."
        )


def _publish(finished: Path, output: Path) -> None:
    """The summary comes last. Of the old figures, only those that it listed are removed."""
    earlier = results.earlier_summary(output).get("figures", [])
    for stale in (output / results.SUMMARY, *(output / FIGURES / Path(f).name for f in earlier)):
        stale.unlink(missing_ok=True)
    shutil.copytree(finished / FIGURES, output / FIGURES, dirs_exist_ok=True)
    for name in (results.REPORT, results.SUMMARY):
        (finished / name).replace(output / name)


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
    is_content = isinstance(study, Mapping)
    content = study if isinstance(study, Mapping) else read_toml(Path(study))
    plan, folder = Study.parse(content, "study" if is_content else study), Path(output)
    recorded = json.loads(
        json.dumps({**plan.model_dump(), "data": Path(data).resolve()}, default=str)
    )
    _claim(folder, recorded, overwrite)
    parts = [_Part(name, plan, Path(data), folder, running) for name in plan.samples]
    given = _given(plan.models)
    for part in parts:
        part.simulate()
    trained = [model for part in parts for model in part.trained()]
    compared = {str(number): model for number, model in enumerate([*trained, *given])}
    found = [part.result(compared) for part in parts]
    summary = {
        "format_version": FORMAT_VERSION,
        "samples": {sample.name: sample.summary() for sample in found},
        "study": recorded,
        "versions": results.versions(),
    }
    with scratch_folder(folder) as scratch:
        (scratch / results.REPORT).write_text(render_study(found, summary, scratch), "utf-8")
        summary["figures"] = sorted(f"{FIGURES}/{p.name}" for p in (scratch / FIGURES).iterdir())
        (scratch / results.SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", "utf-8")
        _publish(scratch, folder)
    return summary
