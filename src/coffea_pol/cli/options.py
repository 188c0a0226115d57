"""Options that several commands share, and the settings that they make."""

import contextlib
import sys
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from coffea_pol.core.errors import ConfigError

_ARGUMENTS = {"analysis", "changes", "data", "files", "output", "recipe", "search", "size"}

Files = Annotated[
    list[str],
    typer.Argument(
        help="One sample's files, folders, patterns, text lists and root:// or https:// addresses; "
        "or a JSON or YAML fileset. NanoAOD (ROOT or Parquet), flat tables or LHE."
    ),
]
Folder = Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]
Model = Annotated[
    str | None, typer.Option(help="A shipped model's name, or an ONNX file. Default: by the input.")
]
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
    Literal["serial", "processes", "dask", "htcondor", "slurm"] | None,
    typer.Option(help="Default: serial. processes and dask use this machine."),
]
Workers = Annotated[int | None, typer.Option(help="Processes. Default: one for each core.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster that is already running.")
]
ChunkSize = Annotated[int | None, typer.Option(help="Events in a chunk. Default: 50000.")]
CrossSection = Annotated[float | None, typer.Option(help="Of a single sample, in pb.")]
GeneratedEvents = Annotated[
    int | None, typer.Option(help="For .ml files: how many events were generated for them all.")
]
Luminosity = Annotated[
    str | None, typer.Option(help="Scale simulation to it: 138, in 1/fb; or with a unit, 302/pb.")
]
SumOfWeights = Annotated[
    float | None, typer.Option(help="Of a single sample's generator weights, before its skim.")
]
Unskimmed = Annotated[
    bool, typer.Option("--unskimmed", help="The files hold every event that was generated.")
]
SharedSums = Annotated[
    bool | None,
    typer.Option(
        "--shared-sums/--separate-sums",
        help="Equal sums of weights are one sum that the parts of a sample repeat; or are not.",
        show_default=False,
    ),
]
LimitFiles = Annotated[int | None, typer.Option(help="A trial on each dataset's first files.")]
LimitEvents = Annotated[int | None, typer.Option(help="A trial on each dataset's first events.")]
SkipBadFiles = Annotated[
    bool, typer.Option("--skip-bad-files", help="Leave them out, of the normalisation too.")
]
AllowCopies = Annotated[
    bool, typer.Option("--allow-copies", help="Count two copies of one file as two files.")
]
Shard = Annotated[
    str | None, typer.Option(metavar="K/N", help="Only job K's share of the files; K starts at 0.")
]
FriendFormat = Annotated[Literal["root", "parquet"] | None, typer.Option(help="Default: root.")]
Process = Annotated[
    Literal["qqZZ"] | None,
    typer.Option(help="State that the sample is q qbar -> ZZ, to get the GenZZPol weights."),
]
Size = Annotated[
    Literal["paper", "small"] | None,
    typer.Option(help="The paper's models as published, or at a size that two cores can finish."),
]
BTag = Annotated[
    tuple[str, float] | None,
    typer.Option(metavar="NAME THRESHOLD", help="For ttbar. Default: btagDeepFlavB 0.3."),
]
SampleFile = Annotated[Path, typer.Option("--output", "-o", help="The ROOT file to write.")]
Events = Annotated[int, typer.Option("--events", "-n", help="How many events.")]
Seed = Annotated[int, typer.Option(help="Files of one sample need different seeds.")]
CollisionEnergy = Annotated[float, typer.Option(help="Collision energy in GeV.")]


def _assign(settings: dict[str, Any], assignment: str) -> None:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise ConfigError(f"--set {assignment}: write it as KEY=VALUE")
    value: Any = text.strip()
    with contextlib.suppress(tomllib.TOMLDecodeError, RecursionError):  # a bare word is text
        value = tomllib.loads(f"value = {text}")["value"]
    *tables, last = key.strip().split(".")
    for table in tables:
        settings = settings.setdefault(table, {})
        if not isinstance(settings, dict):
            raise ConfigError(f"--set {assignment}: {table} is not a table of settings")
    settings[last] = value


def assigned(assignments: list[str] | None, settings: dict[str, Any]) -> dict[str, Any]:
    for assignment in assignments or ():
        _assign(settings, assignment)
    return settings


def with_origin(message: str) -> str:
    """Settings are checked after they are merged, so their errors do not know of the file."""
    arguments = [part for word in sys.argv for part in word.split("=", 1)]
    if message.startswith("settings: ") and "--config" in arguments[:-1]:
        file = arguments[arguments.index("--config") + 1]
        return f"{file}, or an option: {message.removeprefix('settings: ')}"
    return message


def settings_of(given: dict[str, Any], arguments: Collection[str] = _ARGUMENTS) -> dict[str, Any]:
    """Options override --set, which overrides --config."""
    from coffea_pol.core.config import read_toml

    config = given.pop("config", None)
    settings = assigned(given.pop("assignments", None), read_toml(config) if config else {})
    if taken := {"output", *arguments} & set(settings):
        raise ConfigError(f"{min(taken)} is not a setting. See --help for the command's arguments.")
    if given.get("btag"):
        given["btag"] = dict(zip(("name", "threshold"), given["btag"], strict=True))
    if given.pop("unskimmed", False):
        settings["is_skim"] = False
    if (shared_sums := given.pop("shared_sums", None)) is not None:
        settings["shared_sums"] = shared_sums
    return settings | {key: v for key, v in given.items() if v is not None and v is not False}
