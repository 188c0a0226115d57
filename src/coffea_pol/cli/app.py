"""The `coffea-pol` command, built from the registry of processes.

Every command imports its workflow late, so that `--help` is quick.
"""

import sys
from typing import Annotated

import typer

from coffea_pol import __version__, registry
from coffea_pol.cli import commands, compare, process_commands
from coffea_pol.cli.streams import showing_messages, without_secrets
from coffea_pol.core.errors import CoffeaPolError


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"coffea-pol {__version__}")
        raise typer.Exit


def _main_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """ZZ and WZ polarisation, and ttbar pairing and spin, for NanoAOD-like files."""


def build_app() -> typer.Typer:
    """Make the command, with a subcommand and a simulator for each process that has them."""
    app = typer.Typer(
        callback=_main_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    simulate = typer.Typer(no_args_is_help=True, help="Simulate events as a NanoAOD-like file.")
    processes = registry.processes().values()
    for process in processes:
        app.command(process.name, help=process.description)(process_commands.run_command(process))
        if simulator := process.simulator:
            command = process_commands.simulate_command(simulator)
            simulate.command(process.name, help=simulator.description)(command)
    app.command()(commands.merge)
    app.command()(commands.report)
    app.command()(commands.templates)
    app.command()(commands.fit)
    app.command("train")(process_commands.train_command(processes))
    app.command()(commands.demo)
    app.command("compile")(commands.compile_kernels)
    app.add_typer(simulate, name="simulate")
    app.add_typer(compare.app, name="compare")
    return app


def main() -> None:
    """Run the command. A mistake of the user's gets one paragraph, and the exit status 1."""
    with without_secrets(), showing_messages():
        try:
            build_app()()
        except CoffeaPolError as error:
            lines = map(str.strip, str(error).splitlines())
            sys.exit(f"Error: {' '.join(filter(None, lines))}")
