"""The `coffea-pol` command. The workflows are imported late, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from coffea_pol import __version__
from coffea_pol.cli.options import (
    AllowCopies,
    Assignments,
    BTag,
    ChunkSize,
    CollisionEnergy,
    ColumnMap,
    ConfigFile,
    CrossSection,
    Events,
    Executor,
    Files,
    Folder,
    FriendFormat,
    GeneratedEvents,
    Hook,
    Labels,
    Level,
    LimitEvents,
    LimitFiles,
    Luminosity,
    Model,
    Overwrite,
    Process,
    SampleFile,
    Scheduler,
    Seed,
    Shard,
    SharedSums,
    Size,
    SkipBadFiles,
    SqrtS,
    SumOfWeights,
    Tree,
    Unskimmed,
    Workers,
    assigned,
    settings_of,
    with_origin,
)
from coffea_pol.cli.streams import without_secrets
from coffea_pol.core.errors import CoffeaPolError, ConfigError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
simulate_app = typer.Typer(no_args_is_help=True, help="Simulate events as a NanoAOD-like file.")
app.add_typer(simulate_app, name="simulate")
compare_app = typer.Typer(no_args_is_help=True, help="Compare methods on the same events.")
app.add_typer(compare_app, name="compare")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"coffea-pol {__version__}")
        raise typer.Exit


@app.callback()
def _main_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """ZZ polarisation weights and ttbar pairing scores for NanoAOD-like files."""


def _run(analysis: Literal["zz", "ttbar"], given: dict[str, Any]) -> None:
    from coffea_pol.cli.printing import print_run
    from coffea_pol.workflows.run import run

    files, output = given.pop("files"), given.pop("output")
    print_run(run(analysis, files, output, **settings_of(given)), output)


@app.command()
def zz(
    files: Files,
    output: Folder,
    process: Process = None,
    labels: Labels = None,
    model: Model = None,
    level: Level = None,
    sqrt_s: SqrtS = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    column_map: ColumnMap = None,
    tree: Tree = None,
    hook: Hook = None,
    cross_section: CrossSection = None,
    generated_events: GeneratedEvents = None,
    luminosity: Luminosity = None,
    sum_of_weights: SumOfWeights = None,
    unskimmed: Unskimmed = False,
    shared_sums: SharedSums = None,
    executor: Executor = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    shard: Shard = None,
    chunk_size: ChunkSize = None,
    limit_files: LimitFiles = None,
    limit_events: LimitEvents = None,
    skip_bad_files: SkipBadFiles = False,
    allow_copies: AllowCopies = False,
    friend_format: FriendFormat = None,
    overwrite: Overwrite = False,
) -> None:
    """Polarisation ratios of ZZ -> 4l events. Models: default, lo."""
    _run("zz", dict(locals()))


@app.command()
def ttbar(
    files: Files,
    output: Folder,
    btag: BTag = None,
    smear: Annotated[
        bool, typer.Option("--smear", help="Apply the paper's resolutions (levels gen and lhe).")
    ] = False,
    model: Model = None,
    level: Level = None,
    sqrt_s: SqrtS = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    column_map: ColumnMap = None,
    tree: Tree = None,
    hook: Hook = None,
    cross_section: CrossSection = None,
    luminosity: Luminosity = None,
    sum_of_weights: SumOfWeights = None,
    unskimmed: Unskimmed = False,
    shared_sums: SharedSums = None,
    executor: Executor = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    shard: Shard = None,
    chunk_size: ChunkSize = None,
    limit_files: LimitFiles = None,
    limit_events: LimitEvents = None,
    skip_bad_files: SkipBadFiles = False,
    allow_copies: AllowCopies = False,
    friend_format: FriendFormat = None,
    overwrite: Overwrite = False,
) -> None:
    """b-lepton pairing scores of dilepton ttbar events. Models: default, parton, smeared."""
    _run("ttbar", dict(locals()))


@app.command()
def merge(
    folders: Annotated[list[Path], typer.Argument(help="The output folders of zz or ttbar jobs.")],
    output: Folder,
    unskimmed: Unskimmed = False,
    shared_sums: SharedSums = None,
    allow_copies: AllowCopies = False,
    overwrite: Overwrite = False,
) -> None:
    """Add up batch jobs, and normalise their sum. Overlapping or mismatched jobs are refused."""
    given = dict(locals())
    from coffea_pol.cli.printing import print_run
    from coffea_pol.workflows.merge import merge as merge_jobs

    given["is_skim"] = False if given.pop("unskimmed") else None
    print_run(merge_jobs(**given), output)


@app.command()
def templates(
    configuration: Annotated[
        Path, typer.Argument(metavar="CONFIG", help="A TOML file that names the samples.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: a folder named as CONFIG.")
    ] = None,
    unblind: Annotated[
        bool, typer.Option("--unblind", help="Put the data in the workspace and the datacard.")
    ] = False,
    luminosity: Luminosity = None,
    unskimmed: Unskimmed = False,
    shared_sums: SharedSums = None,
    hook: Hook = None,
    config: Annotated[
        Path | None, typer.Option("--config", help="More TOML, such as a cluster's settings.")
    ] = None,
    assignments: Assignments = None,
    executor: Executor = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    chunk_size: ChunkSize = None,
    limit_files: LimitFiles = None,
    limit_events: LimitEvents = None,
    skip_bad_files: SkipBadFiles = False,
    allow_copies: AllowCopies = False,
    overwrite: Overwrite = False,
) -> None:
    """Polarised ZZ templates from one unpolarised sample, as a pyhf workspace and a datacard."""
    given = dict(locals())
    from coffea_pol.cli.printing import print_templates
    from coffea_pol.workflows.templates import templates as build

    folder = given.pop("output") or Path(given["configuration"].stem)
    print_templates(build(given.pop("configuration"), folder, **settings_of(given, ())), folder)


@app.command()
def fit(
    folder: Annotated[Path, typer.Argument(help="The output of `templates`.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: FOLDER/fit.")
    ] = None,
    unblind: Annotated[bool, typer.Option("--unblind", help="Fit the data too.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Polarisation fractions, their intervals and the significance of LL. Blind by default."""
    from coffea_pol.cli.printing import print_fit
    from coffea_pol.workflows.fit import fit as measure
    from coffea_pol.workflows.fit import output_of

    print_fit(
        measure(folder, output, unblind=unblind, overwrite=overwrite), output_of(folder, output)
    )


@simulate_app.command("zz")
def simulate_zz(
    output: SampleFile,
    events: Events = 100_000,
    seed: Seed = 0,
    sqrt_s: CollisionEnergy = 13000,
    channel: Annotated[
        Literal["2e2mu", "4e", "4mu", "all"], typer.Option(help="The leptons' flavours.")
    ] = "2e2mu",
    state: Annotated[
        Literal["LL", "LT", "TL", "TT"] | None,
        typer.Option(help="One polarised amplitude alone. Default: unpolarised."),
    ] = None,
    shower: Annotated[
        bool, typer.Option("--shower", help="Add Pythia's QCD shower. Needs the `sim` extra.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Leading-order q qbar -> ZZ -> 4l, with both pair masses in 60-120 GeV."""
    from coffea_pol.report.pages import with_error
    from coffea_pol.workflows import simulate

    cross_section = simulate.simulate_zz(
        output,
        events,
        seed=seed,
        sqrt_s=sqrt_s,
        channel=channel,
        state=state,
        shower=shower,
        overwrite=overwrite,
    )
    print(f"Wrote {events:,} events to {output}. Cross section: {with_error(cross_section)} fb.")


@simulate_app.command("ttbar")
def simulate_ttbar(
    output: SampleFile,
    events: Events = 100_000,
    seed: Seed = 0,
    sqrt_s: CollisionEnergy = 13000,
    m_top: Annotated[float, typer.Option(help="The top quark's mass in GeV.")] = 173,
    shower: Annotated[
        bool, typer.Option(help="Pythia's radiation and hadrons. Needs the `sim` extra.")
    ] = True,
    overwrite: Overwrite = False,
) -> None:
    """Dilepton ttbar, with anti-kT jets, resolutions, b tags and mistags."""
    given = dict(locals())
    from coffea_pol.workflows import simulate

    simulate.simulate_ttbar(**given)
    print(f"Wrote {events:,} events to {output}.")


@app.command()
def train(
    recipe: Annotated[
        str, typer.Argument(help="A TOML recipe, or a built-in one: zz_finetune, ttbar_finetune.")
    ],
    files: Annotated[list[Path] | None, typer.Argument(help="The events to learn from.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: <the recipe's name>.onnx.")
    ] = None,
    data: Annotated[list[Path] | None, typer.Option(help="The same as naming a file.")] = None,
    size: Size = None,
    change: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="One key of the recipe, as in training.epochs=5."),
    ] = None,
    search: Annotated[
        int | None, typer.Option(metavar="TRIALS", help="Keep the best of this many, by Optuna.")
    ] = None,
    process: Process = None,
    labels: Labels = None,
    btag: BTag = None,
    level: Level = None,
    sqrt_s: SqrtS = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    column_map: ColumnMap = None,
    tree: Tree = None,
    hook: Hook = None,
    executor: Executor = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model and write it as ONNX. Repeat the command to resume. Needs the `train` extra."""
    given = dict(locals())
    from coffea_pol.workflows.train import train as train_model

    given["data"] = [*(given.pop("files") or ()), *(data or ())]
    given["changes"] = assigned(given.pop("change"), {})
    path, card = train_model(**settings_of(given))
    for name, value in card.accuracy.items():
        print(f"  {name:<36}{value:.4g}")
    print(f"Model: {path}")


def _reference(given: list[str]) -> str | dict[str, str] | None:
    if len(given) == 1 and given[0].lower().endswith(".json"):
        return given[0]
    pairs = [text.partition("=") for text in given]
    if not all(equals for _, equals, _ in pairs) or len({p[0] for p in pairs}) < len(pairs):
        raise ConfigError("--reference takes one JSON file, or STATE=FILE once for each state")
    return {state: file for state, _, file in pairs} or None


def _is_study(files: list[Path], options: dict[str, Any]) -> bool:
    if files[0].suffix.lower() != ".toml":
        return False
    if len(files) > 1 or options:
        raise ConfigError(f"{files[0]}: a study names its own files and settings. Put them there.")
    return True


@compare_app.command("zz")
def compare_zz(
    files: Annotated[list[Path], typer.Argument(help="A TOML study, or the files of one sample.")],
    output: Folder,
    data: Annotated[Path, typer.Option(help="The folder of the files and references.")] = Path(),
    size: Size = None,
    model: Annotated[
        list[str] | None,
        typer.Option(help="A model to compare besides default and lo. Repeat it for more."),
    ] = None,
    recipe: Annotated[
        list[str] | None, typer.Option(help="A recipe to train on the sample. Repeat it for more.")
    ] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(help="The direct simulation: a JSON file, or STATE=FILE for .top and .dat."),
    ] = None,
    order: Annotated[
        str | None, typer.Option(help="Which in a JSON reference: LO, NLO+PS.")
    ] = None,
    match: Annotated[
        str | None, typer.Option(help="A weight branch. The closure is made with it and without.")
    ] = None,
    process: Process = None,
    labels: Labels = None,
    level: Level = None,
    sqrt_s: SqrtS = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    column_map: ColumnMap = None,
    tree: Tree = None,
    hook: Hook = None,
    executor: Executor = None,
    workers: Workers = None,
    chunk_size: ChunkSize = None,
    overwrite: Overwrite = False,
) -> None:
    """The ZZ paper's tables and figures: labels, models and direct simulations, side by side."""
    given = dict(locals())
    from coffea_pol.cli.printing import print_study
    from coffea_pol.studies.folder import read_study
    from coffea_pol.studies.zz_paper.study import Study
    from coffea_pol.workflows.compare import compare_zz as compare

    running = settings_of({k: given.pop(k) for k in ("executor", "workers", "chunk_size")})
    sample = {"recipes": recipe, "reference": _reference(reference or []), "order": order}
    sample = settings_of({**sample, "match": match})
    own = ("files", "output", "data", "size", "model", "recipe", "reference", "order", "match")
    settings = settings_of({k: v for k, v in given.items() if k not in (*own, "overwrite")})
    if _is_study(files, sample | settings):
        study = read_study(Study, files[0]).model_dump()
    else:
        study = {"samples": {order or "sample": {**sample, "files": files, "settings": settings}}}
    models = [*study.get("models", Study.model_fields["models"].default), *(model or ())]
    chosen = {**study, "models": models, **({"size": size} if size else {})}
    print_study(compare(chosen, output, data=data, overwrite=overwrite, **running), output)


@compare_app.command("ttbar")
def compare_ttbar(
    files: Annotated[
        list[Path], typer.Argument(help="A TOML study, a parton table, or simulated event files.")
    ],
    output: Folder,
    data: Annotated[Path, typer.Option(help="The folder of the files.")] = Path(),
    model: Annotated[
        list[str] | None, typer.Option(help="A model to compare besides ours. Repeat it for more.")
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(help="A classical method. Repeat it for more. Default: all.")
    ] = None,
    assume: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="For the classical methods, as in m_top=172.5."),
    ] = None,
    train: Annotated[
        Path | None, typer.Option(help="A parton table on which to train the paper's methods.")
    ] = None,
    recipe: Annotated[
        list[str] | None, typer.Option(help="Train only this one. Repeat it for more.")
    ] = None,
    size: Size = None,
    events: Annotated[int | None, typer.Option(help="Compare on at most this many.")] = None,
    btag: BTag = None,
    level: Level = None,
    sqrt_s: SqrtS = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    column_map: ColumnMap = None,
    tree: Tree = None,
    hook: Hook = None,
    executor: Executor = None,
    workers: Workers = None,
    chunk_size: ChunkSize = None,
    overwrite: Overwrite = False,
) -> None:
    """The ttbar paper's table and figures: every pairing method on the same events."""
    given = dict(locals())
    from coffea_pol.cli.printing import print_pairing
    from coffea_pol.studies.folder import read_study
    from coffea_pol.studies.ttbar_paper.study import Study, study_of
    from coffea_pol.workflows.compare_ttbar import compare_ttbar as compare

    running = settings_of({k: given[k] for k in ("executor", "workers", "chunk_size")})
    sample = {"models": model, "methods": method, "recipes": recipe, "train": train}
    sample = settings_of({**sample, "events": events, "assume": assigned(assume, {}) or None})
    reading = ("btag", "level", "sqrt_s", "config", "assignments", "column_map", "tree", "hook")
    settings = settings_of({k: given[k] for k in reading})
    if _is_study(files, sample | settings):
        study = read_study(Study, files[0]).model_dump()
    else:
        study = study_of(files, data, sample, settings)
    study |= {"size": size} if size else {}
    print_pairing(compare(study, output, data=data, overwrite=overwrite, **running), output)


@app.command()
def demo(output: Folder = Path("demo"), overwrite: Overwrite = False) -> None:
    """Simulate small samples, run both analyses on them and fit the polarisation, offline."""
    from coffea_pol.cli.printing import print_demo
    from coffea_pol.workflows import demo as workflow

    print_demo(workflow.demo(output, overwrite=overwrite), workflow.PAPER_CROSS_SECTIONS, output)


def main() -> None:
    with without_secrets():
        try:
            app()
        except CoffeaPolError as error:
            message = " ".join(filter(None, map(str.strip, str(error).splitlines())))
            sys.exit(f"Error: {with_origin(message)}")
