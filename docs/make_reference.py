"""Writes the pages of `reference/` from the package's own descriptions. `scripts/docs` runs it."""

import inspect
import itertools
import re
from pathlib import Path

from coffea_pol import registry
from coffea_pol.core import limits
from coffea_pol.core.columns import Status
from coffea_pol.core.config import Config
from coffea_pol.core.settings import Requirement, Settings
from coffea_pol.inference.card import Card
from coffea_pol.inputs import column_map
from coffea_pol.inputs.shifts import Shift
from coffea_pol.learning.recipes import architectures_of, built_in_recipes
from coffea_pol.running.options import FilesetOptions, FriendOptions
from coffea_pol.studies.ttbar_paper.study import TTbarStudy
from coffea_pol.studies.zz_paper.study import ZZStudy
from coffea_pol.templates import samples, spec, variations
from coffea_pol.templates.config import TemplateConfig, config_type
from coffea_pol.ttbar import methods
from coffea_pol.zz.observables import FEATURE_SETS

FOLDER = Path(__file__).with_name("reference")
MARK = "<!-- Made from the code by scripts/docs. Edit the code, and not this page. -->"
EMPTY = ({}, (), "")
PROCESSES = registry.processes()
ANALYSES = {name: process.analysis_type() for name, process in PROCESSES.items()}


def as_toml(value):
    if isinstance(value, Config):
        value = value.model_dump(exclude_defaults=True)
    if isinstance(value, dict):
        entries = ", ".join(f"{key} = {as_toml(each)}" for key, each in value.items())
        return f"{{ {entries} }}" if entries else "{}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(as_toml, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return f'"{value}"'
    return f"{value:g}" if isinstance(value, float) else str(value)


def table(head, rows):
    cells = [[cell.replace("|", r"\|") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *cells])


def as_code(names):
    return ", ".join(f"`{name}`" for name in names.split())


def prose(documented):
    """Take a docstring up to its first section."""
    return re.split(r"\n\n\w+:\n", inspect.getdoc(documented))[0]


def description(kind, name):
    """Find a key's description, which a subclass that narrows the key does not repeat."""
    fields = (base.model_fields.get(name) for base in kind.__mro__ if issubclass(base, Config))
    return next(field.description for field in fields if field and field.description)


def inner_table(field):
    """Return the class of a key that is a table, or a table of those by name."""
    kinds = (field.annotation, *getattr(field.annotation, "__args__", ()))
    return next((k for k in kinds if inspect.isclass(k) and issubclass(k, Config)), None)


def key_rows(kind, omit=(), nested=False, prefix=""):
    for name, field in kind.model_fields.items():
        if name in omit:
            continue
        if nested and (inner := inner_table(field)) and inner is not Requirement:
            if field.description:
                yield f"`{prefix}{name}`", "", field.description
            is_by_name = getattr(field.annotation, "__origin__", None) is dict
            yield from key_rows(inner, (), True, f"{prefix}{name}.{'NAME.' * is_by_name}")
            continue
        if field.is_required():
            default = "required"
        elif field.default is None or isinstance(field.default, Config) or field.default in EMPTY:
            default = ""
        else:
            default = f"`{as_toml(field.default)}`"
        yield f"`{prefix}{name}`", default, description(kind, name)


def section(title, kind, omit=(), *, nested=False, text=None):
    rows = key_rows(kind, omit, nested)
    return f"## {title}", text or prose(kind), table(("Key", "Default", "Meaning"), rows)


def settings_page():
    yield "# Settings"
    yield (
        "A setting is a keyword of `attach`, a key of the file that `--config` names, or "
        "`--set KEY=VALUE`. Many also have an option of their own, which overrides both."
    )
    text = "These belong to the commands, and not to `attach` or the processors."
    yield from section("Running", FriendOptions, text=text)
    yield from section("Every analysis", Settings)
    common = Settings.model_fields
    for name, process in PROCESSES.items():
        fields = process.settings_type.model_fields
        same = [key for key in common if fields[key].default == common[key].default]
        text = f"The further settings of `{name}`. Momenta and masses are in GeV."
        yield from section(name, process.settings_type, same, nested=True, text=text)
    yield from section("Requirements", Requirement)
    yield from section("Shifts", Shift)


def defaults_of_measurements():
    for name, analysis in ANALYSES.items():
        for templating in (analysis.templating, *analysis.templating.variants):
            kind = config_type(analysis, templating.measurement)
            config = kind.parse({"luminosity": 1, "signal": {"files": "any"}})
            observable = config.observable
            values = config.states, observable.axes, observable.shape, observable.divide
            values += (observable.max_mc_error,)
            cells = [f"`{as_toml(value)}`" if value else "" for value in values]
            bins = config.generator_bins
            yield (
                f"`{name}`",
                f"`{templating.measurement}`",
                *cells,
                f"`{as_toml(bins)}`" * bool(bins),
            )


def measurement_page():
    yield "# The configuration of a measurement"
    text = (
        "This is the file that `coffea-pol templates` takes. Its keys `analysis` and `measurement` "
        "choose [the defaults](#defaults). It also takes `luminosity`, `hook` and the other "
        "[settings of a run](settings.md#running). A column is [a feature](features.md), a branch, "
        "`Branch[3]`, one of a hook's `columns`, or `abs(NAME)` of any of these."
    )
    title, text, keys = section("Top level", TemplateConfig, FilesetOptions.model_fields, text=text)
    # A process gives these their defaults.
    yield from (title, text, re.sub(r"(?<!signal` )\| required \|", "|  |", keys))
    yield "## Defaults"
    head = "`analysis`", "`measurement`", "`states`", "`axes`", "`bins`", "`divide`"
    yield table((*head, "`max_mc_error`", "`generator_bins`"), defaults_of_measurements())
    of_all = samples.SampleConfig.model_fields
    simulated = samples.SimulatedConfig.model_fields
    yield from section("Every sample", samples.SampleConfig)
    yield from section("Simulated samples", samples.SimulatedConfig, of_all)
    yield from section("Signals", samples.SignalConfig, simulated)
    yield from section("Backgrounds", samples.BackgroundConfig, simulated)
    yield from section("K-factors", samples.KFactor)
    yield from section("Eras", spec.Era)
    title, text, keys = section("The observable", spec.Observable)
    yield from (title, text, keys.replace("| required |", "|  |"))
    yield from section("Control regions", spec.ControlRegion)
    yield from section("Generator-level bins", spec.GeneratorBins)
    with_components = config_type(ANALYSES["zz"]).model_fields["variations"].annotation
    yield from section("Variations", with_components, text="The table `[variations]`.")
    scope = variations.Variation.model_fields
    yield from section("Every named variation", variations.Variation)
    yield from section("Weight variations", variations.WeightVariation, scope)
    yield from section("Momentum variations", variations.MomentumVariation, scope)
    yield from section("Alternatives", variations.AlternativeVariation, scope.keys() - {"samples"})
    yield from section("Parts of the luminosity", variations.LuminosityVariation, scope)
    yield from section("Scale weights", variations.ScaleWeights)


def column_maps_page():
    yield "# Column maps"
    yield from section("Top level", column_map.ColumnMap)
    yield from section("Objects", column_map.Section)
    yield from section("MET", column_map.MetSection)
    yield from section("Truth", column_map.TruthSection, column_map.Section.model_fields)


def columns_page():
    yield "# Columns"
    yield (
        "Momenta and masses are in GeV. In a friend file `ZZPol.LL` is called `ZZPol_LL`. For the "
        "generator's leptons, and at the levels `gen` and `lhe`, indices point into `GenPart`, "
        "`GenJet` or `LHEPart`."
    )
    yield from ("## Status", prose(Status))
    meanings = dict(re.findall(r"^ {4}([A-Z_]+): (.*)$", inspect.getdoc(Status), re.MULTILINE))
    rows = ((str(each.value), f"`{each.name}`", meanings[each.name]) for each in Status)
    yield table(("Number", "Name", "Meaning"), rows)
    for analysis in ANALYSES.values():
        for name, columns in analysis.column_meanings.items():
            yield f"## {name}"
            yield table(("Column", "Meaning"), ((as_code(k), v) for k, v in columns.items()))


def features_page():
    yield "# Features"
    yield (
        "Those of selected events can be the axes of templates or the cuts of a region. Those of "
        "the generator can be generator-level bins. Momenta and masses are in GeV."
    )
    for name, analysis in ANALYSES.items():
        known = analysis.observable_names, analysis.generator_observable_names
        rows = [
            (as_code(names), meaning, *("yes" * (names.split()[0] in each) for each in known))
            for names, meaning in analysis.feature_meanings.items()
        ]
        yield from (f"## {name}", table(("Feature", "Meaning", "Selected", "Generator"), rows))
    yield "## Sets of ZZ features"
    yield "`zz.features` also takes these names, which are equations of COMETA-2026-20."
    rows = ((f"`{name}`", as_code(" ".join(names))) for name, names in FEATURE_SETS.items())
    yield table(("Set", "Features"), rows)


def first_comment(path):
    lines = itertools.takewhile(
        lambda line: line.startswith("#"), path.read_text("utf-8").split("\n")
    )
    return " ".join(line.removeprefix("# ") for line in lines)


def training_page():
    yield "# Recipes and models"
    yield "## Built-in recipes"
    rows = ((f"`{name}`", first_comment(path)) for name, path in built_in_recipes().items())
    yield table(("Recipe", "What it makes"), rows)
    yield from section("The model card", Card)
    for name, process in PROCESSES.items():
        by_class = {}
        for architecture, kind in architectures_of(process).items():
            by_class.setdefault(kind, []).append(architecture or "without the key `architecture`")
        for kind, architectures in by_class.items():
            title = f"{name} recipes: {', '.join(architectures)}"
            yield from section(title, kind, ("task", "architecture", "name", "seed"), nested=True)


def comparisons_page():
    yield "# Comparisons"
    yield "## Classical tt̄ methods"
    rules = {name: rule for name, rule in methods.METHODS.items() if name not in methods.SOLVERS}
    yield table(("Method", "What it does"), ((f"`{n}`", prose(rule)) for n, rule in rules.items()))
    for name, solver in methods.SOLVERS.items():
        yield from (f"### {name}", prose(inspect.getmodule(solver)))
    yield from section("Their assumptions", methods.Assumptions)
    yield from section("A ZZ study", ZZStudy, nested=True)
    yield from section("A tt̄ study", TTbarStudy, nested=True)


def limits_page():
    yield from ("# Limits", prose(limits))
    rows = []
    for meaning, name in re.findall(r"^#: (.*)\n(\w+)", inspect.getsource(limits), re.MULTILINE):
        value = getattr(limits, name)
        rows.append((meaning, f"{value // limits.MIB} MiB" if "BYTES" in name else f"{value:,}"))
    yield table(("What", "At most"), rows)


def pages():
    """Return the text of each page, by its path."""
    makers = (
        *(settings_page, measurement_page, column_maps_page, columns_page, features_page),
        *(training_page, comparisons_page, limits_page),
    )
    return {
        FOLDER / f"{make.__name__.removesuffix('_page')}.md": "\n\n".join([MARK, *make()]) + "\n"
        for make in makers
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
