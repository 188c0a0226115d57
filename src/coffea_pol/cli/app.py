"""The `coffea-pol` command. The workflows are imported late, so that `--help` is quick."""

import contextlib
import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from coffea_pol import __version__
from coffea_pol.core.errors import CoffeaPolError, ConfigError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
simulate_app = typer.Typer(no_args_is_help=True, help="Simulate events as a NanoAOD-like file.")
app.add_typer(simulate_app, name="simulate")


Files = Annotated[
    list[Path],
    typer.Argument(help="NanoAOD (ROOT or Parquet), flat tables or LHE files of one sample."),
]
Folder = Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]
Model = Annotated[str | None, typer.Option(help="A shipped model's name, or an ONNX file.")]
Level = Annotated[
    Literal["reco", "gen", "lhe"] | None,
    typer.Option(help="The particles that the selection sees. Default: reco, or the file's only."),
]
Labels = Annotated[
    Literal["model", "truth", "nlo", "lo", "born", "weights"] | None,
    typer.Option(
        help="The source of GenZZPol: the model; the amplitudes (nlo, lo); the event's own partons "
        "(born); the file's polarised weights; or the best of these that the file has (truth)."
    ),
]
SqrtS = Annotated[
    float | None, typer.Option(help="Collision energy in GeV. Default: the file's, else 13000.")
]
ConfigFile = Annotated[Path | None, typer.Option("--config", help="A TOML file of settings.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, as in cuts.m4l_min=200."),
]
ColumnMap = Annotated[str | None, typer.Option(help="A TOML file that describes a flat table.")]
Tree = Annotated[str | None, typer.Option(help="The name of the TTree or RNTuple.")]
Hook = Annotated[
    str | None,
    typer.Option(metavar="MODULE:FUNCTION", help="Gives your own objects, mask and weights."),
]
Executor = Annotated[
    Literal["serial", "dask"] | None, typer.Option(help="Default: serial. dask is a local cluster.")
]
Workers = Annotated[int | None, typer.Option(help="Dask processes. Default: one for each core.")]
ChunkSize = Annotated[int | None, typer.Option(help="Events in a chunk. Default: 200000.")]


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


def _assign(settings: dict[str, Any], assignment: str) -> None:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise ConfigError(f"--set {assignment}: write it as KEY=VALUE")
    value: Any = text.strip()
    with contextlib.suppress(tomllib.TOMLDecodeError):  # a bare word is text
        value = tomllib.loads(f"value = {text}")["value"]
    *tables, last = key.strip().split(".")
    for table in tables:
        settings = settings.setdefault(table, {})
        if not isinstance(settings, dict):
            raise ConfigError(f"--set {assignment}: {table} is not a table of settings")
    settings[last] = value


def _run(analysis: Literal["zz", "ttbar"], given: dict[str, Any]) -> None:
    """Options override --set, which overrides --config."""
    from coffea_pol.cli.printing import print_run
    from coffea_pol.core.config import read_toml
    from coffea_pol.workflows.run import run

    files, output, config = given.pop("files"), given.pop("output"), given.pop("config")
    settings = read_toml(config) if config else {}
    for assignment in given.pop("assignments") or ():
        _assign(settings, assignment)
    settings |= {key: v for key, v in given.items() if v is not None and v is not False}
    print_run(run(analysis, files, output, **settings), output)


@app.command()
def zz(
    files: Files,
    output: Folder,
    process: Annotated[
        Literal["qqZZ"] | None,
        typer.Option(help="State that the sample is q qbar -> ZZ, to get the GenZZPol weights."),
    ] = None,
    labels: Labels = None,
    model: Model = None,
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
    """Polarisation ratios of ZZ -> 4l events. Models: default, lo."""
    _run("zz", dict(locals()))


@app.command()
def ttbar(
    files: Files,
    output: Folder,
    btag: Annotated[
        tuple[str, float] | None,
        typer.Option(metavar="NAME THRESHOLD", help="Default: btagDeepFlavB 0.3."),
    ] = None,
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
    executor: Executor = None,
    workers: Workers = None,
    chunk_size: ChunkSize = None,
    overwrite: Overwrite = False,
) -> None:
    """b-lepton pairing scores of dilepton ttbar events. Models: default, parton, smeared."""
    _run("ttbar", {**locals(), "btag": btag and {"name": btag[0], "threshold": btag[1]}})


@simulate_app.command("zz")
def simulate_zz(
    output: Annotated[Path, typer.Option("--output", "-o", help="The ROOT file to write.")],
    events: Annotated[int, typer.Option("--events", "-n", help="How many events.")] = 100_000,
    seed: Annotated[int, typer.Option(help="Files of one sample need different seeds.")] = 0,
    sqrt_s: Annotated[float, typer.Option(help="Collision energy in GeV.")] = 13000,
    channel: Annotated[
        Literal["2e2mu", "4e", "4mu", "all"], typer.Option(help="The leptons' flavours.")
    ] = "2e2mu",
    shower: Annotated[
        bool, typer.Option("--shower", help="Add Pythia's QCD shower. Needs the `sim` extra.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Leading-order q qbar -> ZZ -> 4l, with both pair masses in 60-120 GeV."""
    from coffea_pol.plotting.report import with_error
    from coffea_pol.workflows import simulate

    cross_section = simulate.simulate_zz(
        output, events, seed=seed, sqrt_s=sqrt_s, channel=channel, shower=shower, overwrite=overwrite
    )
    print(f"Wrote {events:,} events to {output}. Cross section: {with_error(cross_section)} fb.")


@app.command()
def train(
    recipe: Annotated[Path, typer.Argument(help="A TOML recipe, such as those in training/.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: <the recipe's name>.onnx.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="In place of the recipe's data file.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model and write it as ONNX. Needs the `train` extra."""
    from coffea_pol.workflows.train import train as train_model

    path, card = train_model(recipe, output, data=data, overwrite=overwrite)
    for name, value in card.accuracy.items():
        print(f"  {name:<32}{value:.4g}")
    print(f"Model: {path}")


@app.command()
def demo(output: Folder = Path("demo"), overwrite: Overwrite = False) -> None:
    """Simulate small samples and run both analyses on them, offline."""
    from coffea_pol.cli.printing import print_demo
    from coffea_pol.workflows import demo as workflow

    print_demo(workflow.demo(output, overwrite=overwrite), workflow.PAPER_CROSS_SECTIONS, output)


def main() -> None:
    try:
        app()
    except CoffeaPolError as error:
        sys.exit("Error: " + " ".join(filter(None, map(str.strip, str(error).splitlines()))))
