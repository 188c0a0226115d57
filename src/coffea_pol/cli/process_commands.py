"""The commands whose options come from the processes: each one's run, `simulate` and `train`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from coffea_pol.cli.options import (
    Command,
    OutputOrAddress,
    Overwrite,
    Size,
    assign,
    importing,
    options_of,
    refuse_arguments,
    with_settings,
)
from coffea_pol.core.process import Process, Simulator
from coffea_pol.running.options import FriendOptions, RunOptions

_Files = Annotated[
    list[str],
    typer.Argument(
        help="One sample's files, folders, patterns, text lists and root:// or https:// addresses; "
        "or a JSON or YAML fileset. NanoAOD (ROOT or Parquet), flat tables or LHE."
    ),
]


def run_command(process: Process) -> Command:
    """Make the command that runs a process's analysis over files."""

    @with_settings(options_of(process.settings_type, FriendOptions))
    def command(files: _Files, output: OutputOrAddress, *, settings: dict[str, Any]) -> None:
        with importing():
            from coffea_pol.cli.printing import print_run
            from coffea_pol.workflows.run import run

        refuse_arguments(settings, run)
        print_run(
            run(process.name, files, output, **settings), output, settings.get("report", True)
        )

    return command


def simulate_command(simulator: Simulator) -> Command:
    """Make the command that writes a process's simulated events."""

    @with_settings(options_of(simulator.settings_type), from_file=False)
    def command(
        output: Annotated[Path, typer.Option("--output", "-o", help="The ROOT file to write.")],
        overwrite: Overwrite = False,
        *,
        settings: dict[str, Any],
    ) -> None:
        from coffea_pol.report.pages import with_error

        checked = simulator.settings_type.parse(settings).model_dump()
        cross_section = simulator.load()(output, **checked, overwrite=overwrite)
        sentences = [f"Wrote {checked['events']:,} events to {output}."]
        if cross_section:
            sentences.append(f"Cross section: {with_error(cross_section)} fb.")
        print(*sentences)

    return command


def train_command(processes: Iterable[Process]) -> Command:
    """Make `train`, which has the options of every process that has recipes."""
    fields = options_of(*(process.settings_type for process in processes if process.recipes))
    del fields["model"]
    fields |= options_of(RunOptions, only=("tree", "hook", "executor", "workers"))

    @with_settings(fields)
    def command(
        recipe: Annotated[
            str,
            typer.Argument(help="A TOML recipe, or a built-in one such as zz_finetune."),
        ],
        files: Annotated[
            list[Path] | None, typer.Argument(help="The events to learn from.")
        ] = None,
        output: Annotated[
            Path | None, typer.Option("--output", "-o", help="Default: <the recipe's name>.onnx.")
        ] = None,
        data: Annotated[list[Path] | None, typer.Option(help="The same as naming a file.")] = None,
        size: Size = None,
        change: Annotated[
            list[str] | None,
            typer.Option(
                metavar="KEY=VALUE", help="One key of the recipe, as in training.epochs=5."
            ),
        ] = None,
        search: Annotated[
            int | None,
            typer.Option(metavar="TRIALS", help="Keep the best of this many, by Optuna."),
        ] = None,
        overwrite: Overwrite = False,
        *,
        settings: dict[str, Any],
    ) -> None:
        """Train a model and write it as ONNX. Repeat it to resume. Needs the `train` extra."""
        from coffea_pol.workflows.train import train

        refuse_arguments(settings, train)
        path, card = train(
            recipe,
            output,
            data=[*(files or ()), *(data or ())],
            size=size,
            changes=assign({}, change),
            search=search,
            overwrite=settings.pop("overwrite", False) or overwrite,
            **settings,
        )
        print("The figures on its card:")
        for name, value in card.accuracy.items():
            print(f"  {name:<36}{value:.4g}")
        print(f"Model: {path}")

    return command
